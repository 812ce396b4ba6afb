//! The launch shape of a spread step.

use std::fmt;

use crate::kernels::common::board::slot_words;
use crate::spec::Limits;

/// The most vec4s of a factor that a unit keeps in registers.
const MOST_DEPTH: usize = 16;
/// The most units in a cube, which leaves each the registers for that.
const MOST_UNITS: usize = 512;

/// How a step is cut into strips, and a strip into slices. A slice has a unit for each vec4 across the strip, and the
/// factor's rows are dealt out to the slices one at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SpreadShape {
    pub size: usize,
    /// The vec4s across a strip.
    pub width: usize,
    pub slices: usize,
    /// Whether one launch takes every step, with cubes that wait for each other. If not, each step is a launch.
    pub waits: bool,
}

impl SpreadShape {
    /// The widest strips that fit a cube, if any do. Each strip reads the whole vector, so few are better.
    pub fn choose(size: usize, limits: &Limits) -> Option<Self> {
        let slices = size.div_ceil(MOST_DEPTH).next_multiple_of(8);
        let shape = |width| Self { size, width, slices, waits: limits.cubes_may_wait };
        [8, 4].map(shape).into_iter().find(|shape| {
            shape.units() <= limits.units.min(MOST_UNITS)
                && shape.shared_bytes() <= limits.shared_bytes
        })
    }

    /// The units in a cube. There are enough for each vec4 of the vector to have one.
    pub fn units(&self) -> usize {
        self.width * self.slices
    }

    pub fn strips(&self) -> usize {
        self.size.div_ceil(4 * self.width)
    }

    /// The rows of a factor that a slice takes.
    pub fn depth(&self) -> usize {
        self.size.div_ceil(self.slices)
    }

    /// The vec4s across all the strips.
    pub fn vec4s(&self) -> usize {
        self.strips() * self.width
    }

    /// The board of one chain of so many `steps`.
    pub fn board_bytes(&self, steps: usize) -> u128 {
        (steps as u128 + 1) * 4 * slot_words(self.vec4s()) as u128
    }

    /// A cube's vector, its slices' parts and its norms, with room for their padding and a few words more.
    pub fn shared_bytes(&self) -> usize {
        4 * (4 + 4 + 1) * self.units() + 512
    }
}

impl fmt::Display for SpreadShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} strips in {} slices", self.strips(), self.slices)?;
        if self.waits { Ok(()) } else { write!(formatter, " and a launch a step") }
    }
}
