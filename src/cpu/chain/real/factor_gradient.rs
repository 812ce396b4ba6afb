//! The gradient of one stage, from the rows that enter it and the adjoint of those that leave it.
//!
//! A row and its adjoint may each be far out of range while their product is not. Only the sum of
//! their exponents counts, so it is split evenly between them, and they are multiplied in f64.

use burn::tensor::ElementConversion;

use super::RealState;
use crate::cpu::chain::state::State;
use crate::types::host::matmul::for_size;
use crate::types::host::{Float, narrow};

/// The highest that a row is lifted. It stays finite there, so that where a gradient overflows, its
/// zeros do not become NaN.
const CEILING: i64 = 1000;

/// Scratch for the products, and the terms that they give.
pub struct FactorGradient {
    rows: usize,
    size: usize,
    /// Transposed: `size × rows`.
    left: Vec<f64>,
    right: Vec<f64>,
    terms: Vec<f64>,
}

impl FactorGradient {
    pub fn new(rows: usize, size: usize) -> Self {
        let zeros = |count| vec![0.0; count * size];
        Self { rows, size, left: zeros(rows), right: zeros(rows), terms: zeros(size) }
    }

    /// `leftᵀ · right`.
    pub fn matrix<T: Float>(&mut self, left: &RealState<T>, right: &RealState<T>) -> &[f64] {
        self.balance(left, right);
        self.multiply()
    }

    /// `diag(2^exponents) · leftᵀ · right`, the gradient by a scaled factor's mantissas. The
    /// exponents may cancel those of the rows, so here `left` takes all of them.
    pub fn mantissas<T: Float>(
        &mut self,
        left: &RealState<T>,
        right: &RealState<T>,
        exponents: impl Iterator<Item = Option<i64>>,
    ) -> &[f64] {
        let target = i64::from(T::TARGET);
        for (column, exponent) in exponents.enumerate() {
            for (row, ((xs, first), (ys, second))) in left.iter().zip(right.iter()).enumerate() {
                let height = first + second + 2 * target + exponent.unwrap_or(0);
                let x = f64::from_elem(xs[column]).shifted(narrow(height.min(CEILING) - target));
                self.left[column * self.rows + row] = x;
                self.right[row * self.size + column] =
                    f64::from_elem(ys[column]).shifted(-T::TARGET);
            }
        }
        self.multiply()
    }

    fn multiply(&mut self) -> &[f64] {
        if self.rows == 1 {
            for (terms, x) in self.terms.chunks_exact_mut(self.size).zip(&self.left) {
                terms.iter_mut().zip(&self.right).for_each(|(term, y)| *term = x * y);
            }
        } else {
            for_size(self.size)(&mut self.terms, &self.left, &self.right, self.size);
        }
        &self.terms
    }

    /// The diagonal of `leftᵀ · right`.
    pub fn diagonal<T: Float>(&mut self, left: &RealState<T>, right: &RealState<T>) -> &[f64] {
        self.balance(left, right);
        for (at, left) in self.left.chunks_exact(self.rows).enumerate() {
            let right = self.right[at..].iter().step_by(self.size);
            self.terms[at] = left.iter().zip(right).map(|(x, y)| x * y).sum();
        }
        &self.terms[..self.size]
    }

    /// The plain values of one row.
    pub fn row<T: Float>(&mut self, row: &RealState<T>) -> &[f64] {
        let terms = &mut self.terms[..self.size];
        row.write(terms);
        terms
    }

    fn balance<T: Float>(&mut self, left: &RealState<T>, right: &RealState<T>) {
        let target = i64::from(T::TARGET);
        for (row, ((xs, first), (ys, second))) in left.iter().zip(right.iter()).enumerate() {
            let total = first + second + 2 * target;
            let [x_shift, y_shift] =
                [total / 2, total - total / 2].map(|height| narrow(height.min(CEILING) - target));
            for (column, (&x, &y)) in xs.iter().zip(ys).enumerate() {
                self.left[column * self.rows + row] = f64::from_elem(x).shifted(x_shift);
                self.right[row * self.size + column] = f64::from_elem(y).shifted(y_shift);
            }
        }
    }
}
