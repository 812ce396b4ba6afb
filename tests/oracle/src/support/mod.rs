//! What the tests share on the host: arrays and matrices, generators, bounds and comparisons.

mod array;
pub mod bound;
mod check;
mod matrix;
mod random;
mod scaled_matrix;

pub use burn::tensor::DType;
pub use burn_chain::{ChainError, Partial, Side};

pub use array::Array;
pub use check::*;
pub use matrix::*;
pub use random::Random;
pub use scaled_matrix::*;

/// The score of what is impossible, in log space and max-plus.
pub const NEVER: f64 = f64::NEG_INFINITY;

/// The float types other than f32.
pub const OTHER_TYPES: [DType; 3] = [DType::F64, DType::F16, DType::BF16];

pub const SIDES: [Side; 2] = [Side::Right, Side::Left];

/// Sizes in every family of kernels, on and beside the multiples of their tiles.
pub const SIZES: [usize; 12] = [1, 2, 3, 4, 8, 15, 16, 17, 33, 100, 101, 129];

/// One size from each family of kernels: up to 8, up to 128, and above.
pub const FAMILIES: [usize; 3] = [3, 17, 129];

/// An odd length that the f64 loop multiplies in a moment.
pub fn affordable_length(size: usize) -> usize {
    (1_000_000 / size.pow(3)).clamp(5, 1001) | 1
}
