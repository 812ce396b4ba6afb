//! Scaled products of matrices of any shapes, which `algo::multi_dot` puts together.
//!
//! A product `L·R` first copies `R` with a power of two taken out of each row, and `L` with those
//! powers moved into its columns. A plain GEMM of the copies then cannot leave the type's range.
//! Every size and stride is a run-time argument, so only a new type, or more than four axes, compiles anything.
//!
//! The copies [`watch`] for an entry that a row's one exponent cannot keep, and mark the list. A
//! [`careful`] product, with an exponent for each entry, can then take the GEMM's place.

mod axes;
mod careful;
mod config;
mod entries;
#[allow(unsafe_code)]
mod launch;
mod layout;
mod multiply;
mod rescale;
mod watch;

pub use config::Parts;
pub use launch::{Buffers, Multiply, Origin, Rescale, multiply, multiply_carefully, rescale};
pub use layout::{Axis, Layout, Pairing, Reading};
pub use rescale::{NORMAL, ON_TARGET, PLAIN};
pub use watch::CELLS;
