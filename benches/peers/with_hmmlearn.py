"""hmmlearn's score, marginals and best path of one chain, by its faster `scaling` method."""

import math
from collections.abc import Callable
from functools import partial

import hmmlearn
import numpy as np
from hmmlearn.hmm import CategoricalHMM

from job import Array, Prepared, Setup, Share, Workload


def prepare(work: Workload) -> Prepared:
    model = CategoricalHMM(work.size, n_features=work.table_len, implementation="scaling")
    model.startprob_ = np.full(work.size, 1 / work.size)
    model.transmat_ = np.exp(work.table()[0].astype(np.float64))
    model.emissionprob_ = np.exp(work.floats("emissions", -1, work.size).T.astype(np.float64))
    symbols = work.indices().astype(np.int64)[:, None]
    calls: dict[str, Callable[[], Array]] = {
        # The benchmark's start gives every state a weight of 1.
        "score": lambda: np.array(model.score(symbols) + math.log(work.size)),
        "marginals": lambda: model.predict_proba(symbols),
        "path": lambda: model.predict(symbols),
    }
    call, [(width, rows)] = calls[work.job.output], work.picked_rows()
    return Prepared(lambda: [call()], lambda results: [results[0].reshape(-1, width)[rows]])


def set_up(share: Share) -> Setup:
    methods = {task: partial(prepare, task[0]) for task in share.tasks}
    return Setup(f"hmmlearn {hmmlearn.__version__}", {**methods})
