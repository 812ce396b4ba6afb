//! The numbers that factors are made of.

/// A float type that factors may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the types'")]
pub enum Scalar {
    F16,
    BF16,
    F32,
    F64,
}

impl Scalar {
    /// The size of one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The type that products of this one are computed in.
    pub fn accumulator(self) -> Self {
        if self == Self::F64 { Self::F64 } else { Self::F32 }
    }
}

/// The sum and the product that entries obey.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Semiring {
    /// + and ×. A row's exponent is a power of two that multiplies it.
    Real,
    /// logsumexp and +. A row's exponent is a whole number that is added to it.
    Log,
    /// max and +, with exponents as in [`Log`](Self::Log).
    MaxPlus,
}
