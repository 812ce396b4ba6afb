"""The `chain` benchmark's JSON files, merged."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

PEERS = {"torch": "PyTorch", "jax": "JAX", "cub": "CUB", "numpy": "NumPy", "hmmlearn": "hmmlearn"}
# It has burn-chain's idea of words, so it is shown but never counts as the best peer.
BORROWER = "torch-pairs"
MEASURED = [
    "seconds",
    "looped_seconds",
    "len",
    "error",
    "drift",
    "extra_bytes",
    "padded_bytes",
    "word",
]


@dataclass(frozen=True)
class Job:
    """The benchmark's `Job` describes the fields."""

    output: str
    source: str
    family: str
    float: str
    gradient: bool


@dataclass(frozen=True)
class Workload:
    job: Job
    kind: str
    size: int
    batch: int
    length: int
    table_len: int

    @property
    def factors(self) -> int:
        return self.batch * self.length


@dataclass(frozen=True)
class Timing:
    """A method that ran. The benchmark's `Measurement` describes the fields."""

    workload: Workload
    method: str
    is_right: bool
    seconds: float
    looped_seconds: float | None
    length: int
    # JSON has no infinity, so a result with NaN has no error here.
    error: float | None
    drift: float | None
    extra_bytes: int | None
    padded_bytes: int | None
    word: int | None

    @property
    def rate(self) -> float:
        """Factors a second."""
        return self.workload.batch * self.length / self.seconds

    @property
    def library(self) -> str:
        return (PEERS | {"plain": "Rust on one core"})[self.method.split("-")[0]]


@dataclass
class Results:
    setup: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # By workload, place and method. A string is the reason that a method failed.
    outcomes: dict[tuple[Workload, str, str], Timing | str] = field(default_factory=dict)

    def workloads(self, *kinds: str) -> list[Workload]:
        """Those of these kinds, in the order given and then by batch and size."""
        found = {workload for workload, _, _ in self.outcomes if workload.kind in kinds}
        return sorted(
            found, key=lambda work: (kinds.index(work.kind), work.batch > 1, work.size, work.batch)
        )

    def workload(self, kind: str, size: int) -> Workload | None:
        return next((found for found in self.workloads(kind) if found.size == size), None)

    def timing(self, workload: Workload | None, place: str, method: str) -> Timing | None:
        outcome = self.outcomes.get((workload, place, method)) if workload else None
        return outcome if isinstance(outcome, Timing) else None

    def best_peer(self, workload: Workload | None, library: str = "") -> Timing | None:
        """The fastest form in one library or in all. It counts even if it is past its bound."""
        timings = [
            self.timing(its, place, method)
            for its, place, method in self.outcomes
            if its == workload and place == "python" and method != BORROWER
            if method.startswith(library)
        ]
        return max(filter(None, timings), key=lambda timing: timing.rate, default=None)


def load(files: Iterable[Path]) -> Results:
    """Where two files have the same method the later one's stands, unless only the earlier ran."""
    results, named = Results(), dict[str, Workload]()
    for file in files:
        run = json.loads(file.read_text())
        for part, description in run["setup"].items():
            if results.setup.setdefault(part, description) != description:
                raise ValueError(f"{file} has {part} as {description}, not {results.setup[part]}")
        results.notes += run["notes"]
        for entry in run["entries"]:
            sizes, method, measured = entry["workload"], entry["method"], entry["measurement"]
            fields = map(sizes.get, ["kind", "size", "batch", "len", "table_len"])
            workload = Workload(Job(**sizes["job"]), *fields)
            if named.setdefault(sizes["name"], workload) != workload:
                raise ValueError(f"{file} has {sizes['name']} at other sizes than were read before")
            key = workload, entry["place"], method
            if measured:
                figures = map(measured.get, MEASURED)
                results.outcomes[key] = Timing(workload, method, entry["is_right"], *figures)
            elif results.timing(*key):
                what = f"{method} failed on {entry['place']} for {sizes['name']} in {file}"
                results.notes.append(f"{what}, so an earlier time stands: {entry['failure']}")
            else:
                results.outcomes[key] = entry["failure"]
    return results
