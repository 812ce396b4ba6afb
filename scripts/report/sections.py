"""Each generated part of the page, by the name in its markers."""

from collections.abc import Callable, Iterator

import algebras
import hard
import jobs
import limits
import products
import vectors
from cells import (
    BOTH_BACKENDS,
    both_backends,
    length,
    mebibytes,
    milliseconds,
    seconds,
    table,
    times,
    tiny,
)
from results import PEERS, Results, Workload

BACKENDS = {"cuda": "CUDA", "wgpu": "wgpu"}
BOUND_LEGEND = """\
Every timed result is checked against an f64 loop. † marks a relative error past
u·(√(nd) + n/(kd)), for factors drawn from k matrices; gradients, complex factors and f64 are
allowed twice that, as are the random jobs (four times below d = 4). `Fast` is allowed 1e-8·n
more, f16 one rounding, and a table's gradient u·√(its terms). In log space the bound, on each
loss's absolute error and on the gradients' relative error, is 4·n·u·(ln d + the largest entry),
where n is at most 256 for marginals and 2,048 for gradients. A path is checked by its score. A
rival that is past its bound still counts towards the best time."""
MEMORY_LEGEND = """\
Extra memory is the peak on the device beyond the inputs, results included. PyTorch's is
`max_memory_allocated`. Ours is an upper bound: what cubecl reserves for one run when it allocates
exact sizes and releases nothing."""


def setup(results: Results) -> str:
    names = {**BACKENDS, "cpu": "Flex", "driver": "NVIDIA driver", "burn-chain": "burn-chain"}
    known = results.setup
    lines = [f"{name}: {known[part]}" for part, name in names.items() if part in known]
    lines += [known[library] for library in PEERS if library in known]
    return "\n".join(f"- {line}" for line in lines)


def scans(results: Results) -> str:
    def label(work: Workload) -> str:
        if work.kind == "prefixes":
            return f"`prefixes`: n {length(work)}, d {work.size}"
        result = "product" if work.kind == "train" else "affine_states"
        return f"`{result}` and its gradient: batch {work.batch}, n {work.length}, d {work.size}"

    rows = []
    for work in results.workloads("prefixes", "train", "affine"):
        held = results.timing(work, "cuda", "ours-dense"), results.best_peer(work)
        rows.append([label(work), *both_backends(results, work), *map(mebibytes, held)])
    header = f"<Work | {BOTH_BACKENDS} | Extra MiB | Rival's"
    return "\n\n".join([table(header, rows), *training_memory(results), MEMORY_LEGEND])


def training_memory(results: Results) -> Iterator[str]:
    for work in results.workloads("train"):
        ours = results.timing(work, "cuda", "ours-dense")
        if ours and ours.extra_bytes is not None:
            share = ours.extra_bytes / (4 * work.factors * work.size**2)
            yield f"The extra memory of `product` and its gradient is {times(share)} its input."


def longer(results: Results) -> str:
    works, rows = [results.workload(kind, 100) for kind in ("table", "longer")], []
    plain = [(place, name, "ours-indexed") for place, name in BACKENDS.items()]
    for place, name, method in [*plain, ("cuda", "CUDA, `Fast`", "ours-indexed-fast")]:
        short, long = (results.timing(work, place, method) for work in works)
        if long:
            figures = [milliseconds(long), f"{long.rate / 1e6:.1f}", tiny(long.error)]
            rows.append([name, *figures, mebibytes(short), mebibytes(long)])
    header = "<Backend | ms | Million factors a second | Relative error"
    return table(f"{header} | Extra MiB at 2^20 | Extra MiB", rows)


def product_label(work: Workload) -> str:
    return f"d = {work.size}" + (" from a table" if work.kind == "table" else "")


def cold(results: Results) -> str:
    rows = []
    for work in results.workloads("stack", "table"):
        for method, suffix in [("ours-cold", ""), ("ours-cold-fast", ", `Fast`")]:
            if any((work, place, method) in results.outcomes for place in BACKENDS):
                figures = [seconds(results.timing(work, place, method)) for place in BACKENDS]
                rows.append([product_label(work) + suffix, *figures])
    return table("<Work | CUDA, s | wgpu, s", rows)


def drift(results: Results) -> str:
    rows = []
    for work in results.workloads("table", "stack"):
        method = "ours-indexed" if work.kind == "table" else "ours-dense"
        full, fast = (results.timing(work, "cuda", method + suffix) for suffix in ("", "-fast"))
        if full and fast:
            drifts = [tiny(timing.drift, "+") for timing in (full, fast)]
            # The errors from a table stand beside its times.
            errors = ["above" if work.kind == "table" else tiny(its.error) for its in (full, fast)]
            rows.append([product_label(work), length(work), *drifts, *errors])
    return table("<Work | n | `Full` drift | `Fast` drift | `Full` error | `Fast` error", rows)


SECTIONS: dict[str, Callable[[Results], str]] = {
    "setup": setup,
    "legend": lambda _: f"{BOUND_LEGEND}\n\n{limits.LEGEND}",
    "table": products.from_table,
    "billions": vectors.billions,
    "vectors": vectors.jobs,
    "products": lambda results: products.on_cuda(results, "stack", "batch", "double", "words"),
    "odd": lambda results: products.on_cuda(results, "odd"),
    "wgpu": products.on_wgpu,
    "hard": hard.products,
    "scans": scans,
    "algebras": algebras.products,
    "crf": algebras.crf,
    "others": jobs.others,
    "long": jobs.long_chains,
    "random": jobs.random,
    "length": longer,
    "cold": cold,
    "drift": drift,
}
