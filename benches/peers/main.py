"""Times one library's methods, never in TF32, for the `chain` benchmark, which runs this file.

Usage: main.py FOLDER torch|cub|jax|numpy

FOLDER holds `job.json`. The library is loaded and its code compiled from that alone, while the
benchmark is still writing the inputs there. This process then says that it is ready, and leaves
the device idle until a line on standard input gives it its turn.

Each message is a line of JSON on standard output. A sample of the results of every timed run goes
back to FOLDER, where the benchmark checks it.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from job import Floats, Job, Policy, Prepared, Setup, Workload, load_job


def send(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def describe(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def flat(part: NDArray[Any]) -> Floats:
    """A complex result gives its real parts, then its imaginary parts."""
    return (np.stack([part.real, part.imag]) if np.iscomplexobj(part) else part).ravel()


def timed_runs(policy: Policy, method: Prepared) -> tuple[list[float], list[Floats]]:
    """The seconds and the sampled results of each run after the warm-up."""
    method.run()
    warm_up = time.perf_counter()
    while time.perf_counter() - warm_up < policy.warm_up_seconds:
        method.run()

    seconds: list[float] = []
    samples: list[Floats] = []
    while len(seconds) < policy.least_runs or (
        len(seconds) < policy.most_runs and sum(seconds) < policy.budget_seconds
    ):
        if not seconds or seconds[-1] < policy.short_seconds:
            method.run()
        start = time.perf_counter()
        results = method.run()
        seconds.append(time.perf_counter() - start)
        samples.append(np.concatenate([flat(part) for part in method.fetch(results)]))
        # The next run then reuses their memory, as it did in the warm-up.
        del results
    return seconds, samples


def measure(job: Job, workload: Workload, name: str, prepare: Callable[[], Prepared]) -> None:
    """Times one method and reports it, or its failure."""
    path = job.folder / f"{workload.name}.{name}"
    try:
        method = prepare()
        seconds, samples = timed_runs(job.policy, method)
        np.stack(samples).astype(np.float64).tofile(path)
        extra_bytes = method.extra_bytes() if method.extra_bytes else None
    except Exception as error:
        send(workload=workload.name, method=name, failure=describe(error))
    else:
        send(
            workload=workload.name,
            method=name,
            seconds=seconds,
            samples=str(path),
            extra_bytes=extra_bytes,
            length=method.length,
        )


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    started = time.perf_counter()
    library = sys.argv[2]
    job = load_job(Path(sys.argv[1]), library)
    # JAX would otherwise take most of the device's memory, and hold it through the others' turns.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    try:
        setup: Setup = import_module(f"with_{library}").set_up(job)
    except Exception as error:
        send(note=f"{library} did not run on {job.device}: {describe(error)}")
        return
    send(description=setup.description)
    send(ready_seconds=time.perf_counter() - started)
    if sys.stdin.readline():
        for (workload, name), prepare in setup.methods.items():
            measure(job, workload, name, prepare)


if __name__ == "__main__":
    main()
