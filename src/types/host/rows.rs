//! A matrix with a power-of-two exponent for each row.

use burn_chain_ops::exponent;

use super::float::{Float, narrow};
use super::matmul::multiply;

/// Row `i` is worth `values[i] × 2^exponents[i]`, and its largest magnitude is in `[0.5, 1)`. A row
/// that is zero has exponent 0; one that is not finite has no particular scale.
#[derive(Debug, Clone, PartialEq)]
pub struct ScaledRows<T> {
    pub values: Vec<T>,
    pub exponents: Vec<i64>,
}

/// `floor(log2)` of the largest finite magnitude in a row. None if that is zero.
pub fn largest_exponent<T: Float>(row: &[T]) -> Option<i32> {
    let peak = row.iter().filter(|x| x.is_finite()).fold(T::zero(), |peak, x| peak.max(x.abs()));
    (!peak.is_zero()).then(|| peak.magnitude())
}

pub fn is_zero<T: Float>(row: &[T]) -> bool {
    row.iter().all(|x| x.is_zero())
}

/// Multiplies a row by `2^by`.
pub fn shift<T: Float>(row: &mut [T], by: i32) {
    row.iter_mut().for_each(|x| *x = x.shifted(by));
}

/// Brings a row's largest finite magnitude into `[0.5, 1)`, and returns the exponent that it took
/// out. None if that magnitude is zero.
pub fn normalise<T: Float>(row: &mut [T]) -> Option<i32> {
    let excess = largest_exponent(row)? + 1;
    shift(row, -excess);
    Some(excess)
}

/// Readies a row to multiply normalised rows whose exponents are `scales`, so that the largest term
/// is near `2^TARGET`, and returns the exponent that it took out. A zero row has no scale, and so no
/// say in the scale of a sum.
pub fn align<T: Float>(row: &mut [T], scales: &[Option<i128>]) -> i128 {
    let terms = row.iter().zip(scales).filter(|(x, _)| x.is_finite() && !x.is_zero());
    let largest = terms.filter_map(|(x, &scale)| Some(scale? + i128::from(x.magnitude()))).max();
    let base = largest.unwrap_or(0) - i128::from(T::TARGET);
    for (x, scale) in row.iter_mut().zip(scales) {
        *x = x.shifted(scale.map_or(0, |scale| narrow(scale - base)));
    }
    base
}

impl<T: Float> ScaledRows<T> {
    /// Normalises rows of any scale. None if an exponent does not fit.
    pub fn checked(
        mut values: Vec<T>,
        exponents: impl ExactSizeIterator<Item = i128>,
    ) -> Option<Self> {
        let size = values.len() / exponents.len();
        let rescale = |(row, exponent): (&mut [T], i128)| match normalise(row) {
            Some(excess) => i64::try_from(exponent + i128::from(excess)).ok(),
            None => Some(0),
        };
        let exponents =
            values.chunks_exact_mut(size).zip(exponents).map(rescale).collect::<Option<_>>()?;
        Some(Self { values, exponents })
    }

    /// Normalises rows of any scale whose exponents are far from the limit, as a fold's are.
    pub fn new(values: Vec<T>, exponents: impl ExactSizeIterator<Item = i64>) -> Self {
        Self::checked(values, exponents.map(i128::from)).expect("no chain is 2^50 factors long")
    }

    /// From values and exponents as a device stores them.
    pub fn from_stored(values: Vec<T>, stored: &[i32]) -> Self {
        let (pairs, _) = stored.as_chunks();
        Self::new(values, pairs.iter().map(|&pair| exponent::join(pair).unwrap_or(0)))
    }

    /// The exponents as a device stores them.
    pub fn stored_exponents(&self) -> impl Iterator<Item = i32> {
        self.iter().flat_map(|(row, scale)| exponent::split((!is_zero(row)).then_some(scale)))
    }

    /// The entries in a row.
    pub fn size(&self) -> usize {
        self.values.len() / self.exponents.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[T], i64)> {
        self.values.chunks_exact(self.size()).zip(self.exponents.iter().copied())
    }

    /// Whether every finite row is as the type describes.
    pub fn is_normalised(&self) -> bool {
        self.iter().all(|(row, exponent)| match row.iter().all(|x| x.is_finite()) {
            true if is_zero(row) => exponent == 0,
            true => largest_exponent(row) == Some(-1),
            false => true,
        })
    }

    /// `self · later`. None if an exponent does not fit.
    pub fn times(&self, later: &Self) -> Option<Self> {
        let size = self.size();
        let scales: Vec<_> =
            later.iter().map(|(row, scale)| (!is_zero(row)).then_some(i128::from(scale))).collect();
        let mut left = self.values.clone();
        let mut exponents = Vec::with_capacity(self.exponents.len());
        for (row, &exponent) in left.chunks_exact_mut(size).zip(&self.exponents) {
            exponents.push(i128::from(exponent) + align(row, &scales));
        }
        let mut values = vec![T::zero(); left.len()];
        multiply(&mut values, &left, &later.values, size);
        Self::checked(values, exponents.into_iter())
    }
}
