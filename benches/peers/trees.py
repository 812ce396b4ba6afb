"""Pairwise trees of products, in the operations that PyTorch and JAX share."""

from collections.abc import Callable
from functools import partial

import programs
from job import Array, Workload
from programs import Inputs, Ops

# A long table's factors are gathered this many at a time: 2.6 GB of them at 100 by 100.
GATHER_LEN = 1 << 16
# Each gathered piece stops at this many partial products, since a tree's last levels are too
# narrow to fill a GPU. The pieces' partial products are then finished together.
PIECE_PARTIALS = 256
# The kinds of rows that are one such chain.
LONG_TABLES = ("table", "double", "lookup")


def by_index(pairs: Array) -> tuple[Array, Array]:
    return pairs[:, 0], pairs[:, 1]


def pair_tree(ops: Ops, level: Array, multiply: Callable[[Array, Array], Array]) -> Array:
    """The product of each chain in `[batch, n, d, d]`. An odd factor out waits until the end."""
    batch, length, *matrix = level.shape
    waiting = []
    while length > 1:
        if length % 2:
            level, odd = ops.peel(level.reshape(batch, length, *matrix))
            waiting.append(odd.reshape(batch, *matrix))
        level = multiply(*ops.halves(level.reshape(-1, 2, *matrix)))
        length //= 2
    product = level.reshape(batch, *matrix)
    for odd in reversed(waiting):
        product = multiply(product, odd)
    return product


def log_product(ops: Ops, left: Array, right: Array) -> Array:
    """Shift, exp and multiply. The shifts cancel, so they need no gradient."""
    xp = ops.xp
    rows = xp.amax(ops.constant(left), axis=2, keepdims=True)
    columns = xp.amax(ops.constant(right), axis=1, keepdims=True)
    return xp.log(ops.multiply(xp.exp(left - rows), xp.exp(right - columns))) + rows + columns


def moves(ops: Ops, first: Array, transition: Array, length: int) -> Array:
    """Each step's transition. The `first` is the same in every row, and so then is the product."""
    later = ops.xp.broadcast_to(transition, (length - 1, *transition.shape))
    return ops.xp.concatenate([first[None], later])


def log_factors(ops: Ops, transition: Array, emissions: Array) -> Array:
    steps = moves(ops, ops.xp.zeros_like(transition), transition, emissions.shape[1])
    return steps + emissions[:, :, None]


def total_in_logs(ops: Ops, transition: Array, emissions: Array) -> Array:
    factors = log_factors(ops, transition, emissions)
    return ops.logsumexp(pair_tree(ops, factors, partial(log_product, ops))[:, 0], 1)


def rescaled_total(ops: Ops, transition: Array, emissions: Array) -> Array:
    """A real tree that rescales each product. It is quicker, and serves an HMM that mixes well."""
    xp, (batch, length, _) = ops.xp, emissions.shape
    logs = []

    def multiply(left: Array, right: Array) -> Array:
        product = ops.multiply(left, right)
        scales = xp.amax(ops.constant(product), axis=(1, 2), keepdims=True)
        logs.append(xp.log(scales).reshape(batch, -1).sum(1))
        return product / scales

    steps = moves(ops, xp.ones_like(transition), xp.exp(transition), length)
    last = pair_tree(ops, steps * xp.exp(emissions)[:, :, None], multiply)[:, 0]
    return sum(reversed(logs), xp.log(last.sum(1)))


def by_tree(ops: Ops, work: Workload, inputs: Inputs) -> Array:
    """A product, a last vector, a total, or marginals as the total's gradient by its emissions."""
    in_logs = work.job.family == "scores"
    if work.job.is_markov:
        total = partial(total_in_logs if in_logs else rescaled_total, ops, inputs["table"])
        emissions = programs.emissions(ops, inputs)
        is_gradient = work.job.output == "marginals"
        return ops.differentiate(total, [emissions])[1] if is_gradient else total(emissions)
    multiply = partial(log_product, ops) if in_logs else ops.multiply
    return applied(ops, inputs, pair_tree(ops, programs.factors(ops, inputs), multiply))


def applied(ops: Ops, inputs: Inputs, products: Array) -> Array:
    """The start times the products, if there is a start."""
    if "start" not in inputs:
        return products
    return ops.multiply(inputs["start"][:, None], products)[:, 0]
