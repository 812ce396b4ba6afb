//! Folds runs of real factors into a form that keeps every direction: `T·D·Q`, where `Q` is nearly orthogonal, `D` is a
//! diagonal of scales of any size, and `T` is well-conditioned, with a determinant of 1.
//!
//! A cube takes a run, and each of its units one row of `T` and of `Q`. The rows of `Q` go through a block of factors, and are
//! then [orthogonalised](gram_schmidt) again. The product of the factors' norms, over the least length that the block leaves of a
//! row, bounds what its roundings cost. A block that cost too much is done again shorter, and the next is as long as this
//! one's cost allows.

mod config;
mod fold;
mod gram_schmidt;
#[allow(unsafe_code)]
mod launch;

pub use config::{COPIES, QrShape};
pub use launch::{Forms, advance};
