//! A vector of logarithms through a Markov chain, with a cube for each chain and a unit for each state.
//!
//! It follows a strip's [`step`](super::step) and [`flow`](super::flow), but each column of the
//! transition has its own level and stays in registers, the weights are read ahead, and the state
//! settles once for each factor. So a step is short enough to beat a scan that is parallel in time at
//! d times the work.

pub mod flow;
pub mod fold;
mod transition;
mod visits;
