//! Products whose rows do not stay on the chip: each pass multiplies neighbouring pairs of factors.

mod config;
#[allow(unsafe_code)]
mod launch;
mod pairs;

pub use config::shape;
pub use launch::multiply_pairs;
