//! The launch shape of the block reduce and the block scan, and their constants.

use std::fmt;

use super::top_columns::TopColumns;
use crate::device::FLAT_UNITS;
use crate::kernels::unit::UnitShape;
use crate::spec::{Limits, Problem};

/// The block kernels' constants. On an H100 these kernels beat the unit fold 1.35 times on products at
/// d = 2, 1.19 times at d = 4, and 1.76 times on an affine scan. `benches/sweep.txt` has the trials.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlockParams {
    /// The most chunks in a run of factors up to 4×4. Those of 5×5 have a quarter as many.
    pub chunks: usize,
    /// The bytes of factors in one chunk of a reduce.
    pub chunk_bytes: usize,
    /// The most rounds of a scan of a batch that does not fill the device.
    pub rounds: usize,
}

impl Default for BlockParams {
    fn default() -> Self {
        Self { chunks: 128, chunk_bytes: 1024, rounds: 8 }
    }
}

/// How a cube cuts a run into chunks of neighbouring steps, each folded by its own units.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlockShape {
    /// The size of a factor.
    pub size: usize,
    /// The rows that one unit holds.
    pub rows: usize,
    /// The factors that a unit reads at once.
    pub depth: usize,
    /// The chunks, a power of two. Unlike the rest of a shape, they decide the bracketing.
    pub chunks: usize,
}

impl BlockShape {
    pub fn new(UnitShape { size, rows, depth, .. }: UnitShape, chunks: usize) -> Self {
        Self { size, rows, depth, chunks }
    }

    /// The reduce with the most chunks that fits the device, if it beats the `unit` fold.
    pub fn for_reduce(
        unit: UnitShape,
        bytes: usize,
        limits: &Limits,
        params: &BlockParams,
    ) -> Option<Self> {
        // From 6×6 up, a unit's own reads are long enough to keep the memory busy.
        let most = match unit.size {
            ..=4 => params.chunks,
            5 => params.chunks / 4,
            _ => 1,
        };
        let mut shapes = halvings(limits.units.min(most)).map(|chunks| Self::new(unit, chunks));
        shapes.find(|shape| shape.reduce_bytes(bytes) <= limits.shared_bytes)
    }

    /// The scan of one row whose units read `depth` factors at once, if it suits these chains.
    pub fn for_scan(
        problem: &Problem,
        depth: usize,
        limits: &Limits,
        params: &BlockParams,
    ) -> Option<Self> {
        let shape = |chunks| Self { size: problem.size, rows: 1, depth, chunks };
        let fits = |shape: &Self| shape.scan_bytes(problem.scalar.bytes()) <= limits.shared_bytes;
        let shape = halvings(params.chunks.min(FLAT_UNITS)).map(shape).find(fits)?;
        // A chain must give a fair part of a cube work, and only a few rounds may leave the device
        // idle.
        let (round, fills) = (shape.chunks * depth, problem.chains >= limits.processors());
        let suits = problem.steps >= round / 4 && (fills || problem.steps <= params.rounds * round);
        (problem.size <= 4 && suits).then_some(shape)
    }

    /// The shape of one of its units, were that to hold `rows` rows.
    pub fn unit(&self, rows: usize) -> UnitShape {
        UnitShape { size: self.size, rows, depth: self.depth, copies: 1 }
    }

    /// The units that share a chunk's matrix.
    pub fn panels(&self) -> usize {
        self.size.div_ceil(self.rows)
    }

    /// The shared memory of `rows` scaled rows, with room to align it.
    fn rows_bytes(&self, rows: usize, bytes: usize) -> usize {
        rows * (self.size.next_multiple_of(4) * bytes + 8) + 64
    }

    /// The shared memory of the scores of `width` rows and columns at each level of the tree.
    fn scores_bytes(&self, width: usize) -> usize {
        4 * width * self.chunks.ilog2() as usize
    }

    /// The shared memory of the reduce.
    pub fn reduce_bytes(&self, bytes: usize) -> usize {
        self.rows_bytes(self.chunks * (self.size | 1), bytes)
            + self.scores_bytes(2 * self.size)
            + TopColumns::bytes(self.size)
            + 4 * self.chunks * self.size
    }

    /// The shared memory of the scan.
    pub fn scan_bytes(&self, bytes: usize) -> usize {
        self.rows_bytes(self.depth * (self.chunks + 2), bytes)
            + self.rows_bytes(self.chunks * (2 * self.size + 3), bytes)
            + self.scores_bytes(1 + self.size)
    }
}

/// The possible numbers of chunks, from `most` down. lavapipe runs units that a cube does not have,
/// to fill its vectors of up to 16, so there are never fewer.
fn halvings(most: usize) -> impl Iterator<Item = usize> {
    (4..=most.max(1).ilog2()).rev().map(|power| 1 << power)
}

impl fmt::Display for BlockShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "block {}x{}x{}", self.rows, self.depth, self.chunks)
    }
}
