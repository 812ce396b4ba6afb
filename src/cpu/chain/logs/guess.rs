//! Rows of logarithms that are known only up to an offset.
//!
//! A step rounds each entry in proportion to its distance from the row's offset, and in log space by
//! one rounding more. That is the unit in which the entry's gap at a join is measured.
//!
//! Whether an entry is [far](super::rows) depends on the true offset, which such a row does not know.
//! So it notes how deep its entries have lain, and is judged when the offset is known.

use burn_chain_ops::{Options, Semiring};

use super::joins::EXACT;
use super::pair::Pair;
use super::product::{Exponentials, take_logarithms};
use super::rows::{NEAR, OffsetRows, far_ratio};
use super::{LogState, exponentials};
use crate::cpu::chain::forget::{self, End, Guess};
use crate::cpu::chain::state::{Factor, State};
use crate::cpu::chain::walk::Walk;
use crate::cpu::repairs::Repairs;
use crate::types::host::Float;
use crate::types::host::matmul::Padded;

/// The offset of a guess. It is so low that no entry seems far, and whole numbers still add to it.
const SUNK: f64 = -((1u64 << 44) as f64);

/// The unit roundoff for a chain of `T`s. The steps are in f64, and a chain of f32 needs only some of
/// the digits that this adds.
pub fn rounding<T: Float>() -> f64 {
    f64::EPSILON / 2.0 * far_ratio::<T>() / far_ratio::<f64>()
}

/// The offsets that a row has had, and the depths of its entries below them.
#[derive(Clone, Copy)]
pub struct Trail {
    lowest: f64,
    highest: f64,
    /// Bit `b` is set if a depth over [`NEAR`] has had the exponent `b`, or for 63 any greater.
    depths: u64,
}

impl Trail {
    pub fn note(&mut self, row: &OffsetRows) {
        self.lowest = self.lowest.min(row.offsets[0]);
        self.highest = self.highest.max(row.offsets[0]);
        for x in row.values.iter().filter(|&&x| x < -NEAR && x.is_finite()) {
            self.depths |= 1 << x.magnitude().min(63);
        }
    }
}

pub struct Held {
    entries: Vec<f64>,
    /// In log space, the columns' shifts and the exponentials.
    exponentials: Option<(Vec<f64>, Padded<f64>)>,
}

impl<T: Float> Guess for LogState<T> {
    type Ratio = Pair;
    type Held = Held;
    /// None if the row has had an offset for each entry.
    type Trail = Option<Trail>;

    const SAME: Pair = Pair { high: 0.0, low: 0.0 };

    fn guess(&Options { size, .. }: &Options) -> OffsetRows {
        OffsetRows { values: vec![0.0; size], offsets: vec![SUNK], size }
    }

    fn relative(row: &OffsetRows, options: &Options) -> Self {
        let trail = Trail { lowest: row.offsets[0], highest: row.offsets[0], depths: 0 };
        Self { trail: Some(trail), ..Self::resume(row, options) }
    }

    fn rows(&self) -> OffsetRows {
        self.rows.clone()
    }

    fn trail(&self) -> Option<Trail> {
        self.trail.filter(|_| !self.repaired)
    }

    fn stands_for(trail: &Option<Trail>, ratio: Pair) -> bool {
        let Some(Trail { lowest, highest, depths }) = *trail else { return false };
        // An entry is far only at a depth that is within a factor of two of the true offset.
        let (least, most) = ((lowest + ratio.high) / 2.0, (highest + ratio.high) * 2.0);
        let is_risky = |bit| 1.0.shifted(bit + 1) > least && 1.0.shifted(bit) < most;
        [lowest, highest, least, most].iter().all(|offset| offset.abs() < EXACT / 4.0)
            && !(0..64).any(|bit| depths >> bit & 1 == 1 && is_risky(bit))
    }

    fn hold(entries: &[f64], options: &Options) -> Held {
        let exponentials = (options.semiring == Semiring::Log).then(|| {
            let mut exponentials = Exponentials::default();
            exponentials.set(Factor { entries, key: None }, options.size);
            (exponentials.shifts, Padded::new(&exponentials.entries, options.size))
        });
        Held { entries: entries.to_vec(), exponentials }
    }

    fn step_together(
        states: &mut [Self],
        group: &[usize],
        Held { entries, exponentials }: &Held,
        [rows, sums]: &mut [Vec<f64>; 2],
    ) {
        let factor = Factor { entries, key: None };
        let Some((shifts, matrix)) = exponentials else {
            return group.iter().for_each(|&lane| states[lane].step(factor));
        };
        rows.clear();
        rows.extend(group.iter().flat_map(|&lane| &states[lane].rows.values).map(|x| x.exp()));
        for (&lane, sums) in group.iter().zip(matrix.multiply(rows, sums)) {
            let state = &mut states[lane];
            if state.rows.has_pairs() {
                state.step(factor);
            } else {
                take_logarithms(&mut state.fresh, (&state.rows.values, entries), sums, shifts);
                state.take_fresh();
            }
        }
    }

    fn ratio(
        walk: &Walk<f64>,
        End { after: end, .. }: &End<Self>,
        start: &OffsetRows,
        roundings: f64,
    ) -> Option<Pair> {
        if end.has_pairs() || start.has_pairs() {
            return None;
        }
        let (own, other) = (&end.values, &start.values);
        let pivot = (0..end.size).max_by(|&a, &b| own[a].total_cmp(&own[b]))?;
        let lift = own[pivot] - other[pivot];
        // A maximum rounds nothing, so scores of any scale keep their digits.
        let floor = if walk.options.semiring == Semiring::Log { 1.0 } else { own[pivot].abs() };
        let allowed = roundings * rounding::<T>();
        let passes = |(&own, &other): (&f64, &f64)| match own.is_finite() {
            true => (own - other - lift).abs() <= allowed * (floor + own.abs()),
            false => own == f64::NEG_INFINITY && other == own,
        };
        let ratio = Pair::sum(end.offsets[0], -start.offsets[0]) + lift.into();
        (ratio.high.is_finite() && own.iter().zip(other).all(passes)).then_some(ratio)
    }

    fn compose(first: Pair, second: Pair) -> Pair {
        first + second
    }

    fn times(row: &OffsetRows, ratio: Pair) -> OffsetRows {
        let mut moved = row.clone();
        if ratio != Self::SAME {
            moved.set::<T>(&row.pairs().map(|x| x + ratio).collect::<Vec<_>>());
        }
        moved
    }

    /// One row of logarithms cannot stand for a product's, since each has far entries of its own.
    fn quick_last(walk: &Walk<f64>) -> Option<(Self, Repairs)> {
        if let Some(state) = exponentials::last::<T>(walk) {
            let repairs = state.repairs();
            return Some((state, repairs));
        }
        walk.has_start().then(|| forget::vector(walk))?
    }
}
