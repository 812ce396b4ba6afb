//! The `--precision` flag.

use std::fmt;

use burn_chain::Precision;
use clap::ValueEnum;

/// A [`Precision`], as the command line spells it.
#[derive(Clone, Copy, ValueEnum)]
pub enum PrecisionName {
    /// True f32 or f64
    Full,
    /// Tensor cores on factors split in two f16 parts; the same as full where there are none
    Fast,
}

impl From<PrecisionName> for Precision {
    fn from(name: PrecisionName) -> Self {
        match name {
            PrecisionName::Full => Self::Full,
            PrecisionName::Fast => Self::Fast,
        }
    }
}

impl fmt::Display for PrecisionName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Full => "full",
            Self::Fast => "fast",
        })
    }
}
