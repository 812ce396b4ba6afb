"""NumPy's methods: loops that carry a vector, a matrix or a basis through a chain, and a power."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from job import Array, Prepared, Setup, Share, Workload


def likelihood(factors: list[Array], start: Array, indices: list[int]) -> list[Array]:
    state, total = start, 0.0
    for index in indices:
        state = state @ factors[index]
        scale = state.sum()
        state /= scale
        total += math.log(scale)
    return [np.array([total])]


def product(factors: list[Array], indices: list[int]) -> list[Array]:
    return [reduce(np.matmul, (factors[index] for index in indices))]


def spectrum(factors: Array, indices: Array | None) -> list[Array]:
    """The summed logarithms of R's diagonal, with a QR in f64 after each block of factors."""
    level = (factors if indices is None else factors[indices]).astype(np.float64)
    size = level.shape[-1]
    # Blocks have 16 factors or 8. Longer ones of Gaussian factors can lose their least direction.
    for _ in range(4 if size == 2 else 3):
        level = level[0::2] @ level[1::2]
    basis, logs = np.eye(size), np.zeros(size)
    for block in level:
        basis, triangle = np.linalg.qr(block.T @ basis)
        logs += np.log(np.abs(triangle.diagonal()))
    return [np.sort(logs)[::-1]]


def program(work: Workload) -> Callable[[], list[Array]]:
    table, indices = work.table(), work.indices()
    if work.job.output == "power":
        return lambda: [np.linalg.matrix_power(table[0], work.len)]
    if work.job.output == "spectrum":
        is_stack = work.job.source == "stack"
        return (
            partial(spectrum, table[indices], None)
            if is_stack
            else partial(spectrum, table, indices)
        )
    if work.job.output == "product":
        return partial(product, list(table), indices.tolist())
    return partial(likelihood, list(table), work.floats("start", -1), indices.tolist())


def prepare(work: Workload) -> Prepared:
    return Prepared(program(work), lambda results: results)


def set_up(share: Share) -> Setup:
    methods = {task: partial(prepare, task[0]) for task in share.tasks}
    return Setup(f"NumPy {np.__version__}", {**methods})
