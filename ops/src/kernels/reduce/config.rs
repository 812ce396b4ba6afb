//! How a contraction's work is dealt out. The constants come from counting instructions and bytes, and not from
//! measurement.

use super::peers::ROUND;
use super::round::round_bytes;
use crate::kernels::common::PLANE;
use crate::spec::{LOOP_BUDGET, Scalar};

/// The rows of states that one part of large matrix states has, which is work enough for a cube.
const PART_ROWS: usize = 1024;
/// The fewest rounds that are worth a cube.
const FEWEST_ROUNDS: usize = 8;
/// The most tiles of a list that is sorted. Each reads the counts of them all.
const SORT_TILES: usize = 512;
/// The sides that a cube of units may have.
const ACROSS: [usize; 3] = [16, 12, 8];

/// The constants of the contraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReduceParams {
    /// The most terms of a gradient that one unit adds up.
    pub part_terms: usize,
    /// The largest size whose terms a cube takes in rounds. A term must fit one unit's block, so this is at most 4.
    pub round_size: usize,
    /// The size from which real matrix states are contracted in tiles.
    pub tiled_size: usize,
}

impl Default for ReduceParams {
    fn default() -> Self {
        Self { part_terms: 64, round_size: 4, tiled_size: 40 }
    }
}

impl ReduceParams {
    /// The terms in a part, for states of `rows` rows.
    pub(crate) fn part_len(&self, rows: usize) -> usize {
        self.part_terms.min((PART_ROWS / rows).max(2)).min(LOOP_BUDGET / (rows + 2))
    }

    /// The terms in a part that a cube takes in rounds, for a table of so many `entries`. Each part has a whole table to
    /// clear and to sum, so it has at least as many terms, as far as a unit's `loops` allow.
    pub(crate) fn rounds_len(&self, entries: usize, loops: usize) -> usize {
        let rounds = entries.div_ceil(ROUND / 2).max(FEWEST_ROUNDS).min(self.part_terms);
        (rounds * ROUND).max(entries.min(loops / 2))
    }

    /// Whether rounds suit a table of so many `entries`. A larger table's parts would be too few and too long.
    pub(crate) fn takes_rounds(
        &self,
        [entries, size]: [usize; 2],
        scalar: Scalar,
        shared_bytes: usize,
    ) -> bool {
        size <= self.round_size
            && entries <= self.part_terms * ROUND
            && round_bytes(size * size, scalar) <= shared_bytes
    }

    /// The tiles of a list of `len` terms that is sorted.
    pub(crate) fn sort_tiles(&self, len: usize) -> usize {
        len.div_ceil(self.rounds_len(1, LOOP_BUDGET)).min(SORT_TILES)
    }
}

/// What one unit sums.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ContractShape {
    pub size: usize,
    /// The rows of a block, which is one vec4 wide: 1 or 4.
    pub height: usize,
    /// The units along each side of a cube that shares its operands, or 0 if units share nothing. Each
    /// unit of such a cube has four blocks, one in each quarter of the cube's tile.
    pub across: usize,
}

impl ContractShape {
    /// A block for each unit. A `lone` term is little work, so what counts is that the writes are coalesced.
    pub fn flat(size: usize, lone: bool) -> Self {
        Self { size, height: if lone { 1 } else { 4 }, across: 0 }
    }

    /// The tiles that cover a matrix with the fewest planes, and of those the largest.
    pub fn tiled(size: usize) -> Self {
        let shapes = ACROSS.map(|across| Self { size, height: 4, across }).into_iter();
        let planes = |shape: &Self| shape.tiles() * shape.across.pow(2).div_ceil(PLANE);
        shapes.min_by_key(planes).expect("there are shapes")
    }

    pub fn is_tiled(&self) -> bool {
        self.across > 0
    }

    pub fn blocks(&self) -> usize {
        if self.is_tiled() { 4 } else { 1 }
    }

    /// The tiles along a row. Where units share nothing, a tile is a block.
    pub fn columns(&self) -> usize {
        self.size.div_ceil(if self.is_tiled() { 8 * self.across } else { 4 })
    }

    pub fn tiles(&self) -> usize {
        self.columns()
            * if self.is_tiled() { self.columns() } else { self.size.div_ceil(self.height) }
    }

    /// The rows of each operand that a cube stages at a time, which is a vec4 for each unit.
    pub fn depth(&self) -> usize {
        self.across / 2
    }
}
