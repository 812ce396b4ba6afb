"""JAX's loops: `lax.scan` over the steps, with the whole batch in each."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

import programs
from job import Array, Workload
from programs import Inputs, Ops

# Steps in each turn of `lax.scan`, which launches its kernels anew on every turn.
LOOP_UNROLL = 8

loop = partial(jax.lax.scan, unroll=LOOP_UNROLL)
matmul = partial(jnp.matmul, precision="highest")


def advance(states: Array, factors: Array) -> Array:
    """Each vector times its own factor."""
    return (states[..., None] * factors).sum(axis=-2)


def recurrence(ops: Ops, work: Workload, inputs: Inputs) -> Array:
    """The last vector, every vector, or every prefix."""
    # A gather inside the loop writes no stack, but its gradient would fill a table at every step.
    looks_up = "indices" in inputs and not work.job.gradient
    steps = inputs["indices"] if looks_up else programs.factors(ops, inputs)
    biases = inputs["bias"].swapaxes(0, 1) if "bias" in inputs else None
    keeps_all = work.job.output != "apply"

    def step(state: Array, own: tuple[Array, Array]) -> tuple[Array, Array]:
        factors, bias = inputs["table"][own[0]] if looks_up else own[0], own[1]
        if work.job.output == "prefixes":
            # Up to this size a broadcast product beats a matmul.
            state = advance(state, factors[:, None]) if work.size <= 16 else matmul(state, factors)
        else:
            state = matmul(state, factors[0]) if work.batch == 1 else advance(state, factors)
        state = state if bias is None else state + bias
        return state, state if keeps_all else None

    identities = jnp.broadcast_to(jnp.eye(work.size), (work.batch, work.size, work.size))
    last, every = loop(step, inputs.get("start", identities), (steps.swapaxes(0, 1), biases))
    return every.swapaxes(0, 1) if keeps_all else last


def exponentials(ops: Ops, inputs: Inputs) -> tuple[Array, Array]:
    """The transition and the weights, whose steps are on the first axis."""
    return jnp.exp(inputs["table"]), jnp.exp(programs.emissions(ops, inputs)).swapaxes(0, 1)


def forward(transition: Array, weights: Array) -> tuple[Array, Array]:
    """The rescaled forward algorithm: each step's state and scale."""

    def step(before: Array, weight: Array) -> tuple[Array, tuple[Array, Array]]:
        state = before * weight
        scale = state.sum(1, keepdims=True)
        return matmul(state / scale, transition), (state / scale, scale[:, 0])

    states, scales = loop(step, jnp.ones_like(weights[0]), weights)[1]
    return states, scales


def total(ops: Ops, _: Workload, inputs: Inputs) -> Array:
    return jnp.log(forward(*exponentials(ops, inputs))[1]).sum(0)


def marginals(ops: Ops, _: Workload, inputs: Inputs) -> Array:
    moves, weights = exponentials(ops, inputs)
    states, scales = forward(moves, weights)

    def step(later: Array, weight: Array) -> tuple[Array, Array]:
        return matmul(later * weight, moves.T), later

    laters = loop(step, jnp.ones_like(weights[0]), weights / scales[..., None], reverse=True)[1]
    return (states * laters).swapaxes(0, 1)


def best_path(ops: Ops, _: Workload, inputs: Inputs) -> Array:
    def extend(best: Array, emission: Array) -> tuple[Array, Array]:
        scores = best[:, :, None] + inputs["table"]
        return scores.max(1) + emission, scores.argmax(1)

    def retreat(state: Array, pointers: Array) -> tuple[Array, Array]:
        return jnp.take_along_axis(pointers, state[:, None], 1)[:, 0], state

    emissions = programs.emissions(ops, inputs)
    best, pointers = loop(extend, emissions[:, 0], emissions[:, 1:].swapaxes(0, 1))
    first, rest = loop(retreat, best.argmax(1), pointers, reverse=True)
    return jnp.concatenate([first[None], rest]).T


def spectrum(ops: Ops, work: Workload, inputs: Inputs) -> Array:
    """For one chain, the summed logarithms of R's diagonal, with a QR at every step."""

    def step(basis: Array, factor: Array) -> tuple[Array, Array]:
        basis, triangle = jnp.linalg.qr(matmul(factor.T, basis))
        return basis, jnp.diagonal(triangle)

    stretches = loop(step, jnp.eye(work.size), programs.factors(ops, inputs)[0])[1]
    return jnp.sort(jnp.log(jnp.abs(stretches)).sum(0), descending=True)


FORMS: dict[str, Callable[[Ops, Workload, Inputs], Array]] = {
    **dict.fromkeys(("prefixes", "apply", "states", "affine"), recurrence),
    **dict.fromkeys(("total", "score", "loss"), total),
    "marginals": marginals,
    "path": best_path,
    "spectrum": spectrum,
}
