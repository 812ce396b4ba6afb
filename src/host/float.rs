//! The two types that the host computes in, and exact scaling by powers of two.

use burn::tensor::Element;

pub trait Float: num_traits::Float + Element + core::iter::Sum {
    /// The largest power of two is `2^BIAS`.
    const BIAS: i32;
    /// Rows rest near `2^LEVEL`, half-way up the range, so that a step has room both ways.
    const LEVEL: i32 = Self::BIAS / 2 - 1;

    /// `self × 2^shift`, rounded once.
    fn shifted(self, shift: i32) -> Self;

    /// `floor(log2 |self|)`, for a finite number other than zero.
    fn magnitude(self) -> i32;
}

impl Float for f32 {
    const BIAS: i32 = f32::MAX_EXP - 1;

    fn shifted(self, shift: i32) -> Self {
        libm::scalbnf(self, shift)
    }

    fn magnitude(self) -> i32 {
        libm::ilogbf(self)
    }
}

impl Float for f64 {
    const BIAS: i32 = f64::MAX_EXP - 1;

    fn shifted(self, shift: i32) -> Self {
        libm::scalbn(self, shift)
    }

    fn magnitude(self) -> i32 {
        libm::ilogb(self)
    }
}

/// A shift of any size, limited to one that still takes every float out of range.
pub fn narrow(shift: impl Into<i128>) -> i32 {
    shift.into().clamp(-(1 << 16), 1 << 16) as i32
}
