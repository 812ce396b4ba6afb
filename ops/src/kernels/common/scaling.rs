//! Keeps a running row in range. Every scale is a power of two, so none of them rounds.
//!
//! Between steps a row is on target: its 1-norm is near two to the [`target_exponent()`], half-way up
//! the type's range, and its true scale is in a separate exponent. A step multiplies by the factor as
//! it is stored, then checks the new norm. If that is finite and at least `2^FLOOR`, then nothing
//! overflowed, and whatever underflowed was below the smallest normal number times the row's largest
//! entry. Otherwise the old row is scaled up or down and the step is done again, at most twice.
//!
//! The 1-norm serves because a sum keeps the NaN that `max` would drop.

use super::prelude::*;
use crate::spec::exponent::HALF;

/// A 1-norm of `2^FLOOR` leaves the largest of 4096 entries at 1 or more.
const FLOOR: i32 = 12;
/// No finite factor overflows a row whose 1-norm has this exponent.
const LOWEST_TARGET: i32 = -14;
/// A row on target, moved this far either way, neither overflows nor loses an entry that counts.
pub const NEAR: i32 = 24;

/// The exponent bias of `F`: its largest power of two is `2^bias`.
#[cube]
pub fn bias<F: Float>() -> comptime_type!(i32) {
    let bytes = F::type_size();
    comptime!(if bytes == 8 { 1023i32 } else { 127i32 })
}

/// The bits in a mantissa of `F`.
#[cube]
pub fn digits<F: Float>() -> comptime_type!(i32) {
    let bytes = F::type_size();
    comptime!(if bytes == 8 { 53i32 } else { 24i32 })
}

