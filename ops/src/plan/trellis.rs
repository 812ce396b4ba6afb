//! The launch shape that carries a vector of logarithms through a Markov chain.

use crate::tuning::{PLANE, TRELLIS_BYTES};
use crate::{Limits, Problem, Semiring, Tuning};

/// A cube for each chain, with a unit for each state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TrellisShape {
    /// The states.
    pub size: usize,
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
        (suits && !long && !crowded).then_some(Self { size: problem.size })
    }

    /// The quads in a row.
    pub fn quads(&self) -> usize {
        self.size.div_ceil(4)
    }

    /// The units in the cube, in whole planes.
    pub fn units(&self) -> usize {
        self.size.next_multiple_of(PLANE)
    }

    /// The most loop iterations that a unit makes in one step of the fold or the flow.
    pub(super) fn loops_per_step(&self) -> usize {
        2 * self.quads() + 4
    }
}
