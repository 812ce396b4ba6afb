//! How a pass cuts its chains into runs.

use super::Fold;
use crate::tuning::{LOOP_BUDGET, PLANE};
use crate::{Limits, Problem, Tuning};

/// Positions within a segment are 32-bit.
const LONGEST_SEGMENT: usize = 1 << 30;

/// The bounds on a pass's runs. Pairs hold one for the pass over the factors and one for later ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Runs {
    /// The runs that fill the device.
    pub(super) filling: [usize; 2],
    pub(super) shortest: [usize; 2],
    pub(super) longest: usize,
    /// The partial products that one scratch buffer holds.
    pub(super) room: usize,
    pub(super) scratch_bytes: usize,
}

impl Runs {
    /// For partial products folded in `partials`, and short enough for all the shapes in `used`.
    pub(super) fn new(
        problem: &Problem,
        partials: [Fold; 2],
        used: &[Fold],
        limits: &Limits,
        tuning: &Tuning,
    ) -> Self {
        let (size, bytes) = (problem.size, problem.scalar.bytes());
        let loops = used.iter().map(|fold| fold.loops_per_step(size)).fold(1, usize::max);
        let pairs = Self::pairs(problem, limits, tuning);
        let shortest = match partials[1] {
            Fold::Cube(shape) if shape.units > PLANE => tuning.cube_run,
            _ => tuning.unit_run,
        };
        Self {
            filling: partials.map(|fold| fold.filling(size, size, bytes, limits, tuning)),
            shortest: [shortest; 2],
            longest: tuning.longest_run.min(LOOP_BUDGET / loops / 2 * 2).max(2),
            room: (pairs.scratch_bytes / problem.matrix_bytes() as usize).max(2),
            ..pairs
        }
    }

    /// For the tree.
    pub(super) fn pairs(problem: &Problem, limits: &Limits, tuning: &Tuning) -> Self {
        let scratch_bytes = tuning.scratch_bytes.min(limits.buffer_bytes) as usize;
        let room = (scratch_bytes / problem.padded().matrix_bytes() as usize).max(2);
        Self { filling: [1; 2], shortest: [2; 2], longest: 2, room, scratch_bytes }
    }

    /// The most steps of `group` chains whose partial products and codes fit the scratch.
    pub(super) fn segment(&self, problem: &Problem, group: usize) -> usize {
        let codes = if problem.coded { self.scratch_bytes / 4 / group } else { usize::MAX };
        let steps = (self.room / group).max(1).saturating_mul(self.longest);
        steps.min(codes).clamp(2, LONGEST_SEGMENT) / 2 * 2
    }

    /// The length of the runs in a pass over `chains` chains of `steps` steps. It is even, so that
    /// a factor and its inverse beside it meet first.
    pub fn length(&self, chains: usize, steps: usize, first_pass: bool) -> usize {
        let pass = usize::from(!first_pass);
        // Whole waves of runs, so that the last wave does not leave the device half idle.
        let waves = (chains * steps.div_ceil(self.longest)).div_ceil(self.filling[pass]);
        let runs = (waves * self.filling[pass] / chains).min(self.room / chains).max(1);
        steps.div_ceil(runs).max(self.shortest[pass]).next_multiple_of(2).min(self.longest)
    }
}
