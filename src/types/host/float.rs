//! The two types that the host computes in, and exact scaling by powers of two.

use burn::tensor::Element;

pub trait Float: num_traits::Float + Element + bytemuck::Pod + core::iter::Sum {
    /// The largest power of two is `2^BIAS`.
    const BIAS: i32;
    /// Rows are kept near `2^TARGET`, half-way up the range, so that a step has room both ways.
    const TARGET: i32 = Self::BIAS / 2 - 1;

    /// `self × 2^shift`, rounded once.
    fn shifted(self, shift: i32) -> Self;

    /// `floor(log2 |self|)`, for a finite number other than zero.
    fn magnitude(self) -> i32;
}

// Most shifts are to a normal power of two and most numbers are normal, and those need no call.
macro_rules! float {
    ($float:ty, $bits:ty, $scalbn:path, $ilogb:path) => {
        impl Float for $float {
            const BIAS: i32 = Self::MAX_EXP - 1;

            #[inline]
            fn shifted(self, shift: i32) -> Self {
                #[cold]
                #[inline(never)]
                fn far(x: $float, shift: i32) -> $float {
                    $scalbn(x, shift)
                }
                if shift.abs() >= Self::BIAS {
                    return far(self, shift);
                }
                let biased = (shift + Self::BIAS) as $bits;
                self * Self::from_bits(biased << (Self::MANTISSA_DIGITS - 1))
            }

            #[inline]
            fn magnitude(self) -> i32 {
                match self.abs().to_bits() >> (Self::MANTISSA_DIGITS - 1) {
                    0 => $ilogb(self),
                    biased => biased as i32 - Self::BIAS,
                }
            }
        }
    };
}

float!(f32, u32, libm::scalbnf, libm::ilogbf);
float!(f64, u64, libm::scalbn, libm::ilogb);

/// A shift of any size, limited to one that still takes every float out of range.
pub fn narrow(shift: impl Into<i128>) -> i32 {
    shift.into().clamp(-(1 << 16), 1 << 16) as i32
}
