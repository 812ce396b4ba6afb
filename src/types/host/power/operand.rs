//! A matrix on its way to a power, in either precision.

use super::pairs;
use crate::types::host::draws::Draws;
use crate::types::host::extended::Extended;
use crate::types::host::number::Number;

/// Exponents are kept within this of zero, so that a square and one more product still fit.
const REACH: u64 = 1 << 60;
/// Exponents that lie this far apart belong to parts of a matrix that grow at different rates.
const GAP: i64 = 1 << 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    /// One f64 for each entry.
    Single,
    /// The sum of two.
    Pairs,
}

#[derive(Clone)]
pub struct Operand {
    high: Extended<f64>,
    /// In pairs, what each mantissa's rounding left out, under the same exponent.
    low: Option<Vec<f64>>,
}

impl Operand {
    pub fn new(matrix: &Extended<f64>, precision: Precision) -> Self {
        let low = (precision == Precision::Pairs).then(|| vec![0.0; matrix.mantissas.len()]);
        Self { high: matrix.clone(), low }
    }

    pub fn rounded(self) -> Extended<f64> {
        self.high
    }

    pub fn times(&self, later: &Self) -> Self {
        let Some((early_low, later_low)) = self.low.as_ref().zip(later.low.as_ref()) else {
            return Self { high: self.high.product(&later.high), low: None };
        };
        let (high, low) = pairs::product((&self.high, early_low), (&later.high, later_low));
        Self { high, low: Some(low) }
    }

    /// The matrix with each entry moved by about a unit in its last place. A pair with no low part stays as it is, so products that
    /// are exact, as those of small integers are, pass at any power.
    pub fn shaken(&self, draws: &mut Draws) -> Self {
        let mut shake = |x: f64| x + x * 2.0 * f64::EPSILON * draws.draw();
        let Some(low) = &self.low else {
            let moved = self.high.numbers().map(|x| Number::new(shake(x.mantissa), x.exponent));
            return Self { high: Extended::from_numbers(moved, self.high.size), low: None };
        };
        Self { high: self.high.clone(), low: Some(low.iter().copied().map(shake).collect()) }
    }

    /// If an exponent is out of reach, closes the wide gaps between the exponents, and says so. Their
    /// order stays, as do the differences between neighbours, and what is far from zero is still far.
    pub fn keep_in_reach(&mut self) -> bool {
        let exponents = &mut self.high.exponents;
        if exponents.iter().all(|exponent| exponent.unsigned_abs() <= REACH) {
            return false;
        }
        for sign in [1, -1] {
            let mut outward: Vec<_> = exponents.iter_mut().filter(|e| **e * sign > 0).collect();
            outward.sort_unstable_by_key(|exponent| exponent.abs());
            let (mut last, mut closed) = (0, 0);
            for exponent in outward {
                closed += ((exponent.abs() - last) / GAP - 1).max(0) * GAP;
                last = exponent.abs();
                *exponent -= sign * closed;
            }
        }
        true
    }
}