/// The exponent that a row's 1-norm is kept near between steps.
#[cube]
pub fn target_exponent<F: Float>() -> comptime_type!(i32) {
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

/// Whether `x` is neither infinite nor NaN.
#[cube]
pub fn is_finite<F: Float>(x: F) -> bool {
    let bias = bias::<F>();
    magnitude::<F>(x) <= bias
}

/// The power of two to divide `peak` by to leave it in `[0.5, 1)`.
#[cube]
pub fn excess<F: Float>(peak: F) -> i32 {
    // A subnormal's exponent field does not give its magnitude.
    let lift = select(peak < F::new(1.0), 64i32, 0i32);
    magnitude::<F>(fence::<F>(peak) * power::<F>(lift)) - lift + 1
}

/// The float whose exponent field is `field` and whose fraction is `half` / 2.
#[cube]
pub fn assemble<F: Float>(field: i32, half: u32) -> F {
    let bytes = F::type_size();
    let bits = u32::cast_from(field) * 2 + half;
    if comptime!(bytes == 8) {
        F::reinterpret(u64::cast_from(bits) << 51u64)
    } else {
        F::reinterpret(bits << 22u32)
    }
}

/// `shift`, limited to the powers of two that are normal numbers in both directions.
#[cube]
pub fn representable<F: Float>(shift: i32) -> i32 {
    let bias = bias::<F>();
    clamp(shift, comptime!(1 - bias), comptime!(bias - 1))
}

/// `2^shift`, for a shift that is [`representable()`].
#[cube]
pub fn power<F: Float>(shift: i32) -> F {
    let bias = bias::<F>();
    assemble::<F>(shift + bias, 0u32)
}

/// `x × 2^shift`, with the shift limited to `terms` representable ones.
#[cube]
pub fn shifted<F: Float>(x: F, shift: i32, #[comptime] terms: usize) -> F {
    let mut value = fence::<F>(x);
    let mut remaining = shift;
    #[unroll]
    for _ in 0..terms {
        let term = representable::<F>(remaining);
        value = times::<F>(value, power::<F>(term));
        remaining -= term;
    }
    value
}

/// Each entry of a vec4 times `2^shift`, with the shift limited as [`shifted()`] limits it.
#[cube]
pub fn shifted_vec4<F: Float>(vec4: Vec4<F>, shift: i32, #[comptime] terms: usize) -> Vec4<F> {
    let mut value = fence_vec4::<F>(vec4);
    let mut remaining = shift;
    #[unroll]
    for _ in 0..terms {
        let term = representable::<F>(remaining);
        value = times_vec4::<F>(value, power::<F>(term));
        remaining -= term;
    }
    value
}

/// NaN if `bad`, else 1. Built from bits at run time, because WGSL has no NaN constant.
#[cube]
pub fn nan_if<F: Float>(bad: bool) -> F {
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
/// `after` are its 1-norms around the step, and `attempt` counts the earlier tries.
#[cube]
pub fn retry_shift<F: Float>(before: F, after: F, attempt: u32) -> i32 {
    let bias = bias::<F>();
    let target = target_exponent::<F>();
    let from = magnitude::<F>(before);
    let reached = magnitude::<F>(after);
    // A row overflows from high in the range only when large terms cancel: it goes back on target.
    let lower =
        select(from > comptime!(target + 16), target, select(from > FLOOR, FLOOR, LOWEST_TARGET));
    let higher = select(reached < FLOOR && attempt == 0, comptime!(bias - 1), from);
    let to = select(reached > bias, lower, higher);
    select(alive::<F>(before) && attempt < 2, to - from, 0i32)
}

/// The shift that puts a row with this 1-norm on target.
#[cube]
pub fn target_shift<F: Float>(norm: F) -> i32 {
    let target = target_exponent::<F>();
    representable::<F>(target - magnitude::<F>(norm))
}

/// Whether a factor's row has an exponent so near its `first` row's that an entry on target can be
/// multiplied by their [`exponent_ratio()`] and lose nothing.
#[cube]
pub fn is_near(exponent: Exponent, first: Exponent) -> bool {
    exponent[0] == first[0] && i32::abs(exponent[1] - first[1]) <= NEAR
}

/// `2^(exponent − first)`, for exponents that are near each other.
#[cube]
pub fn exponent_ratio<F: Float>(exponent: Exponent, first: Exponent) -> F {
    power::<F>(exponent[1] - first[1])
}

/// `max_exp`, raised to the exponent of the term `x × 2^exponent`. Over a whole row, from
/// [`exponents::empty()`], this finds its largest term. Zero entries and zero rows have no say.
#[cube]
pub fn raise_max<F: Float>(max_exp: Exponent, x: F, exponent: Exponent) -> Exponent {
    let scale = exponents::offset(exponent, magnitude::<F>(x));
    exponents::pick(x != F::new(0.0), exponents::larger(max_exp, scale), max_exp)
}

/// `x` with the exponent `own` of the row that it multiplies moved in, such that a term at
/// `max_exp` is on target. Two `terms` reach from there to zero, and three from any entry.
/// An entry that multiplies a zero row becomes zero, so that it does not count as a term.
#[cube]
pub fn aligned<F: Float>(x: F, own: Exponent, max_exp: Exponent, #[comptime] terms: usize) -> F {
    let target = target_exponent::<F>();
    let shift = exponents::gap(own, max_exp) + target;
    shifted::<F>(x, select(exponents::is_empty(own), comptime!(-HALF), shift), terms)
}

/// A row's exponent once its entries are [`aligned()`] to `max_exp`.
#[cube]
pub fn aligned_exponent<F: Float>(exponent: Exponent, max_exp: Exponent) -> Exponent {
    let target = target_exponent::<F>();
    let moved = exponents::offset(exponents::add(exponent, max_exp), comptime!(-target));
    exponents::pick(exponents::is_empty(max_exp), exponent, moved)
}

/// How to add a bias, whose row is normalised, to a row with this 1-norm: the shift for each, of
/// two terms, and the exponent of the sum. The larger of the two ends up on target.
#[cube]
pub fn sum_shifts<F: Float>(norm: F, own: Exponent, bias: Exponent) -> (i32, i32, Exponent) {
    let target = target_exponent::<F>();
    let largest = raise_max::<F>(bias, norm, own);
    let max_exp = exponents::pick(exponents::is_empty(largest), exponents::zero(), largest);
    let sum = exponents::offset(max_exp, comptime!(-target));
    (exponents::gap(own, sum), exponents::gap(bias, sum), sum)
}

/// Two multipliers, one for each of two rows on target, that make their products true values.
/// `exponent` is the sum of the rows' own, narrowed. Neither row overflows, so that a zero row,
/// whose exponent means nothing, gives zero. Each is applied by [`times()`] or [`times_vec4()`].
#[cube]
pub fn product_scales<F: Float>(exponent: i32) -> (F, F) {
    let bias = bias::<F>();
    let target = target_exponent::<F>();
    let most = comptime!(bias - target - 2);
    let half = clamp(exponent >> 1, comptime!(1 - bias), most);
    let other = min(exponent - half, most);
    let second =
        select(other > comptime!(-bias), power::<F>(representable::<F>(other)), F::new(0.0));
    (power::<F>(half), second)
}
