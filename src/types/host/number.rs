//! One number with an exponent of its own.

use core::f64::consts::LN_2;
use core::ops::{Add, Div, Mul, Sub};

use super::float::{Float, narrow};

/// A float with no limit of range: `mantissa × 2^exponent`. The mantissa's magnitude is in
/// `[0.5, 1)`, or else it is zero or not finite and the exponent is 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Number<T> {
    pub mantissa: T,
    pub exponent: i64,
}

impl<T: Float> Number<T> {
    /// `value × 2^exponent`, exactly.
    #[inline]
    pub fn new(value: T, exponent: i64) -> Self {
        if !has_scale(value) {
            return Self { mantissa: value, exponent: 0 };
        }
        let excess = value.magnitude() + 1;
        Self { mantissa: value.shifted(-excess), exponent: exponent.saturating_add(excess.into()) }
    }

    /// The exponent, unless the number is zero or not finite.
    #[inline]
    pub fn scale(self) -> Option<i64> {
        has_scale(self.mantissa).then_some(self.exponent)
    }

    /// A key that orders finite numbers by magnitude. It is none for zero, and for what is not finite.
    #[inline]
    pub fn size(self) -> Option<(i64, f64)> {
        Some((self.scale()?, self.mantissa.abs().elem()))
    }

    pub fn abs(self) -> Self {
        Self { mantissa: self.mantissa.abs(), ..self }
    }

    /// The natural logarithm of the magnitude.
    pub fn log_abs(self) -> f64 {
        self.mantissa.elem::<f64>().abs().ln() + self.exponent as f64 * LN_2
    }

    /// The number as a multiple of `2^base`, which may overflow or underflow.
    #[inline]
    pub fn over(self, base: i64) -> T {
        self.mantissa.shifted(narrow(self.exponent.saturating_sub(base)))
    }

    /// The number, rounded to another type.
    #[inline]
    pub fn cast<U: Float>(self) -> Number<U> {
        Number::new(U::from_elem(self.mantissa), self.exponent)
    }
}

impl<T: Float> Mul for Number<T> {
    type Output = Self;

    #[inline]
    #[allow(clippy::suspicious_arithmetic_impl, reason = "exponents add")]
    fn mul(self, other: Self) -> Self {
        Self::new(self.mantissa * other.mantissa, self.exponent + other.exponent)
    }
}

impl<T: Float> Div for Number<T> {
    type Output = Self;

    #[inline]
    #[allow(clippy::suspicious_arithmetic_impl, reason = "exponents subtract")]
    fn div(self, other: Self) -> Self {
        Self::new(self.mantissa / other.mantissa, self.exponent - other.exponent)
    }
}

impl<T: Float> Add for Number<T> {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        let base = self.scale().max(other.scale()).unwrap_or(0);
        Self::new(self.over(base) + other.over(base), base)
    }
}

impl<T: Float> Sub for Number<T> {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self + Self { mantissa: -other.mantissa, ..other }
    }
}

/// The least and the greatest exponent of some numbers, if any has a scale.
#[inline]
pub fn extent<T: Float>(numbers: impl Iterator<Item = Number<T>>) -> Option<(i64, i64)> {
    let widen = |(least, greatest): (i64, i64), e: i64| (least.min(e), greatest.max(e));
    let (least, greatest) = numbers.filter_map(Number::scale).fold((i64::MAX, i64::MIN), widen);
    (least <= greatest).then_some((least, greatest))
}

/// Whether a float is finite and not zero.
#[inline]
pub fn has_scale<T: Float>(x: T) -> bool {
    x.is_finite() && !x.is_zero()
}

/// The sum of the products of some pairs. Each term is taken as a multiple of the largest, so only
/// one that is far below that term's last digit can underflow.
#[inline]
pub fn dot<T: Float>(pairs: impl Iterator<Item = (Number<T>, Number<T>)> + Clone) -> Number<T> {
    let lowest = i64::from(4 - T::BIAS);
    let terms = pairs.map(|(x, y)| (x.mantissa * y.mantissa, x.exponent + y.exponent));
    let live = terms.filter(|(term, _)| !term.is_zero());
    let top = live.clone().map(|(_, exponent)| exponent).max().unwrap_or(0);
    // Subnormal arithmetic is slow, so such terms are left out. What is not finite always counts.
    let near = live.filter(|&(term, exponent)| exponent - top > lowest || !term.is_finite());
    let shifted = near.map(|(term, exponent)| term.shifted((exponent - top).max(lowest) as i32));
    Number::new(shifted.fold(T::zero(), |sum, term| sum + term), top)
}
