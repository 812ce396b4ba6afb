"""JAX's loops for one vector a chain: `lax.scan` over the steps, with the whole batch in each."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from job import Array, Prepared, Workload, picked_steps

# A loop's time goes by its length, so a longer chain is timed on this many steps.
LONGEST_LOOP = 4096
# Steps in each turn of `lax.scan`, which launches its kernels anew on every turn.
LOOP_UNROLL = 8

loop = partial(jax.lax.scan, unroll=LOOP_UNROLL)
matmul = partial(jnp.matmul, precision="highest")


def apply(factors: Array, start: Array) -> list[Array]:
    return [loop(lambda state, factor: (matmul(state, factor), None), start, factors)[0]]


def lookup(table: Array, indices: Array, start: Array) -> list[Array]:
    def step(state: Array, symbols: Array) -> tuple[Array, None]:
        return (state[:, :, None] * table[symbols]).sum(1), None

    return [loop(step, start, indices.T)[0]]


def forward(transition: Array, weights: Array) -> tuple[Array, Array]:
    """The rescaled forward algorithm: each step's state and scale. Steps are on the first axis."""

    def step(before: Array, weight: Array) -> tuple[Array, tuple[Array, Array]]:
        state = before * weight
        scale = state.sum(1, keepdims=True)
        return matmul(state / scale, transition), (state / scale, scale[:, 0])

    states, scales = loop(step, jnp.ones_like(weights[0]), weights)[1]
    return states, scales


def total(transition: Array, emissions: Array) -> list[Array]:
    _, scales = forward(jnp.exp(transition), jnp.exp(emissions).swapaxes(0, 1))
    return [jnp.log(scales).sum(0)]


def marginals(transition: Array, emissions: Array) -> list[Array]:
    moves, weights = jnp.exp(transition), jnp.exp(emissions).swapaxes(0, 1)
    states, scales = forward(moves, weights)

    def step(later: Array, weight: Array) -> tuple[Array, Array]:
        return matmul(later * weight, moves.T), later

    laters = loop(step, jnp.ones_like(weights[0]), weights / scales[..., None], reverse=True)[1]
    return [(states * laters).swapaxes(0, 1)]


def best_path(transition: Array, emissions: Array) -> list[Array]:
    def extend(best: Array, emission: Array) -> tuple[Array, Array]:
        scores = best[:, :, None] + transition
        return scores.max(1) + emission, scores.argmax(1)

    def retreat(state: Array, pointers: Array) -> tuple[Array, Array]:
        return jnp.take_along_axis(pointers, state[:, None], 1)[:, 0], state

    best, pointers = loop(extend, emissions[:, 0], emissions[:, 1:].swapaxes(0, 1))
    first, rest = loop(retreat, best.argmax(1), pointers, reverse=True)
    return [jnp.concatenate([first[None], rest]).T]


def crf(transition: Array, emissions: Array, tags: Array, pairs: Array) -> list[Array]:
    """The losses, then the gradients by the emissions and by the transition."""

    def losses(emissions: Array, transition: Array) -> Array:
        right = (emissions * tags).sum((1, 2)) + (transition * pairs).sum((1, 2))
        return total(transition, emissions)[0] - right

    found, backward = jax.vjp(losses, emissions, transition)
    return [found, *backward(jnp.ones_like(found))]


PROGRAMS: dict[str, Callable[..., Sequence[Array]]] = {
    "apply": apply,
    "lookup": lookup,
    "total": total,
    "marginals": marginals,
    "path": best_path,
    "crf": crf,
}


def length(workload: Workload) -> int:
    return min(workload.len, LONGEST_LOOP)


def input_types(workload: Workload) -> list[jax.ShapeDtypeStruct]:
    floats = partial(jax.ShapeDtypeStruct, dtype=np.float32)
    batch, steps, size = workload.batch, length(workload), workload.size
    if workload.kind == "apply":
        return [floats((steps, size, size)), floats((batch, size))]
    if workload.kind == "lookup":
        indices = jax.ShapeDtypeStruct((batch, steps), np.int32)
        return [floats((workload.table_len, size, size)), indices, floats((batch, size))]
    markov = [floats((size, size)), floats((batch, steps, size))]
    return [*markov, markov[1], floats((batch, size, size))] if workload.kind == "crf" else markov


def inputs(workload: Workload) -> list[NDArray[np.generic]]:
    table, batch, size = workload.table(), workload.batch, workload.size
    if workload.kind in ("apply", "lookup"):
        indices = workload.indices().reshape(batch, -1)[:, : length(workload)].astype(np.int32)
        start = workload.floats("start", batch, size)
        return [table[indices[0]], start] if workload.kind == "apply" else [table, indices, start]
    emissions = workload.floats("emissions", batch, -1, size)[:, : length(workload)]
    if workload.kind != "crf":
        return [table[0], emissions]
    counts = workload.floats("tags", batch, -1, size), workload.floats("pairs", batch, size, size)
    return [table[0], emissions, *counts]


def compile_program(workload: Workload) -> Callable[..., Sequence[Array]]:
    compiled: Callable[..., Sequence[Array]]
    compiled = jax.jit(PROGRAMS[workload.kind]).lower(*input_types(workload)).compile()
    return compiled


def prepare(workload: Workload, compute: Callable[..., Sequence[Array]]) -> Prepared:
    on_host, picks, steps = inputs(workload), np.array(workload.picks), length(workload)
    on_device = jax.device_put(on_host)

    def fetch(results: Sequence[Array]) -> list[NDArray[np.generic]]:
        found = np.asarray(results[0][picks])
        if workload.kind == "marginals":
            return [found[:, picked_steps(steps)]]
        if workload.kind == "path":
            # A path is checked by its score, which is summed here in f64.
            emitted = np.take_along_axis(on_host[1][picks], found[..., None], 2)[..., 0]
            moved = on_host[0][found[:, :-1], found[:, 1:]]
            return [np.hstack([emitted, moved]).sum(1, dtype=np.float64)]
        if workload.kind == "crf":
            return [found, np.asarray(results[1][picks]), np.tile(results[2], (len(picks), 1))]
        return [found]

    return Prepared(lambda: jax.block_until_ready(compute(*on_device)), fetch, length=steps)
