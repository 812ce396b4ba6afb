"""The tables beyond real arithmetic: log space, complex factors and a CRF."""

import limits
from cells import (
    BOTH_BACKENDS,
    both_backends,
    length,
    looped,
    mebibytes,
    milliseconds,
    speed_up,
    table,
)
from results import Results

LABELS = {"log": "Log-space product and its gradient", "complex": "Complex product"}
CRF_METHODS = [
    ("cuda", "ours-markov", "`Chain::markov`, CUDA"),
    ("wgpu", "ours-markov", "`Chain::markov`, wgpu"),
    ("python", "torch-loop", "PyTorch, a loop of `logsumexp`"),
    ("python", "torch-unbind", "PyTorch, a tree of shift, exp and `bmm`"),
    ("python", "jax-loop", "JAX, a rescaled `scan`, which can underflow"),
]


def products(results: Results) -> str:
    rows = []
    for work in results.workloads(*LABELS):
        sizes = [str(work.batch), length(work), str(work.size)]
        rows.append([LABELS[work.kind], *sizes, *both_backends(results, work)])
    return table(f"<Work | Batch | n | d | {BOTH_BACKENDS}", rows)


def crf(results: Results) -> str:
    """Each method's time, and its extra memory beside what the factors would take as a stack."""
    work, rows = results.workload("crf", 32), []
    if work is None:
        return ""
    stack_bytes = 4 * work.factors * work.size**2
    for place, method, label in CRF_METHODS:
        if timing := results.timing(work, place, method):
            ours = None if place == "python" else timing
            speed = [looped(ours), speed_up(ours, results.best_peer(work)), limits.share(ours)]
            share = "" if timing.extra_bytes is None else f"{timing.extra_bytes / stack_bytes:.0%}"
            rows.append([label, milliseconds(timing), *speed, mebibytes(timing), share])
    header = f"<Batch {work.batch}, n {length(work)}, d {work.size} | ms | In a loop | Speed-up"
    return table(f"{header} | <Of the limit | Extra MiB | Of batch·n·d² values", rows)
