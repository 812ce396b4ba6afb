//! Keeps a running row in range. Every scale is a power of two, so none of them rounds.
//!
//! Between steps a row's 1-norm sits near `2^level`, half-way up the type's range, and its true
//! scale is in a separate exponent. A step multiplies by the factor as it is stored, then checks the
//! new norm. If that is finite and at least `2^FLOOR`, then nothing overflowed, and whatever
//! underflowed was below the smallest normal number times the row's largest entry. Otherwise the
//! old row is moved to another level and the step is done again, at most twice.
//!
//! The 1-norm serves because a sum keeps the NaN that `max` would drop.

use cubecl::prelude::*;

use super::{Exponent, Vec4, exponents};

/// A 1-norm of `2^FLOOR` leaves the largest of 4096 entries at 1 or more.
const FLOOR: i32 = 12;
/// From this level no finite factor overflows a row.
const BASEMENT: i32 = -14;
/// A resting row moved this far either way neither overflows nor loses an entry that counts.
const NEAR: i32 = 24;

/// The exponent bias of `F`: its largest power of two is `2^bias`.
#[cube]
pub fn bias<F: Float>() -> comptime_type!(i32) {
    let bytes = F::type_size();
    comptime!(if bytes == 8 { 1023i32 } else { 127i32 })
}

/// Where rows rest between steps.
#[cube]
pub fn level<F: Float>() -> comptime_type!(i32) {
    let bias = bias::<F>();
    comptime!(bias / 2 - 1)
}

/// `floor(log2 |x|)`; `-bias` for zero and subnormals, `bias + 1` for infinities and NaN.
#[cube]
pub fn magnitude<F: Float>(x: F) -> i32 {
    let bytes = F::type_size();
    if comptime!(bytes == 8) {
        i32::cast_from((u64::reinterpret(x) >> 52u64) & 0x7ffu64) - 1023
    } else {
        i32::cast_from((u32::reinterpret(x) >> 23u32) & 0xffu32) - 127
    }
}

/// The power of two to divide `peak` by to leave it in `[0.5, 1)`.
#[cube]
pub fn excess<F: Float>(peak: F) -> i32 {
    // A subnormal's exponent field does not give its magnitude.
    let lift = select(peak < F::new(1.0), 64i32, 0i32);
    magnitude::<F>(peak * power::<F>(lift)) - lift + 1
}

/// The float whose exponent field is `field` and whose fraction is `half` / 2.
#[cube]
pub fn assemble<F: Float>(field: i32, half: u32) -> F {
    let bytes = F::type_size();
    let top = u32::cast_from(field) * 2 + half;
    if comptime!(bytes == 8) {
        F::reinterpret(u64::cast_from(top) << 51u64)
    } else {
        F::reinterpret(top << 22u32)
    }
}

/// `shift`, limited to the powers of two that are normal numbers in both directions.
#[cube]
pub fn representable<F: Float>(shift: i32) -> i32 {
    let bias = bias::<F>();
    clamp(shift, comptime!(1 - bias), comptime!(bias - 1))
}

/// `2^shift`, for a [`representable`] shift.
#[cube]
pub fn power<F: Float>(shift: i32) -> F {
    let bias = bias::<F>();
    assemble::<F>(shift + bias, 0u32)
}

/// `x × 2^shift`, with the shift limited to `terms` representable ones.
#[cube]
pub fn shifted<F: Float>(x: F, shift: i32, #[comptime] terms: usize) -> F {
    let mut value = x;
    let mut rest = shift;
    #[unroll]
    for _ in 0..terms {
        let term = representable::<F>(rest);
        value *= power::<F>(term);
        rest -= term;
    }
    value
}

/// Like [`shifted`], for each entry of a vec4.
#[cube]
pub fn shifted_vec4<F: Float>(vec4: Vec4<F>, shift: i32, #[comptime] terms: usize) -> Vec4<F> {
    let mut value = vec4;
    let mut rest = shift;
    #[unroll]
    for _ in 0..terms {
        let term = representable::<F>(rest);
        value *= Vec4::<F>::new(power::<F>(term));
        rest -= term;
    }
    value
}

/// NaN if `bad`, else 1. Built from bits at run time, because WGSL has no NaN constant.
#[cube]
pub fn poison<F: Float>(bad: bool) -> F {
    let bias = bias::<F>();
    assemble::<F>(select(bad, comptime!(2 * bias + 1), bias), u32::cast_from(bad))
}

/// Whether a step that gave a row this 1-norm lost nothing to the type's range.
#[cube]
pub fn in_range<F: Float>(norm: F) -> bool {
    let bias = bias::<F>();
    let after = magnitude::<F>(norm);
    after >= FLOOR && after <= bias
}

