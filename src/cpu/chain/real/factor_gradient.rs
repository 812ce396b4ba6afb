//! The gradient of one stage, from the rows that enter it and the adjoint of those that leave it.
//!
//! A row and its adjoint may each be far out of range while their product is not. Only the sum of
//! their exponents counts, so it is split evenly between them, and they are multiplied in f64.
//! Where that would lose an entry, each entry keeps an exponent of its own.

use burn::tensor::ElementConversion;

use super::RealState;
use crate::cpu::chain::state::State;
use crate::types::host::matmul::for_size;
use crate::types::host::number::{Number, dot};
use crate::types::host::{Extended, Float, narrow};

/// The highest that a row is lifted. Its entries, which may pass its target a little, stay finite.
const CEILING: i64 = 1000;
/// Up to this many rows, sums that are taken term by term beat a product of matrices.
const FEW_ROWS: usize = 6;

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
        if !self.balance(left, right) {
            return self.mantissas(left, right, std::iter::repeat(0));
        }
        if self.rows == 1 {
            for (terms, x) in self.terms.chunks_exact_mut(self.size).zip(&self.left) {
                terms.iter_mut().zip(&self.right).for_each(|(term, y)| *term = x * y);
            }
        } else {
            for_size(self.size)(&mut self.terms, &self.left, &self.right, self.size);
        }
        &self.terms
    }

    /// `diag(2^exponents) · leftᵀ · right`, the gradient by a scaled factor's mantissas.
    pub fn mantissas<T: Float>(
        &mut self,
        left: &RealState<T>,
        right: &RealState<T>,
        exponents: impl Iterator<Item = i64>,
    ) -> &[f64] {
        let (left, right) = (columns(left), columns(right));
        let product = (self.rows > FEW_ROWS).then(|| left.product(&right.transposed()));
        for (i, (terms, exponent)) in self.terms.chunks_mut(self.size).zip(exponents).enumerate() {
            for (j, term) in terms.iter_mut().enumerate() {
                let sum = match &product {
                    Some(product) => product.at(i * self.size + j),
                    None if self.rows == 1 => left.at(i) * right.at(j),
                    None => dot(left.row(i).zip(right.row(j))),
                };
                *term = sum.over(-exponent);
            }
        }
        &self.terms
    }

    /// The diagonal of `leftᵀ · right`.
    pub fn diagonal<T: Float>(&mut self, left: &RealState<T>, right: &RealState<T>) -> &[f64] {
        if self.balance(left, right) {
            for (at, left) in self.left.chunks_exact(self.rows).enumerate() {
                let right = self.right[at..].iter().step_by(self.size);
                self.terms[at] = left.iter().zip(right).map(|(x, y)| x * y).sum();
            }
        } else {
            for (at, term) in self.terms[..self.size].iter_mut().enumerate() {
                *term = dot(column(left, at).zip(column(right, at))).over(0);
            }
        }
        &self.terms[..self.size]
    }

    /// The plain values of one row.
    pub fn row<T: Float>(&mut self, row: &RealState<T>) -> &[f64] {
        let terms = &mut self.terms[..self.size];
        row.write(terms);
        terms
    }

    /// Copies the rows as plain numbers. Fails if a row and its adjoint have no such form.
    fn balance<T: Float>(&mut self, left: &RealState<T>, right: &RealState<T>) -> bool {
        let target = i64::from(T::TARGET);
        for row in 0..self.rows {
            let Some(((xs, first), (ys, second))) =
                left.rows.shared(row).zip(right.rows.shared(row))
            else {
                return false;
            };
            let total = first + second + 2 * target;
            if total > 2 * CEILING {
                return false;
            }
            let [x_shift, y_shift] =
                [total / 2, total - total / 2].map(|height| narrow(height - target));
            for (column, (&x, &y)) in xs.iter().zip(ys).enumerate() {
                self.left[column * self.rows + row] = f64::from_elem(x).shifted(x_shift);
                self.right[row * self.size + column] = f64::from_elem(y).shifted(y_shift);
            }
        }
        true
    }
}

fn column<T: Float>(state: &RealState<T>, at: usize) -> impl Iterator<Item = Number<f64>> + Clone {
    (0..state.rows.count()).map(move |row| state.rows.number(row, at).cast())
}

/// The transpose of some rows.
fn columns<T: Float>(state: &RealState<T>) -> Extended<f64> {
    let numbers = (0..state.rows.size).flat_map(|at| column(state, at));
    Extended::from_numbers(numbers, state.rows.count())
}
