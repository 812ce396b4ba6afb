"""How figures are written in Markdown. What was not measured is an empty cell."""

import math
from collections.abc import Iterable

import limits
from results import Results, Timing, Workload

BOTH_BACKENDS = (
    "CUDA, ms | In a loop | <Rival | Speed-up | <Of the limit | wgpu, ms | wgpu's speed-up"
)


def table(header: str, rows: Iterable[list[str]]) -> str:
    """`header` has the columns' names between bars. One that starts with `<` is aligned left, and
    one with no figure in any row is left out."""
    names, rows = [name.strip() for name in header.split("|")], list(rows)
    kept = [at for at in range(len(names)) if not rows or any(row[at] for row in rows)]
    names, *rows = ([cells[at] for at in kept] for cells in [names, *rows])
    rule = "|".join("---" if name.startswith("<") else "--:" for name in names)
    lines = [" | ".join(cells) for cells in [[name.lstrip("<") for name in names], *rows]]
    head, *body = (f"| {line} |".replace("|  ", "| ") for line in lines)
    return "\n".join([head, f"|{rule}|", *body])


def figure(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def tiny(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.1e}".replace("e-0", "e-").replace("e+0", "e")


def milliseconds(timing: Timing | None) -> str:
    """The time for the whole workload, scaled up if only its start was run."""
    if timing is None:
        return ""
    return figure(1e3 * timing.workload.factors / timing.rate) + dagger(timing)


def seconds(timing: Timing | None) -> str:
    return f"{timing.seconds:.2f}{dagger(timing)}" if timing else ""


def dagger(timing: Timing) -> str:
    """The mark of a result that is past its error bound."""
    return "" if timing.is_right else " †"


def looped(timing: Timing | None) -> str:
    """The time when each run follows the last at once."""
    return figure(1e3 * timing.looped_seconds) if timing and timing.looped_seconds else ""


def peer(timing: Timing | None) -> str:
    if timing is None:
        return ""
    scaled = (
        f", scaled from {timing.length:,} steps" if timing.length < timing.workload.length else ""
    )
    return f"{timing.library} {milliseconds(timing)}{scaled}"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{figure(ratio)}×"


def speed_up(timing: Timing | None, other: Timing | None) -> str:
    """The ratio of their rates in factors a second. A loss is named as one."""
    if not timing or not other:
        return ""
    ratio = timing.rate / other.rate
    return times(ratio) if ratio >= 1 else f"**slower**, {times(ratio)}"


def rate_share(timing: Timing | None, other: Timing | None) -> str:
    return f"{timing.rate / other.rate:.0%}" if timing and other else ""


def both_backends(results: Results, work: Workload, method: str = "ours-dense") -> list[str]:
    """The cells under `BOTH_BACKENDS`: our method on CUDA and on wgpu, beside the best peer."""
    cuda, wgpu = (results.timing(work, place, method) for place in ("cuda", "wgpu"))
    best = results.best_peer(work)
    on_cuda = [milliseconds(cuda), looped(cuda), peer(best), speed_up(cuda, best)]
    return [*on_cuda, limits.share(cuda), milliseconds(wgpu), speed_up(wgpu, best)]


def length(workload: Workload) -> str:
    odd = workload.length // (workload.length & -workload.length)
    return f"{workload.length:,}" if odd > 1 else f"2^{workload.length.bit_length() - 1}"


def mebibytes(timing: Timing | None) -> str:
    return "" if not timing or timing.extra_bytes is None else f"{timing.extra_bytes / 2**20:,.0f}"
