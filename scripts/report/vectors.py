"""The tables of chains that forget their start: vectors, and a billion factors."""

import limits
from cells import (
    BOTH_BACKENDS,
    both_backends,
    figure,
    length,
    seconds,
    speed_up,
    table,
    tiny,
)
from results import Results

# Each kind's label, and our method.
JOBS = {
    "apply": ("`apply`", "ours-dense"),
    "lookup": ("`apply`, from a table of 100", "ours-indexed"),
    "total": ("An HMM's `total`", "ours-markov"),
    "marginals": ("An HMM's `marginals`", "ours-markov"),
    "path": ("An HMM's `best_path`", "ours-markov"),
    "crf": ("A CRF's loss and its gradients", "ours-markov"),
}
BILLIONS = {
    "positive": "Positive",
    "sticky": "An HMM that stays with probability 0.99",
    "signed": "Gaussian",
}


def jobs(results: Results) -> str:
    rows = []
    for work in results.workloads(*JOBS):
        # The smallest CRF has a table of its own.
        if work == results.workload("crf", 32):
            continue
        label, method = JOBS[work.kind]
        sizes = [f"{work.batch:,}", length(work), str(work.size)]
        rows.append([label, *sizes, *both_backends(results, work, method)])
    return table(f"<Work | Batch | n | d | {BOTH_BACKENDS}", rows)


def billions(results: Results) -> str:
    rows = []
    for work in results.workloads(*BILLIONS):
        cuda, wgpu = (results.timing(work, place, "ours-stream") for place in ("cuda", "wgpu"))
        rival = results.best_peer(work)
        rate, drift = (figure(cuda.rate / 1e6), tiny(cuda.drift, "+")) if cuda else ("", "")
        ours = [seconds(cuda), rate, limits.share(cuda), drift, seconds(wgpu)]
        rows.append([BILLIONS[work.kind], *ours, seconds(rival), speed_up(cuda, rival)])
    ours_header = "CUDA, s | Million factors a second | <Of the limit | Drift | wgpu, s"
    return table(f"<Factors | {ours_header} | PyTorch by this method, s | Speed-up", rows)
