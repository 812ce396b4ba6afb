//! The product of a few factors, multiplied out in f64, with a bound on its roundings.

use super::decompose::dot;
use crate::types::host::float::Float;
use crate::types::host::matmul::{identity, multiply};
use crate::types::host::rows::{largest, largest_exponent};

/// A factor whose norm is within this ratio of 1 needs no scaling.
const MODERATE: f64 = (1u64 << 32) as f64;

/// It is worth `rows × 2^exponent`.
pub struct Block {
    pub(super) rows: Vec<f64>,
    pub(super) exponent: i64,
    /// The product of the factors' norms, in the rows' unit. The roundings are those of a matrix of this norm.
    pub(super) bound: f64,
    size: usize,
    is_empty: bool,
    /// Scratch, for the next rows and for the sums of a factor's columns.
    fresh: Vec<f64>,
    sums: Vec<f64>,
}

impl Block {
    pub fn new(size: usize) -> Self {
        let (rows, sums): (Vec<_>, _) = (identity(size).collect(), vec![0.0; size]);
        Self { fresh: rows.clone(), rows, exponent: 0, bound: 1.0, size, is_empty: true, sums }
    }

    pub fn clear(&mut self) {
        self.rows.fill(0.0);
        self.rows.iter_mut().step_by(self.size + 1).for_each(|x| *x = 1.0);
        (self.exponent, self.bound, self.is_empty) = (0, 1.0, true);
    }

    /// Whether every factor was finite.
    pub fn is_finite(&self) -> bool {
        self.bound.is_finite()
    }

    pub fn multiply(&mut self, matrix: &[f64]) {
        self.take(matrix, Self::norm_bound, |block, matrix| {
            if block.is_empty {
                return block.rows.copy_from_slice(matrix);
            }
            multiply(&mut block.fresh, &block.rows, matrix, block.size);
            core::mem::swap(&mut block.rows, &mut block.fresh);
        });
    }

    /// Multiplies by a diagonal matrix.
    pub fn weigh(&mut self, weights: &[f64]) {
        let norm = |_: &mut Self, weights: &[f64]| match weights.iter().any(|x| x.is_nan()) {
            true => f64::NAN,
            false => largest(weights),
        };
        self.take(weights, norm, |block, weights| {
            for row in block.rows.chunks_exact_mut(block.size) {
                row.iter_mut().zip(weights).for_each(|(x, weight)| *x *= weight);
            }
        });
    }

    /// Takes in a factor, and keeps it and the rows far inside the range of f64.
    fn take(
        &mut self,
        entries: &[f64],
        norm_of: impl Fn(&mut Self, &[f64]) -> f64,
        multiply: impl Fn(&mut Self, &[f64]),
    ) {
        let is_moderate = |norm: f64| (1.0 / MODERATE..MODERATE).contains(&norm);
        let mut norm = norm_of(self, entries);
        if is_moderate(norm) {
            multiply(self, entries);
        } else {
            let top = largest_exponent(entries).unwrap_or(0);
            let scaled: Vec<_> = entries.iter().map(|x| x.shifted(-top)).collect();
            self.exponent += i64::from(top);
            norm = norm_of(self, &scaled);
            multiply(self, &scaled);
        }
        // A factor of zeros leaves the bound as it was.
        self.bound *= if norm == 0.0 { 1.0 } else { norm };
        self.is_empty = false;
        if !is_moderate(self.bound) && self.is_finite() {
            let shift = self.bound.magnitude();
            self.rows.iter_mut().chain([&mut self.bound]).for_each(|x| *x = x.shifted(-shift));
            self.exponent += i64::from(shift);
        }
    }

    /// A bound on a matrix's 2-norm: its Frobenius norm, or the geometric mean of its 1-norm and its ∞-norm. It is
    /// not finite if an entry is not.
    fn norm_bound(&mut self, matrix: &[f64]) -> f64 {
        if let &[a, b, c, d] = matrix {
            // This is the norm itself.
            let length = |x: f64, y: f64| (x * x + y * y).sqrt();
            return (length(a + d, b - c) + length(a - d, b + c)) / 2.0;
        }
        let (sums, squares) = (&mut self.sums[..], dot(matrix, matrix));
        sums.fill(0.0);
        let mut across = 0.0f64;
        for row in matrix.chunks_exact(self.size) {
            sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x.abs());
            across = across.max(row.iter().map(|x| x.abs()).sum());
        }
        let product = across * largest(&*sums);
        if product < squares { product.sqrt() } else { squares.sqrt() }
    }
}
