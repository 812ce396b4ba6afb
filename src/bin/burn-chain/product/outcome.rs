//! A job's result, real or complex.

use burn_chain::{ComplexPartial, Partial, Result, Side};
use serde::Serialize;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome<'a> {
    Real(&'a Partial),
    Complex(ComplexPartial),
}

impl<'a> Outcome<'a> {
    /// The result of a job that multiplied real matrices, or the real forms of `complex` ones.
    pub fn of(product: &'a Partial, complex: bool) -> Result<Self> {
        Ok(if complex { Self::Complex(product.to_complex()?) } else { Self::Real(product) })
    }

    pub fn log_sum(&self) -> f64 {
        match self {
            Self::Real(product) => product.log_sum(),
            Self::Complex(product) => product.log_sum(),
        }
    }

    pub fn log_trace(&self) -> Result<f64> {
        match self {
            Self::Real(product) => product.log_trace(),
            Self::Complex(product) => product.log_trace(),
        }
    }

    /// Every entry, or both of its parts, row-major. Each is a mantissa and a power of two, and comes with
    /// the power of two of its row (its column, on the left).
    pub fn numbers(&self) -> Vec<((f64, i64), i64)> {
        let (numbers, parts, exponents, side) = match self {
            Self::Real(own) => (own.entries(), 1, own.exponents(), own.side()),
            Self::Complex(own) => (own.entries().concat(), 2, own.exponents(), own.side()),
        };
        let (lines, line_len) = (exponents.len(), numbers.len() / exponents.len());
        let line = |at| if side == Side::Right { at / line_len } else { at / parts % lines };
        numbers.into_iter().enumerate().map(|(at, number)| (number, exponents[line(at)])).collect()
    }
}
