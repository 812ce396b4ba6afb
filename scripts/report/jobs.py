"""The tables of rows that each name a job of their own: other sizes, long chains, random jobs."""

import statistics

from cells import length, mebibytes, milliseconds, peer, speed_up, table, times
from results import Results, Timing, Workload

# In the order of the tables' rows.
OUTPUTS = {
    "product": "`product`",
    "prefixes": "`prefixes`",
    "apply": "`apply`",
    "states": "`states`",
    "affine": "`affine_states`",
    "spectrum": "`log_singular_values`",
    "total": "`total`",
    "score": "`total_f64`",
    "marginals": "`marginals`",
    "path": "`best_path`",
    "power": "`matrix_power`",
    "dot": "`multi_dot`",
}
SOURCES = {
    "table": ", from a table of {:,}",
    "markov": ", by `markov`",
    "hmm": ", by `hmm` with {:,} symbols",
}
FUSED = "ours-fused"
SIZES = "<Work | Batch | n | d"

OTHER_LEGEND = """\
For `multi_dot`, n is the number of factors and d their longest side. PyTorch rounds each partial
product to the factors' type, so it is allowed a larger error in f16 and for a power."""
LONG_LEGEND = """\
The spectra are of Gaussian factors. JAX takes a QR of every factor in f32 on the card, and NumPy
one of every 8 (16 at d = 2) in f64 on the host. Each logarithm must be within 10, plus the bound in
log space, of an f64 loop's sum of stretches."""


def workloads(results: Results, kind: str) -> list[Workload]:
    def place(work: Workload) -> tuple[int, str, bool, bool, int]:
        job = work.job
        return list(OUTPUTS).index(job.output), job.float, job.gradient, work.length > 8, work.size

    return sorted(results.workloads(kind), key=place)


def sizes(work: Workload) -> list[str]:
    """The cells under `SIZES`."""
    job = work.job
    label = OUTPUTS[job.output] + (" and its gradient" if job.gradient else "")
    label += SOURCES.get(job.source, "").format(work.table_len)
    label += "" if job.float == "f32" else f", in {job.float}"
    return [label, f"{work.batch:,}", length(work), str(work.size)]


def bare(results: Results, work: Workload, place: str) -> Timing | None:
    """Our one method that runs without Fusion."""
    methods = (method for its, _, method in results.outcomes if its == work and method != FUSED)
    return next(filter(None, (results.timing(work, place, method) for method in methods)), None)


def others(results: Results) -> str:
    rows = []
    for work in workloads(results, "other"):
        cuda, wgpu = (bare(results, work, place) for place in ("cuda", "wgpu"))
        fused, best = results.timing(work, "cuda", FUSED), results.best_peer(work)
        on_cuda = [milliseconds(cuda), milliseconds(fused), peer(best), speed_up(fused, best)]
        rows.append([*sizes(work), *on_cuda, milliseconds(wgpu), speed_up(wgpu, best)])
    header = "CUDA, ms | With Fusion | <Rival | Speed-up with Fusion | wgpu, ms | wgpu's speed-up"
    return f"{table(f'{SIZES} | {header}', rows)}\n\n{OTHER_LEGEND}"


def long_chains(results: Results) -> str:
    rows = []
    for work in workloads(results, "long"):
        cuda, wgpu = (bare(results, work, place) for place in ("cuda", "wgpu"))
        best = results.best_peer(work)
        on_cuda = [milliseconds(cuda), mebibytes(cuda), peer(best), speed_up(cuda, best)]
        rows.append([*sizes(work), *on_cuda, milliseconds(wgpu)])
    header = f"{SIZES} | CUDA, ms | Extra MiB | <Rival | Speed-up | wgpu, ms"
    return f"{table(header, rows)}\n\n{LONG_LEGEND}"


def random(results: Results) -> str:
    """A job counts towards the summary only if our result was right and a peer ran."""
    rows, ratios = [], []
    for work in workloads(results, "random"):
        ours, best = results.timing(work, "cuda", FUSED), results.best_peer(work)
        rows.append([*sizes(work), milliseconds(ours), peer(best), speed_up(ours, best)])
        if ours and best and ours.is_right:
            ratios.append(ours.rate / best.rate)
    text = table(f"{SIZES} | CUDA with Fusion, ms | <Rival | Speed-up", rows)
    if not ratios:
        return text
    least, mean = times(min(ratios)), times(statistics.geometric_mean(ratios))
    jobs = f"Over {len(ratios)} jobs from seed {results.setup['seed']}"
    return f"{text}\n\n{jobs}, the least speed-up is {least} and the geometric mean is {mean}."
