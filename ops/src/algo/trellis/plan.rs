//! Which calls take the trellis kernels, how their chains are cut, and their scratch.

use std::fmt;
use std::iter::successors;

use crate::algo::common::{Chains, Context};
use crate::algo::scan::{ScanMethod, ScanPlan};
use crate::kernels::common::Pass;
use crate::kernels::log::LogShape;
use crate::kernels::trellis::TrellisShape;
use crate::spec::{Factors, Grads, MOST_ENTRIES, Options, Problem, Semiring, Yield};

/// A chain is cut only if it has more than so many of the shortest runs.
const UNCUT_RUNS: usize = 4;

/// How a batch of chains is cut. Each pair has one shape for a vector, and one for a product.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TrellisPlan {
    pub(super) problem: Problem,
    pub(crate) result: Yield,
    pub(super) shapes: [TrellisShape; 2],
    /// The folds of the levels above the positions.
    pub(super) folds: [LogShape; 2],
    /// The positions in a run, and the steps in one of a level.
    run: usize,
    level_run: usize,
    /// Whether each run sums a gradient by the transition.
    counts: bool,
}

impl TrellisPlan {
    /// The plan, if these kernels serve the chains, and are quicker than a scan's.
    pub(crate) fn new(context: Context, chains: &Chains) -> Option<Self> {
        let (Context { problem, limits, tuning }, params) = (context, &context.tuning.trellis);
        let Options { length, size, transposed, reversed, result, tracked, .. } = chains.options;
        let Factors::Markov { transition, .. } = &chains.factors else { return None };
        let positions = problem.chains.saturating_mul(length);
        // A best path and its gradient must round alike, and a scan finds that gradient.
        let serves = chains.end.is_some()
            && (problem.shared && transition.elem == problem.scalar)
            && !(transposed || reversed || (tracked && result == Yield::Path))
            && (params.fewest_positions..MOST_ENTRIES).contains(&positions)
            && positions <= limits.launch_steps(problem.step(size));
        let shape = |rows| TrellisShape::choose(problem, rows, limits);
        let shapes = [serves.then(|| shape(1))??, shape(size)?];
        let scan = ScanPlan::guessing(context, 1, true).ok()?;
        let has_rival = matches!(scan.method, ScanMethod::Hmm(_)) || scan.guess.is_some();
        if has_rival && size > params.unrivalled_size {
            return None;
        }

        // A run's product takes a unit for each row, which only spare units make up for.
        let filling = limits.processors() * params.resident;
        let cuts =
            problem.chains * (size + 1) <= filling && length > UNCUT_RUNS * params.shortest_run;
        let share = length.div_ceil((filling / problem.chains).max(1));
        let even = share.max(params.shortest_run).next_multiple_of(shapes[0].depth);
        let longest = limits.launch_loops() / shapes[0].loops_per_step();
        let run = if cuts { even.min(length) } else { length }.min(longest).max(1);
        let fold = |rows| LogShape::choose(problem, rows, limits).ok();
        let (folds, level_run) = ([fold(1)?, fold(size)?], params.level_run);
        let plan = Self { problem: *problem, result, shapes, folds, run, level_run, counts: false };
        let products = (problem.chains * plan.pass().runs()) as u128 * problem.matrix_bytes();
        let largest = products.max(plan.pointer_bytes());
        (largest <= tuning.scratch_budget(limits) as u128).then_some(plan)
    }

    /// The plan for the `wanted` gradients of totals, if these kernels serve. The states wait in the weights' gradient.
    pub(crate) fn of_gradients(
        context: Context,
        chains: &Chains,
        wanted: Grads<bool>,
    ) -> Option<Self> {
        let Options { ref batch, semiring, .. } = chains.options;
        let has_one_sum =
            chains.factors.matrices().shape[..batch.len()].iter().all(|&len| len == 1);
        let serves = semiring == Semiring::Log && wanted.weights && has_one_sum;
        let plan = serves.then(|| Self::new(context, chains))??;
        plan.shapes[0].unrolls().then_some(Self { counts: true, ..plan })
    }

    /// The pass over the positions.
    pub(super) fn pass(&self) -> Pass {
        let Problem { chains, steps, scalar, .. } = self.problem;
        Pass { chains, steps: steps / 2, run: self.run, scalar }
    }

    /// The passes of the levels, from the lowest up. Each is over the products of the runs below, until there is only one.
    pub(super) fn levels(&self) -> impl Iterator<Item = Pass> {
        let above = |below: &Pass| {
            let steps = below.runs();
            // A few steps more take less time than another level.
            let run = if steps <= 2 * self.level_run { steps } else { self.level_run };
            (steps > 1).then_some(Pass { steps, run, ..*below })
        };
        successors(Some(self.pass()), above).skip(1)
    }

    pub(super) fn pointer_bytes(&self) -> u128 {
        if self.result == Yield::Path { self.shapes[0].pointer_bytes(self.pass()) } else { 0 }
    }

    /// A bound on the scratch. Each step of a level has a product, a state, a gradient and back-pointers. Each chain has a
    /// first and a last state, the gradient by that, and its own back-pointers.
    pub(crate) fn scratch_bytes(&self) -> u128 {
        let steps: usize = self.levels().map(|pass| pass.steps).sum();
        // The sums on the way take less than their terms.
        let counts = if self.counts { 2 * self.pass().runs() * self.problem.size } else { 0 };
        let rows = steps * (self.problem.size + 3) + 4 + counts;
        self.problem.chains as u128 * self.problem.scaled_bytes(rows) + self.pointer_bytes()
    }
}

impl fmt::Display for TrellisPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pass = self.pass();
        write!(formatter, "{}, run {}, runs {}", self.shapes[0], pass.run, pass.runs())
    }
}
