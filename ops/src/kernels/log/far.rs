//! Finds the entries that a row's offset costs digits which a plain loop keeps.
//!
//! A plain loop rounds an entry in proportion to its true value, and we in proportion to its
//! distance from its row's offset. So only an *exposed* entry fares worse here: one whose true value
//! is much nearer to zero than the offset is. That takes a large positive offset, which
//! probabilities never have. Even then the loop is no better if the entry has just fallen from far
//! above zero, as a masked one has, because the loop rounded it there. That leaves two ways to lose:
//!
//! - The entry [`lingers()`] near zero through a stored factor.
//! - The offset leaps away, and leaves the entry [stranded](is_stranded()).
//!
//! Weights are tested only for the second. An entry that lingers meets the transition too, and a
//! state that the transition has just masked is still exposed when it meets its weight.
//!
//! A total needs no test. Its terms are rounded no more than the state's entries and the end were.

use super::numbers::{UNSTORED, plus_offset};
use crate::kernels::common::prelude::*;

/// Up to this offset, an entry's rounding is within a small multiple of a logsumexp's own.
pub const HARMLESS: f32 = 64.0;
/// An exposed entry's true value is less than this share of its offset.
const SHARE: f32 = 0.25;
/// No exposed entry is this near to its offset.
pub const NEAR: f32 = HARMLESS * (1.0 - SHARE);

/// An offset as a float.
#[cube]
pub fn level_of<F: Float>(offset: Exponent) -> F {
    plus_offset::<F>(Vec4::<F>::new(F::new(0.0)), offset)[0]
}

/// Whether an entry is exposed, if its true value is `level + value`. One that is not finite is not.
#[cube]
pub fn is_exposed<F: Float>(value: F, level: F) -> bool {
    level > F::new(HARMLESS) && F::abs(level + value) < level * F::new(SHARE)
}

/// Whether an entry that a stored factor has just made is exposed, and may have been so before. It
/// was not if even the `peak` of its column of the factor takes away half the offset. But a fall
/// that is too large for an offset may have swallowed the later steps of a partial product.
#[cube]
pub fn lingers<F: Float>(value: F, level: F, peak: F) -> bool {
    let masked = peak < level * F::new(-0.5) && peak > F::new(comptime!(-UNSTORED / 2.0));
    is_exposed::<F>(value, level) && !masked
}

/// Whether a row's `peak` is so far above its offset that recentring may strand an entry. Ordinary
/// steps pay only for this test.
#[cube]
pub fn is_leap<F: Float>(peak: F) -> bool {
    peak > F::new(HARMLESS)
}

/// Whether an entry is exposed by an offset that has come to `level` mostly in one `leap`, or is
/// itself too large for the offset to follow. Then nothing would show if it cancelled later.
#[cube]
pub fn is_stranded<F: Float>(value: F, level: F, leap: F) -> bool {
    let bias = bias::<F>();
    let unstored = value >= F::new(UNSTORED) && magnitude::<F>(value) <= bias;
    unstored || (is_exposed::<F>(value, level) && leap + leap > level)
}
