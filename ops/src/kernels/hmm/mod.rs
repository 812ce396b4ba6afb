//! The forward-backward algorithm for a hidden Markov model or a CRF, with a cube for each chain.
//!
//! The forward pass is `α'[j] = w[j] + logsumexp_i (α[i] + T[i][j])`, for a transition `T` and
//! weights `w`, and the backward pass is its gradient. The arithmetic is that of
//! [`log`](super::log), but each column of `T` has its own pivot and stays in one unit's registers.
//!
//! The steps go in pairs, a transition and then weights, and the pairs in rounds. The whole cube works
//! out a round's exponentials and logarithms in parallel, which leaves only real arithmetic to be done
//! in order, by one plane group: the leader. If that turns out unsafe, the round is done again exactly.

mod backward;
mod beta;
mod config;
mod exchange;
mod forward;
#[allow(unsafe_code)]
mod launch;
mod prefetch;
mod real;
mod transition;
mod unit_map;

pub use config::{HmmParams, HmmShape};
use exchange::Exchange;
pub use launch::{backward, forward};
use prefetch::{PairPrefetch, Pairs};
use transition::Transition;
use unit_map::HmmMap;

use crate::kernels::common::prelude::{Const, Source, StateArray};

/// A Markov chain's factors and its states, which these kernels read one value at a time.
type Markov<S> = Source<S, Const<1>>;
type HmmStates<F> = StateArray<F, Const<1>>;
