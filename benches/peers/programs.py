"""What PyTorch and JAX share: a job's arguments, its losses and gradients, and their samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from job import Array, Workload

Inputs: TypeAlias = dict[str, Array]
Shape: TypeAlias = tuple[int, ...]
# A way to find a job's result from its inputs.
Form: TypeAlias = Callable[[Inputs], Array]


@dataclass(frozen=True)
class Ops:
    """The operations that the two libraries spell differently."""

    # `torch` or `jax.numpy`, for the rest.
    xp: ModuleType
    # Multiplies two stacks of matrices, pair by pair.
    multiply: Callable[[Array, Array], Array]
    # Parts `[m, 2, d, d]` into the first and the second of each pair.
    halves: Callable[[Array], Sequence[Array]]
    # Parts `[batch, n, d, d]` into all but the last factor, and the last.
    peel: Callable[[Array], Sequence[Array]]
    # The entries of a table at some indices.
    gather: Callable[[Array, Array], Array]
    # The same values, with no gradient.
    constant: Callable[[Array], Array]
    logsumexp: Callable[[Array, int], Array]
    # A function's values at some arguments, then the gradient of their sum by each.
    differentiate: Callable[[Callable[..., Array], Sequence[Array]], list[Array]]


def leaves(work: Workload) -> dict[str, Shape]:
    """The arguments that a step has gradients by, in order."""
    matrix, steps = (work.size, work.size), (work.batch, work.len, work.size)
    sources: dict[str, dict[str, Shape]] = {
        "stack": {"factors": (*steps, work.size)},
        "table": {"table": (work.table_len, *matrix)},
        "markov": {"table": matrix, "emissions": steps},
        "hmm": {"table": matrix, "emissions": (work.table_len, work.size)},
    }
    shapes = sources[work.job.source]
    if work.job.output in ("apply", "states", "affine"):
        shapes["start"] = work.batch, work.size
    if work.job.output == "affine":
        shapes["bias"] = steps
    return shapes


def constants(work: Workload) -> dict[str, Shape]:
    """The other inputs."""
    batch, length, size = work.batch, work.len, work.size
    shapes: dict[str, Shape] = {}
    if work.job.source in ("table", "hmm"):
        shapes["indices"] = batch, length
    if work.job.output == "loss":
        shapes |= {"tags": (batch, length, size), "pairs": (batch, size, size)}
    elif work.job.gradient and not work.job.is_markov:
        steps = () if work.job.output in ("product", "apply") else (length,)
        rows = (size,) if work.job.output in ("product", "prefixes") else ()
        shapes["weights"] = batch, *steps, *rows, size
    return shapes


def upload(ops: Ops, work: Workload, put: Callable[[NDArray[Any]], Array]) -> Inputs:
    """Every input, on the device that `put` copies to."""

    def read(name: str, shape: Shape) -> Array:
        if name == "indices":
            return put(work.indices().astype(np.int32).reshape(shape))
        if name == "factors":
            return ops.gather(put(work.table()), read("indices", shape[:2]))
        if name == "table":
            return put(work.table().reshape(shape))
        if name == "weights" and work.job.output in ("product", "prefixes"):
            rows = work.floats("start", work.batch, *[1] * (len(shape) - 3), work.size, 1)
            return put(rows) * put(work.floats(name, *shape[:-2], 1, work.size))
        return put(work.floats(name, *shape))

    return {name: read(name, shape) for name, shape in (leaves(work) | constants(work)).items()}


def factors(ops: Ops, inputs: Inputs) -> Array:
    """`[batch, n, d, d]`, from a stack or a table."""
    if "factors" in inputs:
        return inputs["factors"]
    return ops.gather(inputs["table"], inputs["indices"])


def emissions(ops: Ops, inputs: Inputs) -> Array:
    """`[batch, n, d]`, with or without symbols."""
    if "indices" in inputs:
        return ops.gather(inputs["emissions"], inputs["indices"])
    return inputs["emissions"]


def results(ops: Ops, work: Workload, form: Form, inputs: Inputs) -> list[Array]:
    """The result. For a step, the losses and then their gradients."""
    if not work.job.gradient:
        return [form(inputs)]
    names = list(leaves(work))

    def losses(*tracked: Array) -> Array:
        given = inputs | dict(zip(names, tracked, strict=True))
        found = form(given)
        if work.job.output == "loss":
            emitted, moved = given["emissions"] * given["tags"], given["table"] * given["pairs"]
            return found - (emitted.sum((1, 2)) + moved.sum((1, 2)))
        return found * given["weights"] if "weights" in given else found

    return ops.differentiate(losses, [inputs[name] for name in names])
