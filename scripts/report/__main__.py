"""Writes the benchmarks' results into docs/performance.md and its plots.

Each table replaces what lies between `<!-- report:NAME -->` and `<!-- /report:NAME -->`. One whose
markers are not on the page is printed instead.
"""

import argparse
import sys
from pathlib import Path

import cpu
import plots
import results
import sweep
from sections import SECTIONS

ROOT = Path(__file__).resolve().parents[2]


def fill(page: str, name: str, text: str) -> str:
    opening, closing = f"<!-- report:{name} -->", f"<!-- /report:{name} -->"
    before, is_opened, rest = page.partition(opening)
    if not is_opened:
        print(f"{opening}\n\n{text}\n\n{closing}\n")
        return page
    _, is_closed, after = rest.partition(closing)
    if not is_closed:
        raise ValueError(f"the page has {opening} with no {closing} after it")
    return f"{before}{opening}\n\n{text}\n\n{closing}{after}"


def write_results(files: list[Path], docs: Path) -> None:
    merged = results.load(files)
    file = docs / "performance.md"
    page = file.read_text(encoding="utf-8")
    for name, section in SECTIONS.items():
        page = fill(page, name, section(merged))
    file.write_text(page, encoding="utf-8")
    print(f"wrote {file}")
    if merged.workloads("stack"):
        plots.rate(merged, docs / "rate.svg")

    for note in merged.notes:
        print(f"note: {note}")
    for (work, place, method), outcome in merged.outcomes.items():
        if isinstance(outcome, str):
            print(f"note: {method} failed on {place} for {work.kind}, d = {work.size}: {outcome}")


def write_cpu(file: Path, docs: Path) -> None:
    page = docs / "performance.md"
    filled = fill(page.read_text(encoding="utf-8"), "cpu", cpu.jobs(results.load([file])))
    page.write_text(filled, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/report", description=__doc__)
    add = parser.add_argument
    add("results", nargs="*", type=Path, help="files from the chain benchmark's --json; later wins")
    add("--cpu", type=Path, help="the same, from a run with --backend cpu --only cpu-")
    add("--shapes", type=Path, help="what the shapes benchmark printed for the sweep")
    add("--sweep", type=Path, default=ROOT / "benches/sweep.txt", help="the list of its trials")
    add("--docs", type=Path, default=ROOT / "docs", help="the folder that holds performance.md")
    arguments = parser.parse_args()
    if not (arguments.results or arguments.cpu or arguments.shapes):
        parser.error("give result files, --cpu or --shapes")
    try:
        if arguments.results:
            write_results(arguments.results, arguments.docs)
        if arguments.cpu:
            write_cpu(arguments.cpu, arguments.docs)
        if arguments.shapes:
            panels = sweep.load(arguments.sweep, arguments.shapes)
            plots.shapes(panels, arguments.docs / "shapes.svg")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
