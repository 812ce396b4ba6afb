//! The launch shape of a [stack's steps](super::stack).

use std::fmt;

use crate::kernels::common::PLANE;
use crate::spec::Limits;

/// The most units in a cube: where several cubes share a multiprocessor, and where one must keep it reading.
const UNITS: [usize; 2] = [256, 512];
/// The most vec4s in a row of the first kind.
const NARROW: usize = 32;
/// The most bands that a unit reads before it uses any. Left to itself, the compiler for an H200 read too few to keep
/// a lone cube's memory busy.
const MOST_BATCH: usize = 4;

/// A step is spread from this size on, over strips of so many vec4s. On an H100 one cube took 138 microseconds to read a
/// factor of size 1000.
const SPREAD_SIZE: usize = 512;
const SPREAD_STRIP: usize = 16;

/// How a cube shares a lane's step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackShape {
    pub(crate) size: usize,
    pub(super) slices: usize,
    /// The vec4s of each row that one cube takes. Unless the step is spread, that is all of them.
    pub(super) strip: usize,
}

impl StackShape {
    /// The shape with the fewest turns that fits the device, if any does.
    pub(crate) fn choose(size: usize, bytes: usize, limits: &Limits) -> Option<Self> {
        let width = size.div_ceil(4);
        let strip = if size >= SPREAD_SIZE { SPREAD_STRIP } else { width };
        let units = UNITS[usize::from(strip > NARROW)].min(limits.units / PLANE * PLANE);
        let evenly =
            |most: usize| Self { size, slices: width.div_ceil(width.div_ceil(most)), strip };
        let fits =
            |shape: &Self| 4 * bytes * (shape.slices * strip + 2 * width) <= limits.shared_bytes;
        (1..=units / strip).rev().map(evenly).find(fits)
    }

    /// The cubes that share a lane's step.
    pub(crate) fn strips(&self) -> usize {
        self.width().div_ceil(self.strip)
    }

    pub(crate) fn is_spread(&self) -> bool {
        self.strips() > 1
    }

    pub(super) fn width(&self) -> usize {
        self.size.div_ceil(4)
    }

    /// The bands that a unit reads at once.
    pub(super) fn batch(&self) -> usize {
        let turns = self.width().div_ceil(self.slices);
        turns.div_ceil(turns.div_ceil(MOST_BATCH))
    }

    pub(super) fn units(&self) -> usize {
        (self.slices * self.strip).next_multiple_of(PLANE)
    }

    /// The most loop iterations that a unit makes in a step.
    pub(crate) fn loops(&self) -> usize {
        3 * self.width() + self.slices + 4
    }
}

impl fmt::Display for StackShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "lanes in {} slices", self.slices)?;
        if self.is_spread() { write!(formatter, " and {} strips", self.strips()) } else { Ok(()) }
    }
}
