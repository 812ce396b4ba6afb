"""JAX's methods: trees, scans and affine recurrences, each compiled as a whole."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeAlias

import jax
import numpy as np

import jax_vectors
from job import Array, Job, Prepared, Setup, Workload
from trees import GATHER_LEN, PIECE_PARTIALS, Multiply, by_index, pair_tree

Program: TypeAlias = Callable[..., Sequence[Array]]

COMPILE_THREADS = 8


def broadcast_product(left: Array, right: Array) -> Array:
    return (left[..., None] * right[..., None, :, :]).sum(axis=-2)


MULTIPLIES: dict[str, Multiply] = {
    "jax-matmul": partial(jax.numpy.matmul, precision="highest"),
    "jax-broadcast": broadcast_product,
}


def gathered_tree(table: Array, multiply: Multiply, piece: Array) -> Array:
    """The partial products of one piece of a table's chain."""
    first, second = by_index(piece.reshape(-1, 2))
    return pair_tree(multiply(table[first], table[second]), multiply, PIECE_PARTIALS)


def from_table(multiply: Multiply, table: Array, indices: Array) -> list[Array]:
    pieces = indices.reshape(-1, min(GATHER_LEN, indices.shape[0]))
    partials = jax.lax.map(partial(gathered_tree, table, multiply), pieces)
    return [pair_tree(partials.reshape(-1, *table.shape[1:]), multiply)]


def affine_step(state: Array, factor: Array, bias: Array) -> Array:
    return (state[..., None] * factor).sum(axis=-2) + bias


def states_by_scan(factors: Array, start: Array, bias: Array) -> Array:
    def compose(earlier: Array, later: Array) -> tuple[Array, Array]:
        return broadcast_product(earlier[0], later[0]), affine_step(earlier[1], *later)

    # With the start inside the first bias, the prefix products are unused and XLA drops them.
    bias = bias.at[:, 0].set(affine_step(start, factors[:, 0], bias[:, 0]))
    return jax.lax.associative_scan(compose, (factors, bias), axis=1)[1]


def states_by_loop(factors: Array, start: Array, bias: Array) -> Array:
    def step(state: Array, inputs: Array) -> tuple[Array, Array]:
        state = affine_step(state, *inputs)
        return state, state

    steps = factors.swapaxes(0, 1), bias.swapaxes(0, 1)
    return jax_vectors.loop(step, start, steps)[1].swapaxes(0, 1)


def train(states: Callable[..., Array], stack: Array, *vectors: Array) -> list[Array]:
    """The weighted states, then the gradients by the factors, the start and the bias."""
    start, bias, weights = vectors
    factors = stack.reshape(*bias.shape, -1)
    losses, backward = jax.vjp(lambda *inputs: states(*inputs) * weights, factors, start, bias)
    return [losses, *backward(jax.numpy.ones_like(losses))]


def vector_shapes(workload: Workload) -> dict[str, tuple[int, ...]]:
    """The inputs that follow the factors."""
    if workload.kind != "affine":
        return {}
    steps = workload.batch, workload.len, workload.size
    return {"start": (workload.batch, workload.size), "bias": steps, "weights": steps}


def program(workload: Workload, method: str) -> Program:
    if workload.kind == "affine":
        return partial(train, states_by_loop if method == "jax-loop" else states_by_scan)
    multiply = MULTIPLIES[method]
    if workload.kind == "table":
        return partial(from_table, multiply)
    if workload.kind in ("stack", "batch", "complex"):
        return lambda stack: [pair_tree(stack, multiply, workload.batch)]
    return lambda stack: [jax.lax.associative_scan(multiply, stack)]


def compile_program(workload: Workload, method: str) -> Program:
    if workload.kind in jax_vectors.PROGRAMS:
        return jax_vectors.compile_program(workload)
    dtype = np.complex64 if workload.kind == "complex" else np.float32
    floats = partial(jax.ShapeDtypeStruct, dtype=dtype)
    count, matrix = workload.batch * workload.len, (workload.size, workload.size)
    inputs = [floats((count, *matrix)), *map(floats, vector_shapes(workload).values())]
    if workload.kind == "table":
        inputs = [floats((workload.table_len, *matrix)), jax.ShapeDtypeStruct((count,), np.int32)]
    compiled: Program = jax.jit(program(workload, method)).lower(*inputs).compile()
    return compiled


gather = jax.jit(lambda tensors, positions: [tensor[positions] for tensor in tensors])


def prepare(workload: Workload, compiled: Future[Program]) -> Prepared:
    compute = compiled.result()
    if workload.kind in jax_vectors.PROGRAMS:
        return jax_vectors.prepare(workload, compute)
    inputs = [jax.device_put(workload.table()), jax.device_put(workload.indices().astype(np.int32))]
    if workload.kind != "table":
        inputs = gather(inputs[:1], inputs[1])
    for name, shape in vector_shapes(workload).items():
        inputs.append(jax.device_put(workload.floats(name, *shape)))
    picks = np.array(workload.picks, np.int32)
    return Prepared(
        lambda: jax.block_until_ready(compute(*inputs)),
        lambda results: jax.device_get(gather(results, picks)),
    )


def set_up(job: Job) -> Setup:
    # Naming the platform makes a missing GPU an error instead of a quiet move to the CPU.
    jax.config.update("jax_platforms", job.device)
    description = f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"

    # XLA tunes every level of every tree, which takes far longer than running them. So they are
    # compiled side by side, and all of that is over before anything is timed.
    with ThreadPoolExecutor(COMPILE_THREADS) as pool:
        compiled = {task: pool.submit(compile_program, *task) for task in job.tasks}
    return Setup(
        description, {task: partial(prepare, task[0], compiled[task]) for task in compiled}
    )
