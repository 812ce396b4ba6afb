//! The product of two [`Extended`] matrices, as a product of plain ones.
//!
//! The right operand's rows are normalised, and then its columns. Its rows' exponents move into the
//! columns of the left operand, whose rows are normalised in turn. That leaves most matrices, graded
//! ones too, within a float's range. Entries that are still faint are left out, and a sum that is
//! small enough to have missed them is taken again, term by term.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::extended::Extended;
use super::float::Float;
use super::matmul::rectangular;
use super::number::{Number, dot};

/// The entries of a product that are worth another core.
const GRAIN: usize = 1 << 12;

/// Two operands, ready for a plain product.
pub struct Aligned<'a, T> {
    pub early: &'a Extended<T>,
    pub later: &'a Extended<T>,
    left: Vec<T>,
    right: Vec<T>,
    /// Entry `(i, j)` of `left · right` is a multiple of `2^(rows[i] + columns[j])`.
    rows: Vec<Line>,
    columns: Vec<Line>,
}

/// A row of the left operand, or a column of the right one.
#[derive(Clone, Copy)]
struct Line {
    exponent: i64,
    /// Whether an entry was left out.
    incomplete: bool,
}

impl Line {
    /// A line whose largest entry has this exponent. It goes to `2^HEIGHT`.
    fn new<T: Float>(largest: Option<i64>) -> Self {
        Self { exponent: largest.unwrap_or(0) - height::<T>(), incomplete: false }
    }

    /// The plain value that stands for `x × 2^shift` in this line.
    #[inline]
    fn place<T: Float>(&mut self, x: Number<T>, shift: i64) -> T {
        let Some(exponent) = x.scale() else { return x.mantissa };
        let exponent = (exponent + shift).saturating_sub(self.exponent);
        if exponent < depth::<T>() {
            self.incomplete = true;
            return T::zero();
        }
        x.mantissa.shifted(exponent as i32)
    }
}

/// The exponent of a line's largest entry. A sum of 2^30 products of two such is finite.
fn height<T: Float>() -> i64 {
    i64::from(T::TARGET) - 14
}

/// The least exponent of an entry that is kept. The product of two such is a normal number.
fn depth<T: Float>() -> i64 {
    -i64::from(T::TARGET)
}

impl<'a, T: Float> Aligned<'a, T> {
    pub fn new(early: &'a Extended<T>, later: &'a Extended<T>) -> Self {
        let largest = |row| later.row(row).filter_map(Number::scale).max();
        let scales: Vec<_> = (0..early.size).map(largest).collect();
        let mut tops = vec![None; later.size];
        for (row, scale) in scales.iter().enumerate() {
            for (top, x) in tops.iter_mut().zip(later.row(row)) {
                *top = x.scale().zip(*scale).map(|(own, scale)| own - scale).max(*top);
            }
        }
        let mut columns: Vec<_> = tops.into_iter().map(Line::new::<T>).collect();
        let mut right = Vec::with_capacity(later.mantissas.len());
        for (row, scale) in scales.iter().enumerate() {
            let shift = -scale.unwrap_or(0);
            right.extend(later.row(row).zip(&mut columns).map(|(x, line)| line.place(x, shift)));
        }

        let mut left = Vec::with_capacity(early.mantissas.len());
        let align = |row| {
            let terms = early.row(row).zip(&scales);
            let sizes = terms.clone().filter_map(|(x, &scale)| Some(x.scale()? + scale?));
            let mut line = Line::new::<T>(sizes.max());
            // An entry that meets a row with no scale has no say in the scale of a sum.
            left.extend(terms.map(|(x, scale)| scale.map_or(x.mantissa, |by| line.place(x, by))));
            line
        };
        let rows = (0..early.rows()).map(align).collect();
        Self { early, later, left, right, rows, columns }
    }

    pub fn product(&self) -> Extended<T> {
        let (terms, size) = (self.early.size, self.later.size);
        let mut mantissas = vec![T::zero(); self.rows.len() * size];
        rectangular(&mut mantissas, &self.left, &self.right, [self.rows.len(), terms, size]);

        // All the terms that were left out are together below the last digit of a sum this large.
        let left_out = T::one().shifted((height::<T>() + depth::<T>()) as i32);
        let trusted = left_out * T::from_elem(4 * terms as u64) / T::epsilon();
        let transposed = OnceLock::new();
        let finish = |(row, (sums, exponents)): (usize, (&mut [T], &mut [i64]))| {
            for (column, (sum, exponent)) in sums.iter_mut().zip(exponents).enumerate() {
                let incomplete = self.rows[row].incomplete || self.columns[column].incomplete;
                let entry = if incomplete && (sum.abs() < trusted || sum.is_nan()) {
                    let transposed = transposed.get_or_init(|| self.later.transposed());
                    dot(self.early.row(row).zip(transposed.row(column)))
                } else {
                    Number::new(*sum, self.exponent(row, column))
                };
                (*sum, *exponent) = (entry.mantissa, entry.exponent);
            }
        };
        let mut exponents = vec![0; mantissas.len()];
        if mantissas.len() < GRAIN {
            let rows = mantissas.chunks_mut(size).zip(exponents.chunks_mut(size));
            rows.enumerate().for_each(finish);
        } else {
            let rows = mantissas.par_chunks_mut(size).zip(exponents.par_chunks_mut(size));
            rows.enumerate().for_each(finish);
        }
        Extended { mantissas, exponents, size }
    }

    /// A bound on the sum of the magnitudes of each entry's terms, by Cauchy and Schwarz. It takes
    /// a row and a column, and costs no product of matrices.
    pub fn bound(&self) -> impl Fn(usize, usize) -> Number<T> {
        let length = |row: &[T]| row.iter().map(|&x| x * x).sum::<T>().sqrt();
        let lengths: Vec<_> = self.left.chunks(self.early.size).map(length).collect();
        let mut heights = vec![T::zero(); self.later.size];
        for row in self.right.chunks(self.later.size) {
            heights.iter_mut().zip(row).for_each(|(sum, &x)| *sum = *sum + x * x);
        }
        heights.iter_mut().for_each(|sum| *sum = sum.sqrt());
        move |row, column| Number::new(lengths[row] * heights[column], self.exponent(row, column))
    }

    fn exponent(&self, row: usize, column: usize) -> i64 {
        self.rows[row].exponent.saturating_add(self.columns[column].exponent)
    }
}
