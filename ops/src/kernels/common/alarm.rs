//! A quick kernel's means of marking chains: their marks, and how much cancellation they may show.

use super::cancellation::BIT;
use super::mark_array::joined_pitch;
use super::places::places;
use super::prelude::*;
use crate::device::marks::{CANCELLATION, RANGE};

/// The most folds of a chain whose scores are added up in a pass.
const SAMPLES: usize = 64;
/// The most runs whose scores are added up, if each has many folds. Measuring such a run by column takes as
/// long as its joins.
const SAMPLED_RUNS: usize = 32;
/// A tally counts its folds in so many low bits, and has the sum of their scores above them.
const COUNT_BITS: u32 = 8;
/// A fold's scores count for no more than this, so that their sum fits a tally.
const MOST_SCORE: i32 = 1 << 15;
/// The bounds on the patience, in bits. Each bit halves the false marks, and lets a few more joins
/// of a short filter pass.
const PATIENCE: [i32; 2] = [3, 11];
/// The bits by which the patience stays below a chain's [`roundings()`]: at size 2, where random chains cancel
/// most, and above. With 4 above, the powers of nearly defective matrices erred 4 times as much as they may.
const MARGINS: [i32; 2] = [4, 9];
/// The least swing that a row is listed for, in bits. In a model, one step in 5,000 of a row through
/// Gaussian 2×2 factors passed it, and each further bit left a quarter as many.
const LEAST_SWING: i32 = 7;
/// The [`roundings()`] from which a chain is long. See [`leniency()`].
const LONG: i32 = 15;
/// A limit that nothing reaches.
const NEVER: i32 = 1 << 26;

/// See [`underflow`] and [`cancellation`].
#[derive(CubeLaunch, CubeType)]
pub struct Alarm {
    pub marks: MarkArray,
    /// The limit on the sum of a sample's scores.
    pub patience: i32,
    /// The limit on one loss, and on the scores of a stretch. Each join is a chance to pass it.
    pub limit: i32,
    /// The limit on the scores of a whole subtree of joins.
    pub subtree_limit: i32,
    /// The limit on one loss of a whole row. Partial products never cancel to a row of zeros by chance, so
    /// however many joins there are, that passes it.
    pub row_limit: i32,
    /// The limit on a row's [swing](super::swings), in whole bits.
    pub swing: i32,
    /// Nonzero if the rows are taken to be [parallel](Marks::parallel).
    pub parallel: u32,
    /// The sample is so many folds of each chain, this far apart.
    pub samples: u32,
    pub stride: usize,
}

#[cube]
impl Alarm {
    /// Marks a chain if it has `lost` an entry.
    pub fn lost(&mut self, chain: usize, lost: bool) {
        self.marks.raise(chain, select(lost, RANGE, 0u32));
    }

    /// Marks a chain if its joins have `cancelled`.
    pub fn cancelled(&mut self, chain: usize, cancelled: bool) {
        self.marks.raise(chain, select(cancelled, CANCELLATION, 0u32));
    }

    /// The [`places()`] of joins that gave these `reasons` in a chain's `fold`th fold.
    pub fn places(&self, reasons: u32, fold: usize) -> u32 {
        places(reasons, fold, self.samples as usize * self.stride)
    }

    /// Adds a fold's `score` to one of its chain's tallies, if the fold is in the sample. The last
    /// to arrive gets the whole sum, which no order changes, and clears the tally for the next
    /// launch. The others get zero.
    pub fn add_up(&mut self, chain: usize, fold: usize, tally: usize, score: i32) -> i32 {
        self.add_to_sample(chain, tally, score, fold.is_multiple_of(self.stride), self.samples)
    }

    /// Adds to a tally as [`Self::add_up`] does, for one of a chain's `runs`, each of several folds.
    pub fn add_up_runs(
        &mut self,
        chain: usize,
        run: usize,
        runs: usize,
        tally: usize,
        score: i32,
    ) -> i32 {
        let stride = run_stride(runs);
        let samples = select(self.samples > 0 || runs == 1, (runs - 1) / stride + 1, 0usize);
        self.add_to_sample(chain, tally, score, run.is_multiple_of(stride), samples as u32)
    }

