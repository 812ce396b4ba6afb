//! Tells which joins cancel harmlessly.
//!
//! An entry of one row is often near zero by chance, and a batch has so many entries that such losses would always mark it.
//! But a loss is only evidence that a partial product is ill-conditioned, and a unit that holds the whole product can see that
//! it is not. Where none does, the loss of a dense vector's entry counts for little.

use super::cancellation::{BIT, NOTHING};
use super::prelude::*;

/// The share of a row's squared norm that is taken to be rounding.
const NOISE: f32 = 1.0 / (1 << 20) as f32;
/// A column's largest term must be so many times the root of the imbalance.
const MARGIN: f32 = 4.0;
/// The most bits by which a bias that renews a state is under its terms.
const RENEWING: i32 = 4;
/// A vector's column has *ordinary* terms if the largest is at most so far below and above the vector's mean entry.
const ORDINARY: [i32; 2] = [4 * BIT, 3 * BIT];
/// The most that such a column's loss counts for in one join. Its error is then a rounding of the vector, as the plain loop's
/// is. A steady loss still adds up.
const ORDINARY_LOSS: i32 = 3 * BIT;

/// The least term whose cancellation a join merely *turns* into other columns, as a rotation does.
///
/// A column that cancels takes about the square of its term out of the row's squared norm. If the whole falls short of the sum
/// of its terms' squares by far less than that, or exceeds it, the other columns have gained what this one lost. There are
/// `rows` rows, which are on target, and the factor is at `factors[at]`.
#[cube]
pub fn least_turned_term<F: Float>(
    aligned: &Array<F>,
    factors: &Array<F>,
    #[comptime] at: usize,
    #[comptime] rows: usize,
    #[comptime] size: usize,
) -> F {
    let target = target_exponent::<F>();
    let mut imbalance = F::new(0.0);
    #[unroll]
    for i in 0..rows {
        let mut terms = F::new(0.0);
        let mut sums = F::new(0.0);
        let mut row = Array::<F>::new(size);
        #[unroll]
        for k in 0..size {
            row[k] = times::<F>(aligned[i * size + k], power::<F>(comptime!(-target).runtime()));
        }
        #[unroll]
        for column in 0..size {
            let mut sum = F::new(0.0);
            #[unroll]
            for k in 0..size {
                let term = row[k] * factors[at + k * size + column];
                sum += term;
                terms = fma(term, term, terms);
            }
            sums = fma(sum, sum, sums);
        }
        imbalance += F::abs(terms - sums) + terms * F::new(NOISE);
    }
    F::sqrt(imbalance) * F::new(MARGIN) * power::<F>(target.runtime())
}

/// Whether a `bias` is so near the largest of the `terms` that it is added to, or above it, that it renews the state. Under a
/// smaller one the state dies away, and an error that dies more slowly comes to matter.
#[cube]
pub fn renews(bias: Exponent, terms: Exponent) -> bool {
    exponents::gap(bias, terms) >= comptime!(-RENEWING)
}

/// Whether a normalised row of a partial product, with this `exponent`, has no entry of 1 or more.
///
/// A join by such rows *fades* its state: no term is larger than an entry that went in. Whatever then cancels against a bias
/// that [`renews()`] the state does so in the plain loop too.
#[cube]
pub fn fades(exponent: Exponent) -> bool {
    exponents::narrow(exponent) <= 0
}

/// The level to measure a sum by: that of its `result`, or if it is `excused`, one that loses nothing against its `term`. A
/// sum that did not cancel keeps its level, so that an identity's joins do not outvote those that lose.
#[cube]
pub fn excusing(excused: bool, term: i32, result: i32) -> i32 {
    select(excused && result < term, term + 1, result)
}

/// The level to measure a column by: that of its `result`, or more if it is a `vector`'s and its `term` is ordinary beside the
/// level of the `mean` entry.
#[cube]
pub fn tempering(vector: bool, term: i32, result: i32, mean: i32) -> i32 {
    let is_ordinary =
        term >= mean - comptime!(ORDINARY[0]) && term <= mean + comptime!(ORDINARY[1]);
    max(result, select(vector && is_ordinary, term - ORDINARY_LOSS, NOTHING))
}
