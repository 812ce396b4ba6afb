//! The numbers that factors are made of.

use bytemuck::{Pod, pod_read_unaligned};

/// The values in some bytes that have been read from a device, which need not be aligned.
pub fn unpack<T: Pod>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(pod_read_unaligned).collect()
}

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

    /// The values in some bytes of this type, which is one that products are computed in.
    pub(crate) fn widen(self, bytes: &[u8]) -> Vec<f64> {
        match self {
            Self::F64 => unpack(bytes),
            _ => unpack::<f32>(bytes).into_iter().map(f64::from).collect(),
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
