//! Real rows that are known only up to a multiple.
//!
//! A step rounds each entry in proportion to the sum of the magnitudes of its terms, `|v|·|M| + |b|`.
//! That is the unit in which the entry's gap at a join is measured. With a bias, a multiple of a
//! state leads somewhere else, so the two sides of a join must be equal.

use burn_chain_ops::{Options, guess_entry};

use super::RealState;
use crate::cpu::chain::fold;
use crate::cpu::chain::forget::{self, End, Guess, Joined, Lanes, Pilot, allowed_gap};
use crate::cpu::chain::state::State;
use crate::cpu::chain::walk::Walk;
use crate::cpu::repairs::Repairs;
use crate::types::host::matmul::Padded;
use crate::types::host::number::Number;
use crate::types::host::{Extended, Float};

/// No unit is more than this many times the row's size and its largest entry. Random signs stay far
/// under that, and a step that cancels more leaves too little to compare.
const MOST_CANCELLATION: usize = 4;

const ONE: Number<f64> = Number { mantissa: 0.5, exponent: 1 };

/// A fraction, which is left undivided so that a chain of whole numbers stays exact.
#[derive(Clone, Copy)]
pub struct Ratio {
    above: Number<f64>,
    below: Number<f64>,
}

impl Ratio {
    fn of(self, x: Number<f64>) -> Number<f64> {
        x * self.above / self.below
    }
}

impl<T: Float> Guess for RealState<T> {
    type Ratio = Ratio;
    type Held = Padded<T>;
    /// Real steps have no limit of range, so they are as good at any scale.
    type Trail = ();

    const SAME: Ratio = Ratio { above: ONE, below: ONE };

    fn guess(options: &Options) -> Extended<T> {
        let entry = |column| Number::new(T::from_elem(guess_entry(column) as f64), 0);
        Extended::from_numbers((0..options.size).map(entry), options.size)
    }

    fn rows(&self) -> Extended<T> {
        self.product()
    }

    fn trail(&self) {}

    fn stands_for((): &(), _: Ratio) -> bool {
        true
    }

    fn hold(matrix: &[T], options: &Options) -> Padded<T> {
        Padded::new(matrix, options.size)
    }

    fn step_together(
        states: &mut [Self],
        group: &[usize],
        matrix: &Padded<T>,
        [rows, sums]: &mut [Vec<T>; 2],
    ) {
        rows.clear();
        group.iter().for_each(|&lane| rows.extend_from_slice(&states[lane].rows.values));
        for (&lane, sums) in group.iter().zip(matrix.multiply(rows, sums)) {
            let state = &mut states[lane];
            state.fresh.copy_from_slice(sums);
            state.finish(|careful| careful.step(matrix.dense(), sums.len()));
        }
    }

    fn ratio(
        walk: &Walk<T>,
        end: &End<Self>,
        start: &Extended<T>,
        roundings: f64,
    ) -> Option<Ratio> {
        Some(ratios(walk, end, start, roundings)?[0])
    }

    fn compose(first: Ratio, second: Ratio) -> Ratio {
        Ratio { above: first.of(second.above), ..second }
    }

    fn times(row: &Extended<T>, ratio: Ratio) -> Extended<T> {
        multiples(row, &[ratio])
    }

    fn quick_last(walk: &Walk<T>) -> Option<(Self, Repairs)> {
        if walk.has_start() { forget::vector(walk) } else { product(walk) }
    }
}

/// The product of a real chain, if it forgets. Its head is folded as a matrix until every row passes
/// a join with one and the same row, which from there on stands for them all.
fn product<T: Float>(walk: &Walk<T>) -> Option<(RealState<T>, Repairs)> {
    if walk.options.size == 1 || !forget::is_long(walk) {
        return None;
    }
    let (options, size) = (walk.options, walk.options.size);
    // The pilot's row is compared with a guess, so it must follow another pattern.
    let uneven = |column: usize| T::from_elem(1.0 + column as f64 / size as f64);
    let row = || RealState::of((0..size).map(uneven).collect(), options);
    let lanes = Lanes::new(walk);
    let memory = Pilot::fly(&lanes, row(), forget::longest_memory(walk)).memory?;

    let (mut walk, mut row) = (walk.clone(), [row()]);
    let (mut rows, repairs) = fold::product::<RealState<T>>(&mut walk, memory - 1);
    // The rows of the identity are further apart than the pilot's were, so they get a second try.
    let (head, ratios) = [0..memory, memory..2 * memory].into_iter().find_map(|steps| {
        let (head, step) = (steps.end, steps.end - 1);
        walk.traverse(&mut rows, steps.start.max(memory - 1)..step);
        let before = rows.product();
        walk.advance(&mut rows, step, |_| ());
        lanes.advance(&mut row, [steps]);
        let end = End { step, before, after: rows.product() };
        Some((head, ratios(&walk, &end, &row[0].product(), allowed_gap(head, size))?))
    })?;
    let [row] = row;
    let joined = Joined::new(&lanes, row, head, memory);
    let state = RealState::resume(&multiples(&joined.last(), &ratios), options);
    let repairs = repairs | rows.repairs() | joined.repairs() | state.repairs();
    Some((state, repairs))
}

/// A row for each ratio, which is that multiple of `row`.
fn multiples<T: Float>(row: &Extended<T>, ratios: &[Ratio]) -> Extended<T> {
    let multiple = |&ratio: &Ratio| row.numbers().map(move |x| ratio.of(x.cast()).cast());
    Extended::from_numbers(ratios.iter().flat_map(multiple), row.size)
}

/// [`Guess::ratio`] for each row of `end`, if all of them pass.
fn ratios<T: Float>(
    walk: &Walk<T>,
    end: &End<RealState<T>>,
    start: &Extended<T>,
    roundings: f64,
) -> Option<Vec<Ratio>> {
    let (size, start) = (start.size, start.cast::<f64>());
    let pivot = (0..size).reduce(|a, b| if is_within(start.at(b), start.at(a)) { a } else { b })?;
    let allowed = Number::new(roundings * T::epsilon().elem::<f64>() / 2.0, 0);
    let ratio = |row: usize, units: &Extended<T>| {
        let (above, below) = (end.after.at(row * size + pivot).cast::<f64>(), start.at(pivot));
        let scales = below.scale().is_some() && !walk.has_bias();
        let ratio = if scales { Ratio { above, below } } else { RealState::<T>::SAME };
        let most = above * Number::new((MOST_CANCELLATION * size) as f64, 0) * allowed;
        let mut entries = end.after.row(row).zip(start.numbers()).zip(units.row(row));
        let passes = entries.all(|((own, other), unit)| {
            let gap = own.cast() - ratio.of(other);
            is_within(gap, unit.cast() * allowed) && is_within(gap, most)
        });
        passes.then_some(ratio)
    };
    let all = |units: &Extended<T>| -> Option<Vec<_>> {
        (0..units.rows()).map(|row| ratio(row, units)).collect()
    };
    // No entry exceeds its unit, and with no signs the two are equal, which saves a step.
    all(&end.after).or_else(|| {
        let mut units = RealState::resume(&end.before.abs(), walk.options);
        walk.magnitudes().advance(&mut units, end.step, |_| ());
        all(&units.product())
    })
}

/// Whether `|x| ≤ |bound|`, and both are finite.
fn is_within(x: Number<f64>, bound: Number<f64>) -> bool {
    let size = |x: Number<f64>| (x.scale(), x.mantissa.abs());
    x.mantissa.is_finite() && bound.mantissa.is_finite() && size(x) <= size(bound)
}
