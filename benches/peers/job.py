"""What the benchmark asks for, and what each library's module gives back."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A torch.Tensor or a jax.Array. Neither library need be installed.
Array: TypeAlias = Any
Floats: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class Policy:
    """How often to run a method. The benchmark sends the policy that it follows itself."""

    warm_up_seconds: float
    budget_seconds: float
    short_seconds: float
    least_runs: int
    most_runs: int


@dataclass(frozen=True)
class Job:
    """The fields of the benchmark's own `Job`, with each variant's name in lower case."""

    output: str
    source: str
    family: str
    float: str
    gradient: bool

    @property
    def is_markov(self) -> bool:
        return self.source in ("markov", "hmm")

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype("complex64" if self.family == "unitary" else f"float{self.float[1:]}")


@dataclass(frozen=True, eq=False)
class Workload:
    """The fields of the benchmark's own `Workload`, and the way to its inputs.

    For a method that is timed on the start of each chain, it is the workload of that start.
    """

    folder: Path
    name: str
    # The name of a `Kind`, in lower case.
    kind: str
    job: Job
    size: int
    batch: int
    len: int
    table_len: int
    sides: list[int]
    picks: list[int]

    def file(self, name: str) -> Path:
        return self.folder / f"{self.name}.{self.len}.{name}"

    def floats(self, name: str, *shape: int) -> Floats:
        return np.fromfile(self.file(name), np.float32).reshape(shape)

    def table(self) -> NDArray[Any]:
        """The square matrices, in the job's type."""
        table = self.floats("table", -1, self.size, self.size).astype(self.job.dtype)
        if self.job.family == "unitary":
            table.imag = self.floats("imaginary", *table.shape)
        return table

    def matrices(self) -> list[Floats]:
        """The factors of different shapes."""
        shapes = list(pairwise(self.sides))
        ends = np.cumsum([rows * columns for rows, columns in shapes])
        parts = np.split(self.floats("table", -1), ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def indices(self) -> NDArray[np.unsignedinteger[Any]]:
        """The table entry or the symbol of each factor, chain after chain."""
        low, high = (np.fromfile(self.file(name), np.uint8) for name in ("indices", "high_bytes"))
        return low + (high.astype(np.uint16) << 8) if high.size else low

    def picked_rows(self) -> list[tuple[int, NDArray[np.int32]]]:
        """For each result, seen as a matrix: the width of its rows, and those that are checked."""
        results = json.loads(self.file("picks").read_text())
        return [(picks["width"], np.array(picks["rows"], np.int32)) for picks in results]

    def scores(self, paths: NDArray[Any]) -> NDArray[np.float64]:
        """The score of each picked chain's path, summed in f64. A path is checked by that."""
        rows = np.array(self.picks)[:, None] * self.len + np.arange(self.len)
        if self.job.source == "hmm":
            rows = self.indices()[rows]
        emitted = self.floats("emissions", -1, self.size)[rows, paths]
        moved = self.table()[0][paths[:, :-1], paths[:, 1:]]
        return np.asarray(np.hstack([emitted, moved]).sum(1, dtype=np.float64))


@dataclass(frozen=True)
class Share:
    """One library's share of the work."""

    folder: Path
    device: str
    policy: Policy
    # Each workload with the name of a method to time on it.
    tasks: list[tuple[Workload, str]]


@dataclass(frozen=True)
class Prepared:
    """A method with its inputs on the device."""

    # Returns the results, once the device has finished.
    run: Callable[[], Sequence[Array]]
    # Brings the workload's picks of each result to the host.
    fetch: Callable[[Sequence[Array]], Iterable[NDArray[Any]]]
    # Runs once more, and gives the most device memory that this took beyond the inputs.
    extra_bytes: Callable[[], int] | None = None


@dataclass(frozen=True)
class Setup:
    """A library that is loaded, with nothing left to do in the background."""

    description: str
    # For each task, a call that reads its inputs, which may not have been written yet.
    methods: dict[tuple[Workload, str], Callable[[], Prepared]]


def load_share(folder: Path, library: str) -> Share:
    def workload(fields: dict[str, Any]) -> Workload:
        return Workload(folder, job=Job(**fields.pop("job")), **fields)

    whole = json.loads((folder / "job.json").read_text())
    tasks = [
        (workload(task["workload"]), task["method"])
        for task in whole["tasks"]
        if task["method"].startswith(library)
    ]
    return Share(folder, whole["device"], Policy(**whole["policy"]), tasks)
