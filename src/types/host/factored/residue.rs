//! Exact arithmetic modulo a prime, which tells a number that is zero from one that is merely tiny.
//!
//! Floats are fractions whose denominators are powers of two, so each has a residue, and so has whatever is made
//! from them by sums, products and quotients. A result other than zero has residue 0 about once in 2^61 times.

use core::ops::{Add, Mul, Neg};

/// A prime with no pattern in its bits, modulo which the powers of two repeat only after `PRIME - 1` of them.
const PRIME: u64 = 0x278d_de6e_5fd2_a82b;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Residue(u64);

impl Residue {
    pub const ZERO: Self = Self(0);

    /// That of `integer × 2^exponent`, for an integer of at most 53 bits.
    pub fn of(integer: i64, exponent: i64) -> Self {
        let base = Self(if exponent < 0 { PRIME.div_ceil(2) } else { 2 });
        Self(integer.rem_euclid(PRIME as i64) as u64) * base.power(exponent.unsigned_abs())
    }

    /// By Fermat's little theorem.
    pub fn inverse(self) -> Self {
        self.power(PRIME - 2)
    }

    fn power(self, exponent: u64) -> Self {
        (0..u64::BITS - exponent.leading_zeros()).rev().fold(Self(1), |power, bit| {
            if exponent >> bit & 1 == 1 { power * power * self } else { power * power }
        })
    }
}

impl Add for Residue {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0) % PRIME)
    }
}

impl Neg for Residue {
    type Output = Self;

    fn neg(self) -> Self {
        Self((PRIME - self.0) % PRIME)
    }
}

impl Mul for Residue {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self((u128::from(self.0) * u128::from(other.0) % u128::from(PRIME)) as u64)
    }
}
