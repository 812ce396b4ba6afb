//! The products in f64 by which a matrix is raised to a power. Each matrix has one scale, and a twin whose operands are shaken.

#[allow(unsafe_code)]
mod launch;
mod multiply;

pub use launch::{Operands, multiply};
pub use multiply::{BASE, COPIES, SHARED_BYTES};
