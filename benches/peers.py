"""Times PyTorch and JAX in true f32 for the `chain` benchmark, which runs this file.

Usage: peers.py FOLDER

FOLDER holds `job.json` and, for each workload, `NAME.table` (raw f32, [k, d, d]) and
`NAME.indices` (raw u8, a power of two of them). Each outcome is a line of JSON on standard output.
The product of every timed run goes back to FOLDER, where the benchmark checks it.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A torch.Tensor or a jax.Array. Neither library need be installed.
Array: TypeAlias = Any
Multiply: TypeAlias = Callable[[Array, Array], Array]
# A method with its inputs on the device: a call that returns once the device has finished, and
# the way to fetch what it returned.
Prepared: TypeAlias = tuple[Callable[[], Array], Callable[[Array], NDArray[np.float32]]]

# A table's factors are gathered this many at a time: 2.6 GB of them at 100 by 100.
GATHER_LEN = 1 << 16
# Each gathered piece stops at this many partial products, since a tree's last levels are too
# narrow to fill a GPU. The pieces' partial products are then finished together.
PIECE_PARTIALS = 256
# Past this side, a broadcast product is far slower than a matmul.
LARGEST_BROADCAST = 32
COMPILE_THREADS = 8


@dataclass(frozen=True)
class Policy:
    """How often to run a method. The benchmark sends the policy that it follows itself."""

    warm_up_seconds: float
    budget_seconds: float
    least_runs: int
    most_runs: int


@dataclass(frozen=True, eq=False)
class Workload:
    """One chain. A stack is gathered before the clock starts; a table's gathering is timed."""

    name: str
    is_stack: bool
    table: NDArray[np.float32]
    indices: NDArray[np.uint8]


@dataclass(frozen=True)
class Job:
    """What the benchmark asked for."""

    folder: Path
    device: str
    methods: list[str]
    policy: Policy
    workloads: list[Workload]


def load_job(folder: Path) -> Job:
    job = json.loads((folder / "job.json").read_text())
    workloads = []
    for entry in job["workloads"]:
        name, size = entry["name"], entry["size"]
        table = np.fromfile(folder / f"{name}.table", np.float32).reshape(-1, size, size)
        indices = np.fromfile(folder / f"{name}.indices", np.uint8)
        workloads.append(Workload(name, entry["source"] == "stack", table, indices))
    return Job(folder, job["device"], job["methods"], Policy(**job["policy"]), workloads)


