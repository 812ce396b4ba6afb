//! How a pass cuts its chains into runs.

use super::{Fold, TensorShape, UnitShape};
use crate::tuning::PLANE;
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
    /// What every run's length is a multiple of.
    pub(super) grain: usize,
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
        let even = |steps: usize| (steps / 2 * 2).max(2);
        let longest = even(tuning.longest_run.min(limits.loops / loops));
        let (shortest, longest, grain) = match partials[0] {
            Fold::Team(UnitShape { team, depth, .. }) => {
                let steps = (tuning.member_bytes / (size * size * bytes)).max(tuning.unit_run);
                // A member's share is even, and is whole batches of loads.
                let share = depth.next_multiple_of(2);
                (team * share, team * steps.min(longest).next_multiple_of(share), team * share)
            }
            // A step of these takes far longer than a launch.
            Fold::Cube(_) if size > 128 => (2, longest, 2),
            Fold::Cube(shape) if shape.units > PLANE => (tuning.cube_run, longest, 2),
            Fold::Log(shape) if shape.lanes > PLANE => (tuning.cube_run, longest, 2),
            _ => (tuning.unit_run, longest, 2),
        };
        Self {
            filling: [(partials[0], problem.folded_rows()), (partials[1], size)]
                .map(|(fold, rows)| fold.filling(size, rows, bytes, limits, tuning)),
            shortest: [shortest; 2],
            longest,
            grain,
            room: (pairs.scratch_bytes / problem.matrix_bytes() as usize).max(2),
            ..pairs
        }
    }

    /// With tensor cores for the pass over the factors.
    pub(super) fn on_tensor_cores(
        mut self,
        shape: TensorShape,
        limits: &Limits,
        tuning: &Tuning,
    ) -> Self {
        self.filling[0] = shape.filling(limits, tuning);
        let bytes = shape.strips() * shape.scratch_quads() * 16;
        self.room = self.room.min(self.scratch_bytes / bytes).max(2);
        self
    }

    /// For the tree.
    pub(super) fn pairs(problem: &Problem, limits: &Limits, tuning: &Tuning) -> Self {
        let scratch_bytes = tuning.scratch_bytes.min(limits.buffer_bytes) as usize;
        let room = (scratch_bytes / problem.padded().matrix_bytes() as usize).max(2);
        Self { filling: [1; 2], shortest: [2; 2], longest: 2, grain: 2, room, scratch_bytes }
    }

    /// The most steps of `group` chains whose partial products and codes fit the scratch.
    pub(super) fn segment(&self, problem: &Problem, group: usize) -> usize {
        let steps = (self.room / group).max(1).saturating_mul(self.longest);
        steps.min(self.codes(problem, group))
    }

    /// The most steps of `group` chains whose codes do. It is even.
    pub(super) fn codes(&self, problem: &Problem, group: usize) -> usize {
        let steps = if problem.coded { self.scratch_bytes / 4 / group } else { usize::MAX };
        steps.clamp(2, LONGEST_SEGMENT) / 2 * 2
    }

    /// The length of the runs in a pass over `chains` chains of `steps` steps. It is even, so that
    /// a factor and its inverse beside it meet first.
    pub fn length(&self, chains: usize, steps: usize, first_pass: bool) -> usize {
        let pass = usize::from(!first_pass);
        // Whole waves of runs, so that the last wave does not leave the device half idle.
        let waves = (chains * steps.div_ceil(self.longest)).div_ceil(self.filling[pass]);
        let runs = (waves * self.filling[pass] / chains).min(self.room / chains).max(1);
        // A few steps more take less time than another pass.
        let shortest = self.shortest[pass];
        let least =
            if !first_pass && shortest > 4 && steps <= 2 * shortest { steps } else { shortest };
        steps.div_ceil(runs).max(least).next_multiple_of(self.grain).min(self.longest)
    }
}
