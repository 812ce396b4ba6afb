"""The products that have a target: on CUDA, and on wgpu beside it."""

from collections.abc import Iterator
from dataclasses import dataclass

import limits
from cells import at_least, length, looped, milliseconds, peer, speed_up, table, times, verdict
from results import Results, Timing, Workload

# The speed-up over the best peer that a stack of each side should reach in `Full`.
STACK_TARGETS = {
    **dict.fromkeys([2, 3, 4, 8, 16], 3.0),
    **{32: 2.0, 64: 1.4, 100: 1.7},
    **dict.fromkeys([128, 256, 512, 1000], 0.85),
}
# Up to this side, such a share of the read bandwidth will do instead.
LARGEST_READ_BOUND, READ_TARGET = 16, 0.7
# From the first side on, `Fast` uses tensor cores for a stack; from the second, it has a target.
SMALLEST_TENSOR, SMALLEST_FAST, FAST_TARGET = 64, 128, 1.5
ODD_SIZES = [5, 17, 33, 65, 101, 129]
# wgpu's share of CUDA's rate, on all but the short batch.
WGPU_TARGET = 0.5


@dataclass(frozen=True)
class Row:
    """One of our methods, and how many times its rival's rate it should reach."""

    label: str
    workload: Workload | None
    method: str
    target: float | None
    rival: Timing | None
    # How the rival is shown.
    against: str
    or_read_share: bool = False


def rows(results: Results) -> Iterator[Row]:
    def beside_peer(
        label: str, work: Workload | None, method: str, target: float | None, read: bool = False
    ) -> Row:
        best = results.best_peer(work)
        return Row(label, work, method, target, best, peer(best), read)

    def is_padded(work: Workload | None) -> bool:
        return (work, "cuda", "ours-padded") in results.outcomes

    work = results.workload("table", 100)
    yield beside_peer("100×100 from a table of 100", work, "ours-indexed", 4.5)
    yield beside_peer("the same, `Fast`", work, "ours-indexed-fast", 9)
    yield beside_peer("the same in f64", results.workload("double", 100), "ours-indexed", 2)

    for size, target in STACK_TARGETS.items():
        work, read = results.workload("stack", size), size <= LARGEST_READ_BOUND
        yield beside_peer(f"d = {size}", work, "ours-dense", target, read)
        if is_padded(work):
            yield beside_peer(f"d = {size}, padded", work, "ours-padded", target, read)
        if size >= SMALLEST_TENSOR:
            fast_target = FAST_TARGET if size >= SMALLEST_FAST else None
            yield beside_peer(f"d = {size}, `Fast`", work, "ours-dense-fast", fast_target)

    for size in ODD_SIZES:
        work = results.workload("odd", size)
        larger = min(other for other in STACK_TARGETS if other > size)
        rival = results.timing(results.workload("stack", larger), "cuda", "ours-dense")
        against = f"d = {larger}, per factor"
        yield Row(f"d = {size}", work, "ours-dense", 1, rival, against)
        if is_padded(work):
            yield Row(f"d = {size}, padded", work, "ours-padded", 1, rival, against)

    work = results.workload("words", 16)
    rival = results.timing(work, "cuda", "ours-no-words")
    against = f"words off {milliseconds(rival)}"
    yield Row("d = 16 from a table of 4", work, "ours-indexed", 6, rival, against)
    yield beside_peer("d = 16, batch of 64", results.workload("batch", 16), "ours-dense", 3)


def on_cuda(results: Results) -> str:
    def cells(row: Row) -> list[str]:
        ours = results.timing(row.workload, "cuda", row.method)
        ratio, target, met = speed_up(ours, row.rival), "", ""
        if row.target is not None:
            target, is_met = f"{row.target:g}×", at_least(ratio, row.target)
            if row.or_read_share:
                target += f" or {READ_TARGET:.0%}"
                is_met = bool(ours and limits.read_share(ours) >= READ_TARGET) or is_met
            met = verdict(ours, is_met)
        n = length(row.workload) if row.workload else ""
        figures = [milliseconds(ours), looped(ours), row.against, times(ratio)]
        return [row.label, n, *figures, target, met, limits.share(ours)]

    header = "<Work | n | ms | In a loop | <Against | Speed-up | Target | <Met | <Of the limit"
    return f"{table(header, map(cells, rows(results)))}\n\n{limits.LEGEND}"


def on_wgpu(results: Results) -> str:
    def cells(row: Row) -> list[str]:
        ours, cuda = (results.timing(row.workload, place, row.method) for place in ("wgpu", "cuda"))
        burn = results.timing(row.workload, "wgpu", "burn-tree")
        share, ratio = speed_up(ours, cuda), speed_up(ours, burn)
        is_short = row.workload is not None and row.workload.kind == "batch"
        return [
            row.label,
            milliseconds(ours),
            "" if share is None else f"{share:.0%}",
            "" if is_short else verdict(ours, at_least(share, WGPU_TARGET)),
            milliseconds(burn),
            times(ratio),
            verdict(ours, at_least(ratio, 1)),
        ]

    shown = (row for row in rows(results) if row.method in ("ours-indexed", "ours-dense"))
    header = "<Work | ms | Of CUDA's rate | <Half or more | burn's tree, ms | Speed-up | <Faster"
    return table(header, map(cells, shown))
