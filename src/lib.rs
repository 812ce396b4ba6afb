//! The ordered product of a long chain of matrices, M1·M2·…·Mn, as one [burn] op.
//!
//! ```
//! use burn::backend::Flex;
//! use burn::tensor::Tensor;
//! use burn_chain::{ChainBackend, ChainExt};
//!
//! // [batch, n, d, d] -> [batch, d, d], on Cuda, Wgpu or Flex.
//! fn forward<B: ChainBackend>(x: Tensor<B, 4>) -> Tensor<B, 3> {
//!     x.tanh().chain_product()
//! }
//!
//! let x = Tensor::<Flex, 4>::ones([8, 100, 3, 3], &Default::default());
//! assert_eq!(forward(x).dims(), [8, 3, 3]);
//! ```
//!
//! - [`ChainExt::chain_product`] is the shorthand, and [`Chain`] the builder behind it, with scans,
//!   vector results and recurrences. All are differentiable.
//! - [`Chain::log_space`] and [`Chain::max_plus`] serve HMMs and CRFs, and [`ComplexChain`] takes
//!   complex factors.
//! - [`multi_dot`] multiplies factors of different shapes, in the cheapest bracketing.
//! - [`matrix_power`] raises a matrix to any power, by squaring.
//! - [`Scaled`] holds a product that is too large or too small for its type.
//! - [`Factored`] holds one that keeps every direction, for spectra and determinants.
//! - [`ChainStream`] takes a chain that is too long for any tensor, and gives a [`Partial`].
//!   With the feature `mpi`, `Partial::all_reduce` joins those of an MPI job's ranks.
//!   That of a complex chain becomes a [`ComplexPartial`].
//! - [`Precision::Fast`] lets products use tensor cores, and a [`ChainPlan`] prints how a call is
//!   computed.

// Each folder imports only from those above it in this list.
mod types;

#[cfg_attr(
    not(all(feature = "autodiff", feature = "fusion")),
    allow(dead_code, unused_imports, reason = "only `Autodiff` and `Fusion` call an `Op`")
)]
mod op;

#[cfg_attr(
    not(any(feature = "flex", feature = "ndarray")),
    allow(dead_code, unused_imports, reason = "most of it serves only those backends")
)]
mod cpu;
#[cfg(any(feature = "autodiff", feature = "dispatch"))]
mod fallback;

mod backend;

mod api;
#[cfg(doctest)]
mod guide;

pub use api::chain::{
    Algebra, BestPath, Chain, ChainExt, ComplexChain, Log, MaxPlus, Real, matrix_power,
    scaled_matrix_power,
};
pub use api::complex::Complex;
pub use api::factored::Factored;
pub use api::multi_dot::{multi_dot, scaled_multi_dot};
pub use api::partial::{ComplexPartial, Partial};
pub use api::scaled::{Scaled, ScaledComplex};
pub use api::stream::{ChainStream, Index};
pub use op::{AutodiffChainBackend, ChainBackend};
pub use types::{ChainError, ChainPlan, Precision, Result, Side};
