"""The tables of real products: from a table and from stacks, on CUDA and on wgpu."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import limits
from cells import figure, length, looped, milliseconds, peer, rate_share, speed_up, table, tiny
from results import Results, Timing, Workload

OUR_TABLE_METHODS = [
    ("cuda", "ours-indexed", "`Chain::indexed`, CUDA"),
    ("cuda", "ours-indexed-fast", "the same, `Fast`"),
    ("cuda", "ours-stream", "`ChainStream`, from the host and back, CUDA"),
    ("cuda", "ours-stream-fast", "the same, `Fast`"),
    ("wgpu", "ours-indexed", "`Chain::indexed`, wgpu"),
    ("wgpu", "ours-stream", "`ChainStream`, wgpu"),
]
RIVAL_TABLE_METHODS = [
    ("python", "torch-tree", "PyTorch, gather and a `bmm` tree"),
    ("python", "torch-wide", "the same, in pieces four times as long"),
    ("python", "torch-pairs", "the same, over a table of all pairs"),
    ("python", "jax-matmul", "JAX, gather and a `matmul` tree"),
    ("cuda", "burn-tree", "burn on CUDA, `select` and a `matmul` tree, which uses TF32"),
    ("cuda", "burn-loop", "burn on CUDA, a loop of `matmul`"),
    ("wgpu", "burn-tree", "burn on wgpu, `select` and a `matmul` tree"),
    ("wgpu", "burn-loop", "burn on wgpu, a loop of `matmul`"),
]
STACK_METHODS = {"ours-dense": "", "ours-padded": ", padded", "ours-dense-fast": ", `Fast`"}


@dataclass(frozen=True)
class Row:
    label: str
    workload: Workload
    method: str


def rows(results: Results, place: str, *kinds: str) -> Iterator[Row]:
    """Our methods that were tried on `place`, for the workloads of these kinds."""
    for work in results.workloads(*kinds):
        label, methods = f"d = {work.size}", STACK_METHODS
        if work.kind == "batch":
            label += f", batch of {work.batch}"
        elif work.job.source == "table":
            label += f" from a table of {work.table_len}"
            methods = {"ours-indexed": ", in f64" if work.kind == "double" else ""}
        for method, suffix in methods.items():
            if (work, place, method) in results.outcomes:
                yield Row(label + suffix, work, method)


def from_table(results: Results) -> str:
    """Every method on the headline's workload: a table of ours, then one of the rivals."""
    work = results.workload("table", 100)
    best = results.best_peer(work)

    def cells(label: str, timing: Timing) -> list[str]:
        if timing.length < timing.workload.length:
            label += f", scaled from the first {timing.length:,}"
        return [label, milliseconds(timing), figure(timing.rate / 1e6), tiny(timing.error)]

    ours = []
    for place, method, label in OUR_TABLE_METHODS:
        if timing := results.timing(work, place, method):
            # A stream does not record its words, so it is held to the indexed product's limit.
            indexed = results.timing(work, place, method.replace("stream", "indexed"))
            share = limits.share(replace(timing, word=indexed.word)) if indexed else ""
            ours.append([*cells(label, timing), looped(timing), speed_up(timing, best), share])
    rivals = [
        cells(label, timing)
        for place, method, label in RIVAL_TABLE_METHODS
        if (timing := results.timing(work, place, method))
    ]
    columns = "ms | Million factors a second | Relative error"
    over = f"Speed-up over {best.library}" if best else "Speed-up"
    header = f"<Method | {columns} | In a loop | {over} | <Of the limit"
    return f"{table(header, ours)}\n\n{table(f'<Rival | {columns}', rivals)}"


def rival(results: Results, work: Workload) -> tuple[Timing | None, str]:
    """What a product on CUDA is compared with, and how that is shown."""
    if work.kind == "words":
        timing = results.timing(work, "cuda", "ours-no-words")
        return timing, f"ours without words {milliseconds(timing)}" if timing else ""
    if work.kind == "odd":
        larger = next((its for its in results.workloads("stack") if its.size > work.size), None)
        timing = results.timing(larger, "cuda", "ours-dense")
        return timing, f"ours at d = {timing.workload.size}" if timing else ""
    timing = results.best_peer(work)
    return timing, peer(timing)


def on_cuda(results: Results, *kinds: str) -> str:
    def cells(row: Row) -> list[str]:
        ours = results.timing(row.workload, "cuda", row.method)
        other, name = rival(results, row.workload)
        figures = [milliseconds(ours), looped(ours), name, speed_up(ours, other)]
        return [row.label, length(row.workload), *figures, limits.share(ours)]

    header = "<Work | n | ms | In a loop | <Rival | Speed-up | <Of the limit"
    return table(header, map(cells, rows(results, "cuda", *kinds)))


def on_wgpu(results: Results) -> str:
    def cells(row: Row) -> list[str]:
        ours, cuda = (results.timing(row.workload, place, row.method) for place in ("wgpu", "cuda"))
        burn = results.timing(row.workload, "wgpu", "burn-tree")
        return [
            row.label,
            milliseconds(ours),
            rate_share(ours, cuda),
            milliseconds(burn),
            speed_up(ours, burn),
            speed_up(ours, results.best_peer(row.workload)),
            limits.share(ours),
        ]

    header = "<Work | ms | Of CUDA's rate | burn's tree, ms | Speed-up | Over PyTorch or JAX"
    shown = rows(results, "wgpu", "stack", "batch", "double", "words", "odd")
    return table(f"{header} | <Of the limit", map(cells, shown))
