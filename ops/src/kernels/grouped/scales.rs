//! Turns some numbers that share an exponent into real ones whose largest is near 1.
//!
//! They are a matrix, a row of weights or a start. Logarithms become their exponentials, so that a step
//! in log space is a real product. That is exact only while none underflows, so each is watched.

use core::f32::consts::LOG2_E;

use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers;

/// Logarithms whose largest has this exponent or more are too far from zero to be given a power of two.
const FAR: i32 = 14;

/// What stands for no number at all: zero, or its logarithm.
#[cube]
pub fn nothing<F: Float>(#[comptime] logs: bool) -> F {
    if logs { numbers::neg_inf::<F>() } else { F::new(0.0) }
}

/// Vec4 `vec4` of a row of `size`, with [`nothing()`] past the row's end, and throughout unless `keep`.
#[cube]
pub fn padded<F: Float>(
    value: Vec4<F>,
    vec4: usize,
    keep: bool,
    #[comptime] size: usize,
    #[comptime] logs: bool,
) -> Vec4<F> {
    if logs { numbers::trimmed::<F>(value, vec4, keep, size) } else { value }
}

/// The larger of `peak` and four more numbers, by magnitude unless they are logarithms.
#[cube]
pub fn raise_peak<F: Float>(peak: F, value: Vec4<F>, #[comptime] logs: bool) -> F {
    if logs {
        max(max(max(value[0], value[1]), max(value[2], value[3])), peak)
    } else {
        max(vec4_peak::<F>(value), peak)
    }
}

/// The exponent to take out of numbers with this `peak`.
#[cube]
pub fn exponent_for<F: Float>(peak: F, #[comptime] logs: bool) -> i32 {
    if logs {
        let near = select(magnitude::<F>(peak) < FAR, peak, F::new(0.0));
        i32::cast_from(F::ceil(near * F::new(LOG2_E)))
    } else {
        select(peak != F::new(0.0) && is_finite::<F>(peak), excess::<F>(peak), 0i32)
    }
}

/// Four numbers as real ones, times `2^(lift − exponent)`, and whether that has lost any of them.
#[cube]
pub fn to_real<F: Float>(
    value: Vec4<F>,
    exponent: i32,
    lift: i32,
    #[comptime] logs: bool,
) -> (Vec4<F>, bool) {
    let bias = bias::<F>();
    let mut lost = false;
    if logs {
        let (whole, fraction) = numbers::log_of_power::<F>(exponent);
        let moved = fence_vec4::<F>(value - Vec4::<F>::new(whole)) - Vec4::<F>::new(fraction);
        let real = numbers::exp::<F>(moved);
        #[unroll]
        for lane in 0..4usize {
            let own = magnitude::<F>(real[lane]);
            let fits = own > comptime!(-bias) && own <= 0;
            lost = lost || (is_finite::<F>(value[lane]) && !fits);
        }
        (shifted_vec4::<F>(real, lift, 1usize), lost)
    } else {
        let real = shifted_vec4::<F>(value, lift - exponent, 3usize);
        #[unroll]
        for lane in 0..4usize {
            let sunk = magnitude::<F>(real[lane]) == comptime!(-bias);
            lost = lost || (value[lane] != F::new(0.0) && sunk);
        }
        (real, lost)
    }
}

/// Turns `count` normalised real rows into logarithms, a vec4 to a unit. Each row's exponent comes as
/// the logarithm of its power of two: a whole `offset` and a `fraction`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn take_logarithms<F: Float, O: Float, M: Size>(
    rows: &StateArray<F, M>,
    offsets: &Array<Exponent>,
    fractions: &Array<F>,
    out: &mut StateArray<O, M>,
    count: usize,
    #[define(F, O)] _types: [StorageType; 2],
) {
    let width = comptime!(rows.size.div_ceil(4));
    let (chain, vec4) = (ABSOLUTE_POS / width, ABSOLUTE_POS % width);
    if chain >= count {
        terminate!();
    }
    let real = rows.get::<F>(rows.first_row(chain, 0usize), vec4);
    let value = numbers::log::<F>(real) + Vec4::<F>::new(fractions[chain]);
    let added = exponents::pick(out.content == SCALED, exponents::zero(), offsets[chain]);
    let row = out.first_row(chain, 0usize);
    out.write::<F>(row, vec4, numbers::plus_offset::<F>(value, added));
    if vec4 == 0 {
        out.set_exponent(row, offsets[chain]);
    }
}
