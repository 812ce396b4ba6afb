"""NumPy's methods: the loops that carry a vector, rescaled, or a matrix through a table's chain."""

import math
from functools import partial, reduce

import numpy as np

from job import Array, Job, Prepared, Setup, Workload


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


def prepare(workload: Workload) -> Prepared:
    factors, indices = list(workload.table()), workload.indices().tolist()
    if workload.kind == "table":
        return Prepared(partial(product, factors, indices), lambda results: results)
    start = workload.floats("start", -1)
    return Prepared(partial(likelihood, factors, start, indices), lambda results: results)


def set_up(job: Job) -> Setup:
    methods = {task: partial(prepare, task[0]) for task in job.tasks}
    return Setup(f"NumPy {np.__version__}", {**methods})
