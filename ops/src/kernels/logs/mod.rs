//! Log space and max-plus.
//!
//! A row is its entries, the largest of them near zero, plus a whole number in place of a real row's
//! exponent. The sources, slots, runs and plans are the real fold's. What differs is the [`step`],
//! and the gradient: a real adjoint is a fold over transposed factors, but here it is
//! a [`flow`] of shares that needs the forward states. In max-plus the flow follows [`pointers`].
//! A [`trellis`] is the shape for one row of a Markov chain.

pub mod ends;
pub mod factors;
pub mod flow;
pub mod fold;
pub mod numbers;
pub mod pointers;
pub mod seat;
pub mod shares;
pub mod step;
pub mod strip;
pub mod trellis;
