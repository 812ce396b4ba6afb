//! What the tests share: host matrices, generators, the f64 reference and the checker.
//!
//! Only [`Rig`] and the functions that read a tensor are generic over the backend, since whatever
//! is generic is compiled for each of them.

pub mod bound;
mod check;
mod host;
mod matrix;
#[path = "../../../src/bin/burn-chain/mod101.rs"]
pub mod mod101;
mod random;
pub mod reference;
mod rig;
mod wide;

pub use burn::tensor::{DType, Int, Shape, Tensor};
pub use burn_chain::{Chain, ChainBackend, ChainError, ChainStream, Partial, Side};

pub use check::*;
pub use host::*;
pub use matrix::*;
pub use random::Random;
pub use rig::*;
pub use wide::*;

pub const SIDES: [Side; 2] = [Side::Right, Side::Left];

/// Sizes in every family of kernels, on and beside the multiples of their tiles.
pub const SIZES: [usize; 12] = [1, 2, 3, 4, 8, 15, 16, 17, 33, 100, 101, 129];

/// One size from each family of kernels: up to 8, up to 128, and above.
pub const FAMILIES: [usize; 3] = [3, 17, 129];

/// An odd length that the unoptimised f64 loop multiplies in a moment.
pub fn affordable_length(size: usize) -> usize {
    (1_000_000 / size.pow(3)).clamp(5, 1001) | 1
}

/// Lists a file's tests.
macro_rules! tests {
    ($($test:ident),+ $(,)?) => {
        pub fn tests<B: burn_chain::ChainBackend>() -> Vec<crate::harness::Test<B>> {
            vec![$(crate::harness::Test {
                path: concat!(module_path!(), "::", stringify!($test)),
                run: |rig| crate::harness::IntoOutcome::into_outcome($test(rig)),
            }),+]
        }
    };
}

/// Asserts that a result is the given error, and that its message holds each of the given phrases.
macro_rules! assert_refused {
    ($result:expr, $variant:pat, $phrases:expr $(,)?) => {
        crate::support::assert_error($result.err(), |error| matches!(error, $variant), &$phrases)
    };
}
