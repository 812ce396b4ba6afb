//! A product of matrices in double-double arithmetic (Dekker, 1971), with an exponent for each entry.

use rayon::prelude::*;

use crate::types::host::extended::Extended;
use crate::types::host::float::{Float, narrow};
use crate::types::host::number::Number;

/// The terms that are worth another core.
const GRAIN: usize = 1 << 12;

/// Rounded entries, and what each mantissa's rounding left out.
type Pairs<'a> = (&'a Extended<f64>, &'a [f64]);

/// One entry, worth `(high.mantissa + low) × 2^high.exponent`.
#[derive(Clone, Copy)]
struct Pair {
    high: Number<f64>,
    low: f64,
}

/// `early · later`, for square matrices.
pub fn product(early: Pairs, later: Pairs) -> (Extended<f64>, Vec<f64>) {
    let size = early.0.size;
    let entry = |(high, low): Pairs, at: usize| Pair { high: high.at(at), low: low[at] };
    let rows: Vec<_> = (0..size * size).map(|at| entry(early, at)).collect();
    let columns: Vec<_> =
        (0..size * size).map(|at| entry(later, at % size * size + at / size)).collect();
    let sum = |at| dot(&rows[at / size * size..][..size], &columns[at % size * size..][..size]);
    let sums: Vec<_> =
        (0..size * size).into_par_iter().with_min_len(GRAIN.div_ceil(size)).map(sum).collect();
    let high = Extended::from_numbers(sums.iter().map(|sum| sum.high), size);
    (high, sums.iter().map(|sum| sum.low).collect())
}

/// The sum of the products of a row and a column, each taken as a multiple of the largest.
fn dot(row: &[Pair], column: &[Pair]) -> Pair {
    let terms = row.iter().zip(column).filter(|(x, y)| x.high.mantissa * y.high.mantissa != 0.0);
    let exponent = |(x, y): (&Pair, &Pair)| x.high.exponent + y.high.exponent;
    let top = terms.clone().map(exponent).max().unwrap_or(0);
    let (mut high, mut low, mut plain) = (0.0, 0.0, 0.0);
    for (x, y) in terms {
        let (a, b, shift) = (x.high.mantissa, y.high.mantissa, narrow(exponent((x, y)) - top));
        let (term, rest) = (a * b, a.mul_add(b, -a * b) + (a * y.low + x.low * b));
        let (sum, lost) = two_sum(high, term.shifted(shift));
        (high, low) = two_sum(sum, lost + (low + rest.shifted(shift)));
        plain += term;
    }
    // The corrections would turn an infinite sum into NaN.
    if !f64::is_finite(plain) {
        return Pair { high: Number::new(plain, 0), low: 0.0 };
    }
    let high = Number::new(high, top);
    Pair { high, low: low.shifted(narrow(top - high.exponent)) }
}

/// A rounded sum, and exactly what the rounding lost (Knuth).
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let part = sum - a;
    (sum, (a - (sum - part)) + (b - part))
}
