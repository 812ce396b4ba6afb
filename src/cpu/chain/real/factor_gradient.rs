//! The gradient of one stage, from the rows that enter it and the adjoint of those that leave it.
//!
//! A row and its adjoint may each be far out of range while their product is not. Only the sum of
//! their exponents counts, so it is shared evenly between them, and they are multiplied in f64.

use burn::tensor::ElementConversion;

use super::running::Running;
use super::state::State;
use crate::host::float::{Float, narrow};
use crate::host::matmul::for_size;

/// The highest that a row is lifted. It stays finite there, so that where a gradient overflows, its
/// zeros do not become NaN.
const CEILING: i64 = 1000;

/// Scratch for the products, and the terms that they give.
pub struct Contraction {
    rows: usize,
    size: usize,
    /// Transposed: `size × rows`.
    left: Vec<f64>,
    right: Vec<f64>,
    terms: Vec<f64>,
}

impl Contraction {
    pub fn new(rows: usize, size: usize) -> Self {
        let zeros = |count| vec![0.0; count * size];
        Self { rows, size, left: zeros(rows), right: zeros(rows), terms: zeros(size) }
    }

    /// `leftᵀ · right`.
    pub fn matrix<T: Float>(&mut self, left: &Running<T>, right: &Running<T>) -> &[f64] {
        self.balance(left, right);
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
    pub fn diagonal<T: Float>(&mut self, left: &Running<T>, right: &Running<T>) -> &[f64] {
        self.balance(left, right);
        for (at, left) in self.left.chunks_exact(self.rows).enumerate() {
            let right = self.right[at..].iter().step_by(self.size);
            self.terms[at] = left.iter().zip(right).map(|(x, y)| x * y).sum();
        }
        &self.terms[..self.size]
    }

    /// The plain values of one row.
    pub fn row<T: Float>(&mut self, row: &Running<T>) -> &[f64] {
        let terms = &mut self.terms[..self.size];
        row.write(terms);
        terms
    }

    fn balance<T: Float>(&mut self, left: &Running<T>, right: &Running<T>) {
        let level = i64::from(T::LEVEL);
        for (row, ((xs, first), (ys, second))) in left.iter().zip(right.iter()).enumerate() {
            let total = first + second + 2 * level;
            let [x_shift, y_shift] =
                [total / 2, total - total / 2].map(|height| narrow(height.min(CEILING) - level));
            for (column, (&x, &y)) in xs.iter().zip(ys).enumerate() {
                self.left[column * self.rows + row] = f64::from_elem(x).shifted(x_shift);
                self.right[row * self.size + column] = f64::from_elem(y).shifted(y_shift);
            }
        }
    }
}
