"""NumPy's method: the rescaled loop that carries a vector through a table's chain."""

import math
from functools import partial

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


def prepare(workload: Workload) -> Prepared:
    inputs = list(workload.table()), workload.floats("start", -1), workload.indices().tolist()
    return Prepared(partial(likelihood, *inputs), lambda results: results)


def set_up(job: Job) -> Setup:
    methods = {task: partial(prepare, task[0]) for task in job.tasks}
    return Setup(f"NumPy {np.__version__}", {**methods})
