//! A matrix with a power-of-two exponent for each row.

use burn_chain_ops::exponent;

use super::float::Float;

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

/// The largest magnitude among some entries, or 0 if there are none. A NaN does not count.
pub fn largest<'a>(entries: impl IntoIterator<Item = &'a f64>) -> f64 {
    entries.into_iter().fold(0.0, |peak, x| peak.max(x.abs()))
}

pub fn is_zero<T: Float>(row: &[T]) -> bool {
    row.iter().all(|x| x.is_zero())
}

impl<T: Float> ScaledRows<T> {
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
}
