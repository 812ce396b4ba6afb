//! Log space and max-plus.
//!
//! A row is its entries, the largest of them near zero, plus a whole number in place of a real row's
//! exponent. The sources, slots, runs and plans are the real fold's. What differs is the [`step`],
//! and the gradient: a real adjoint is a fold over transposed factors, but here it is
//! a [`flow`] of shares that needs the forward states. In max-plus the flow follows [`pointers`].
//! A [`trellis`] is the shape for one row of a Markov chain.

mod backward;
mod config;
mod ends;
mod factors;
mod fold;
#[allow(unsafe_code)]
mod launch;
#[allow(unsafe_code)]
mod launch_ends;
pub mod numbers;
mod panel;
pub mod softmax;
pub mod step;
mod unit_map;
mod viterbi;

pub use config::LogShape;
pub use launch::{
    Adjoints, back_pointers, backward, backward_in_place, compose_pointers, fold, viterbi_backward,
};
pub use launch_ends::{PathSlots, Totals, initialise, marginals, totals, traceback};
