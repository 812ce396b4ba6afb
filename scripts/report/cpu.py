"""The table of jobs on the CPU, each beside the loop that a user would write."""

from cells import length, milliseconds, peer, speed_up, table
from jobs import bare, sizes, workloads
from results import Results

# Each row's kind, our method, and its label.
JOBS = [
    ("likelihood", "ours-stream", "An HMM's likelihood by `ChainStream::start`, as in the command"),
    ("likelihood", "ours-indexed", "The same by `indexed(..).log_space().total_f64`"),
    ("table", "ours-indexed", "Product from a table of 100"),
    ("longer", "ours-indexed", "The same, long enough to repay a table of words"),
    ("stack", "ours-dense", "Product"),
    ("prefixes", "ours-dense", "`prefixes`"),
    ("apply", "ours-dense", "`apply`"),
    ("affine", "ours-dense", "`affine_states` and its gradient"),
    ("complex", "ours-dense", "Complex product"),
]


def jobs(results: Results) -> str:
    rows = []
    for kind, method, label in JOBS:
        for work in results.workloads(kind):
            ours, plain = (results.timing(work, "cpu", name) for name in (method, "plain-loop"))
            rival = plain or results.best_peer(work)
            shape = [str(work.batch), length(work), str(work.size)]
            rows.append([label, *shape, milliseconds(ours), peer(rival), speed_up(ours, rival)])
    for work in workloads(results, "other"):
        ours, rival = bare(results, work, "cpu"), results.best_peer(work)
        rows.append([*sizes(work), milliseconds(ours), peer(rival), speed_up(ours, rival)])
    parts = (part for part in ("cpu", "numpy", "hmmlearn") if part in results.setup)
    setup = ", with ".join(results.setup[part] for part in parts)
    header = "<Work | Batch | n | d | ms | <Rival | Speed-up"
    return f"{table(header, rows)}\n\nMeasured on: {setup}."
