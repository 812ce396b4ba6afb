//! Floats of any precision, each with a bound on its error.
//!
//! This is ball arithmetic: the true value lies within a radius of a midpoint, and each operation widens the radius
//! by all that it may have lost. So a result shows whether its precision was enough.

use num_bigint::{BigInt, Sign};
use num_traits::Zero;

use super::residue::Residue;
use crate::types::host::float::Float;
use crate::types::host::number::Number;

const ZERO: Number<f64> = Number { mantissa: 0.0, exponent: 0 };
/// A result is settled once its radius is this many bits below its scale.
const SETTLED_BITS: i64 = 48;

#[derive(Debug, Clone)]
pub struct Ball {
    /// The midpoint is `digits × 2^exponent`, and `near` is that rounded to f64.
    digits: BigInt,
    exponent: i64,
    near: Number<f64>,
    radius: Number<f64>,
    /// That of the true value.
    residue: Residue,
    /// The bits that a result keeps: the most that any of its operands asks for.
    precision: i64,
}

impl Ball {
    /// A finite number, exactly.
    pub fn new(near: Number<f64>, precision: i64) -> Self {
        let whole = near.mantissa.shifted(53) as i64;
        let spare = whole.trailing_zeros().min(53);
        let (integer, exponent) = (whole >> spare, near.exponent - 53 + i64::from(spare));
        let residue = Residue::of(integer, exponent);
        Self { digits: integer.into(), exponent, near, radius: ZERO, residue, precision }
    }

    fn around(
        (digits, exponent): (BigInt, i64),
        radius: Number<f64>,
        residue: Residue,
        precision: i64,
    ) -> Self {
        let mut words = digits.iter_u64_digits();
        let [high, low] = [(); 2].map(|()| words.next_back().unwrap_or(0) as f64);
        let below = 64 * (digits.iter_u64_digits().len() as i64 - 1);
        let sign = if digits.sign() == Sign::Minus { -1.0 } else { 1.0 };
        let near = Number::new(sign * (high + low.shifted(-64)), exponent + below);
        let ball = Self { digits, exponent, near, radius, residue, precision };
        // The residue alone is not taken for proof of a zero.
        let is_zero = residue == Residue::ZERO && !ball.is_clear_of_zero();
        if is_zero { Self::new(ZERO, precision) } else { ball }
    }

    pub fn near(&self) -> Number<f64> {
        self.near
    }

    /// A bound on the magnitude.
    pub fn reach(&self) -> Number<f64> {
        self.near.abs() + self.radius
    }

    pub fn is_zero(&self) -> bool {
        self.near.mantissa == 0.0 && self.radius.mantissa == 0.0
    }

    pub fn is_clear_of_zero(&self) -> bool {
        self.is_within(self.near, 1)
    }

    /// Whether the error is negligible beside a `scale`.
    pub fn is_settled(&self, scale: Number<f64>) -> bool {
        self.is_within(scale, SETTLED_BITS)
    }

    fn is_within(&self, scale: Number<f64>, bits: i64) -> bool {
        (self.radius * Number::new(1.0, bits)).size() <= scale.size()
    }

    pub fn negated(self) -> Self {
        Self { digits: -self.digits, near: ZERO - self.near, residue: -self.residue, ..self }
    }

    /// The sum of the products of some pairs.
    pub fn dot<'a>(pairs: impl Iterator<Item = (&'a Self, &'a Self)> + Clone) -> Self {
        let precision = pairs.clone().map(|(x, y)| x.precision.max(y.precision)).max().unwrap_or(0);
        let pairs = pairs.filter(|(x, y)| !(x.is_zero() || y.is_zero()));
        let live = pairs.clone().filter(|(x, y)| !x.digits.is_zero() && !y.digits.is_zero());
        let top = live.clone().map(|(x, y)| x.near.exponent + y.near.exponent).max().unwrap_or(0);
        let bottom = live.clone().map(|(x, y)| x.exponent + y.exponent).min().unwrap_or(0);
        let exponent = bottom.max(top - precision);

        let (mut digits, mut cuts) = (BigInt::ZERO, 0.0);
        for (x, y) in live {
            let (term, shift) = (&x.digits * &y.digits, x.exponent + y.exponent - exponent);
            digits += if shift < 0 { term >> -shift } else { term << shift };
            cuts += f64::from(shift < 0);
        }
        let (mut radius, mut residue) = (Number::new(cuts, exponent), Residue::ZERO);
        for (x, y) in pairs {
            radius = radius + x.radius * y.near.abs();
            if y.radius != ZERO {
                radius = radius + x.reach() * y.radius;
            }
            residue = residue + x.residue * y.residue;
        }
        Self::around((digits, exponent), radius, residue, precision)
    }

    pub fn times(&self, other: &Self) -> Self {
        Self::dot([(self, other)].into_iter())
    }

    /// One over a ball that is [clear of zero](Self::is_clear_of_zero).
    pub fn inverse(&self) -> Self {
        let shift = self.precision + self.digits.bits() as i64;
        let (digits, exponent) =
            ((BigInt::from(1) << shift) / &self.digits, -shift - self.exponent);
        let least = self.near.abs() - self.radius;
        let radius = self.radius / (self.near.abs() * least) + Number::new(1.0, exponent);
        Self::around((digits, exponent), radius, self.residue.inverse(), self.precision)
    }
}
