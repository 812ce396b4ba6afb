"""What the benchmark asks for, and what each library's module gives back."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A torch.Tensor or a jax.Array. Neither library need be installed.
Array: TypeAlias = Any
Floats: TypeAlias = NDArray[np.float32]

# As in the benchmark's `Workload::picked_steps`.
PICKED_STEPS = 16


@dataclass(frozen=True)
class Policy:
    """How often to run a method. The benchmark sends the policy that it follows itself."""

    warm_up_seconds: float
    budget_seconds: float
    short_seconds: float
    least_runs: int
    most_runs: int


@dataclass(frozen=True, eq=False)
class Workload:
    """The fields of the benchmark's own `Workload`, and the way to its inputs."""

    folder: Path
    name: str
    # The name of a `Kind`, in lower case.
    kind: str
    size: int
    batch: int
    len: int
    table_len: int
    # The positions on each result's first axis that are checked.
    picks: list[int]

    def floats(self, name: str, *shape: int) -> Floats:
        return np.fromfile(self.folder / f"{self.name}.{name}", np.float32).reshape(shape)

    def table(self) -> Floats | NDArray[np.complex64]:
        shape = self.table_len, self.size, self.size
        table = self.floats("table", *shape)
        if self.kind == "complex":
            return (table + 1j * self.floats("imaginary", *shape)).astype(np.complex64)
        return table

    def indices(self) -> NDArray[np.uint8]:
        """The table entry of each factor, chain after chain."""
        return np.fromfile(self.folder / f"{self.name}.indices", np.uint8)


@dataclass(frozen=True)
class Job:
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
    # How many factors of each chain it takes, if it may not take them all.
    length: int | None = None


@dataclass(frozen=True)
class Setup:
    """A library that is loaded, with nothing left to do in the background."""

    description: str
    # For each task, a call that reads its inputs, which may not have been written yet.
    methods: dict[tuple[Workload, str], Callable[[], Prepared]]


def load_job(folder: Path, library: str) -> Job:
    job = json.loads((folder / "job.json").read_text())
    tasks = [
        (Workload(folder, **task["workload"]), task["method"])
        for task in job["tasks"]
        if task["method"].startswith(library)
    ]
    return Job(folder, job["device"], Policy(**job["policy"]), tasks)


def picked_steps(length: int) -> NDArray[np.int64]:
    """The steps at which a chain's marginals are checked."""
    return np.arange(PICKED_STEPS) * (length - 1) // (PICKED_STEPS - 1)
