//! Chooses each probe's samples of a pass, and launches it on them.

use super::pairs::probe_pairs;
use super::rows::SearchShape;
use super::search::{FoldSearchLaunch, StretchSearchLaunch, probe_search};
use crate::device::marks::LISTED;
use crate::kernels::common::alarm::roundings;
use crate::kernels::common::cancellation::BIT;
use crate::kernels::common::prelude::*;

/// The pairs that a pass's chains share among them. So many fit a device at once, so they take no
/// longer than one. Every chain gets at least one.
const SAMPLES: usize = 1024;
/// The fewest factors from one pair to the next.
const LEAST_STRIDE: usize = 3;
/// The largest size at which one unit takes a sample. Above it, a cube of [`PLANE`] units does.
const UNIT_SIZE: usize = 16;

/// The cubes that measure the rows that swung. So many fit a device at once.
const FOLD_CUBES: usize = 1024;
/// The bits by which a fold's error may pass the chain's [`roundings`]. The estimate is high, since it takes
/// every step to round by a whole unit. In a model, under 1% of chains of Gaussian 2×2 factors passed it.
const SLACK: i32 = 2;
/// The factors past the end of its fold that such a row is taken through.
const TAIL: usize = 16;

/// The factors in a lap. It is odd, so that laps end inside inverse pairs as often as between them. In a
/// model, a stretch of 96 nearly defective 3×3 factors escaped 12% of searches with laps of 5, and 6% with
/// laps of 7.
const LAP: usize = 7;
/// The fewest factors from one sample of a stretch to the next.
const LEAST_SPACING: usize = 17;
/// A search has at most so many samples times the entries of a factor, but it may have [`JOBS`].
const SEARCHED_ENTRIES: usize = 1 << 20;
/// The cubes of a search. They leave at once if their chain is no suspect, so they should be few.
const JOBS: usize = 4096;
/// The evidence that marks a chain, in bits, before the allowance for its number of samples. A lap of
/// a second-order filter gives 2. In that model about one sample in a thousand of Gaussian factors, of
/// size 2 or 3, gained 8.
const EVIDENCE: i32 = 11;
/// The most laps of a sample, in which a second-order filter passes any limit.
const MOST_LAPS: usize = 24;
/// The largest size at which one unit takes a sample of a stretch.
const SEARCH_UNIT_SIZE: usize = 8;

/// Whether some factors have anything for a probe to find. Words and partial products do not, since
/// each of their steps is measured as a join.
fn are_probed(factors: &Operand) -> bool {
    factors.exponents.is_none() && factors.marks.pitch > 0 && factors.size() > 1
}

/// Marks the real chains of a pass whose neighbouring factors keep cancelling.
pub fn pairs<R: Runtime>(input: &Input<R>) {
    let &Input { gpu, pass, factors } = input;
    let (span, first) = match factors.diagonals {
        Diagonals::Weights(_, step) => (2, 1 - step),
        _ => (1, 0),
    };
    let (size, pairs) = (factors.size(), (pass.steps / span).saturating_sub(1));
    if !are_probed(factors) || pairs < LEAST_STRIDE {
        return;
    }
    // An odd stride meets a period of any power of two at every phase.
    let stride = (pairs / (SAMPLES / pass.chains).max(1)).max(LEAST_STRIDE) | 1;
    let sample = Pass { run: stride * span, ..pass };
    let (jobs, slices) = (pass.chains * sample.runs(), if size > UNIT_SIZE { PLANE } else { 1 });
    let grid = match slices {
        1 => args::flat(gpu, jobs, factors.items()),
        _ => args::cubes(gpu, [jobs, slices], factors.items()),
    };
    // SAFETY: Units past the last sample leave at once. The others read entries only of their chain's
    // factors, and only at steps that they have compared with the pass's count.
    unsafe {
        launch!(probe_pairs(
            grid,
            args::source(gpu, factors, factors.by_entry()),
            args::runs(sample, None),
            alarm(input, 1, sample.runs()),
            first + stride / 2 * span,
            span,
            slices,
            [pass.scalar, factors.scalar()].map(args::storage),
        ));
    }
}

