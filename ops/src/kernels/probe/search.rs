//! The kernel that pushes rows through the folds that swung, through a sample of windows, and through the
//! chains that are suspects. Each search takes few steps, so they share one launch.

use super::rows::{SearchShape, Twins};
use super::score;
use super::windows::Windows;
use crate::kernels::common::cancellation::BIT;
use crate::kernels::common::places::is_lone_stretch;
use crate::kernels::common::prelude::*;

/// The evidence that a sample of a stretch starts with. Its row is still turning in its first laps, which
/// so lose less than later ones.
const CREDIT: i32 = 3 * BIT / 2;
/// The most bits of evidence that a chain's joins give to the search of its stretches.
const MOST_GAPS: i32 = 6;
/// The largest size that is sampled whether or not a row has swung. On an H200 the windows of 1 GB of factors took
/// 0.07 ms at this size, and 0.5 ms at 64, where one cube reads a factor too slowly.
pub const SAMPLED_SIZE: usize = 32;

/// How far a search for stretches goes.
#[derive(CubeLaunch, CubeType)]
pub struct StretchSearch {
    /// The samples of each chain that are taken at once. The others follow in turn.
    pub jobs: usize,
    /// The most laps of a sample.
    pub laps: usize,
    /// The evidence that marks a chain.
    pub limit: i32,
    /// Nonzero if a [lone stretch](is_lone_stretch) marks its chain with no further evidence.
    pub lone: u32,
}

/// The first jobs measure the listed rows and empty the list, or if it has more than its `room`, the windows
/// of the `folds`. The next measure the `samples`, which for large factors wait for a row to be listed, and
/// the last take up the `heads` of the chains. Jobs then search each suspect chain, from the start of each of its `runs`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn probe_search<F: Float, S: Float, B: Float>(
    source: &Source<S, Const<1>>,
    runs: &RunLayout,
    alarm: &mut Alarm,
    folds: &Windows,
    room: usize,
    samples: &Windows,
    heads: &Windows,
    starts: &StateArray<F, Const<1>>,
    biases: &Optional<BiasArray<B>>,
    stretches: &StretchSearch,
    #[comptime] shape: SearchShape,
    #[define(F, S, B)] _types: [StorageType; 3],
) {
    let job = if comptime!(shape.slices > 1) { CUBE_POS } else { ABSOLUTE_POS };
    let mut twins = Twins::<F>::new(shape);
    let before_heads = folds.jobs + samples.jobs;
    if job < before_heads + heads.jobs {
        let (of_folds, of_heads) = (job < folds.jobs, job >= before_heads);
        let windows = folds.or(of_folds, &heads.or(of_heads, samples));
        let mut tasks = runs.chains * windows.count;
        let mut listed = false;
        let waits = comptime!(shape.size > SAMPLED_SIZE);
        if of_folds || (waits && !of_heads) {
            let readers = folds.jobs + select(waits, samples.jobs, 0usize);
            let count = alarm.marks.take_listed(readers / shape.samples);
            listed = of_folds && count <= room;
            tasks = select(listed || count == 0, count, tasks);
        }
        let first = job - select(of_folds, 0usize, select(of_heads, before_heads, folds.jobs));
        let kind = (listed, !of_folds && !of_heads, of_heads);
        for task in range_stepped(first, tasks, windows.jobs) {
            windows.measure::<F, S, B>(&mut twins, source, runs, alarm, starts, biases, task, kind);
        }
    }
    if job < runs.chains * stretches.jobs {
        let chain = job / stretches.jobs;
        if alarm.marks.is_suspect(chain) {
            let first = job % stretches.jobs;
            // A loss that stands alone is evidence too.
            let (_, gaps) = alarm.marks.worst_loss(chain);
            let own = StretchSearch {
                jobs: stretches.jobs,
                laps: stretches.laps,
                limit: stretches.limit - min(gaps, MOST_GAPS) * BIT,
                lone: stretches.lone,
            };
            let found = search_chain::<F, S>(&mut twins, source, runs, &own, chain, first, shape);
            let is_lone = stretches.lone != 0 && is_lone_stretch(alarm.marks.places(chain));
            alarm.cancelled(chain, found || is_lone);
        }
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
                twins.step::<S>(source, &source.locate(runs, chain, origin, step), 0usize, false);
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
