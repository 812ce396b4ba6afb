//! A step that loses no entry, whatever the range of the rows and of the factor.
//!
//! Each row is placed as high as the factor allows, its faint entries are left out, and the plain
//! product is taken. Most sums are far above all that was left out. The others are taken again, term
//! by term, with an exponent for each.

use super::rows::norm;
use crate::types::host::Float;
use crate::types::host::matmul::for_size;
use crate::types::host::number::{Number, dot, extent};
use crate::types::host::rows::largest_exponent;

/// Sums of up to `2^HEADROOM` terms stay finite.
const HEADROOM: i32 = 16;

/// The rows that need care, and scratch that is kept so that a step need not allocate.
pub struct Careful<T> {
    /// Which of the state's rows they are.
    pub rows: Vec<usize>,
    /// Their entries, row after row.
    pub numbers: Vec<Number<T>>,
    fresh: Vec<Number<T>>,
    placed: Vec<T>,
    sums: Vec<T>,
    /// The exponent of each placed row.
    bases: Vec<i64>,
    /// The nonzero entries of one column of the factor, and their rows.
    column: Vec<(usize, Number<T>)>,
}

impl<T: Float> Careful<T> {
    pub fn new() -> Self {
        let (rows, numbers, fresh, placed, sums, bases, column) = Default::default();
        Self { rows, numbers, fresh, placed, sums, bases, column }
    }

    /// Multiplies the rows by a square matrix.
    pub fn step(&mut self, factor: &[T], size: usize) {
        let trusted = self.multiply_placed(factor, size);
        self.fresh.clear();
        for (sums, &base) in self.sums.chunks_exact(size).zip(&self.bases) {
            self.fresh.extend(sums.iter().map(|&sum| Number::new(sum, base)));
        }
        for column in 0..size {
            let doubted = |&row: &usize| self.sums[row * size + column].abs() < trusted;
            let mut doubted = (0..self.bases.len()).filter(doubted).peekable();
            if doubted.peek().is_none() {
                continue;
            }
            let entries = factor[column..].iter().step_by(size).enumerate();
            let nonzero = entries.filter(|(_, x)| !x.is_zero());
            self.column.clear();
            self.column.extend(nonzero.map(|(term, &x)| (term, Number::new(x, 0))));
            for row in doubted {
                let numbers = &self.numbers[row * size..][..size];
                let terms = self.column.iter().map(|&(term, x)| (numbers[term], x));
                self.fresh[row * size + column] = dot(terms);
            }
        }
        std::mem::swap(&mut self.numbers, &mut self.fresh);
    }

    /// Fills `bases` and `sums`, and returns the least magnitude of a sum that missed nothing.
    /// No sum overflows, so one that is not finite had such a term.
    fn multiply_placed(&mut self, factor: &[T], size: usize) -> T {
        // The factor's entries are under `2^peak`. The norm is the quicker bound, if it is finite.
        let peak = largest_exponent(&[norm(factor)]).or_else(|| largest_exponent(factor));
        let peak = peak.map_or(0, |exponent| exponent + 1);
        let height = (T::BIAS - HEADROOM - peak).min(T::BIAS - 1);
        // Entries from `2^depth` up are normal, and so are their products with most of the factor.
        let depth = (-T::TARGET - peak).max(2 - T::BIAS);

        self.bases.clear();
        self.placed.clear();
        for row in self.numbers.chunks_exact(size) {
            let (_, greatest) = extent(row.iter().copied()).unwrap_or_default();
            let base = greatest - i64::from(height);
            let is_faint = |x: &Number<T>| x.scale().is_some_and(|e| e - base < depth.into());
            self.placed
                .extend(row.iter().map(|x| if is_faint(x) { T::zero() } else { x.over(base) }));
            self.bases.push(base);
        }
        self.sums.resize(self.placed.len(), T::zero());
        for_size(size)(&mut self.sums, &self.placed, factor, size);
        T::from_elem(4 * size as u64).shifted(depth + peak) / T::epsilon()
    }
}
