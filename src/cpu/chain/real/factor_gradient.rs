//! The gradient of one stage, from the rows that enter it and the adjoint of those that leave it.
//!
//! A row and its adjoint may each be far out of range while their product is not. Only the sum of
//! their exponents counts, so it is split evenly between them, and they are multiplied in f64.
//! Where that would lose an entry or make a huge one, each entry keeps an exponent of its own.

use burn::tensor::ElementConversion;

use super::RealState;
use crate::cpu::chain::gradient::{LARGEST_PLAIN, Terms};
use crate::types::host::matmul::for_size;
use crate::types::host::number::{Number, dot};
use crate::types::host::{Extended, Float, narrow};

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
    huge: Vec<(usize, Number<f64>)>,
}

impl FactorGradient {
    pub fn new(rows: usize, size: usize) -> Self {
        let zeros = |count| vec![0.0; count * size];
        let (left, right) = (zeros(rows), zeros(rows));
        Self { rows, size, left, right, terms: zeros(size), huge: Vec::new() }
    }

    /// `leftᵀ · right`.
    pub fn matrix<T: Float>(&mut self, left: &RealState<T>, right: &RealState<T>) -> Terms<'_> {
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
        (&self.terms).into()
    }

    /// `diag(2^exponents) · leftᵀ · right`, the gradient by a scaled factor's mantissas.
    pub fn mantissas<T: Float>(
        &mut self,
        left: &RealState<T>,
        right: &RealState<T>,
        exponents: impl Iterator<Item = i64>,
    ) -> Terms<'_> {
        let (left, right) = (columns(left), columns(right));
        let product = (self.rows > FEW_ROWS).then(|| left.product(&right.transposed()));
        let (rows, size) = (self.rows, self.size);
        let sum = |i, j| match &product {
            Some(product) => product.at(i * size + j),
            None if rows == 1 => left.at(i) * right.at(j),
            None => dot(left.row(i).zip(right.row(j))),
        };
        let row = |(i, exponent)| (0..size).map(move |j| sum(i, j) * Number::new(1.0, exponent));
        self.sort(exponents.take(size).enumerate().flat_map(row))
    }

    /// The diagonal of `leftᵀ · right`.
    pub fn diagonal<T: Float>(&mut self, left: &RealState<T>, right: &RealState<T>) -> Terms<'_> {
        if !self.balance(left, right) {
            return self
                .sort((0..self.size).map(|at| dot(column(left, at).zip(column(right, at)))));
        }
        for (at, left) in self.left.chunks_exact(self.rows).enumerate() {
            let right = self.right[at..].iter().step_by(self.size);
            self.terms[at] = left.iter().zip(right).map(|(x, y)| x * y).sum();
        }
        Terms { plain: &self.terms[..self.size], huge: &[] }
    }

    /// The values of one row.
    pub fn row<T: Float>(&mut self, row: &RealState<T>) -> Terms<'_> {
        self.sort(row.rows.numbers(0).map(Number::cast))
    }

    /// Sorts some terms into the plain and the huge.
    fn sort(&mut self, numbers: impl Iterator<Item = Number<f64>>) -> Terms<'_> {
        self.huge.clear();
        let mut count = 0;
        for (term, number) in self.terms.iter_mut().zip(numbers) {
            let is_huge = number.exponent > LARGEST_PLAIN;
            *term = if is_huge { 0.0 } else { number.over(0) };
            self.huge.extend(is_huge.then_some((count, number)));
            count += 1;
        }
        Terms { plain: &self.terms[..count], huge: &self.huge }
    }

    /// Copies the rows as plain numbers. Fails if a row and its adjoint have no such form.
    fn balance<T: Float>(&mut self, left: &RealState<T>, right: &RealState<T>) -> bool {
        for row in 0..self.rows {
            let Some(((xs, first), (ys, second))) =
                left.rows.shared(row).zip(right.rows.shared(row))
            else {
                return false;
            };
            let Some([x_shift, y_shift]) = shifts::<T>(first, second) else { return false };
            for (column, (&x, &y)) in xs.iter().zip(ys).enumerate() {
                self.left[column * self.rows + row] = f64::from_elem(x).shifted(x_shift);
                self.right[row * self.size + column] = f64::from_elem(y).shifted(y_shift);
            }
        }
        true
    }
}

/// The shifts that split the exponents of a row and its adjoint evenly, unless their product is huge.
#[inline(always)]
pub fn shifts<T: Float>(first: i64, second: i64) -> Option<[i32; 2]> {
    let target = i64::from(T::TARGET);
    let total = first + second + 2 * target;
    (total <= LARGEST_PLAIN)
        .then(|| [narrow(total / 2 - target), narrow(total - total / 2 - target)])
}

fn column<T: Float>(state: &RealState<T>, at: usize) -> impl Iterator<Item = Number<f64>> + Clone {
    (0..state.rows.count()).map(move |row| state.rows.number(row, at).cast())
}

/// The transpose of some rows.
fn columns<T: Float>(state: &RealState<T>) -> Extended<f64> {
    let numbers = (0..state.rows.size).flat_map(|at| column(state, at));
    Extended::from_numbers(numbers, state.rows.count())
}
