//! What each method of `Scaled` and `ScaledComplex` makes of a row.

use std::f64::consts::LN_2;

use num_complex::Complex64;

use super::Semiring;
use super::wide::Wide;
use crate::prelude::*;

/// A row of a result. `sizes` is what it would be if no term had a sign.
pub struct Row<'a> {
    pub values: &'a [Wide],
    pub sizes: &'a [Wide],
    pub exponent: i64,
}

impl Row<'_> {
    /// Entry `at` of a view, and what a relative error in its terms is multiplied by.
    pub fn value(&self, view: View, at: usize) -> (Complex64, f64) {
        if !view.is_log() {
            let exponent = if view == View::Tensor { 0 } else { self.exponent };
            return (self.values[at].over(exponent), self.sizes[at].over(exponent).re);
        }
        match self.argument(view, at) {
            (Complex64::ZERO, ..) => (NEVER.into(), 0.0),
            (z, size, exponent) => {
                ((z.norm().ln() + exponent as f64 * LN_2).into(), size / z.norm())
            }
        }
    }

    /// The gradient of entry `at` of the row and its size, given the view's gradient. The exponent
    /// is a constant, and the logarithm of zero has a gradient of zero.
    pub fn gradient(&self, view: View, upstream: &[Complex64], at: usize) -> (Wide, Wide) {
        let upstream = upstream[at % upstream.len()];
        let over = |z, size: f64, exponent: i64| {
            (Wide::new(z, -exponent), Wide::new(size.into(), -exponent))
        };
        if !view.is_log() {
            let exponent = if view == View::Tensor { 0 } else { self.exponent };
            return over(upstream, upstream.l1_norm(), exponent);
        }
        let (z, size, exponent) = self.argument(view, at);
        if z == Complex64::ZERO {
            return (Wide::ZERO, Wide::ZERO);
        }
        let (own, own_size) = match view {
            View::LogNorm => (self.values[at].over(exponent), self.sizes[at].over(exponent).re),
            _ => (z, z.l1_norm()),
        };
        let slope = upstream.re / z.norm_sqr();
        over(own * slope, own_size * slope.abs() * size / z.norm(), exponent)
    }

    /// The number whose modulus is in logarithm `at` of a view, and its size, over a power of two.
    fn argument(&self, view: View, at: usize) -> (Complex64, f64, i64) {
        let own = (view == View::LogAbs).then(|| self.values[at].power()).flatten();
        let exponent = own.unwrap_or(self.exponent);
        let reduce = |row: &[Wide]| {
            let entries = row.iter().map(|entry| entry.over(exponent));
            match view {
                View::LogSum => entries.sum(),
                View::LogNorm => entries.map(|z| z.norm_sqr()).sum::<f64>().sqrt().into(),
                _ => row[at].over(exponent),
            }
        };
        (reduce(self.values), reduce(self.sizes).re, exponent)
    }
}
