//! Arithmetic on 64-bit exponents. WGSL has no 64-bit integers, so each is two `i32`s, as
//! [`crate::exponent`] describes.

use super::prelude::*;
use crate::spec::exponent::{EMPTY, HALF, HIGH_LIMIT, LOW_BITS};

/// An exponent: `[high, low]`.
pub type Exponent = Vector<i32, Const<2>>;

/// `high × 2^30 + low`, for any `low` within ±2^30.
#[cube]
pub fn carried(high: i32, low: i32) -> Exponent {
    let carry = (low + HALF) >> LOW_BITS;
    let mut pair = Exponent::empty();
    pair[0] = high + carry;
    pair[1] = low - carry * comptime!(1i32 << LOW_BITS);
    pair
}

#[cube]
pub fn zero() -> Exponent {
    Exponent::new(0i32)
}

/// The exponent of a row of zeros.
#[cube]
pub fn empty() -> Exponent {
    let mut pair = Exponent::empty();
    pair[0] = EMPTY;
    pair[1] = 0i32;
    pair
}

#[cube]
pub fn is_empty(a: Exponent) -> bool {
    a[0] < comptime!(-HIGH_LIMIT)
}

/// `a`, with a zero row's exponent as 0.
#[cube]
pub fn or_zero(a: Exponent) -> Exponent {
    pick(is_empty(a), zero(), a)
}

#[cube]
pub fn minus(a: Exponent) -> Exponent {
    carried(-a[0], -a[1])
}

#[cube]
pub fn add(a: Exponent, b: Exponent) -> Exponent {
    carried(a[0] + b[0], a[1] + b[1])
}

/// `a + small`, for `small` within ±2^29.
#[cube]
pub fn offset(a: Exponent, small: i32) -> Exponent {
    carried(a[0], a[1] + small)
}

/// `a`, saturated at ±2^29.
#[cube]
pub fn narrow(a: Exponent) -> i32 {
    select(a[0] == 0, a[1], clamp(a[0], -1i32, 1i32) * HALF)
}

/// `a - b`, saturated at ±2^29.
#[cube]
pub fn gap(a: Exponent, b: Exponent) -> i32 {
    narrow(carried(a[0] - b[0], a[1] - b[1]))
}

#[cube]
pub fn differ(a: Exponent, b: Exponent) -> bool {
    a[0] != b[0] || a[1] != b[1]
}

#[cube]
pub fn pick(first: bool, a: Exponent, b: Exponent) -> Exponent {
    let mut pair = Exponent::empty();
    pair[0] = select(first, a[0], b[0]);
    pair[1] = select(first, a[1], b[1]);
    pair
}

#[cube]
pub fn larger(a: Exponent, b: Exponent) -> Exponent {
    pick(a[0] > b[0] || (a[0] == b[0] && a[1] > b[1]), a, b)
}
