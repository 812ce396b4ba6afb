//! Products of matrices of different shapes, `[..b, r_i, r_(i+1)]`.
//!
//! A [`Bracketing`] says which neighbours to multiply, forwards and backwards. A [`Pairing`] restates
//! each of those products as one of dense matrices, which an [`Arithmetic`] computes in three steps:
//!
//! 1. Copy the right-hand rows, normalised. Their exponents are the *scales*.
//! 2. Copy the left-hand rows with the scales moved into them, such that each row's largest term is
//!    half-way up the type's range. What that takes out is the exponent of the product's row.
//! 3. Multiply the copies, which cannot leave the range.
//!
//! On a device, a list that may so have lost an entry far below its row's largest is multiplied again,
//! in an arithmetic with an exponent for each entry. A list of small products takes only that arithmetic,
//! forwards in runs.

mod bracketing;
mod list;
mod passes;
mod run;
mod runs;
mod splits;

pub use bracketing::Bracketing;
pub use passes::{Arithmetic, Matrices};
pub use run::{gradients, product};

pub use crate::kernels::gemm::{Axis, Layout, Pairing, Reading};
