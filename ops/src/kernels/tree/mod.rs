//! Products whose rows do not stay on the chip, by a pairwise tree. Each level multiplies
//! neighbouring pairs of factors with a tiled GEMM, and so halves the chain.

mod columns;
mod config;
mod inspect;
#[allow(unsafe_code)]
mod launch;
mod pairs;

pub use config::shape;
pub use launch::multiply_pairs;