    /// Adds any score that `is_sampled` to a tally that takes so many `samples`. The last gets their sum.
    pub fn add_to_sample(
        &mut self,
        chain: usize,
        tally: usize,
        score: i32,
        is_sampled: bool,
        samples: u32,
    ) -> i32 {
        let mut sum = select(samples == 1, score, 0i32);
        if samples > 1 && is_sampled {
            let cell = self.marks.own(chain) + 1 + tally;
            let own = u32::cast_from(clamp(score, -MOST_SCORE, MOST_SCORE) + MOST_SCORE);
            let part = (own << COUNT_BITS) + 1;
            let all = self.marks.cells[cell].fetch_add(part) + part;
            if all % comptime!(1u32 << COUNT_BITS) == samples {
                self.marks.cells[cell].store(0u32);
                sum = i32::cast_from(all >> COUNT_BITS) - i32::cast_from(samples) * MOST_SCORE;
            }
        }
        sum
    }
}

/// How far apart the runs are whose scores are added up, of a chain's `runs`.
#[cube]
pub fn run_stride(runs: usize) -> usize {
    (runs - 1) / SAMPLED_RUNS + 1
}

/// The tally of a column of the rows from `first` on. A row's tally is its own number.
#[cube]
pub fn column_tally(first: usize, column: usize, #[comptime] size: usize) -> usize {
    (first + 1) * size + column
}

/// The tally of a row, or from `size` on of a column, in the top levels of a cube's tree.
#[cube]
pub fn tree_tally(at: usize, #[comptime] size: usize) -> usize {
    comptime!((size + 1) * size) + at
}

/// The whole bits in `n·d`, the roundings by which a result of `n` factors may err in any case.
pub fn roundings<R: Runtime>(&Input { pass, factors, .. }: &Input<R>) -> i32 {
    factors.marks.length.max(pass.steps).saturating_mul(factors.size()).max(1).ilog2() as i32
}

/// What a long chain adds to the limits on scores that are summed over neighbouring joins.
///
/// The errors of such joins add up and do not multiply, so their scores are only evidence of a short stretch that
/// cancels. Random chains give more of that evidence than a bit for each doubling of their length, while the error
/// of one short stretch counts for less and less. Without this, every 2^22 factors of Viswanath's chain were marked.
pub fn leniency<R: Runtime>(input: &Input<R>) -> i32 {
    (roundings(input) - LONG).max(0) * BIT
}

/// The alarm of a launch that makes about so many `joins` in each chain, and in which each of a
/// chain's `folds` reports its scores.
///
/// The patience grows with the [`roundings()`]. So does the limit on a swing, at half the rate, since the
/// losses of two steps may multiply. Chains that share their marks are words. They are built in f64 from a
/// few factors, and their joins are not judged.
pub fn alarm<R: Runtime>(input: &Input<R>, folds: usize, joins: usize) -> AlarmLaunch<R> {
    let (marks, pass, size) = (&input.factors.marks, input.pass, input.factors.size());
    let bits = |count: usize| count.max(1).ilog2() as i32;
    let swing = marks.list().map_or(NEVER, |_| (roundings(input) / 2 - 1).max(LEAST_SWING));
    let patience =
        (roundings(input) - MARGINS[usize::from(size > 2)]).clamp(PATIENCE[0], PATIENCE[1]) * BIT;
    let patience = if marks.pitch == 0 { NEVER } else { patience };
    let stride = folds.div_ceil(SAMPLES).max(1);
    let samples =
        if folds == 1 || marks.pitch >= joined_pitch(size) { folds.div_ceil(stride) } else { 0 };
    let limit = patience + bits(joins) * BIT;
    // A word's rows of zeros may seem to give terms.
    let is_exempt = marks.pitch == 0 || input.factors.codes.is_some();
    let digits =
        if pass.scalar == Scalar::F64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS };
    let row_limit = if is_exempt { limit } else { limit.min(digits as i32 * BIT) };
    AlarmLaunch::new(
        args::marks(marks, pass.chains),
        patience,
        limit,
        limit + 2 * leniency(input),
        row_limit,
        swing,
        u32::from(marks.parallel),
        samples as u32,
        stride,
    )
}
