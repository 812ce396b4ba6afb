//! The numbers of each algebra, and their derivatives.

use super::Semiring;
use super::digits::Digits;
use super::wide::{Ranged, Wide};
use crate::prelude::NEVER;

/// A semiring that the loop can differentiate. Every value goes in and out as a [`Wide`].
pub trait Number: Semiring {
    type Gradient: Number;
    /// Whether a sum's gradient goes to just one of the terms that equal it.
    const SELECTS: bool = false;

    fn of(value: Wide) -> Self;
    /// The number that makes every path weigh so many times as much.
    fn of_weight(weight: f64) -> Self {
        Self::of(Wide::real(weight))
    }
    fn wide(self) -> Wide;
    /// The gradients of two numbers whose product is a term of `sum`, given the gradient of `sum`.
    fn pull_back(pair: [Self; 2], sum: Self, gradient: Self::Gradient) -> [Self::Gradient; 2];
}

/// Real chains that cannot leave f64's range use it, because it is many times faster than `Wide`.
impl Number for f64 {
    type Gradient = Self;

    fn of(value: Wide) -> Self {
        value.over(0).re
    }

    fn wide(self) -> Wide {
        Wide::real(self)
    }

    #[inline(always)]
    fn pull_back([left, right]: [Self; 2], _: Self, gradient: Self) -> [Self; 2] {
        [gradient * right, gradient * left]
    }
}

/// A complex gradient is that by the real part, plus i times that by the imaginary part.
impl<D: Digits> Number for Ranged<D> {
    type Gradient = Self;

    fn of(value: Wide) -> Self {
        Self::narrowed(value)
    }

    fn wide(self) -> Wide {
        self.widened()
    }

    #[inline(always)]
    fn pull_back([left, right]: [Self; 2], _: Self, gradient: Self) -> [Self; 2] {
        [gradient.times(right.conjugate()), gradient.times(left.conjugate())]
    }
}

/// A number of max-plus if `MAX` is set, and otherwise of log space.
#[derive(Clone, Copy, PartialEq)]
pub struct Score<D, const MAX: bool>(D);

impl<D: Digits, const MAX: bool> Score<D, MAX> {
    /// The share that a term has of a larger number.
    #[inline(always)]
    fn share_of(self, whole: Self) -> f64 {
        self.0.plus(whole.0.scaled(-1.0)).to_f64().exp()
    }
}

impl<D: Digits, const MAX: bool> Semiring for Score<D, MAX> {
    const ZERO: Self = Self(D::LOWEST);
    const ONE: Self = Self(D::ZERO);

    fn plus(self, other: Self) -> Self {
        let (high, low) = if self.0 > other.0 { (self, other) } else { (other, self) };
        if MAX || low.0.to_f64() == NEVER {
            return high;
        }
        Self(high.0.plus(D::from_f64(low.share_of(high).ln_1p())))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(self.0.plus(other.0))
    }
}

impl<D: Digits, const MAX: bool> Number for Score<D, MAX> {
    type Gradient = f64;
    const SELECTS: bool = MAX;

    fn of(value: Wide) -> Self {
        Self(D::from_f64(f64::of(value)))
    }

    fn of_weight(weight: f64) -> Self {
        Self(D::from_f64(weight.ln()))
    }

    fn wide(self) -> Wide {
        Wide::real(self.0.to_f64())
    }

    fn pull_back([left, right]: [Self; 2], sum: Self, gradient: f64) -> [f64; 2] {
        let weight = match left.times(right) {
            term if term.0.to_f64() == NEVER => 0.0,
            term if MAX => f64::from(term == sum),
            term => term.share_of(sum),
        };
        [gradient * weight; 2]
    }
}
