//! The joins between the runs of a vector that [start from a guess](crate::algo::scan::GuessScan). One kernel
//! compares each run's end with the next run's start, and the other hands ends on as starts.

mod compare;
mod hand_on;
#[allow(unsafe_code)]
mod launch;

pub use launch::{compare, copy, hand_on};

/// What some rows hold, which says when two of them are the same state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RowKind {
    /// Real states, one of which may be any multiple of the other.
    Real,
    /// Real states that take biases, and so must be equal.
    Affine,
    /// Logarithms, which may differ by a constant.
    Logs,
    /// The gradients by logarithms, which are real and go through the runs from the last. No step makes
    /// them larger, so an entry near the bottom of the range does not count.
    Gradients,
}

/// A number of any size, by which a row is multiplied in its semiring: `rest × 2^whole`, or of logarithms
/// `rest + whole`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ratio {
    pub whole: i64,
    pub rest: f64,
}

impl RowKind {
    /// The ratio that changes nothing.
    pub fn one(self) -> Ratio {
        Ratio { whole: 0, rest: f64::from(self != Self::Logs) }
    }

    /// The product of two ratios. A real one's rest is in `[1, 2)`, so that it makes no entry underflow.
    pub fn times(self, first: Ratio, second: Ratio) -> Ratio {
        let (rest, carry) = if self == Self::Logs {
            let sum = first.rest + second.rest;
            let carry = if sum.is_finite() { sum.round() } else { 0.0 };
            (sum - carry, carry as i64)
        } else {
            let (mantissa, exponent) = libm::frexp(first.rest * second.rest);
            (2.0 * mantissa, i64::from(exponent - 1))
        };
        Ratio { whole: first.whole.saturating_add(second.whole).saturating_add(carry), rest }
    }
}

/// What a comparison found of one join.
#[derive(Debug, Clone, Copy)]
pub struct Verdict {
    /// The bits by which the worst entry's gap passed its bound. The join holds if there are none.
    pub excess: u32,
    /// The end over the start, at the start's largest entry.
    pub ratio: Ratio,
}

/// What becomes of a run's start.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    Keep,
    /// Every entry becomes the semiring's one, or zero if the rows are affine.
    Guess,
    /// It becomes this multiple of the end before it.
    Take(Ratio),
}
