"""Pairwise trees of products, in the operations that PyTorch and JAX share."""

from collections.abc import Callable
from typing import TypeAlias

from job import Array

Multiply: TypeAlias = Callable[[Array, Array], Array]
# Parts `[m, 2, d, d]` into the first and the second of each pair.
Split: TypeAlias = Callable[[Array], tuple[Array, Array]]

# A table's factors are gathered this many at a time: 2.6 GB of them at 100 by 100.
GATHER_LEN = 1 << 16
# Each gathered piece stops at this many partial products, since a tree's last levels are too
# narrow to fill a GPU. The pieces' partial products are then finished together.
PIECE_PARTIALS = 256


def by_index(pairs: Array) -> tuple[Array, Array]:
    return pairs[:, 0], pairs[:, 1]


def pair_tree(level: Array, multiply: Multiply, until: int = 1, split: Split = by_index) -> Array:
    """Multiplies neighbours until at most `until` matrices are left."""
    while level.shape[0] > until:
        level = multiply(*split(level.reshape(-1, 2, *level.shape[1:])))
    return level
