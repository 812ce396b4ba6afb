//! The demo's chains, each with the means to check its product.

use burn_chain::{Partial, Precision};
use clap::ValueEnum;

use super::mixing::{self, Mixing};
use super::mod101::{self, Mod101};

const TABLE_SEED: u64 = 101;

/// A chain as it is named on the command line.
#[derive(Clone, Copy, ValueEnum)]
pub enum ChainName {
    /// Dense orthogonal factors, which never forget their start: the hardest case
    Orthogonal,
    /// Dense positive factors, which forget their start, as most HMMs do
    Mixing,
}

/// A table, and what is known of the product of the entries that were tracked.
pub enum Known {
    Orthogonal(Mod101),
    Mixing(Mixing),
}

impl Known {
    pub fn new(name: ChainName) -> Self {
        match name {
            ChainName::Orthogonal => Self::Orthogonal(Mod101::new(TABLE_SEED)),
            ChainName::Mixing => Self::Mixing(Mixing::new(TABLE_SEED)),
        }
    }

    pub fn table(&self) -> Vec<f64> {
        match self {
            Self::Orthogonal(known) => known.table(),
            Self::Mixing(known) => known.table(),
        }
    }

    pub fn track(&mut self, indices: &[u8]) {
        match self {
            Self::Orthogonal(known) => known.track(indices),
            Self::Mixing(known) => known.track(indices),
        }
    }

    /// The relative error of a product of the tracked entries.
    pub fn error(&self, product: &Partial) -> f64 {
        match self {
            Self::Orthogonal(known) => {
                let plain = |(mantissa, exponent): (f64, i64)| mantissa * (exponent as f64).exp2();
                known.error(&product.entries().into_iter().map(plain).collect::<Vec<_>>())
            }
            Self::Mixing(known) => known.error(product.mantissa(), product.exponents()),
        }
    }

    /// The largest error allowed.
    pub fn tolerance(&self, factors: u64, precision: Precision) -> f64 {
        match self {
            Self::Mixing(_) if precision == Precision::Full => mixing::tolerance(factors),
            // Tensor cores round an exact table as they split it, so it drifts as a rounded one does.
            _ => mod101::tolerance(factors),
        }
    }
}
