//! The launch shape of the fold that keeps every direction.

use crate::kernels::common::PLANE;

/// Each run is folded twice. The second copy, its twin, is shaken by more than a block's roundings.
pub const COPIES: usize = 2;
/// The most columns that a unit sums at once.
const COLUMNS: usize = 8;

/// A cube has a unit for each row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct QrShape {
    pub size: usize,
}

impl QrShape {
    pub fn units(&self) -> usize {
        self.size.next_multiple_of(PLANE)
    }

    pub fn columns(&self) -> usize {
        self.size.min(COLUMNS)
    }

    /// Whether the loops along a row are unrolled, so that it stays in registers.
    pub fn unrolls(&self) -> bool {
        self.size <= COLUMNS
    }

    /// The values of one form. `T`, `Q`, the scales' mantissas and their exponents follow each other by column, so
    /// that the units' accesses are coalesced.
    pub fn form_len(&self) -> usize {
        2 * self.size * (self.size + 1)
    }

    /// The most loop iterations that a unit makes for one step.
    pub fn step_loops(&self) -> usize {
        (self.size.div_ceil(COLUMNS) + 1) * (self.size + 2)
    }

    /// The most loop iterations that a unit makes at the end of a block.
    pub fn block_loops(&self) -> usize {
        (5 * self.size + 10) * (self.size + 2)
    }
}