/// Marks the real chains of a pass in which a row that swung errs too much, and the suspects in which a
/// stretch of steps keeps cancelling. Its partial products were folds of `length` steps. It belongs after
/// their joins.
pub fn search<R: Runtime>(input: &Input<R>, length: usize) {
    let (&Input { gpu, pass, factors }, limits) = (input, &input.gpu.limits);
    let span = if matches!(factors.diagonals, Diagonals::Weights(..)) { 2 } else { 1 };
    let size = factors.size();
    let [samples, slices] = match size {
        ..=SEARCH_UNIT_SIZE => [2 * PLANE, 1],
        _ => [1, size.next_multiple_of(PLANE).min(TILE_UNITS).min(limits.units)],
    };
    let shape = SearchShape { size, samples, slices, lap: LAP * span };
    let fits = shape.rows() * size * samples * pass.scalar.bytes() <= limits.shared_bytes;
    if !are_probed(factors) || !fits {
        return;
    }

    // Each search may have half of what a launch is allowed.
    let step = Step::real([shape.rows(), size, size], pass.scalar);
    let allowed = Work {
        steps: limits.launch_steps(step) / 2,
        turn: limits.launch_loops() / shape.loops_per_step() / 2,
    };
    let (folds, fold_jobs, fold_work) = fold_search(input, shape, length, allowed);
    let (stretches, sample, jobs, work) = stretch_search(pass, shape, allowed);
    let cubes = fold_jobs.max(jobs).div_ceil(samples);
    if cubes == 0 {
        return;
    }
    let loops = (fold_work.turn + work.turn) * shape.loops_per_step();
    gpu.spend(fold_work.steps + work.steps, step, loops);
    // SAFETY: Units past the last job do nothing. The others read entries only of their chain's factors,
    // at steps that they have compared with the pass's count, and places in the list only up to its room.
    unsafe {
        launch!(probe_search(
            args::cubes(gpu, [cubes, samples * slices], factors.items()),
            args::source(gpu, factors, factors.by_entry()),
            args::runs(sample, None),
            args::marks(&factors.marks, pass.chains),
            folds,
            stretches,
            shape,
            [pass.scalar, factors.scalar()].map(args::storage),
        ));
    }
}

/// The steps of a search: in all, and those that one job takes in turn.
#[derive(Debug, Clone, Copy, Default)]
struct Work {
    steps: usize,
    turn: usize,
}

/// The search of the rows that swung in folds of `length` steps, with its jobs and its work.
fn fold_search<R: Runtime>(
    input: &Input<R>,
    SearchShape { size, samples, lap, .. }: SearchShape,
    length: usize,
    allowed: Work,
) -> (FoldSearchLaunch<R>, usize, Work) {
    let (pass, length) = (input.pass, length.min(input.pass.steps));
    let count = pass.steps.div_ceil(length);
    let folds = if input.factors.marks.list().is_some() { pass.chains * count } else { 0 };
    // Starting a row and measuring it count as a step.
    let reach = (length + TAIL * lap / LAP).min(pass.steps).min(allowed.turn.saturating_sub(1));
    let room = LISTED.min(allowed.steps / reach.max(1)).min(folds * size);
    let (tasks, turns) = (room.max(folds), (allowed.turn / (reach + 1)).max(1));
    let jobs = tasks.min(FOLD_CUBES * samples).max(tasks.div_ceil(turns)).next_multiple_of(samples);
    let limit = (roundings(input) + SLACK) * BIT;
    let work = Work { steps: tasks * reach, turn: tasks.div_ceil(jobs.max(1)) * reach };
    (FoldSearchLaunch::new(jobs, length, count, room, reach, limit), jobs, work)
}

/// The search for stretches, with a pass that has a run for each sample, its jobs and its work.
fn stretch_search<R: Runtime>(
    pass: Pass,
    SearchShape { size, samples, lap, .. }: SearchShape,
    allowed: Work,
) -> (StretchSearchLaunch<R>, Pass, usize, Work) {
    let (span, laps) = (lap / LAP, MOST_LAPS.min(allowed.turn / (lap + 1)));
    if laps.min(pass.steps / lap) < 3 {
        return (StretchSearchLaunch::new(0, 0, 0), pass, 0, Work::default());
    }
    // A sample is no longer than its chain's pass, so each chain may have one whatever the budget.
    let length = (laps * lap).min(pass.steps);
    let affordable = (allowed.steps / length / pass.chains).max(1);
    let most = (SEARCHED_ENTRIES / (size * size)).max(JOBS).div_ceil(pass.chains);
    let spacing = (pass.steps / span / most).max(pass.steps.div_ceil(span).div_ceil(affordable));
    let sample = Pass { run: (spacing.max(LEAST_SPACING) | 1) * span, ..pass };
    let turns = sample.runs().div_ceil((JOBS * samples).div_ceil(pass.chains));
    let turns = turns.min(allowed.turn / (laps * (lap + 1)));
    let jobs = sample.runs().div_ceil(turns);
    let limit = (EVIDENCE + sample.runs().ilog2() as i32) * BIT;
    let work = Work { steps: pass.chains * sample.runs() * length, turn: turns * laps * (lap + 1) };
    (StretchSearchLaunch::new(jobs, laps, limit), sample, pass.chains * jobs, work)
}
