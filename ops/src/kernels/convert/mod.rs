//! Copies between a caller's tensors and scaled states, and between complex matrices and real ones.

mod complex;
#[allow(unsafe_code)]
mod launch;
mod rows;

pub use launch::{complete, load_biases, load_start, mirror, store_rows, take_apart};
