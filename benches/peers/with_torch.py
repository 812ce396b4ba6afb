"""PyTorch's methods: a tree of `bmm`, alone or with its backward pass."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch

import torch_runs
from job import Array, Job, Prepared, Setup, Workload, picked_steps
from torch_training import crf, log_bmm, marginals, product, total
from trees import GATHER_LEN, PIECE_PARTIALS, by_index, pair_tree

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
    if method == "torch-runs":
        inputs = torch.from_numpy(workload.table()).to(device), torch.from_numpy(workload.indices())
        return Prepared(
            partial(torch_runs.rows, *inputs, workload.picks),
            lambda results: [result.numpy() for result in results],
        )
    table, indices = upload(device, workload)
    if workload.kind == "double":
        table = table.double()
    if method == "torch-pairs":
        return on_device(device, workload, lambda: [from_pairs(table, indices)])
    if workload.kind in ("table", "double"):
        return on_device(device, workload, lambda: [from_table(table, indices, PIECE_LENS[method])])
    if workload.kind in ("stack", "batch", "complex"):
        stack = table[indices]
        return on_device(device, workload, lambda: [pair_tree(stack, torch.bmm, workload.batch)])

    def floats(name: str, *shape: int) -> Array:
        return torch.from_numpy(workload.floats(name, workload.batch, *shape)).to(device)

    if workload.kind == "apply":
        stack, start = table[indices], floats("start", workload.size)
        return on_device(device, workload, lambda: [start @ pair_tree(stack, torch.bmm)[0]])
    if workload.kind == "lookup":
        start = floats("start", workload.size)
        return on_device(
            device, workload, lambda: [start @ from_table(table, indices, GATHER_LEN)[0]]
        )
    matrix, steps = (workload.size, workload.size), (workload.len, workload.size)
    if workload.kind == "total":
        emissions = floats("emissions", *steps)
        return on_device(device, workload, lambda: [total(table[0], emissions)])
    if workload.kind == "marginals":
        emissions = floats("emissions", *steps).requires_grad_()
        whole = on_device(device, workload, lambda: [marginals(table[0], emissions)])
        picked = torch.from_numpy(picked_steps(workload.len)).to(device)
        return replace(whole, fetch=lambda results: whole.fetch([results[0][:, picked]]))
    if workload.kind == "crf":
        leaves = table[0].requires_grad_(), floats("emissions", *steps).requires_grad_()
        step = partial(crf, method, *leaves, floats("tags", *steps), floats("pairs", *matrix))
    else:
        multiply = log_bmm if workload.kind == "log" else torch.bmm
        factors = table[indices].requires_grad_()
        step = partial(product, method, multiply, factors, floats("weights", *matrix))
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


def extra_bytes(run: Callable[[], Sequence[Array]]) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return int(torch.cuda.max_memory_allocated() - before)
