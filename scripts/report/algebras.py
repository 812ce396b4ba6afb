"""The targets beyond real arithmetic: log space, a CRF and complex factors."""

from cells import (
    at_least,
    length,
    looped,
    mebibytes,
    milliseconds,
    peer,
    speed_up,
    table,
    times,
    verdict,
)
from results import Results

# The label, the workload's kind and side, our method, and its speed-up over the best peer.
TARGETS = [
    ("Log-space product and its gradient", "log", 16, "ours-dense", 4),
    ("Log-space product and its gradient", "log", 64, "ours-dense", 2),
    ("CRF loss and its gradients", "crf", 32, "ours-markov", 10),
    ("Complex product", "complex", 2, "ours-dense", 3),
    ("Complex product", "complex", 16, "ours-dense", 2),
]


def speed(results: Results) -> str:
    rows = []
    for label, kind, size, method, target in TARGETS:
        work = results.workload(kind, size)
        cuda, wgpu = (results.timing(work, place, method) for place in ("cuda", "wgpu"))
        best = results.best_peer(work)
        ratio = speed_up(cuda, best)
        sizes = [str(work.batch), length(work)] if work else ["", ""]
        figures = [milliseconds(cuda), looped(cuda), milliseconds(wgpu), peer(best), times(ratio)]
        met = verdict(cuda, at_least(ratio, target))
        rows.append([label, *sizes, str(size), *figures, f"{target}×", met])
    header = "<Work | Batch | n | d | CUDA, ms | In a loop | wgpu | <Best peer | Speed-up | Target"
    return table(f"{header} | <Met", rows)


def crf_memory(results: Results) -> str:
    """Each method's extra memory, beside what the factors would take if multiplied out."""
    rows = []
    for work in results.workloads("crf"):
        stack_bytes = 4 * work.factors * work.size**2
        for place, method, label in [
            ("cuda", "ours-markov", "`Chain::markov`, CUDA"),
            ("wgpu", "ours-markov", "`Chain::markov`, wgpu"),
            ("python", "torch-loop", "PyTorch, a loop of `logsumexp`"),
            ("python", "torch-unbind", "PyTorch, a tree of shift, exp and `bmm`"),
        ]:
            timing = results.timing(work, place, method)
            if timing and timing.extra_bytes is not None:
                share = f"{timing.extra_bytes / stack_bytes:.0%}"
                rows.append([label, milliseconds(timing), mebibytes(timing), share])
    return table("<CRF | ms | Extra MiB | Of batch·n·d² values", rows)
