//! Scaled products of matrices of any shapes, which `algo::multi_dot` puts together.
//!
//! A product `L·R` first copies `R` with a power of two taken out of each row, and `L` with those
//! powers moved into its columns. A plain GEMM of the copies then cannot leave the type's range.
//! Every size and stride is a run-time argument, so only a new type compiles anything.

mod config;
#[allow(unsafe_code)]
mod launch;
mod layout;
mod multiply;
mod rescale;

pub use config::Parts;
pub use launch::{Buffers, Multiply, Rescale, multiply, rescale};
pub use layout::{Axis, Layout, Pairing, Reading};
pub use rescale::{NORMAL, ON_TARGET, PLAIN};
