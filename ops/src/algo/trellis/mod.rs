//! Totals with their gradients, marginals and best paths of Markov chains with few states, by the [trellis](crate::kernels::trellis) kernels.
//!
//! It is the [forward-backward](crate::algo::forward_backward) algorithm on whole chains, in one segment. Few chains are cut
//! into runs, whose products are the steps of the levels above. Those give each run its first state, and later the
//! gradient by its last. The states wait in the buffer of the marginals, or of the weights' gradient,
//! so only back-pointers take scratch at each position.

mod levels;
mod plan;
mod run;

pub use plan::TrellisPlan;
