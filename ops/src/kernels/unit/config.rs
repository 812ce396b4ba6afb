//! The launch shape of the unit fold, and its constants. Every shape gives the same bits.

use std::fmt;

use crate::spec::Limits;

/// The neighbouring bytes that units should write in one instruction. A write costs about the same
/// whether it fills a cache line or not.
const WRITE_BYTES: usize = 64;
/// The most loop iterations that a unit makes in one step.
pub const LOOPS_PER_STEP: usize = 4;

/// The unit fold's constants. `benches/sweep.txt` has their trials, under "Unit fold".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UnitParams {
    /// The largest size that it takes. At 8 it reads at 74% of an H100's bandwidth.
    pub largest_size: usize,
    /// The units that fill one multiprocessor.
    pub resident: usize,
    /// The shortest run of any fold whose steps take less time than a launch, which makes it the
    /// radix of the last passes.
    pub shortest_run: usize,
}

impl Default for UnitParams {
    fn default() -> Self {
        Self { largest_size: 8, resident: 2048, shortest_run: 8 }
    }
}

/// How the unit fold spreads a running product over units.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct UnitShape {
    /// The size of a factor.
    pub size: usize,
    /// The rows that one unit holds.
    pub rows: usize,
    /// The factors that a unit reads at once.
    pub depth: usize,
    /// The units that compute the same rows, so as to write that many neighbouring states in one
    /// instruction, one each. It divides the depth, and is 1 unless states are written.
    pub copies: usize,
}

impl UnitShape {
    /// The shape for states of `rows` rows, whose values take `bytes` each.
    pub(crate) fn choose(size: usize, rows: usize, bytes: usize) -> Self {
        // A vector leaves registers for twice as many bytes in flight.
        let factor = size * size * bytes;
        let depth = if rows == 1 { (256 / factor).max(1) } else { 128usize.div_ceil(factor) };
        // Four factors of an odd size are whole vectors.
        let depth = if size % 2 == 1 && factor <= 100 { depth.max(4) } else { depth };
        let rows = if size <= 4 { size } else { 2 };
        Self { size, rows, depth: 1 << depth.min(8).ilog2(), copies: 1 }
    }

    /// The shape, changed so that its writes of states of `rows` rows are coalesced.
    pub(crate) fn emitting(self, rows: usize, bytes: usize) -> Self {
        let wanted = WRITE_BYTES / (rows * self.size * bytes);
        let suits = |&copies: &usize| copies <= wanted && self.depth.is_multiple_of(copies);
        Self { rows: 1, copies: [4, 2].into_iter().find(suits).unwrap_or(1), ..self }
    }

    /// Three shapes near this one, for autotuning to try.
    pub(crate) fn neighbours(self) -> [Self; 3] {
        let Self { size, rows, depth, .. } = self;
        let other = if rows < size { (2 * rows).min(size) } else { size.div_ceil(2) };
        [(other, depth), (rows, depth.div_ceil(2)), (rows, (2 * depth).min(8))]
            .map(|(rows, depth)| Self { rows, depth, ..self })
    }

    /// The runs of `rows` rows that fill the device.
    pub(crate) fn filling(&self, rows: usize, resident: usize, limits: &Limits) -> usize {
        (limits.processors() * resident / rows.div_ceil(self.rows)).max(1)
    }
}

impl fmt::Display for UnitShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "unit {}x{}", self.rows, self.depth)
    }
}
