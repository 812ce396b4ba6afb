"""JAX's methods: trees, associative scans and loops, each compiled as a whole."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

import jax_loops
import programs
from jax_loops import advance, matmul
from job import Array, Prepared, Setup, Share, Workload
from programs import Form, Inputs, Ops
from trees import (
    GATHER_LEN,
    LONG_TABLES,
    PIECE_PARTIALS,
    by_index,
    by_tree,
    log_factors,
    pair_tree,
)

Program: TypeAlias = Callable[[Inputs], Sequence[Array]]

COMPILE_THREADS = 8


def broadcast_product(left: Array, right: Array) -> Array:
    return (left[..., None] * right[..., None, :, :]).sum(axis=-2)


def differentiate(function: Callable[..., Array], arguments: Sequence[Array]) -> list[Array]:
    losses, backward = jax.vjp(function, *arguments)
    return [losses, *backward(jnp.ones_like(losses))]


OPS = Ops(
    xp=jnp,
    multiply=matmul,
    halves=by_index,
    peel=lambda level: jnp.split(level, [level.shape[1] - 1], 1),
    gather=jax.jit(lambda table, indices: table[indices]),
    constant=jax.lax.stop_gradient,
    logsumexp=jax.nn.logsumexp,
    differentiate=differentiate,
)
BROADCASTING = replace(OPS, multiply=broadcast_product)


def from_table(ops: Ops, inputs: Inputs) -> Array:
    table, indices = inputs["table"], inputs["indices"]

    def partials(piece: Array) -> Array:
        first, second = by_index(piece.reshape(-1, 2))
        pairs = ops.multiply(table[first], table[second])
        return pair_tree(ops, pairs.reshape(PIECE_PARTIALS, -1, *table.shape[1:]), ops.multiply)

    level = jax.lax.map(partials, indices.reshape(-1, min(GATHER_LEN, indices.size)))
    return pair_tree(ops, level.reshape(1, -1, *table.shape[1:]), ops.multiply)


def prefixes(ops: Ops, inputs: Inputs) -> Array:
    return jax.lax.associative_scan(ops.multiply, programs.factors(ops, inputs), axis=1)


def states(ops: Ops, inputs: Inputs) -> Array:
    def compose(earlier: Array, later: Array) -> tuple[Array, Array]:
        return ops.multiply(earlier[0], later[0]), advance(earlier[1], later[0]) + later[1]

    factors = programs.factors(ops, inputs)
    bias = inputs["bias"] if "bias" in inputs else jnp.zeros(factors.shape[:-1])
    # With the start inside the first bias, the prefix products are unused and XLA drops them.
    bias = bias.at[:, 0].add(advance(inputs["start"], factors[:, 0]))
    return jax.lax.associative_scan(compose, (factors, bias), axis=1)[1]


def max_plus_product(left: Array, right: Array) -> Array:
    """Each entry takes one best term, so that a tie never splits a gradient."""
    best = (left[..., None] + right[..., None, :, :]).argmax(-2)
    return jnp.take_along_axis(left, best, -1) + jnp.take_along_axis(right, best, -2)


def best_path(ops: Ops, inputs: Inputs) -> Array:
    """The best score's gradient by the emissions is 1 on the best path, and 0 elsewhere."""

    def score(emissions: Array) -> Array:
        factors = log_factors(ops, inputs["table"], emissions)
        last = pair_tree(ops, factors, max_plus_product)[:, 0]
        return jnp.take_along_axis(last, last.argmax(1, keepdims=True), 1)

    return differentiate(score, [programs.emissions(ops, inputs)])[1].argmax(2)


def form(work: Workload, method: str) -> Form:
    if method in ("jax-loop", "jax-qr"):
        return partial(jax_loops.FORMS[work.job.output], OPS, work)
    ops = BROADCASTING if method == "jax-broadcast" else OPS
    if work.kind in LONG_TABLES:
        return partial(from_table, ops)
    others = {"prefixes": prefixes, "states": states, "affine": states, "path": best_path}
    if work.job.output in others:
        return partial(others[work.job.output], ops)
    return partial(by_tree, ops, work)


def compile_program(work: Workload, method: str) -> Program:
    inputs = {
        name: jax.ShapeDtypeStruct(shape, np.int32 if name == "indices" else work.job.dtype)
        for name, shape in (programs.leaves(work) | programs.constants(work)).items()
    }
    program = partial(programs.results, OPS, work, form(work, method))
    compiled: Program = jax.jit(program).lower(inputs).compile()
    return compiled


def picked(widths: tuple[int, ...], results: Sequence[Array], rows: list[Array]) -> list[Array]:
    parts = zip(results, widths, rows, strict=True)
    return [result.reshape(-1, width)[own] for result, width, own in parts]


pick = jax.jit(picked, static_argnums=0)


def prepare(work: Workload, compiled: Future[Program]) -> Prepared:
    compute, inputs = compiled.result(), programs.upload(OPS, work, jax.device_put)
    picks = work.picked_rows()
    widths, rows = tuple(width for width, _ in picks), jax.device_put([own for _, own in picks])
    return Prepared(
        lambda: jax.block_until_ready(compute(inputs)),
        lambda results: jax.device_get(pick(widths, results, rows)),
    )


def set_up(share: Share) -> Setup:
    # Naming the platform makes a missing GPU an error instead of a quiet move to the CPU.
    jax.config.update("jax_platforms", share.device)
    description = f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"

    # XLA tunes every level of every tree, which takes far longer than running them. So they are
    # compiled side by side, and all of that is over before anything is timed.
    with ThreadPoolExecutor(COMPILE_THREADS) as pool:
        compiled = {task: pool.submit(compile_program, *task) for task in share.tasks}
    return Setup(
        description, {task: partial(prepare, task[0], compiled[task]) for task in compiled}
    )
