//! How a real state is stored: in block floating point, but for rows that this would not hold.

use crate::types::host::number::{Number, extent, has_scale};
use crate::types::host::{Float, narrow};

/// In place of the exponent of a row whose entries each have their own.
pub const SPREAD: i64 = i64::MIN;
/// Between steps, a row's 1-norm is within this many powers of two of `2^TARGET`.
const DRIFT: i32 = 12;

/// A row is of one of two kinds.
///
/// - Most share an exponent: entry `j` is worth `values[j] × 2^exponent`. The row is near
///   `2^TARGET`, and every entry but a zero is at least 1, so that its product with a nonzero
///   float is not zero. A row that is not finite keeps neither rule.
/// - A *spread* row spans too much for that. Entry `j` is the [`Number`] `values[j] × 2^own[j]`.
pub struct Rows<T> {
    pub values: Vec<T>,
    /// One for each row.
    pub exponents: Vec<i64>,
    /// One for each entry. It is empty until a row is first spread.
    pub own: Vec<i64>,
    pub size: usize,
}

impl<T: Float> Rows<T> {
    pub fn zeros(count: usize, size: usize) -> Self {
        let values = vec![T::zero(); count * size];
        Self { values, exponents: vec![0; count], own: Vec::new(), size }
    }

    /// From rows of any scale, each of which has the exponent that `exponent` gives for it.
    pub fn new(values: Vec<T>, size: usize, exponent: impl Fn(usize) -> i64) -> Self {
        let exponents = (0..values.len() / size).map(exponent).collect();
        let mut rows = Self { values, exponents, own: Vec::new(), size };
        for row in 0..rows.count() {
            let values = &mut rows.values[row * size..][..size];
            let norm = norm(values);
            // Most rows need only be lifted, which loses nothing.
            let lifts = has_scale(norm) && norm.magnitude() <= T::TARGET;
            if lifts {
                rows.exponents[row] -= i64::from(centre(values, norm));
            }
            if !norm.is_zero() && (!lifts || has_faint(values)) {
                let numbers: Vec<_> = rows.numbers(row).collect();
                rows.set(row, numbers.into_iter());
            }
        }
        rows
    }

    pub fn count(&self) -> usize {
        self.exponents.len()
    }

    /// The count of rows, and their size.
    pub fn shape(&self) -> [usize; 2] {
        [self.count(), self.size]
    }

    /// A row's values and their exponent, unless it is spread.
    #[inline]
    pub fn shared(&self, row: usize) -> Option<(&[T], i64)> {
        let exponent = self.exponents[row];
        (exponent != SPREAD).then(|| (&self.values[row * self.size..][..self.size], exponent))
    }

    #[inline]
    pub fn number(&self, row: usize, column: usize) -> Number<T> {
        let at = row * self.size + column;
        match self.exponents[row] {
            SPREAD => Number { mantissa: self.values[at], exponent: self.own[at] },
            exponent => Number::new(self.values[at], exponent),
        }
    }

    pub fn numbers(&self, row: usize) -> impl Iterator<Item = Number<T>> {
        (0..self.size).map(move |column| self.number(row, column))
    }

    /// Sets a row, which is spread only if it must be.
    pub fn set(&mut self, row: usize, numbers: impl Iterator<Item = Number<T>> + Clone) {
        let span = row * self.size..(row + 1) * self.size;
        let (least, greatest) = extent(numbers.clone()).unwrap_or_default();
        let exponent = greatest - i64::from(T::TARGET);
        if least > exponent {
            self.exponents[row] = exponent;
            self.values[span].iter_mut().zip(numbers).for_each(|(out, x)| *out = x.over(exponent));
        } else {
            self.exponents[row] = SPREAD;
            self.own.resize(self.values.len(), 0);
            let outs = self.values[span.clone()].iter_mut().zip(&mut self.own[span]);
            outs.zip(numbers).for_each(|((out, own), x)| (*out, *own) = (x.mantissa, x.exponent));
        }
    }
}

/// Brings the outcome of a step on a shared row, with no faint entry, back near the target. Fails,
/// with the exponent unchanged, if an entry overflowed or would become faint.
#[inline(always)]
pub fn settle<T: Float>(row: &mut [T], exponent: &mut i64) -> bool {
    let norm = norm(row);
    if is_near_target(norm) || norm.is_zero() {
        return true;
    }
    if !norm.is_finite() {
        return false;
    }
    let by = centre(row, norm);
    if by < 0 && has_faint(row) {
        return false;
    }
    *exponent -= i64::from(by);
    true
}

/// Whether a row of this norm needs no shift.
#[inline(always)]
pub fn is_near_target<T: Float>(norm: T) -> bool {
    (norm >= T::one().shifted(T::TARGET - DRIFT)) & (norm < T::one().shifted(T::TARGET + DRIFT))
}

/// A plain number as a term of a row with this exponent. One that underflows must still show as faint
/// where it meets a zero.
#[inline(always)]
pub fn addend<T: Float>(plain: T, exponent: i64) -> T {
    match plain.shifted(narrow(-exponent)) {
        lost if lost.is_zero() && !plain.is_zero() => T::min_positive_value(),
        shifted => shifted,
    }
}

/// Shifts a row of this norm to the target, and returns the shift.
#[inline(always)]
fn centre<T: Float>(row: &mut [T], norm: T) -> i32 {
    let by = T::TARGET - norm.magnitude();
    row.iter_mut().for_each(|x| *x = x.shifted(by));
    by
}

/// Whether an entry is under 1 and not zero. It has no branches, so that it vectorises.
#[inline(always)]
pub fn has_faint<T: Float>(values: &[T]) -> bool {
    let mut found = 0;
    for x in values {
        found |= u32::from((x.abs() < T::one()) & !x.is_zero());
    }
    found != 0
}

/// The 1-norm, summed in eight parts so that it vectorises.
#[inline(always)]
pub fn norm<T: Float>(row: &[T]) -> T {
    let (chunks, rest) = row.as_chunks::<8>();
    let mut total: T = rest.iter().map(|x| x.abs()).sum();
    if !chunks.is_empty() {
        let mut parts = [T::zero(); 8];
        for chunk in chunks {
            parts.iter_mut().zip(chunk).for_each(|(sum, x)| *sum = *sum + x.abs());
        }
        total = total + parts.into_iter().sum();
    }
    total
}
