"""PyTorch's methods that run forwards and then backwards."""

import torch

from job import Array
from trees import Multiply, Split, by_index, pair_tree

# The gradient of an index is a whole tensor, half of it zeros; `unbind` needs none of those.
SPLITS: dict[str, Split] = {"torch-tree": by_index, "torch-unbind": lambda pairs: pairs.unbind(1)}


def log_bmm(left: Array, right: Array) -> Array:
    """Shift, exp and `bmm`. The shifts cancel, so they need no gradient."""
    rows, columns = left.detach().amax(2, keepdim=True), right.detach().amax(1, keepdim=True)
    return torch.bmm((left - rows).exp(), (right - columns).exp()).log() + rows + columns


def product(method: str, multiply: Multiply, stack: Array, weights: Array) -> list[Array]:
    """The weighted products of the chains that lie end to end in `stack`, and their gradient."""
    batch = weights.shape[0]
    losses = pair_tree(stack, multiply, batch, SPLITS[method]) * weights
    (gradient,) = torch.autograd.grad(losses, stack, torch.ones_like(losses))
    return [losses.detach(), gradient.reshape(batch, -1)]


def last_by_loop(transition: Array, emissions: Array) -> Array:
    state, *rest = emissions.unbind(1)
    for emission in rest:
        state = (state[:, :, None] + transition).logsumexp(1) + emission
    return state


def last_by_tree(transition: Array, emissions: Array, split: Split) -> Array:
    batch, length, _ = emissions.shape
    # The first step has no transition, so that every row of the product is the last state.
    moves = torch.cat([torch.zeros_like(transition)[None], transition.expand(length - 1, -1, -1)])
    factors = (moves + emissions[:, :, None]).flatten(0, 1)
    return pair_tree(factors, log_bmm, batch, split)[:, 0]


def crf(method: str, transition: Array, emissions: Array, tags: Array, pairs: Array) -> list[Array]:
    """The losses, then the gradients by the emissions and, seen from each chain, the transition."""
    if method == "torch-loop":
        last = last_by_loop(transition, emissions)
    else:
        last = last_by_tree(transition, emissions, SPLITS[method])
    right = (emissions * tags).sum((1, 2)) + (transition * pairs).sum((1, 2))
    losses = last.logsumexp(1) - right
    inputs = emissions, transition
    by_emissions, by_transition = torch.autograd.grad(losses, inputs, torch.ones_like(losses))
    return [losses.detach(), by_emissions, by_transition.expand_as(pairs)]


def total(transition: Array, emissions: Array) -> Array:
    return last_by_tree(transition, emissions, SPLITS["torch-unbind"]).logsumexp(1)


def marginals(transition: Array, emissions: Array) -> Array:
    """The gradient of a total by its emissions."""
    return torch.autograd.grad(total(transition, emissions).sum(), emissions)[0]
