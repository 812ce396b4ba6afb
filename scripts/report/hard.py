"""The table of chains that cancel or leave the range, each beside an orthogonal one."""

from cells import length, milliseconds, table, times
from results import Results, Timing, Workload

PLACES = ("cuda", "wgpu")
METHODS = {"ours-dense": "", "ours-indexed": " from a table", "ours-stream": ""}
LABELS = {
    "viswanath": "Viswanath's stream",
    "gaussian": "Gaussian",
    "orthogonal": "Orthogonal",
    "triangular": "Triangular",
    "companion": "Companion",
}
# The kind of orthogonal chain that has the same sizes as each other kind.
BASELINES = {"gaussian": "stack", "triangular": "orthogonal", "companion": "orthogonal"}

LEGEND = """\
Some rows of each result are checked against an f64 loop with an exponent for each entry. † marks
an error past 20 times that of the same loop in f32, plus the bound for orthogonal factors."""


def slowdown(results: Results, timing: Timing | None, place: str) -> float | None:
    """The time over that of the orthogonal chain of the same sizes, by the same method."""
    if timing is None or timing.workload.kind not in BASELINES:
        return None
    work = results.workload(BASELINES[timing.workload.kind], timing.workload.size)
    baseline = results.timing(work, place, timing.method)
    return baseline.rate / timing.rate if baseline else None


def cells(results: Results, work: Workload, method: str) -> list[str]:
    row = [LABELS[work.kind] + METHODS[method], str(work.size), length(work)]
    for place in PLACES:
        timing = results.timing(work, place, method)
        row += [milliseconds(timing), times(slowdown(results, timing, place))]
    return row


def products(results: Results) -> str:
    rows = [
        cells(results, work, method)
        for work in results.workloads(*LABELS)
        for method in METHODS
        if any((work, place, method) in results.outcomes for place in PLACES)
    ]
    share = "Of the orthogonal time"
    header = f"<Factors | d | n | CUDA, ms | {share} | wgpu, ms | {share}"
    return f"{table(header, rows)}\n\n{LEGEND}"
