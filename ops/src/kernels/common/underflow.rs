//! Finds the entries that one exponent for a row cannot serve, so that their chain can be marked.
//!
//! An entry of a row on target is *faint* if it is under 1 and not zero. While none is, no product
//! with a normal number underflows. A faint entry's products may, which does no harm where larger
//! terms are added to them: so it is in an HMM with peaked weights and a dense transition. A row is
//! therefore *lost* in only two ways:
//!
//! - It had a faint entry before a step, and has a zero or [tiny](is_tiny) one after it.
//! - It has an entry under about 2^-123 of its norm (2^-1019 in f64), which would not survive the
//!   row's being stored normalised.
//!
//! Aligning exponents may make an entry faint, and so does lowering a row to do a step again.
//!
//! Kernels first ask whether every entry is at least 1, at one comparison each, and look closer
//! only if not. They decide row by row, so that no launch shape changes a mark. A row that is not
//! finite is never lost.

use super::prelude::*;

/// The first 32 bits of `|x|` after its sign, which order magnitudes. Only zero gives 0.
#[cube]
pub fn leading_bits<F: Float>(x: F) -> u32 {
    let bytes = F::type_size();
    if comptime!(bytes == 8) {
        let bits = u64::reinterpret(x);
        (u32::cast_from(bits >> 32u64) | min(u32::cast_from(bits & 0xffff_ffffu64), 1u32)) * 2
    } else {
        u32::reinterpret(x) * 2
    }
}

/// How many of the [`leading_bits()`] follow the exponent field.
#[cube]
pub fn fraction_bits<F: Float>() -> comptime_type!(u32) {
    let bytes = F::type_size();
    comptime!(if bytes == 8 { 21u32 } else { 24u32 })
}

/// Orders magnitudes with zero last, so that the least key is that of the least nonzero entry.
#[cube]
pub fn key<F: Float>(x: F) -> u32 {
    leading_bits::<F>(x) - 1
}

/// The least [`key()`] of four entries.
#[cube]
pub fn vec4_key<F: Float>(value: Vec4<F>) -> u32 {
    min(min(key::<F>(value[0]), key::<F>(value[1])), min(key::<F>(value[2]), key::<F>(value[3])))
}

/// The [`key()`] of `sum`, which is `moved` plus a shifted `bias`, where `moved` is `entry` shifted.
/// If the shifts left nothing of either, it is the least of all keys.
#[cube]
pub fn sum_key<F: Float>(entry: F, bias: F, moved: F, sum: F) -> u32 {
    let zero = F::new(0.0);
    select(sum == zero && moved == zero && (entry != zero || bias != zero), 0u32, key::<F>(sum))
}

/// The [`magnitude()`] of the entry that has this key, and that of infinity for zero.
#[cube]
fn key_magnitude<F: Float>(key: u32) -> i32 {
    let (bias, fraction) = (bias::<F>(), fraction_bits::<F>());
    i32::cast_from((min(key, comptime!(u32::MAX - 1)) + 1) >> fraction) - bias
}

/// Whether the entry with this key is faint, once `2^shift` has put its row on target.
#[cube]
pub fn is_faint<F: Float>(key: u32, shift: i32) -> bool {
    key_magnitude::<F>(key) + shift < 0
}

/// Whether it is subnormal as it stands, or would be in the normalised row. A row with a bias added
/// reaches twice the target's norm, so the limit is one above the target's reciprocal.
#[cube]
pub fn is_lost<F: Float>(key: u32, shift: i32) -> bool {
    let (bias, target, size) = (bias::<F>(), target_exponent::<F>(), key_magnitude::<F>(key));
    size == comptime!(-bias) || size + shift < comptime!(1 - target)
}

/// Whether it would be subnormal in an `O` that is narrower than `F`, once `2^shift` has
/// normalised its row.
#[cube]
pub fn is_lost_in<F: Float, O: Float>(key: u32, shift: i32) -> bool {
    let (wide, narrow) = (bias::<F>(), bias::<O>());
    comptime!(narrow < wide) && key_magnitude::<F>(key) + shift <= comptime!(-narrow)
}

/// Whether a term that underflowed could have changed the digits of this sum.
#[cube]
pub fn is_tiny<F: Float>(sum: F) -> bool {
    let (bias, digits) = (bias::<F>(), digits::<F>());
    magnitude::<F>(sum) <= comptime!(digits - bias)
}

/// Whether aligning an `entry` to a row of a factor, whose exponent is `own`, made it faint. It may
/// have become zero.
#[cube]
pub fn is_sunk<F: Float>(entry: F, aligned: F, own: Exponent) -> bool {
    entry != F::new(0.0) && F::abs(aligned) < F::new(1.0) && !exponents::is_empty(own)
}

/// Whether [`product_scales()`] falls short of this exponent. The product of two entries then
/// overflows as it should, unless one of them [`stays_finite()`].
#[cube]
pub fn exceeds_scales<F: Float>(exponent: i32) -> bool {
    let (bias, target) = (bias::<F>(), target_exponent::<F>());
    exponent > comptime!(2 * (bias - target - 2))
}

/// Whether the product of some entries of two vec4s is lost so, at this sum of their exponents.
#[cube]
pub fn loses_product<F: Float>(left: Vec4<F>, right: Vec4<F>, exponent: i32) -> bool {
    let mut lost = false;
    if exceeds_scales::<F>(exponent) {
        lost = stays_finite::<F>(min(vec4_key::<F>(left), vec4_key::<F>(right)));
    }
    lost
}

/// Whether the entry with this key is small enough for that.
#[cube]
pub fn stays_finite<F: Float>(key: u32) -> bool {
    key_magnitude::<F>(key) < 1
}
