//! Chooses each probe's samples of a pass, and launches it on them.

use super::pairs::probe_pairs;
use super::stretches::{SearchLaunch, SearchShape, probe_stretches};
use crate::kernels::common::cancellation::BIT;
use crate::kernels::common::prelude::*;

/// The pairs that a pass's chains share among them. So many fit a device at once, so they take no
/// longer than one. Every chain gets at least one.
const SAMPLES: usize = 1024;
/// The fewest factors from one pair to the next.
const LEAST_STRIDE: usize = 3;
/// The largest size at which one unit takes a sample. Above it, a cube of [`PLANE`] units does.
const UNIT_SIZE: usize = 16;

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

/// Marks the suspects among the real chains of a pass, if a stretch of their steps keeps cancelling.
/// It belongs after the joins of the pass's runs.
pub fn stretches<R: Runtime>(input: &Input<R>) {
    let (&Input { gpu, pass, factors }, limits) = (input, &input.gpu.limits);
    let span = if matches!(factors.diagonals, Diagonals::Weights(..)) { 2 } else { 1 };
    let (size, lap) = (factors.size(), LAP * span);
    let [samples, slices] = match size {
        ..=SEARCH_UNIT_SIZE => [2 * PLANE, 1],
        _ => [1, size.next_multiple_of(PLANE).min(TILE_UNITS).min(limits.units)],
    };
    let shape = SearchShape { size, samples, slices, lap };
    let loops_per_lap = (lap + 1) * (shape.columns() + 1) * (size + 2);
    let laps = MOST_LAPS.min(limits.launch_loops() / loops_per_lap);
    let fits = shape.rows() * size * samples * pass.scalar.bytes() <= limits.shared_bytes;
    if !are_probed(factors) || !fits || laps.min(pass.steps / lap) < 3 {
        return;
    }

    // A sample is no longer than its chain's pass, so each chain may have one whatever the budget.
    let step = Step::real([shape.rows(), size, size], pass.scalar);
    let length = (laps * lap).min(pass.steps);
    let allowed = (limits.launch_steps(step) / length / pass.chains).max(1);
    let most = (SEARCHED_ENTRIES / (size * size)).max(JOBS).div_ceil(pass.chains);
    let spacing = (pass.steps / span / most).max(pass.steps.div_ceil(span).div_ceil(allowed));
    let run = (spacing.max(LEAST_SPACING) | 1) * span;
    let sample = Pass { run, ..pass };
    let turns = sample.runs().div_ceil((JOBS * samples).div_ceil(pass.chains));
    let turns = turns.min(limits.launch_loops() / (laps * loops_per_lap));
    let jobs = sample.runs().div_ceil(turns);
    let limit = (EVIDENCE + sample.runs().ilog2() as i32) * BIT;
    let cubes = (pass.chains * jobs).div_ceil(samples);
    gpu.spend(pass.chains * sample.runs() * length, step, turns * laps * loops_per_lap);
    // SAFETY: Units past the last job leave at once. The others read entries only of their chain's
    // factors, and only in laps that end within the pass's steps.
    unsafe {
        launch!(probe_stretches(
            args::cubes(gpu, [cubes, samples * slices], factors.items()),
            args::source(gpu, factors, factors.by_entry()),
            args::runs(sample, None),
            args::marks(&factors.marks, pass.chains),
            SearchLaunch::new(jobs, laps, limit),
            shape,
            [pass.scalar, factors.scalar()].map(args::storage),
        ));
    }
}
