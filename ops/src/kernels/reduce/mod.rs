//! The sums that make gradients. Each is taken in a fixed order and in parts, with no float atomics, so
//! that its bits repeat and no accumulator takes many terms.

mod config;
mod contraction;
#[allow(unsafe_code)]
mod launch;
#[allow(unsafe_code)]
mod launch_sort;
#[allow(unsafe_code)]
mod launch_sums;
mod order;
mod outer;
pub mod peers;
pub mod round;
mod sums;
pub mod terms;
mod tile;

pub use config::ReduceParams;
pub use contraction::RowExponents;
pub use launch::{Products, Softmax, TermParts, contract, contract_rounds, semiring};
pub use launch_sort::{sort, sort_bytes};
pub use launch_sums::{Sum, clear, condition, mark_overflow, sum, sum_if, sum_to, unmarked};
pub use sums::{RADIX, is_wanted};
