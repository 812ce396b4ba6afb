//! Log space and max-plus, where a step is `y'[j] = ⊕_i (y[i] + M[i][j])`, with logsumexp or the
//! maximum as `⊕`. The fold is then the forward algorithm, or the forward half of Viterbi's.
//!
//! A row is its entries, the largest of them near zero, plus an offset: a whole number, stored as a
//! real row's exponent is. The sources, slots and runs are the real fold's. What differs is the
//! [`step`], and the gradient. A real adjoint is a fold over transposed factors, but here the
//! [`backward`](mod@backward) pass needs the forward states, and in max-plus it follows [`viterbi`]'s
//! pointers. A fold marks a chain for repair if an entry falls too [`far`] behind its offset.

mod backward;
mod config;
mod exponentials;
pub mod far;
mod fold;
#[allow(unsafe_code)]
mod launch;
pub mod numbers;
mod panel;
mod slices;
pub mod softmax;
pub mod step;
mod strips;
mod totals;
mod unit_map;
mod viterbi;

pub use config::LogShape;
pub use launch::*;
use panel::{Panel, diagonal_vec4, factor_vec4};
pub use totals::Path;
use unit_map::LogMap;
