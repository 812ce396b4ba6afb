//! The steps of a product of matrices of any shapes, which `algo::multi_dot` describes. Every size and
//! stride is a run-time argument, so only a new type compiles anything.

mod config;
#[allow(unsafe_code)]
mod launch;
mod layout;
mod multiply;
mod rescale;

pub use config::Parts;
pub use launch::{Buffers, Multiply, Rescale, multiply, rescale};
pub use layout::{Axis, Layout, Pairing, Reading};
pub use rescale::{NORMAL, PLAIN, RESTING};
