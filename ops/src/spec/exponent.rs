//! How a row's power-of-two exponent is stored on a device, which may have no 64-bit integers.
//!
//! An exponent is two `i32`s, `[high, low]`, worth `high × 2^30 + low` with `low` in
//! `[-2^29, 2^29)`. Two of them add without overflow, they order as pairs do, and every small
//! exponent, of either sign, has `high == 0`.

/// The number of bits that `low` spans.
pub const LOW_BITS: i32 = 30;
/// `low` is in `[-HALF, HALF)`.
pub const HALF: i32 = 1 << (LOW_BITS - 1);
/// The `high` of a row of zeros. It loses every comparison with a real exponent.
pub const EMPTY: i32 = -(1 << 29);
/// Real exponents have `high` within this of zero.
pub const HIGH_LIMIT: i32 = 1 << 27;
/// The stored form saturates at this, either way.
pub const LIMIT: i64 = (HIGH_LIMIT as i64) << LOW_BITS;

/// The stored form of an exponent, or of a zero row's `None`. Saturates at ±2^57.
pub fn split(exponent: Option<i64>) -> [i32; 2] {
    let Some(exponent) = exponent else { return [EMPTY, 0] };
    let exponent = exponent.clamp(-LIMIT, LIMIT);
    let high = (exponent + i64::from(HALF)) >> LOW_BITS;
    [high as i32, (exponent - (high << LOW_BITS)) as i32]
}

/// The exponent that a stored form holds, or `None` for a row of zeros.
pub fn join([high, low]: [i32; 2]) -> Option<i64> {
    (high >= -HIGH_LIMIT).then(|| (i64::from(high) << LOW_BITS) + i64::from(low))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_forms_round_trip_and_keep_their_order() {
        let half = i64::from(HALF);
        let values = [-(1 << 57), -half - 1, -half, -1, 0, half - 1, half, 6_710_886_400, 1 << 57];
        let stored = values.map(|value| split(Some(value)));
        assert_eq!(stored.map(join), values.map(Some));
        assert!(stored.is_sorted() && split(None) < stored[0]);
        assert_eq!(join(split(None)), None);
    }
}
