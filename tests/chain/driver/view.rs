//! What each method of `Scaled` makes of a row, in f64.

use std::f64::consts::LN_2;

use crate::support::reference::dot;
use crate::support::two_to;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Tensor,
    Mantissa,
    LogAbs,
    LogSum,
    LogNorm,
}

pub const VIEWS: [View; 5] =
    [View::Tensor, View::Mantissa, View::LogAbs, View::LogSum, View::LogNorm];

/// A value, and what a relative error in the terms that it was summed from is multiplied by.
pub type Conditioned = (f64, f64);

/// A row as mantissas and an exponent. `sizes` is what it would be if no term were negative.
pub struct Row {
    values: Vec<f64>,
    sizes: Vec<f64>,
    exponent: i64,
}

impl Row {
    pub fn exponent(values: &[f64]) -> i64 {
        libm::frexp(values.iter().fold(0.0, |largest, value| value.abs().max(largest))).1.into()
    }

    pub fn new(values: &[f64], sizes: &[f64], exponent: i64) -> Self {
        let scale = two_to(-exponent);
        let [values, sizes] =
            [values, sizes].map(|row| row.iter().map(|value| value * scale).collect());
        Self { values, sizes, exponent }
    }

    /// The argument of a view's logarithm number `at`.
    fn argument(&self, view: View, at: usize) -> Conditioned {
        match view {
            View::LogSum => (self.values.iter().sum(), self.sizes.iter().sum()),
            View::LogNorm => {
                let norm = dot(&self.values, &self.values).sqrt();
                (norm, dot(&self.sizes, &self.sizes).sqrt())
            }
            _ => (self.values[at], self.sizes[at]),
        }
    }
}

impl View {
    pub fn is_log(self) -> bool {
        !matches!(self, Self::Tensor | Self::Mantissa)
    }

    /// The entries that it makes of a row of `size`.
    pub fn width(self, size: usize) -> usize {
        if matches!(self, Self::LogSum | Self::LogNorm) { 1 } else { size }
    }

    /// Entry `at` of the view.
    pub fn value(self, row: &Row, at: usize) -> Conditioned {
        let (value, size) = row.argument(self, at);
        match self {
            Self::Tensor => (value * two_to(row.exponent), size * two_to(row.exponent)),
            Self::Mantissa => (value, size),
            _ if value == 0.0 => (f64::NEG_INFINITY, 0.0),
            _ => (value.abs().ln() + row.exponent as f64 * LN_2, size / value.abs()),
        }
    }

    /// The gradient of entry `at` of the row, given the view's. The exponent is a constant, and the
    /// logarithm of zero has a gradient of zero.
    pub fn gradient(self, row: &Row, upstream: &[f64], at: usize) -> Conditioned {
        let (value, size) = row.argument(self, at);
        let (slope, most) = match self {
            Self::Tensor => return (upstream[at], upstream[at].abs()),
            Self::Mantissa => (1.0, 1.0),
            _ if value == 0.0 => (0.0, 0.0),
            Self::LogNorm => (row.values[at] / value.powi(2), row.sizes[at] * size / value.powi(3)),
            _ => (1.0 / value, size / value.powi(2)),
        };
        let upstream = upstream[at % upstream.len()] * two_to(-row.exponent);
        (upstream * slope, upstream.abs() * most)
    }
}
