//! The numbers of each algebra, and their derivatives.

use super::Semiring;
use super::wide::Wide;
use crate::prelude::NEVER;

/// A semiring that the loop can differentiate. Every value goes in and out as a [`Wide`].
pub trait Number: Semiring {
    type Gradient: Number;
    /// Whether a sum's gradient goes to just one of the terms that equal it.
    const SELECTS: bool = false;

    fn of(value: Wide) -> Self;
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
impl Number for Wide {
    type Gradient = Self;

    fn of(value: Wide) -> Self {
        value
    }

    fn wide(self) -> Wide {
        self
    }

    fn pull_back([left, right]: [Self; 2], _: Self, gradient: Self) -> [Self; 2] {
        [gradient.times(right.conjugate()), gradient.times(left.conjugate())]
    }
}

/// A number of max-plus if `MAX` is set, and otherwise of log space.
#[derive(Clone, Copy, PartialEq)]
pub struct Score<const MAX: bool>(f64);

impl<const MAX: bool> Semiring for Score<MAX> {
    const ZERO: Self = Self(NEVER);
    const ONE: Self = Self(0.0);

    fn plus(self, other: Self) -> Self {
        let (high, low) = if self.0 > other.0 { (self.0, other.0) } else { (other.0, self.0) };
        Self(if MAX || low == NEVER { high } else { high + (low - high).exp().ln_1p() })
    }

    fn times(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl<const MAX: bool> Number for Score<MAX> {
    type Gradient = f64;
    const SELECTS: bool = MAX;

    fn of(value: Wide) -> Self {
        Self(f64::of(value))
    }

    fn wide(self) -> Wide {
        Wide::real(self.0)
    }

    fn pull_back([left, right]: [Self; 2], sum: Self, gradient: f64) -> [f64; 2] {
        let weight = match left.0 + right.0 {
            NEVER => 0.0,
            term if MAX => f64::from(term == sum.0),
            term => (term - sum.0).exp(),
        };
        [gradient * weight; 2]
    }
}
