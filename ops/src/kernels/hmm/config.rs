//! The launch shape that carries a vector of logarithms through a Markov chain.

use std::fmt;

use crate::kernels::common::{PLANE, TILE_UNITS};
use crate::spec::{Limits, Problem, Semiring, SourceKind};

/// The longest row. A unit keeps a column and a row of the transition in registers.
const ROW_BYTES: usize = 256;

/// The HMM kernels' constants. On an H100 they take 0.50 ms over a CRF's training step at d = 32,
/// where the log fold takes 0.92. `benches/sweep.txt` has the trials.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HmmParams {
    /// A chain of more steps than this is scanned parallel in time, if there is room to spare.
    pub long_steps: usize,
    /// The runs of each chain that the device must have room for, to have room to spare.
    pub spare_runs: usize,
    /// The most steps in one launch.
    pub longest_run: usize,
}

impl Default for HmmParams {
    fn default() -> Self {
        Self { long_steps: 512, spare_runs: 24, longest_run: 4096 }
    }
}

/// A cube for each chain, in plane groups that have a unit for each state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct HmmShape {
    /// The states.
    pub size: usize,
    /// The plane groups in a cube.
    pub plane_groups: usize,
}

impl HmmShape {
    /// The shape, if it beats the log fold at carrying a vector through `group` chains at a time.
    pub(crate) fn choose(
        problem: &Problem,
        group: usize,
        forced_groups: Option<usize>,
        limits: &Limits,
    ) -> Option<Self> {
        let fits = problem.size * problem.scalar.bytes() <= ROW_BYTES;
        let suits =
            problem.source == SourceKind::Markov && problem.semiring == Semiring::Log && fits;
        // Many chains of few states are quicker several to a plane.
        let processors = limits.processors();
        if !suits || (problem.size <= 8 && group > 64 * processors) {
            return None;
        }
        // Only the leader is always busy, so other plane groups take only room that is spare.
        let lone = Self { size: problem.size, plane_groups: 1 };
        let spare = if group <= 2 * processors { TILE_UNITS / lone.group_units() } else { 1 };
        let powers = 0..=forced_groups.unwrap_or(spare).ilog2();
        powers.rev().map(|power| Self { plane_groups: 1 << power, ..lone }).find(|shape| {
            shape.shared_bytes(problem.scalar.bytes()) <= limits.shared_bytes
                && shape.units() <= limits.units
        })
    }

    /// The vec4s in a row.
    pub fn vec4s(&self) -> usize {
        self.size.div_ceil(4)
    }

    /// The units in a plane group, in whole planes.
    pub fn group_units(&self) -> usize {
        self.size.next_multiple_of(PLANE)
    }

    /// The units in the cube.
    pub fn units(&self) -> usize {
        self.plane_groups * self.group_units()
    }

    /// The pairs in a round.
    pub fn round_pairs(&self) -> usize {
        4 * self.plane_groups
    }

    /// The shared memory of the backward pass, which takes the most, with room for alignment.
    pub fn shared_bytes(&self, bytes: usize) -> usize {
        (9 * self.round_pairs() + 4) * self.group_units() * bytes + 256
    }

    /// The most loop iterations that a unit makes in one step, forwards or backwards.
    pub(crate) fn loops_per_step(&self) -> usize {
        2 * self.vec4s() + 4
    }
}

impl fmt::Display for HmmShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "hmm {}x{}", self.plane_groups, self.group_units())
    }
}
