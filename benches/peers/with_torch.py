"""PyTorch's methods: a tree of `bmm`, alone or with its backward pass."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch

from job import Array, Job, Prepared, Setup, Workload
from trees import GATHER_LEN, PIECE_PARTIALS, Split, by_index, pair_tree

# The gradient of an index is a whole tensor, half of it zeros; `unbind` needs none of those.
SPLITS: dict[str, Split] = {"torch-tree": by_index, "torch-unbind": lambda pairs: pairs.unbind(1)}
# Longer pieces take more memory, and have fewer narrow levels between them.
PIECE_LENS = {"torch-tree": GATHER_LEN, "torch-wide": 4 * GATHER_LEN}


def set_up(job: Job) -> Setup:
    torch.set_float32_matmul_precision("highest")
    # The first product loads cuBLAS.
    ones = torch.ones(2, 2, 2, device=job.device)
    torch.bmm(ones, ones).cpu()
    device_name = torch.cuda.get_device_name() if job.device == "cuda" else "the CPU"
    description = f"PyTorch {torch.__version__} on {device_name}"
    return Setup(description, {task: partial(prepare, job.device, *task) for task in job.tasks})


def prepare(device: str, workload: Workload, method: str) -> Prepared:
    table, indices = upload(device, workload)
    if workload.kind == "double":
        table = table.double()
    if method == "torch-pairs":
        return on_device(device, workload, lambda: [from_pairs(table, indices)])
    if workload.kind in ("table", "double"):
        return on_device(device, workload, lambda: [from_table(table, indices, PIECE_LENS[method])])
    stack = table[indices]
    if workload.kind in ("stack", "batch"):
        return on_device(device, workload, lambda: [pair_tree(stack, torch.bmm, workload.batch)])

    weights = workload.floats("weights", workload.batch, workload.size, workload.size)
    step = partial(train, stack.requires_grad_(), torch.from_numpy(weights).to(device), method)
    prepared = on_device(device, workload, step)
    if device != "cuda":
        return prepared
    return replace(prepared, extra_bytes=partial(extra_bytes, prepared.run))


def upload(device: str, workload: Workload) -> tuple[Array, Array]:
    """The table and the indices, in place of whatever the last method left cached."""
    if device == "cuda":
        torch.cuda.empty_cache()
    table = torch.from_numpy(workload.table()).to(device)
    return table, torch.from_numpy(workload.indices()).to(device).long()


def on_device(device: str, workload: Workload, compute: Callable[[], list[Array]]) -> Prepared:
    picks = torch.tensor(workload.picks, device=device)

    def run() -> list[Array]:
        results = compute()
        if device == "cuda":
            torch.cuda.synchronize()
        return results

    return Prepared(run, lambda results: [result[picks].cpu().numpy() for result in results])


def from_table(table: Array, indices: Array, piece_len: int) -> Array:
    # Whole rows at contiguous indices are what PyTorch's fastest gather asks for.
    rows = table.flatten(1)
    partials = [
        pair_tree(rows.index_select(0, piece).view(-1, *table.shape[1:]), torch.bmm, PIECE_PARTIALS)
        for piece in indices.split(piece_len)
    ]
    return pair_tree(torch.cat(partials), torch.bmm)


def from_pairs(table: Array, indices: Array) -> Array:
    """The tree over a table of every pair, as burn-chain has words."""
    first, second = by_index(indices.view(-1, 2))
    pairs = (table[:, None] @ table[None]).flatten(0, 1)
    return from_table(pairs, first * len(table) + second, GATHER_LEN)


def train(stack: Array, weights: Array, method: str) -> list[Array]:
    """The weighted products of the chains that lie end to end in `stack`, and their gradient."""
    batch = weights.shape[0]
    losses = pair_tree(stack, torch.bmm, batch, SPLITS[method]) * weights
    (gradient,) = torch.autograd.grad(losses, stack, torch.ones_like(losses))
    return [losses.detach(), gradient.reshape(batch, -1)]


def extra_bytes(run: Callable[[], Sequence[Array]]) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return int(torch.cuda.max_memory_allocated() - before)
