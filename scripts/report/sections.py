"""Each generated part of the page, by the name in its markers."""

from collections.abc import Callable, Iterator

import algebras
import targets
from cells import (
    at_least,
    figure,
    length,
    looped,
    mebibytes,
    milliseconds,
    peer,
    speed_up,
    table,
    times,
    tiny,
    verdict,
)
from results import PEERS, Results, Timing, Workload

BACKENDS = {"cuda": "CUDA", "wgpu": "wgpu"}
COLD_SECONDS = 3
# The speed-up over the best peer, by the workload's kind and side.
SCAN_TARGETS = {
    ("prefixes", 2): 1,
    ("prefixes", 4): 1,
    ("prefixes", 16): 2,
    ("prefixes", 64): 2,
    ("train", 16): 5,
    ("affine", 4): 3,
}
# A product's training step may take so many times its input in extra memory.
TRAINING_MEMORY = 1.3
BOUND_LEGEND = """\
Every timed result is checked against an f64 loop. † marks a relative error past
u·(√(nd) + n/(kd)), for factors drawn from k matrices; gradients, complex factors and f64 are
allowed twice that, and `Fast` 1e-8·n more. In log space the bound, on each loss's absolute error
and on the gradients' relative error, is 4·n·u·(ln d + the largest entry). A rival that is past its
bound still counts towards the best time."""
MEMORY_LEGEND = """\
Extra memory is the peak on the device beyond the inputs, results included. PyTorch's is
`max_memory_allocated`. Ours is an upper bound: what cubecl reserves for one run when it allocates
exact sizes and releases nothing."""
TABLE_METHODS = [
    ("cuda", "ours-indexed", "`Chain::indexed`, CUDA"),
    ("cuda", "ours-indexed-fast", "the same, `Fast`"),
    ("cuda", "ours-stream", "`ChainStream`, from the host and back, CUDA"),
    ("cuda", "ours-stream-fast", "the same, `Fast`"),
    ("wgpu", "ours-indexed", "`Chain::indexed`, wgpu"),
    ("wgpu", "ours-stream", "`ChainStream`, wgpu"),
    ("python", "torch-tree", "PyTorch, gather and a `bmm` tree"),
    ("python", "torch-wide", "the same, in pieces four times as long"),
    ("python", "torch-pairs", "the same, over a table of all pairs"),
    ("python", "jax-matmul", "JAX, gather and a `matmul` tree"),
    ("cuda", "burn-tree", "burn on CUDA, `select` and a `matmul` tree, which uses TF32"),
    ("cuda", "burn-loop", "burn on CUDA, a loop of `matmul`"),
    ("wgpu", "burn-tree", "burn on wgpu, `select` and a `matmul` tree"),
    ("wgpu", "burn-loop", "burn on wgpu, a loop of `matmul`"),
]


def setup(results: Results) -> str:
    names = {**BACKENDS, "cpu": "Flex", "driver": "NVIDIA driver", "burn-chain": "burn-chain"}
    known = results.setup
    lines = [f"{name}: {known[part]}" for part, name in names.items() if part in known]
    lines += [known[library] for library in PEERS if library in known]
    text = "\n".join(f"- {line}" for line in lines)
    return f"{text}\n\n{BOUND_LEGEND}"


def table_methods(results: Results) -> str:
    work, rows = results.workload("table", 100), []
    for place, method, label in TABLE_METHODS:
        if timing := results.timing(work, place, method):
            if timing.length < timing.workload.length:
                label += f", scaled from the first {timing.length:,}"
            rows.append(
                [label, milliseconds(timing), figure(timing.rate / 1e6), tiny(timing.error)]
            )
    return table("<Method | ms | Million factors a second | Relative error", rows)


