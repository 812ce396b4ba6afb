//! The launch shape that carries a vector of logarithms through a Markov chain.

use crate::tuning::{PLANE, TILE_UNITS, TRELLIS_BYTES};
use crate::{Limits, Problem, Semiring, Tuning};

/// A cube for each chain, in crews that have a unit for each state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TrellisShape {
    /// The states.
    pub size: usize,
    /// The crews in a cube.
    pub crews: usize,
}

impl TrellisShape {
    /// The shape, if it beats strips at carrying `rows` rows through `group` chains at a time.
    /// `filling` runs of whole matrices fill the device.
    pub(super) fn choose(
        problem: &Problem,
        rows: usize,
        [group, filling]: [usize; 2],
        limits: &Limits,
        tuning: &Tuning,
    ) -> Option<Self> {
        // A matrix of side 1 has one row too, but no start.
        let vector = rows == 1 && problem.size > 1;
        let fits = problem.size * problem.scalar.bytes() <= TRELLIS_BYTES;
        let suits = problem.markov && problem.semiring == Semiring::Log && vector && fits;
        // A few long chains are quicker in parallel in time, and many of few states several to a plane.
        let long = problem.length > tuning.trellis_steps
            && group.saturating_mul(tuning.trellis_spare) <= filling;
        let processors = limits.processors.unwrap_or(tuning.processors);
        let crowded = problem.size <= 8 && group > 64 * processors;
        if !suits || long || crowded {
            return None;
        }
        // The crews that do not lead are idle most of the time, so they take only room that is spare.
        let lone = Self { size: problem.size, crews: 1 };
        let spare = if group <= 2 * processors { TILE_UNITS / lone.lanes() } else { 1 };
        let powers = 0..=tuning.trellis_crews.unwrap_or(spare).ilog2();
        powers.rev().map(|power| Self { crews: 1 << power, ..lone }).find(|shape| {
            shape.shared_bytes(problem.scalar.bytes()) <= limits.shared_bytes
                && shape.units() <= limits.units
        })
    }

    /// The quads in a row.
    pub fn quads(&self) -> usize {
        self.size.div_ceil(4)
    }

    /// The units in a crew, in whole planes.
    pub fn lanes(&self) -> usize {
        self.size.next_multiple_of(PLANE)
    }

    /// The units in the cube.
    pub fn units(&self) -> usize {
        self.crews * self.lanes()
    }

    /// The factors that the cube takes at a time.
    pub fn block(&self) -> usize {
        4 * self.crews
    }

    /// The shared memory of the flow, which takes more than the fold, with room to align each array.
    pub fn shared_bytes(&self, bytes: usize) -> usize {
        (9 * self.block() + 4) * self.lanes() * bytes + 256
    }

    /// The most loop iterations that a unit makes in one step of the fold or the flow.
    pub(super) fn loops_per_step(&self) -> usize {
        2 * self.quads() + 4
    }
}
