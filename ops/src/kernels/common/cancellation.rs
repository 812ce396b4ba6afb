//! Measures the bits that joins lose to cancellation, and weighs them as evidence.
//!
//! A join is a step whose factor is a partial product or a word. It multiplies that factor's
//! rounding errors by the ratio of its terms to its result, and the logarithm of that ratio is its
//! *loss*. It is measured by row, and by column too, since a dominant column would hide a block
//! that cancels.
//!
//! A large loss now and then is normal, and the plain loop suffers it as well: in a Gaussian chain
//! about one join in `4·r` has a ratio over `r`. The fault is a steady loss. A second-order filter
//! loses only 2 to 6 bits at each join, and errs 100 to 5,000 times as much as the loop. So each
//! loss gets a [`score()`], the logarithm of the odds that it comes from such a chain, and an
//! [`Alarm`] sounds on any of three:
//!
//! - One loss, too large to be expected among the joins of the pass.
//! - The scores of a stretch of one fold's joins: Page's cumulative sum.
//! - The scores of a sample of all the folds, since one fold may have only a join or two.
//!
//! A row's loss that sounds no alarm may still make its chain a suspect, for a
//! [probe](crate::kernels::probe) to search.

use super::alarm::Alarm;
use super::prelude::*;
use crate::device::marks::CANCELLATION;

/// Levels, losses and scores are in sixteenths of a bit.
pub const BIT: i32 = 16;
/// The level of zero.
pub const NOTHING: i32 = -(1 << 24);
/// The score of a join that loses little.
pub const BENIGN: i32 = -BIT;
/// The loss whose score is zero.
const FREE: i32 = 3 * BIT / 2;
/// The loss of a row that makes its chain a suspect. A row's loss is measured about 1.5 bits low, so this
/// is where a filter's joins begin to err by 20 times the loop.
const SUSPICIOUS: i32 = 5 * BIT / 2;
/// A column whose terms are this far below its old entry is fading, and that entry excuses nothing.
const FADING: i32 = 4 * BIT;

impl SourceLayout {
    /// Whether the steps are joins. Those of a caller's scaled factors are the plain loop's own.
    pub fn joins(&self) -> bool {
        self.scaled && !self.exponent_steps
    }

    /// Whether they are measured by column too. Words are too many for that.
    pub fn joins_columns(&self) -> bool {
        self.joins() && !self.coded
    }
}

/// `log2 |x|` plus a constant, to within a seventh of a bit. NaN's is the highest.
#[cube]
pub fn level<F: Float>(x: F) -> i32 {
    let (bits, fraction) = (underflow::leading_bits::<F>(x), underflow::fraction_bits::<F>());
    select(bits == 0, NOTHING, i32::cast_from(bits >> comptime!(fraction - 4)))
}

/// The [`level()`] of two to the [`target_exponent()`].
#[cube]
pub fn target_level<F: Float>() -> comptime_type!(i32) {
    let (bias, target) = (bias::<F>(), target_exponent::<F>());
    comptime!((bias + target) * BIT)
}

/// What multiplying by `2^shift` adds to a level, limited to more than any two levels differ by.
#[cube]
pub fn rise(shift: i32) -> i32 {
    clamp(shift, -4096i32, 4096i32) * BIT
}

/// The loss of a sum, from the levels of its largest term and of its result. A result of zero has
/// lost a little more than every digit, and a sum with no terms none.
#[cube]
pub fn loss<F: Float>(term: i32, result: i32) -> i32 {
    let digits = digits::<F>();
    let most = comptime!(digits * BIT) + i32::cast_from(result < NOTHING / 2);
    select(term < NOTHING / 2, 0i32, min(term - result, most))
}

/// The [`loss()`] of a sum, against the `old` entry in its place if that was larger than the result. An entry
/// that passes through zero, as in a rotation or a random walk, keeps the error that it had, and no more.
#[cube]
pub fn excused_loss<F: Float>(term: i32, result: i32, old: i32) -> i32 {
    loss::<F>(term, select(term == result || old > term + FADING, result, max(result, old)))
}

