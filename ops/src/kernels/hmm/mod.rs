//! A vector of logarithms through a Markov chain, with a cube for each chain.
//!
//! It follows a panel's [`step`](super::step) and [`flow`](super::flow), but each column of the
//! transition has its own level and stays in registers. The steps go in pairs, a transition and then
//! weights, and the pairs in blocks. The whole cube works out a block's exponentials and logarithms
//! side by side, which leaves only real arithmetic to be done in order. If that turns out unsafe, the
//! block is done again with care.

mod backward;
mod beta;
mod config;
mod exchange;
mod forward;
#[allow(unsafe_code)]
mod launch;
mod positions;
mod real;
mod transition;
mod unit_map;

pub use config::{HmmParams, HmmShape};
pub use launch::{backward, forward};
