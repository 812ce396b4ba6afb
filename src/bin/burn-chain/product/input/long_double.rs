//! NumPy's `longdouble` as x86-64 has it: 80 bits, padded with whatever was in memory.
//!
//! Other processors give other layouts the same name in a header, so only the bits tell them apart.

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Status};

use crate::Result;

const VALUE_BITS: u32 = 80;
const SIGN: u128 = 1 << (VALUE_BITS - 1);
/// It is set in every number but zero and the subnormals.
const LEADING: u128 = 1 << 63;
/// Where a quadruple float has its sign and exponent.
const QUADRUPLE_HEAD: u128 = 0xffff << 112;

/// One entry, with its padding.
#[derive(Clone, Copy)]
pub struct LongDouble(u128);

impl LongDouble {
    pub fn new(entry: [u8; 16], big_endian: bool) -> Self {
        Self(if big_endian { u128::from_be_bytes(entry) } else { u128::from_le_bytes(entry) })
    }

    fn is_zero(self) -> bool {
        self.0 & (SIGN - 1) == 0
    }

    /// The nearest f64, unless the value is outside its range or the bits are not x86's.
    pub fn to_f64(self) -> Option<f64> {
        let value = X87DoubleExtended::from_bits(self.0 % (1 << VALUE_BITS));
        let rounded = FloatConvert::<Double>::convert(value, &mut false);
        let in_range = !rounded.status.intersects(Status::OVERFLOW | Status::UNDERFLOW);
        (in_range && (self.is_zero() || self.0 & LEADING != 0))
            .then(|| f64::from_bits(rounded.value.to_bits() as u64))
    }
}

/// Checks the pieces of one array in turn.
#[derive(Default)]
pub struct Check {
    seen_nonzero: bool,
}

impl Check {
    /// Each entry comes with its position on the array's first axis.
    pub fn piece(&mut self, entries: impl Iterator<Item = (u64, LongDouble)>) -> Result<()> {
        let mut headed = false;
        for (position, entry) in entries {
            if entry.to_f64().is_none() {
                return Err(format!(
                    "it holds a long double at position {position} that is outside f64's range, or \
                     not in x86's layout; save the array as float64"
                )
                .into());
            }
            self.seen_nonzero |= !entry.is_zero();
            headed |= entry.0 & QUADRUPLE_HEAD != 0;
        }
        // A quadruple float of few digits has nothing but zeros where x86 has its value.
        if headed && !self.seen_nonzero {
            return Err(
                "it holds long doubles that are zero in x86's layout, but may be in another; \
                        save the array as float64"
                    .into(),
            );
        }
        Ok(())
    }
}
