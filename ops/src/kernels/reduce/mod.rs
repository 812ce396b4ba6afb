//! The sums that make gradients. Each is taken in a fixed order and in parts, with no atomics, so
//! that its bits repeat and no accumulator takes many terms.

mod contraction;
#[allow(unsafe_code)]
mod launch;
mod sums;

pub use contraction::{RowExponents, TermRange};
pub use launch::{
    Products, Softmax, Sum, TermParts, clear, contract, semiring, sum, sum_if, sum_to, unmarked,
};
pub use sums::RADIX;
