"""PyTorch's methods: a tree of `bmm`, alone or with its backward pass, and its own functions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

import programs
import torch_runs
from job import Array, Prepared, Setup, Share, Workload
from programs import Form, Inputs, Ops
from trees import GATHER_LEN, LONG_TABLES, PIECE_PARTIALS, applied, by_index, by_tree, pair_tree

# Longer pieces take more memory, and have fewer narrow levels between them.
PIECE_LENS = {"torch-tree": GATHER_LEN, "torch-wide": 4 * GATHER_LEN}


def gather(table: Array, indices: Array) -> Array:
    """Whole rows at contiguous indices are what PyTorch's fastest gather asks for."""
    rows = table.flatten(1).index_select(0, indices.flatten())
    return rows.view(*indices.shape, *table.shape[1:])


def differentiate(function: Callable[..., Array], arguments: Sequence[Array]) -> list[Array]:
    leaves = [argument.detach().requires_grad_() for argument in arguments]
    losses = function(*leaves)
    return [losses.detach(), *torch.autograd.grad(losses, leaves, torch.ones_like(losses))]


OPS = Ops(
    xp=torch,
    multiply=torch.bmm,
    halves=by_index,
    peel=lambda level: level.split([level.shape[1] - 1, 1], 1),
    gather=gather,
    constant=torch.detach,
    logsumexp=torch.logsumexp,
    differentiate=differentiate,
)
# The gradient of an index is a whole tensor, half of it zeros; `unbind` needs none of those.
UNBINDING = replace(OPS, halves=lambda pairs: pairs.unbind(1))


def set_up(share: Share) -> Setup:
    torch.set_float32_matmul_precision("highest")
    # The first product loads cuBLAS.
    ones = torch.ones(2, 2, 2, device=share.device)
    torch.bmm(ones, ones).cpu()
    device_name = torch.cuda.get_device_name() if share.device == "cuda" else "the CPU"
    description = f"PyTorch {torch.__version__} on {device_name}"
    return Setup(description, {task: partial(prepare, share.device, *task) for task in share.tasks})


def prepare(device: str, work: Workload, method: str) -> Prepared:
    if device == "cuda":
        torch.cuda.empty_cache()
    if method == "torch-runs":
        table, indices = put(device, work.table()), torch.from_numpy(work.indices())
        return Prepared(
            partial(torch_runs.rows, table, indices, work.picks),
            lambda results: [result.numpy() for result in results],
        )
    if method == "torch-power":
        matrix = put(device, work.table()[0])
        return on_device(device, work, lambda: [torch.linalg.matrix_power(matrix, work.len)])
    if method == "torch-dot":
        matrices = [put(device, matrix) for matrix in work.matrices()]
        return on_device(device, work, lambda: [torch.linalg.multi_dot(matrices)])

    inputs = programs.upload(OPS, work, partial(put, device))
    if "indices" in inputs:
        inputs["indices"] = inputs["indices"].long()
    compute = partial(programs.results, OPS, work, form(work, method), inputs)
    prepared = on_device(device, work, compute)
    if device == "cuda" and work.job.gradient:
        return replace(prepared, extra_bytes=partial(extra_bytes, prepared.run))
    return prepared


def form(work: Workload, method: str) -> Form:
    if method == "torch-loop":
        return total_by_loop
    if method == "torch-pairs":
        return from_pairs
    if work.kind in LONG_TABLES:
        return partial(from_table, PIECE_LENS[method])
    unbinds = method == "torch-unbind" or work.job.is_markov
    return partial(by_tree, UNBINDING if unbinds else OPS, work)


def put(device: str, array: NDArray[Any]) -> Array:
    return torch.from_numpy(array).to(device)


def on_device(device: str, work: Workload, compute: Callable[[], list[Array]]) -> Prepared:
    picks = [(width, put(device, rows)) for width, rows in work.picked_rows()]

    def run() -> list[Array]:
        results = compute()
        if device == "cuda":
            torch.cuda.synchronize()
        return results

    def fetch(results: Sequence[Array]) -> list[NDArray[Any]]:
        pairs = zip(results, picks, strict=True)
        return [result.reshape(-1, width)[rows].cpu().numpy() for result, (width, rows) in pairs]

    return Prepared(run, fetch)


def total_by_loop(inputs: Inputs) -> Array:
    state, *rest = inputs["emissions"].unbind(1)
    for emission in rest:
        state = (state[:, :, None] + inputs["table"]).logsumexp(1) + emission
    return state.logsumexp(1)


def from_table(piece_len: int, inputs: Inputs) -> Array:
    partials = [
        pair_tree(OPS, gather(inputs["table"], piece.view(PIECE_PARTIALS, -1)), torch.bmm)
        for piece in inputs["indices"][0].split(piece_len)
    ]
    return applied(OPS, inputs, pair_tree(OPS, torch.cat(partials)[None], torch.bmm))


def from_pairs(inputs: Inputs) -> Array:
    """The tree over a table of every pair, as burn-chain has words."""
    table, (first, second) = inputs["table"], by_index(inputs["indices"].view(-1, 2))
    pairs = (table[:, None] @ table[None]).flatten(0, 1)
    return from_table(GATHER_LEN, {"table": pairs, "indices": (first * len(table) + second)[None]})


def extra_bytes(run: Callable[[], Sequence[Array]]) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return int(torch.cuda.max_memory_allocated() - before)
