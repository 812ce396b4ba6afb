//! Log space and max-plus.

mod inference;
mod offset;
mod rows;
mod sum;

pub use inference::{marginals, path};
pub use rows::LogRows;
