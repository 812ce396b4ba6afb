//! How a pass cuts its chains into runs.

use super::{Context, Fold};
use crate::kernels::common::{PLANE, Pass};
use crate::spec::{Problem, Scalar};

/// Positions within a segment are 32-bit.
const LONGEST_SEGMENT: usize = 1 << 30;

/// The bounds on a pass's runs. Pairs hold one for the pass over the factors and one for later ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Runs {
    /// The runs that fill the device.
    pub filling: [usize; 2],
    pub shortest: [usize; 2],
    pub longest: usize,
    /// What every run's length is a multiple of.
    pub grain: usize,
    /// The partial products that one scratch buffer holds.
    pub room: usize,
    /// The size of the largest scratch buffer.
    pub budget: usize,
    pub scalar: Scalar,
}

impl Runs {
    /// For partial products made by `reducers`, and short enough for the `others` too.
    pub fn new(context: Context, reducers: [Fold; 2], others: &[Fold]) -> Self {
        let Context { problem, limits, tuning } = context;
        let (size, pairs) = (problem.size, Self::pairs(context));
        let loops =
            reducers.iter().chain(others).map(|fold| fold.loops_per_step(size)).fold(1, usize::max);
        let shortest = match reducers[0] {
            // A step of these takes far longer than a launch.
            Fold::Tiled(_) if size > 128 => 2,
            Fold::Tiled(shape) if shape.units > PLANE => tuning.tiled.shortest_run,
            Fold::Log(shape) if shape.panel_units > PLANE => tuning.tiled.shortest_run,
            _ => tuning.unit.shortest_run,
        };
        Self {
            filling: [(reducers[0], problem.folded_rows()), (reducers[1], size)]
                .map(|(fold, rows)| fold.filling(context, rows)),
            shortest: [shortest; 2],
            longest: (tuning.longest_run.min(limits.launch_loops() / loops) / 2 * 2).max(2),
            room: (pairs.budget / problem.matrix_bytes() as usize).max(2),
            ..pairs
        }
    }

    /// Runs of two, as the tree takes.
    pub fn pairs(Context { problem, limits, tuning }: Context) -> Self {
        let (budget, scalar) = (tuning.scratch_budget(limits), problem.scalar);
        let room = (budget / problem.padded().matrix_bytes() as usize).max(2);
        Self { filling: [1; 2], shortest: [2; 2], longest: 2, grain: 2, room, budget, scalar }
    }

    /// The most steps of `group` chains whose partial products and codes fit the scratch.
    pub fn segment(&self, problem: &Problem, group: usize) -> usize {
        let steps = (self.room / group).max(1).saturating_mul(self.longest);
        steps.min(self.codes(problem, group))
    }

    /// The most steps of `group` chains whose codes fit the scratch. It is even.
    pub fn codes(&self, problem: &Problem, group: usize) -> usize {
        let steps = if problem.is_coded() { self.budget / 4 / group } else { usize::MAX };
        steps.clamp(2, LONGEST_SEGMENT) / 2 * 2
    }

    /// The pass over `chains` chains of `steps` steps. Its runs have an even length, so that a factor
    /// and its inverse beside it meet first.
    pub fn pass(&self, chains: usize, steps: usize, first_pass: bool) -> Pass {
        let at = usize::from(!first_pass);
        // There are whole waves of runs, so that the last wave does not leave the device half idle.
        let waves = (chains * steps.div_ceil(self.longest)).div_ceil(self.filling[at]);
        let runs = (waves * self.filling[at] / chains).min(self.room / chains).max(1);
        // A few steps more take less time than another pass.
        let shortest = self.shortest[at];
        let least =
            if !first_pass && shortest > 4 && steps <= 2 * shortest { steps } else { shortest };
        let run = steps.div_ceil(runs).max(least).next_multiple_of(self.grain).min(self.longest);
        Pass { chains, steps, run, scalar: self.scalar }
    }
}
