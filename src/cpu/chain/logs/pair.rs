//! Logarithms with an offset each, as sums of two floats.

use std::ops::Add;

use burn_chain_ops::Semiring;

use super::sum;

/// The number `high + low`, where `low` is what rounding would take from it. So pairs order as their
/// fields do. What is not finite has a `low` of zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Pair {
    pub high: f64,
    pub low: f64,
}

impl Pair {
    /// `a + b` exactly, by Knuth's two-sum.
    #[inline]
    pub fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let of_b = high - a;
        let low = (a - (high - of_b)) + (b - of_b);
        Self { high, low: if low.is_finite() { low } else { 0.0 } }
    }

    /// `self − base`, rounded.
    #[inline]
    pub fn above(self, base: Self) -> f64 {
        (self.high - base.high) + (self.low - base.low)
    }

    /// The largest of those that are finite, or else zero.
    pub fn largest(pairs: &[Self]) -> Self {
        let finite = pairs.iter().copied().filter(|pair| pair.high.is_finite());
        finite.reduce(|a, b| if b > a { b } else { a }).unwrap_or_default()
    }
}

impl From<f64> for Pair {
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Add for Pair {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        let highs = Self::sum(self.high, other.high);
        Self::sum(highs.high, highs.low + (self.low + other.low))
    }
}

/// The terms of one sum, which are compared by their distances from the largest.
#[derive(Default)]
pub struct Terms {
    pairs: Vec<Pair>,
    largest: Pair,
}

impl Terms {
    pub fn set(&mut self, terms: impl Iterator<Item = Pair>) -> &Self {
        self.pairs.clear();
        self.pairs.extend(terms);
        self.largest = Pair::largest(&self.pairs);
        self
    }

    /// The semiring's sum.
    pub fn sum(&self, semiring: Semiring) -> Pair {
        self.largest + sum::of(semiring, self.distances()).into()
    }

    /// As [`sum::softmax`].
    pub fn softmax(&self, semiring: Semiring, give: impl FnMut(usize, f64)) {
        sum::softmax(semiring, self.distances(), give);
    }

    fn distances(&self) -> impl Iterator<Item = f64> + Clone {
        self.pairs.iter().map(|pair| pair.above(self.largest))
    }
}
