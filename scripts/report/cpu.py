"""The table of jobs on the CPU, each beside the loop that a user would write."""

from cells import length, milliseconds, peer, speed_up, table
from results import Results

# Each row's kind, our method, and its label.
JOBS = [
    ("likelihood", "ours-stream", "An HMM's likelihood by `ChainStream::start`, as in the command"),
    ("likelihood", "ours-indexed", "The same by `indexed(..).log_space().total_f64`"),
    ("table", "ours-indexed", "Product from a table of 100"),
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
            sizes = [str(work.batch), length(work), str(work.size)]
            rows.append([label, *sizes, milliseconds(ours), peer(rival), speed_up(ours, rival)])
    setup = ", with ".join(
        results.setup[part] for part in ("cpu", "numpy") if part in results.setup
    )
    header = "<Work | Batch | n | d | ms | <Rival | Speed-up"
    return f"{table(header, rows)}\n\nMeasured on: {setup}."
