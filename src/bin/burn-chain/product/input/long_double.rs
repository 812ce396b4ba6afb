//! NumPy's `longdouble` as x86-64 has it: 80 bits, padded with whatever was in memory.
//!
//! Other processors give other layouts the same name in a header, so only the bits tell them apart.

use std::ops::Range;

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Status};

use crate::Result;

const VALUE_BITS: u32 = 80;
const SIGN: u128 = 1 << (VALUE_BITS - 1);
/// It is set in every number but zero and the subnormals.
const LEADING: u128 = 1 << 63;
/// Where a quadruple float has its sign and exponent.
const QUADRUPLE_HEAD: u128 = 0xffff << 112;
/// The low bits of a quadruple float spell such a magnitude about once in 2,000 values.
const ORDINARY: Range<f64> = 1.0 / 65536.0..65536.0;

/// One entry, with its padding.
#[derive(Clone, Copy)]
pub struct LongDouble(u128);

impl LongDouble {
    pub fn new(entry: [u8; 16], big_endian: bool) -> Self {
        Self(if big_endian { u128::from_be_bytes(entry) } else { u128::from_le_bytes(entry) })
    }

    /// The nearest f64, unless the value is outside its range or the bits are not x86's.
    pub fn to_f64(self) -> Option<f64> {
        let value = X87DoubleExtended::from_bits(self.0 % (1 << VALUE_BITS));
        let rounded = FloatConvert::<Double>::convert(value, &mut false);
        let is_zero = self.0 & (SIGN - 1) == 0;
        let lost = rounded.status.contains(Status::OVERFLOW) || rounded.value.is_zero();
        (is_zero || (self.0 & LEADING != 0 && !lost))
            .then(|| f64::from_bits(rounded.value.to_bits() as u64))
    }

    fn layout(self) -> Layout {
        let headed = self.0 & QUADRUPLE_HEAD != 0;
        match self.to_f64() {
            Some(value) if headed && !ORDINARY.contains(&value.abs()) => Layout::Doubtful,
            Some(0.0) => Layout::Any,
            _ => Layout::Settled,
        }
    }
}

/// What the entries so far say of an array's layout, from the weakest evidence to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layout {
    /// They are zero in every layout.
    Any,
    /// They could be quadruple floats: one of few digits is a padded zero to x86.
    Doubtful,
    /// One of them is plainly x86's, or will be refused when it is read.
    Settled,
}

impl Layout {
    pub fn weigh(&mut self, mut entries: impl Iterator<Item = LongDouble>) {
        while *self != Self::Settled
            && let Some(entry) = entries.next()
        {
            *self = entry.layout().max(*self);
        }
    }

    /// Call this when no entry is left to weigh.
    pub fn verdict(self) -> Result<()> {
        if self == Self::Doubtful {
            return Err("it holds long doubles whose layout cannot be told from their bits; save \
                        the array as float64"
                .into());
        }
        Ok(())
    }
}