def send(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def describe(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def timed_runs(policy: Policy, run: Callable[[], Array]) -> tuple[list[float], list[Array]]:
    """The seconds and the result of each run after the warm-up."""
    run()
    warm_up = time.perf_counter()
    while time.perf_counter() - warm_up < policy.warm_up_seconds:
        run()

    seconds: list[float] = []
    results: list[Array] = []
    while len(seconds) < policy.least_runs or (
        len(seconds) < policy.most_runs and sum(seconds) < policy.budget_seconds
    ):
        start = time.perf_counter()
        results.append(run())
        seconds.append(time.perf_counter() - start)
    return seconds, results


def measure(job: Job, workload: Workload, method: str, prepare: Callable[[], Prepared]) -> None:
    """Times one method and reports it, or its failure."""
    products = job.folder / f"{workload.name}.{method}"
    try:
        run, fetch = prepare()
        seconds, results = timed_runs(job.policy, run)
        np.stack([fetch(result) for result in results]).tofile(products)
    except Exception as error:
        send(workload=workload.name, method=method, failure=describe(error))
    else:
        send(workload=workload.name, method=method, seconds=seconds, products=str(products))


def pair_tree(level: Array, multiply: Multiply, until: int = 1) -> Array:
    """Multiplies neighbours until at most `until` matrices are left."""
    while level.shape[0] > until:
        pairs = level.reshape(-1, 2, *level.shape[1:])
        level = multiply(pairs[:, 0], pairs[:, 1])
    return level


def gathered_tree(table: Array, multiply: Multiply, piece: Array) -> Array:
    """The partial products of one piece of a table's chain."""
    pairs = piece.reshape(-1, 2)
    return pair_tree(multiply(table[pairs[:, 0]], table[pairs[:, 1]]), multiply, PIECE_PARTIALS)


def time_torch(job: Job) -> None:
    import torch

    torch.set_float32_matmul_precision("highest")
    torch.set_grad_enabled(False)
    on_gpu = job.device == "cuda"
    device_name = torch.cuda.get_device_name() if on_gpu else "the CPU"
    send(note=f"PyTorch {torch.__version__} on {device_name}")

    def from_table(table: Array, indices: Array) -> Array:
        partials = [gathered_tree(table, torch.bmm, piece) for piece in indices.split(GATHER_LEN)]
        return pair_tree(torch.cat(partials), torch.bmm)

    def prepare(workload: Workload) -> Prepared:
        table = torch.from_numpy(workload.table).to(job.device)
        indices = torch.from_numpy(workload.indices).to(job.device).long()
        stack = table[indices] if workload.is_stack else None

        def run() -> Array:
            product = from_table(table, indices) if stack is None else pair_tree(stack, torch.bmm)
            if on_gpu:
                torch.cuda.synchronize()
            return product

        return run, lambda product: product.cpu().numpy()

    for workload in job.workloads:
        measure(job, workload, "torch-tree", partial(prepare, workload))
        if on_gpu:
            torch.cuda.empty_cache()


def time_jax(job: Job) -> None:
    # Naming the platform makes a missing GPU an error instead of a quiet move to the CPU.
    os.environ["JAX_PLATFORMS"] = job.device
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    send(note=f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    multiplies: dict[str, Multiply] = {
        "jax-matmul": partial(jax.numpy.matmul, precision="highest"),
        "jax-broadcast": lambda left, right: (left[:, :, :, None] * right[:, None]).sum(axis=2),
    }

    def from_table(table: Array, indices: Array, multiply: Multiply) -> Array:
        pieces = indices.reshape(-1, min(GATHER_LEN, indices.shape[0]))
        partials = jax.lax.map(partial(gathered_tree, table, multiply), pieces)
        return pair_tree(partials.reshape(-1, *table.shape[1:]), multiply)

    def compile_tree(workload: Workload, method: str) -> Callable[..., Array]:
        table, length = workload.table.shape, len(workload.indices)
        inputs = [jax.ShapeDtypeStruct((length, *table[1:]), np.float32)]
        if not workload.is_stack:
            inputs = [
                jax.ShapeDtypeStruct(table, np.float32),
                jax.ShapeDtypeStruct((length,), np.int32),
            ]
        tree = partial(pair_tree if workload.is_stack else from_table, multiply=multiplies[method])
        compiled: Callable[..., Array] = jax.jit(tree).lower(*inputs).compile()
        return compiled

    gather = jax.jit(lambda table, indices: table[indices])

    def prepare(workload: Workload, method: str) -> Prepared:
        tree = trees[workload, method].result()
        inputs = [jax.device_put(workload.table), jax.device_put(workload.indices.astype(np.int32))]
        if workload.is_stack:
            inputs = [gather(*inputs)]
        return lambda: tree(*inputs).block_until_ready(), np.asarray

    # XLA tunes every level of every tree, which takes far longer than running them. So they are
    # compiled side by side, and all of that is over before the first is timed.
    print("Compiling JAX's trees", file=sys.stderr, flush=True)
    with ThreadPoolExecutor(COMPILE_THREADS) as pool:
        trees = {
            (workload, method): pool.submit(compile_tree, workload, method)
            for workload in job.workloads
            for method in multiplies
            if method in job.methods
            and (method == "jax-matmul" or workload.table.shape[1] <= LARGEST_BROADCAST)
        }
    for workload, method in trees:
        measure(job, workload, method, partial(prepare, workload, method))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    job = load_job(Path(sys.argv[1]))
    for library, time_library in [("torch", time_torch), ("jax", time_jax)]:
        if any(method.startswith(library) for method in job.methods):
            try:
                time_library(job)
            except Exception as error:
                send(note=f"{library} did not run on {job.device}: {describe(error)}")


if __name__ == "__main__":
    main()
