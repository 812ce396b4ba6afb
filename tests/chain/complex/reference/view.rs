//! What each method of `ScaledComplex` makes of a row, in f64.

use std::f64::consts::LN_2;

use super::Number;
use crate::driver::{View, two_to};

/// A value, and what a relative error in the terms that it was summed from is multiplied by.
pub type Conditioned = (Number, f64);

/// A row's mantissas, with their sizes, and its exponent.
pub struct Row {
    entries: Vec<Conditioned>,
    exponent: i64,
}

impl Row {
    /// That of the largest real or imaginary part.
    pub fn exponent(numbers: &[Number]) -> i64 {
        let parts = numbers.iter().flat_map(|number| [number.re, number.im]);
        libm::frexp(parts.fold(0.0, |largest, part| part.abs().max(largest))).1.into()
    }

    pub fn new(numbers: &[Number], sizes: &[Number], exponent: i64) -> Self {
        let scale = two_to(-exponent);
        let entries = numbers.iter().zip(sizes).map(|(&z, size)| (z * scale, size.re * scale));
        Self { entries: entries.collect(), exponent }
    }

    /// Entry `at` of a view.
    pub fn value(&self, view: View, at: usize) -> Conditioned {
        let ((z, size), scale) = (self.argument(view, at), two_to(self.exponent));
        match view {
            View::Tensor => (z * scale, size * scale),
            View::Mantissa => (z, size),
            _ if z.size() == 0.0 => (Number::new(f64::NEG_INFINITY, 0.0), 0.0),
            _ => {
                let log = z.modulus().ln() + self.exponent as f64 * LN_2;
                (Number::new(log, 0.0), size / z.modulus())
            }
        }
    }

    /// The gradient of entry `at` of the row, given the view's. The exponent is a constant, and the
    /// logarithm of zero has a gradient of zero.
    pub fn gradient(&self, view: View, upstream: &[Number], at: usize) -> Conditioned {
        let (upstream, scale) = (upstream[at % upstream.len()], two_to(-self.exponent));
        let (z, size) = self.argument(view, at);
        let (own, own_size) = if view == View::LogNorm { self.entries[at] } else { (z, z.size()) };
        match view {
            View::Tensor => (upstream, upstream.size()),
            View::Mantissa => (upstream * scale, upstream.size() * scale),
            _ if z.size() == 0.0 => (Number::ZERO, 0.0),
            _ => {
                let slope = upstream.re * scale / z.modulus().powi(2);
                (own * slope, own_size * slope.abs() * size / z.modulus())
            }
        }
    }

    /// What a view's logarithm number `at` is of the modulus of.
    fn argument(&self, view: View, at: usize) -> Conditioned {
        let entries = self.entries.iter();
        match view {
            View::LogSum => {
                entries.fold((Number::ZERO, 0.0), |(sum, all), &(z, size)| (sum + z, all + size))
            }
            View::LogNorm => entries.fold((Number::ZERO, 0.0), |(norm, all), &(z, size)| {
                (Number::new(z.modulus().hypot(norm.re), 0.0), size.hypot(all))
            }),
            _ => self.entries[at],
        }
    }
}