/// The evidence that a loss gives of steady cancellation. A loss of exactly zero gives none either
/// way, so that the identities past a chain's length do not outvote its factors.
///
/// Each further bit of a large loss is half as likely in a random chain, so it is a bit of evidence. A few
/// large losses together are then about as likely as one of their sum.
#[cube]
pub fn score(loss: i32) -> i32 {
    select(loss == 0, 0i32, max(min(2 * (loss - FREE), loss - BIT), BENIGN))
}

/// The reasons to mark a chain that one loss of a row gives by itself.
#[cube]
pub fn reasons_of_row(loss: i32, alarm: &Alarm) -> u32 {
    // This is the bit of `SUSPECT` that stands for the loss.
    let suspicion = 2u32 << u32::cast_from(clamp(loss >> 4, 2i32, 30i32));
    select(loss > alarm.row_limit, CANCELLATION, 0u32) | select(loss > SUSPICIOUS, suspicion, 0u32)
}

/// The scores of one fold's joins, for each of some rows or columns.
#[derive(CubeType)]
pub struct Scores {
    totals: Array<i32>,
    /// The highest sum of a stretch that ends at the last join.
    stretches: Array<i32>,
    reasons: u32,
    /// A bit for each column that cancelled in the last join.
    fallen: u32,
    /// What is added to the alarm's limits.
    #[cube(comptime)]
    allowance: i32,
}

/// What the limits rise by for a row's `size` columns, any of which might pass them by chance.
pub fn column_allowance(size: usize) -> i32 {
    size.ilog2() as i32 * BIT
}

#[cube]
impl Scores {
    pub fn new(#[comptime] count: usize, #[comptime] allowance: i32) -> Scores {
        let mut totals = Array::<i32>::new(count);
        let mut stretches = Array::<i32>::new(count);
        #[unroll]
        for at in 0..count {
            totals[at] = 0i32;
            stretches[at] = 0i32;
        }
        Scores { totals, stretches, reasons: 0u32, fallen: 0u32, allowance }
    }

    /// Takes in a row's loss in the next join.
    pub fn add_row(&mut self, #[comptime] at: usize, loss: i32, alarm: &Alarm) {
        self.reasons |= reasons_of_row(loss, alarm);
        self.add(at, loss, alarm);
    }

    /// Takes in a column's, from the `levels` that [`excused_loss()`] takes. A column that cancels twice
    /// running is not passing through zero, though it may be falling behind the others.
    pub fn add_column<F: Float>(
        &mut self,
        #[comptime] at: usize,
        levels: (i32, i32, i32),
        alarm: &Alarm,
    ) {
        let (term, result, old) = levels;
        let bit = comptime!(1u32 << (at % 32));
        let old = select(self.fallen & bit == 0, old, NOTHING);
        let others = self.fallen & comptime!(!bit);
        self.fallen = others | select(loss::<F>(term, result) > FREE, bit, 0u32);
        self.add(at, excused_loss::<F>(term, result, old), alarm);
    }

    fn add(&mut self, #[comptime] at: usize, loss: i32, alarm: &Alarm) {
        let score = score(loss);
        let stretch = max(self.stretches[at] + score, 0i32);
        self.totals[at] += score;
        self.stretches[at] = stretch;
        let sounds = max(loss, stretch) > alarm.limit + comptime!(self.allowance);
        self.reasons |= select(sounds, CANCELLATION, 0u32);
    }

    /// Reports on a row or a column, which has this `tally`, once a chain's `fold`th fold has ended.
    pub fn report(
        &self,
        #[comptime] at: usize,
        tally: usize,
        chain_fold: (usize, usize),
        alarm: &mut Alarm,
    ) {
        let (chain, fold) = chain_fold;
        let sum = alarm.add_up(chain, fold, tally, self.totals[at]);
        let sounds = sum > alarm.patience + comptime!(self.allowance);
        alarm.marks.raise(chain, self.reasons | select(sounds, CANCELLATION, 0u32));
        let places = alarm.places(self.reasons, fold);
        alarm.marks.add_places(chain, places);
    }
}