def scans(results: Results) -> str:
    def label(work: Workload) -> str:
        if work.kind == "prefixes":
            return f"`prefixes`: n {length(work)}, d {work.size}"
        result = "product" if work.kind == "train" else "affine_states"
        return f"`{result}` and its gradient: batch {work.batch}, n {work.length}, d {work.size}"

    rows = []
    for work in results.workloads("prefixes", "train", "affine"):
        cuda, wgpu = (results.timing(work, place, "ours-dense") for place in BACKENDS)
        best = results.best_peer(work)
        ratio, target = speed_up(cuda, best), SCAN_TARGETS[work.kind, work.size]
        figures = [milliseconds(cuda), looped(cuda), milliseconds(wgpu), peer(best), times(ratio)]
        figures += [f"{target}×", verdict(cuda, at_least(ratio, target))]
        rows.append([label(work), *figures, mebibytes(cuda), mebibytes(best)])
    header = "<Work | CUDA, ms | In a loop | wgpu | <Best peer | Speed-up | Target | <Met"
    header += " | Extra MiB | Peer's"
    return "\n\n".join([table(header, rows), *training_memory(results), MEMORY_LEGEND])


def training_memory(results: Results) -> Iterator[str]:
    for work in results.workloads("train"):
        ours = results.timing(work, "cuda", "ours-dense")
        if ours and ours.extra_bytes is not None:
            share = ours.extra_bytes / (4 * work.factors * work.size**2)
            yield (
                f"The extra memory of `product` and its gradient is {times(share)} its input, "
                f"against a target of at most {TRAINING_MEMORY}×."
            )


def tenfold(results: Results) -> str:
    works, rows = [results.workload(kind, 100) for kind in ("table", "tenfold")], []
    for place, name in BACKENDS.items():
        short, long = (results.timing(work, place, "ours-indexed") for work in works)
        ratio = long.seconds / short.seconds if short and long else None
        figures = [milliseconds(short), milliseconds(long), times(ratio)]
        rows.append([name, *figures, mebibytes(short), mebibytes(long)])
    return table("<Backend | n, ms | 10 n, ms | Ratio | n, extra MiB | 10 n, extra MiB", rows)


def product_label(work: Workload) -> str:
    return f"d = {work.size}" + (" from a table" if work.kind == "table" else "")


def cold(results: Results) -> str:
    def seconds(timing: Timing | None) -> str:
        return f"{timing.seconds:.2f}" if timing else ""

    rows = []
    for work in results.workloads("stack", "table"):
        for method, suffix in [("ours-cold", ""), ("ours-cold-fast", ", `Fast`")]:
            places = [place for place in BACKENDS if (work, place, method) in results.outcomes]
            calls = [results.timing(work, place, method) for place in places]
            if calls:
                is_met = all(c and c.is_right and c.seconds < COLD_SECONDS for c in calls)
                figures = [seconds(results.timing(work, place, method)) for place in BACKENDS]
                rows.append([product_label(work) + suffix, *figures, verdict(calls[0], is_met)])
    return table(f"<Work | CUDA, s | wgpu, s | <Under {COLD_SECONDS} s", rows)


def drift(results: Results) -> str:
    rows = []
    for work in results.workloads("table", "stack"):
        method = "ours-indexed" if work.kind == "table" else "ours-dense"
        full, fast = (results.timing(work, "cuda", method + suffix) for suffix in ("", "-fast"))
        if full and fast:
            drifts = [tiny(timing.drift, "+") for timing in (full, fast)]
            errors = [tiny(timing.error) for timing in (full, fast)]
            rows.append([product_label(work), length(work), *drifts, *errors])
    return table("<Work | n | `Full` drift | `Fast` drift | `Full` error | `Fast` error", rows)


SECTIONS: dict[str, Callable[[Results], str]] = {
    "setup": setup,
    "targets": targets.on_cuda,
    "wgpu": targets.on_wgpu,
    "table": table_methods,
    "scans": scans,
    "algebras": algebras.speed,
    "crf": algebras.crf_memory,
    "length": tenfold,
    "cold": cold,
    "drift": drift,
}
