//! States on which the plain loop may make no error that matters.
//!
//! From (1, 1), both of the loop's sums through a symmetric matrix round alike, and from (1, 5) they may be exact. It
//! then never meets the other direction, however that grows. A join with a partial product has no such luck.

use super::number::{Number, extent};
use super::{Extended, Float};

/// The parts in a line's largest entry. The ratios of 1, 2, 3, 4, 6, 8 and 12 are then all whole.
const PARTS: f64 = 24.0;
/// The parts by which an entry may be off: about four roundings of the largest in f32.
const SLACK: f64 = PARTS / (1 << 22) as f64;
/// A mantissa has few digits if it is a whole number of these.
const SHORT_UNIT: f64 = 1.0 / (1 << 14) as f64;

/// Whether the terms of `state · product` may have opposite signs. If not, a join is as good as the loop from any state.
pub fn may_cancel<T: Float>(state: &Extended<T>, product: &Extended<T>) -> bool {
    state.mantissas.iter().chain(&product.mantissas).any(|&x| x < T::zero())
}

/// Whether a line has several entries, which all stand in small whole ratios or all have few digits.
pub fn is_rational(line: impl Iterator<Item = Number<f64>> + Clone) -> bool {
    let (_, top) = extent(line.clone()).unwrap_or_default();
    let sizes = line.clone().map(|x| x.over(top).abs());
    let part = sizes.clone().fold(0.0, f64::max) / PARTS;
    let mut parts = sizes.map(|size| size / part);
    parts.clone().filter(|&parts| parts > SLACK).count() > 1
        && (parts.all(|parts| (parts - parts.round()).abs() <= SLACK)
            || line.into_iter().all(|x| x.mantissa % SHORT_UNIT == 0.0))
}
