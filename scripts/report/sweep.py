"""The list of launch shapes to try, joined with what the `shapes` benchmark printed for them."""

import re
from dataclasses import dataclass
from pathlib import Path

OUTCOME = re.compile(r"^(\S+) +(?:([\d.]+) ms|failed:)", re.MULTILINE)


@dataclass(frozen=True)
class Panel:
    heading: str
    # Each trial with its milliseconds, or `None` if it failed. The first is the default.
    trials: list[tuple[str, float | None]]


def load(listing: Path, output: Path) -> list[Panel]:
    """The panels whose trials all ran."""
    times = {trial: float(ms) if ms else None for trial, ms in OUTCOME.findall(output.read_text())}
    panels = []
    for block in re.split(r"^#", listing.read_text(), flags=re.MULTILINE)[1:]:
        heading, _, body = block.partition("\n")
        trials = body.split()
        if missing := [trial for trial in trials if trial not in times]:
            print(f"note: {output} lacks {', '.join(missing)}; that panel is left out")
        elif trials:
            panels.append(Panel(heading.strip(), [(trial, times[trial]) for trial in trials]))
    if not panels:
        raise ValueError(f"{output} has none of the panels in {listing}")
    return panels
