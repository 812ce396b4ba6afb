//! Log space and max-plus.

mod offset;
mod path;
mod rows;
mod sum;

pub use path::path;
pub use rows::LogRows;
