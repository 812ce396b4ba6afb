//! The real numbers that the loop can run in: f32, f64, and pairs of f64.

use super::Semiring;
use crate::prelude::NEVER;

pub trait Digits: Semiring + PartialOrd {
    /// Two numbers within this factor of 1 multiply and add far from the ends of the range.
    const REACH: f64 = 1e100;
    /// −∞.
    const LOWEST: Self;

    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
    /// The product with a signed power of two, which rounds nothing unless it underflows.
    fn scaled(self, power: f64) -> Self;
}

impl Digits for f64 {
    const LOWEST: Self = NEVER;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }

    #[inline(always)]
    fn scaled(self, power: f64) -> Self {
        self * power
    }
}

impl Semiring for f32 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self * other
    }
}

impl Digits for f32 {
    const REACH: f64 = 1e9;
    const LOWEST: Self = Self::NEG_INFINITY;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self as f64
    }

    #[inline(always)]
    fn scaled(self, power: f64) -> Self {
        (self as f64 * power) as f32
    }
}

/// The unevaluated sum of an f64 and what that lost in rounding: about 106 bits.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Pair {
    high: f64,
    low: f64,
}

impl Pair {
    /// `one + other`, exactly, by Knuth's two-sum.
    #[inline(always)]
    fn sum(one: f64, other: f64) -> Self {
        let high = one + other;
        let part = high - one;
        let low = if high == NEVER { 0.0 } else { (one - (high - part)) + (other - part) };
        Self { high, low }
    }
}

impl Semiring for Pair {
    const ZERO: Self = Self { high: 0.0, low: 0.0 };
    const ONE: Self = Self { high: 1.0, low: 0.0 };

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        let Self { high, low } = Self::sum(self.high, other.high);
        Self::sum(high, low + (self.low + other.low))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        let high = self.high * other.high;
        let lost = self.high.mul_add(other.high, -high);
        Self::sum(high, lost + (self.high * other.low + self.low * other.high))
    }
}

impl Digits for Pair {
    const LOWEST: Self = Self { high: NEVER, low: 0.0 };

    #[inline(always)]
    fn from_f64(high: f64) -> Self {
        Self { high, low: 0.0 }
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.high
    }

    #[inline(always)]
    fn scaled(self, power: f64) -> Self {
        Self { high: self.high * power, low: self.low * power }
    }
}
