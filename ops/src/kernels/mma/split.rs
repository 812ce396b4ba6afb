//! The Ozaki split of f32s into two f16s for tensor cores, in a way that does not drift.
//!
//! Tensor cores round their sums toward zero, so a long product would shrink. Here a row of the
//! running product, and the largest column of a factor, are scaled to a 2-norm of at most
//! `2^NORM_EXP`. The high part of each entry is a multiple of `2^GRID`. By Cauchy and Schwarz,
//! every partial sum of products of high parts is then a 24-bit multiple of `2^(2·GRID)`: it is
//! exact, with nothing to round. The terms with a low part are summed apart. They are a thousandth
//! of the result and of either sign, and join it in one addition that rounds to nearest.

use half::f16;

use crate::kernels::common::prelude::*;

/// Two neighbouring entries, as one register of a fragment holds them.
pub type Pair<F> = Vector<F, Const<2>>;

/// The largest power of two in an f16.
pub const NORM_EXP: i32 = 15;
/// The high parts are multiples of this power of two.
pub const GRID: i32 = NORM_EXP - 12;
/// An entry below `2^UNDERFLOW` has fewer than nine bits as an f16.
pub const UNDERFLOW: i32 = -16;
/// Adding this rounds an f32 to a multiple of `2^GRID`.
const ROUNDER: f32 = (3 << (22 + GRID)) as f32;
/// Lets a norm that rounding has left just over a power of two count as under it.
const SLACK: f32 = 1.0 - 1.0 / 128.0;

/// The shift that brings a squared norm's root to at most `2^NORM_EXP`.
#[cube]
pub fn norm_shift(squared: f32) -> i32 {
    NORM_EXP - ((magnitude::<f32>(squared * SLACK) + 2) >> 1)
}

/// Orders magnitudes as integers. With a `skip` of 1, zero comes last; with 0, first.
#[cube]
pub fn nonzero_key(x: f32, skip: u32) -> u32 {
    u32::reinterpret(x) * 2 - skip
}

/// The high and low parts of two entries times `scale`.
#[cube]
pub fn split(first: f32, second: f32, scale: f32) -> (Pair<f16>, Pair<f16>) {
    let mut values = Pair::<f32>::empty();
    values[0] = first;
    values[1] = second;
    let (scaled, rounder) = (values * Pair::<f32>::new(scale), Pair::<f32>::new(ROUNDER));
    let high = Pair::<f16>::cast_from(scaled + rounder - rounder);
    // The largest entries have a bit more than an f16 holds, so the low part is taken from the f16.
    (high, Pair::<f16>::cast_from(scaled - Pair::<f32>::cast_from(high)))
}
