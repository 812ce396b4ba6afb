//! One number with an exponent of its own.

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