/// Whether a row with this 1-norm is neither zero nor beyond saving.
#[cube]
pub fn alive<F: Float>(norm: F) -> bool {
    let bias = bias::<F>();
    let size = magnitude::<F>(norm);
    size > comptime!(-bias) && size <= bias
}

/// The shift to give a row before doing a step again, or zero to accept the step. `before` and
/// `after` are its 1-norms on either side, and `attempt` counts the earlier tries.
#[cube]
pub fn retry_shift<F: Float>(before: F, after: F, attempt: u32) -> i32 {
    let bias = bias::<F>();
    let level = level::<F>();
    let from = magnitude::<F>(before);
    let reached = magnitude::<F>(after);
    // A row overflows from the top of the range only when large terms cancel: it goes back to rest.
    let lower = select(from > comptime!(level + 16), level, select(from > FLOOR, FLOOR, BASEMENT));
    let higher = select(reached < FLOOR && attempt == 0, comptime!(bias - 1), from);
    let target = select(reached > bias, lower, higher);
    select(alive::<F>(before) && attempt < 2, target - from, 0i32)
}

/// The shift that brings a row with this 1-norm back to rest.
#[cube]
pub fn resting_shift<F: Float>(norm: F) -> i32 {
    let level = level::<F>();
    representable::<F>(level - magnitude::<F>(norm))
}

/// Whether a factor's row has an exponent so near its `first` row's that a resting row can take in
/// the difference, as a [`skew`], and lose nothing.
#[cube]
pub fn is_near(exponent: Exponent, first: Exponent) -> bool {
    exponent[0] == first[0] && i32::abs(exponent[1] - first[1]) <= NEAR
}

/// The multiplier that stands for that difference.
#[cube]
pub fn skew<F: Float>(exponent: Exponent, first: Exponent) -> F {
    power::<F>(exponent[1] - first[1])
}

/// `top`, raised to the scale of `x` times a factor's row whose exponent is `exponent`.
///
/// Taken over a whole row, starting from [`exponents::empty`], this gives the scale of its largest term.
/// Zero entries and zero rows have no say.
#[cube]
pub fn raise_top<F: Float>(top: Exponent, x: F, exponent: Exponent) -> Exponent {
    let scale = exponents::offset(exponent, magnitude::<F>(x));
    exponents::pick(x != F::new(0.0), exponents::larger(top, scale), top)
}

/// `x` with the exponent of the row that it multiplies moved into it, such that a term of scale
/// `top` comes to rest. Two `terms` reach from a resting entry to zero, and three from any entry.
#[cube]
pub fn aligned<F: Float>(x: F, exponent: Exponent, top: Exponent, #[comptime] terms: usize) -> F {
    let level = level::<F>();
    shifted::<F>(x, exponents::gap(exponent, top) + level, terms)
}

/// A row's exponent once its entries are [`aligned`] to `top`.
#[cube]
pub fn aligned_exponent<F: Float>(exponent: Exponent, top: Exponent) -> Exponent {
    let level = level::<F>();
    let moved = exponents::offset(exponents::add(exponent, top), comptime!(-level));
    exponents::pick(exponents::is_empty(top), exponent, moved)
}

/// How to add a bias, whose row is normalised, to a row with this 1-norm: the shift for each, of two
/// terms, and the exponent of the sum. The larger of the two comes to rest.
#[cube]
pub fn sum_shifts<F: Float>(
    norm: F,
    exponent: Exponent,
    bias_exponent: Exponent,
) -> (i32, i32, Exponent) {
    let level = level::<F>();
    let largest = raise_top::<F>(bias_exponent, norm, exponent);
    let top = exponents::pick(exponents::is_empty(largest), exponents::zero(), largest);
    let rest = exponents::offset(top, comptime!(-level));
    (exponents::gap(exponent, rest), exponents::gap(bias_exponent, rest), rest)
}

/// Two multipliers, one for each of two resting rows, that make their products true values.
/// `exponent` is the sum of the rows' own, narrowed. Neither row overflows, so that a zero row,
/// whose exponent means nothing, gives zero.
#[cube]
pub fn product_scales<F: Float>(exponent: i32) -> (F, F) {
    let bias = bias::<F>();
    let level = level::<F>();
    let most = comptime!(bias - level - 2);
    let half = clamp(exponent >> 1, comptime!(1 - bias), most);
    let other = min(exponent - half, most);
    let second =
        select(other > comptime!(-bias), power::<F>(representable::<F>(other)), F::new(0.0));
    (power::<F>(half), second)
}
