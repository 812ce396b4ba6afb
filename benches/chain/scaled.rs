//! The right rows of a scaled product, and how far off a plain loop in f32 leaves them.
//!
//! These chains amplify rounding errors, so a result is allowed 20 times that loop's error, on top of
//! the bound for an orthogonal chain. Its error is given as a share of what it is allowed.

use std::f64::consts::LN_2;

use rayon::prelude::*;

use crate::inputs::Case;
use crate::kind::Kind;

const MULTIPLE: f64 = 20.0;
const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;
/// The steps that the loop takes between two changes of its exponents.
const BLOCK: usize = 32;

/// The workload's picked rows.
pub struct ScaledRows {
    rows: Vec<Row>,
    /// The greatest distance between a row's direction and the right one.
    turn: f64,
    /// The greatest error of the logarithm of a row's length.
    stretch: f64,
    /// Whether no sum cancels, so that the logarithm of every entry is held to `stretch` too.
    is_non_negative: bool,
}

impl ScaledRows {
    /// `bound` is the relative error that is allowed of a product of orthogonal factors.
    pub fn new(case: &Case, bound: f64) -> Self {
        let both =
            |&row: &usize| rayon::join(|| walk::<false>(case, row), || walk::<true>(case, row));
        let (rows, rounded): (Vec<_>, Vec<_>) = case.workload.picks.par_iter().map(both).unzip();
        let errors = rows.iter().zip(&rounded).map(|(exact, rounded)| exact.errors(rounded));
        let [turn, stretch] = errors.fold([0.0; 2], |[a, b], [x, y]| [x.max(a), y.max(b)]);
        Self {
            rows,
            turn: bound + MULTIPLE * turn,
            // A length never forgets an error, and in a signed chain a rare step loses every digit.
            stretch: 4.0 * case.workload.len as f64 * ROUNDOFF + MULTIPLE * stretch,
            is_non_negative: case.workload.kind == Kind::Triangular,
        }
    }

    /// A sample holds, for each row, its mantissas, its exponent and each entry's `log_abs`.
    pub fn error(&self, sample: &[f64]) -> f64 {
        let size = self.rows[0].values.len();
        if sample.len() != self.rows.len() * (2 * size + 1) {
            return f64::INFINITY;
        }
        let mut shares = Vec::new();
        for (exact, found) in self.rows.iter().zip(sample.chunks(2 * size + 1)) {
            let exponents = vec![found[size] as i64; size];
            let [turn, stretch] = exact.errors(&Row { values: found[..size].into(), exponents });
            shares.extend([turn / self.turn, stretch / self.stretch]);
            for (at, &found) in
                found[size + 1..].iter().enumerate().filter(|_| self.is_non_negative)
            {
                let log = exact.values[at].ln() + exact.exponents[at] as f64 * LN_2;
                let allowed = self.stretch + 8.0 * ROUNDOFF * log.abs();
                shares.push(if found == log { 0.0 } else { (found - log).abs() / allowed });
            }
        }
        shares.into_iter().map(|x| if x.is_nan() { f64::INFINITY } else { x }).fold(0.0, f64::max)
    }
}

/// Entry j is `values[j] × 2^exponents[j]`.
struct Row {
    values: Vec<f64>,
    exponents: Vec<i64>,
}

impl Row {
    /// Moves each entry's scale into its exponent, and gives zeros the largest.
    fn normalise(&mut self) {
        let mut largest = i64::MIN;
        for (value, exponent) in self.values.iter_mut().zip(&mut self.exponents) {
            let (mantissa, own) = libm::frexp(*value);
            (*value, *exponent) = (mantissa, *exponent + i64::from(own));
            largest = if mantissa == 0.0 { largest } else { largest.max(*exponent) };
        }
        let zeros = self.values.iter().zip(&mut self.exponents).filter(|(value, _)| **value == 0.0);
        zeros.for_each(|(_, exponent)| *exponent = largest);
    }

    /// The unit row, and the logarithm of the length.
    fn polar(&self) -> (Vec<f64>, f64) {
        let largest = *self.exponents.iter().max().expect("an entry");
        let pairs = self.values.iter().zip(&self.exponents);
        let row: Vec<_> =
            pairs.map(|(value, exponent)| value * power(exponent - largest)).collect();
        let length = row.iter().map(|x| x * x).sum::<f64>().sqrt();
        (row.iter().map(|x| x / length).collect(), length.ln() + largest as f64 * LN_2)
    }

    /// How far apart two rows' directions are, and the logarithms of their lengths. The sign counts
    /// with the length, which a step that loses every digit can flip.
    fn errors(&self, other: &Self) -> [f64; 2] {
        let ((own, own_log), (other, other_log)) = (self.polar(), other.polar());
        let sign = own.iter().zip(&other).map(|(x, y)| x * y).sum::<f64>().signum();
        let squares: f64 = own.iter().zip(&other).map(|(x, y)| (x - sign * y).powi(2)).sum();
        [squares.sqrt(), (own_log - other_log).abs() + (1.0 - sign)]
    }
}

/// One row of the product, by a plain loop with no limit of range. It keeps 53 bits, or 24.
fn walk<const ROUNDS: bool>(Case { workload, inputs }: &Case, first: usize) -> Row {
    let size = workload.size;
    let values = (0..size).map(|column| f64::from(column == first)).collect();
    let mut row = Row { values, exponents: vec![0; size] };
    let (mut next, mut scales) = (vec![0.0; size], vec![0.0; size * size]);
    for (step, factor) in inputs.factors(workload, 0).enumerate() {
        if step % BLOCK == 0 {
            row.normalise();
            for (scales, from) in scales.chunks_mut(size).zip(&row.exponents) {
                scales
                    .iter_mut()
                    .zip(&row.exponents)
                    .for_each(|(scale, to)| *scale = power(from - to));
            }
        }
        next.fill(0.0);
        for ((value, entries), scales) in
            row.values.iter().zip(factor.chunks(size)).zip(scales.chunks(size))
        {
            for ((sum, &entry), scale) in next.iter_mut().zip(entries).zip(scales) {
                *sum += value * (f64::from(entry) * scale);
                if ROUNDS {
                    // Veltkamp's split leaves the leading 24 bits.
                    let large = *sum * 536_870_913.0;
                    *sum = large - (large - *sum);
                }
            }
        }
        std::mem::swap(&mut row.values, &mut next);
    }
    row.normalise();
    row
}

/// 2^`exponent`, or zero where that is negligible. An entry feeds none that is far below it, so a
/// huge power meets only zeros, and need only be finite.
fn power(exponent: i64) -> f64 {
    if exponent < -500 { 0.0 } else { f64::from_bits(((1023 + exponent.min(500)) as u64) << 52) }
}
