"""burn-chain's method for a chain that forgets, in PyTorch's own ops, and with no check of it.

The chain is cut into runs. Each finds its first state from the symbols just before it, and all
advance together: a step sorts the runs by symbol, pads the groups to one size, and calls `bmm`.
"""

import torch

from job import Array

RUN_LEN = 1000
# Positive factors forget a start to f32's precision within this many steps.
LEAD = 16


def step(table: Array, states: Array, symbols: Array) -> tuple[Array, Array]:
    """Each state times its own factor, as a unit row and the length that it had."""
    entries, runs = len(table), len(states)
    room = 108 * runs // (100 * entries) + 64
    ordered, order = symbols.sort()
    places = torch.arange(runs, device=states.device) - torch.searchsorted(ordered, ordered)
    slots = torch.empty_like(order).scatter_(0, order, ordered.long() * room + places)
    groups = states.new_empty(entries * room, states.shape[1]).index_copy_(0, slots, states)
    states = torch.bmm(groups.view(entries, room, -1), table).flatten(0, 1).index_select(0, slots)
    lengths = torch.linalg.vector_norm(states, dim=1)
    return states.div_(lengths[:, None]), lengths


def rows(table: Array, indices: Array, picks: list[int]) -> list[Array]:
    """From indices on the host: the logarithms of some rows' lengths, and their directions."""
    columns = indices.to(table.device).view(-1, RUN_LEN).T.contiguous()
    states = table.new_ones(columns.shape[1], table.shape[1])
    for symbols in columns[-LEAD:]:
        states, _ = step(table, states, symbols.roll(1))
    states[0] = torch.eye(table.shape[1], device=table.device)[picks[0]]
    logs = states.new_zeros(len(states), dtype=torch.float64)
    for symbols in columns:
        states, lengths = step(table, states, symbols)
        logs += lengths.double().log()

    # The other rows are parallel to the first once the start is forgotten.
    head = torch.linalg.multi_dot(list(table[columns[:LEAD, 0].long()].double()))
    offsets = torch.linalg.vector_norm(head[picks], dim=1).log()
    return [(logs.sum() + offsets - offsets[0]).cpu(), states[-1].repeat(len(picks)).cpu()]
