//! The kernel that pushes rows through the folds that swung, and through the chains that are suspects.
//! Most often there are none of either, so the two searches share one launch.

use super::rows::{SearchShape, Twins};
use crate::device::marks::CANCELLATION;
use crate::kernels::common::cancellation::{BIT, score};
use crate::kernels::common::prelude::*;

/// The evidence that a sample of a stretch starts with. Its row is still turning in its first laps, which
/// so lose less than later ones.
const CREDIT: i32 = 3 * BIT / 2;

/// The most that a fold may lose, however long its chain. A row in f32 cannot show much more.
const MOST_LOSS: i32 = 21 * BIT;

/// The size from which a row through random factors of even scales never swings.
const STEADY_SIZE: usize = 6;

/// How the rows that swung are measured.
#[derive(CubeLaunch, CubeType)]
pub struct FoldSearch {
    /// The rows that are taken at once. The others follow in turn.
    pub jobs: usize,
    /// The steps in a fold, and the folds of a chain.
    pub length: usize,
    pub count: usize,
    /// The most rows that are taken from the list. With more, a mixture of its rows goes through every fold.
    pub room: usize,
    /// The most steps that a row is taken through: those of its fold, and some of the next.
    pub reach: usize,
    /// The loss that marks a chain, before the allowance for its joins.
    pub limit: i32,
}

/// How far a search for stretches goes.
#[derive(CubeLaunch, CubeType)]
pub struct StretchSearch {
    /// The samples of each chain that are taken at once. The others follow in turn.
    pub jobs: usize,
    /// The most laps of a sample.
    pub laps: usize,
    /// The evidence that marks a chain.
    pub limit: i32,
}

/// Measures the listed rows and empties the list. It then takes a sample from the start of each of the
/// `runs` of each suspect chain.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn probe_search<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    runs: &RunLayout,
    marks: &mut MarkArray,
    folds: &FoldSearch,
    stretches: &StretchSearch,
    #[comptime] shape: SearchShape,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let job = if comptime!(shape.slices > 1) { CUBE_POS } else { ABSOLUTE_POS };
    let mut twins = Twins::<F>::new(shape);
    // The jobs fill whole cubes.
    if job < folds.jobs {
        let listed = marks.take_listed(folds.jobs / shape.samples);
        let tasks = select(listed > folds.room, runs.chains * folds.count, listed);
        for task in range_stepped(job, tasks, folds.jobs) {
            search_fold::<F, S>(&mut twins, source, runs, marks, folds, task, listed > folds.room);
        }
    }
    if job < runs.chains * stretches.jobs {
        let chain = job / stretches.jobs;
        if marks.is_suspect(chain) {
            let first = job % stretches.jobs;
            let found =
                search_chain::<F, S>(&mut twins, source, runs, stretches, chain, first, shape);
            marks.raise(chain, select(found, CANCELLATION, 0u32));
        }
    }
}

/// Marks the chain of the `task`th listed row, or with `every` of the `task`th fold, if that errs too much.
///
/// What comes after a fold may multiply its error. So the row goes on a little past its fold, and the limit
/// falls by the loss of the chain's worst join. Where random chains are measured too, it falls only by what
/// that join loses beyond chance.
#[cube]
fn search_fold<F: Float, S: Float>(
    twins: &mut Twins<F>,
    source: &Source<S, Const<1>>,
    runs: &RunLayout,
    marks: &mut MarkArray,
    folds: &FoldSearch,
    task: usize,
    every: bool,
) {
    let (chain, start, row) = marks.listed(select(every, 0usize, task));
    let chain = select(every, task / folds.count, chain);
    let start = select(every, task % folds.count * folds.length, start);
    if chain < runs.chains && start < runs.steps {
        let (origin, left) = (source.origin(chain), runs.steps - start);
        let (own, steps) = (min(folds.length, left), min(folds.reach, left));
        // A fold that is too long to measure is taken to have cancelled.
        let mut found = true;
        if own <= steps {
            twins.begin(select(every, comptime!(source.layout.size).runtime(), row));
            let mut loss = 0i32;
            for step in start..start + steps {
                twins.step::<S>(source, &source.locate(runs, chain, origin, step), step, true);
                if step + 1 == start + own || step + 1 == start + steps {
                    loss = max(loss, twins.loss());
                }
            }
            let (worst, gaps) = marks.worst_loss(chain);
            let by_chance = every || comptime!(source.layout.size < STEADY_SIZE);
            found = loss > min(folds.limit - select(by_chance, gaps, worst) * BIT, MOST_LOSS);
        }
        marks.raise(chain, select(found, CANCELLATION, 0u32));
    }
}

/// Whether the steps keep cancelling in one of this job's samples of a chain, from the `first` on.
#[cube]
fn search_chain<F: Float, S: Float>(
    twins: &mut Twins<F>,
    source: &Source<S, Const<1>>,
    runs: &RunLayout,
    search: &StretchSearch,
    chain: usize,
    first: usize,
    #[comptime] shape: SearchShape,
) -> bool {
    let origin = source.origin(chain);
    let mut found = false;
    for sample in range_stepped(first, runs.count, search.jobs) {
        let start = sample * runs.length;
        let laps = min(search.laps, (runs.steps - start) / shape.lap);
        let mut evidence = CREDIT.runtime();
        twins.begin(comptime!(shape.size).runtime());
        // The units of a sample all find the same losses, so they leave together.
        let mut lap = 0usize;
        while lap < laps {
            twins.part();
            for nth in 0..shape.lap {
                let step = start + lap * shape.lap + nth;
                twins.step::<S>(source, &source.locate(runs, chain, origin, step), step, false);
            }
            // The first lap only turns the row toward the chain's own state.
            if lap > 0 {
                evidence += score(twins.loss());
                lap = select(evidence <= 0 || evidence > search.limit, laps, lap);
            }
            lap += 1;
        }
        found = found || evidence > search.limit;
    }
    found
}
