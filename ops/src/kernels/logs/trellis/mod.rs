//! A vector of logarithms through a Markov chain, with a cube for each chain and a unit for each state.
//!
//! The arithmetic and the slots are those of a strip's [`step`](super::step) and
//! [`flow`](super::flow). But the transition stays in registers and the weights are read ahead, so a
//! step is short enough to beat a scan that is parallel in time at d times the work.

pub mod flow;
pub mod fold;
mod transition;
mod visits;
