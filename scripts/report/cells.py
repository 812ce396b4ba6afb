"""How figures are written in Markdown. What was not measured is an empty cell."""

import math
from collections.abc import Iterable

from results import Timing, Workload


def table(header: str, rows: Iterable[list[str]]) -> str:
    """`header` has the columns' names between bars. One that starts with `<` is aligned left."""
    names = [name.strip() for name in header.split("|")]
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
    return figure(1e3 * timing.workload.factors / timing.rate) + ("" if timing.is_right else " †")


def looped(timing: Timing | None) -> str:
    """The time when each run follows the last at once."""
    return figure(1e3 * timing.looped_seconds) if timing and timing.looped_seconds else ""


def peer(timing: Timing | None) -> str:
    return f"{timing.library} {milliseconds(timing)}" if timing else ""


def speed_up(timing: Timing | None, other: Timing | None) -> float | None:
    """The ratio of their rates in factors a second."""
    return timing.rate / other.rate if timing and other else None


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{figure(ratio)}×"


def verdict(timing: Timing | None, is_met: bool | None) -> str:
    """A wrong result meets no target, however fast it is."""
    if timing is None or is_met is None:
        return "not measured"
    return "yes" if is_met and timing.is_right else "**no**"


def at_least(value: float | None, target: float) -> bool | None:
    return None if value is None else value >= target


def length(workload: Workload) -> str:
    odd = workload.length // (workload.length & -workload.length)
    return f"{workload.length:,}" if odd > 1 else f"2^{workload.length.bit_length() - 1}"


def mebibytes(timing: Timing | None) -> str:
    return "" if not timing or timing.extra_bytes is None else f"{timing.extra_bytes / 2**20:,.0f}"
