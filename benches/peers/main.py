"""Times one library's methods, never in TF32, for the `chain` benchmark, which runs this file.

Usage: main.py FOLDER torch|cub|jax|numpy|hmmlearn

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

from job import Floats, Policy, Prepared, Setup, Share, Workload, load_share


def send(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def describe(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def flat(part: NDArray[Any]) -> Floats:
    """A complex result gives its real parts, then its imaginary parts."""
    return (np.stack([part.real, part.imag]) if np.iscomplexobj(part) else part).ravel()


def timed_runs(policy: Policy, method: Prepared) -> tuple[list[float], list[Floats]]:
    """The seconds of each run after the warm-up, and the distinct samples of their results."""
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
        sample = np.concatenate([flat(part) for part in method.fetch(results)])
        if not any(np.array_equal(sample, other) for other in samples):
            samples.append(sample)
        # The next run then reuses their memory, as it did in the warm-up.
        del results
    return seconds, samples


def measure(share: Share, workload: Workload, name: str, prepare: Callable[[], Prepared]) -> None:
    """Times one method and reports it, or its failure."""
    path = share.folder / f"{workload.name}.{name}"
    try:
        method = prepare()
        seconds, samples = timed_runs(share.policy, method)
        if workload.job.output == "path":
            np.stack([workload.scores(own.reshape(-1, workload.len)) for own in samples]).tofile(
                path
            )
        else:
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
            distinct=len(samples),
            extra_bytes=extra_bytes,
            length=workload.len,
        )


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    started = time.perf_counter()
    library = sys.argv[2]
    share = load_share(Path(sys.argv[1]), library)
    # JAX would otherwise take most of the device's memory, and hold it through the others' turns.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    try:
        setup: Setup = import_module(f"with_{library}").set_up(share)
    except Exception as error:
        send(note=f"{library} did not run on {share.device}: {describe(error)}")
        return
    send(description=setup.description)
    send(ready_seconds=time.perf_counter() - started)
    if sys.stdin.readline():
        for (workload, name), prepare in setup.methods.items():
            measure(share, workload, name, prepare)


if __name__ == "__main__":
    main()
