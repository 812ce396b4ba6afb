//! The product of one chain's factors, as a parallel reduction.
//!
//! The product is associative, so the chain is cut into runs, each run is folded in order on a core
//! of its own, and the runs' products are joined in a binary tree. The cuts depend only on the
//! chain.

use std::ops::Range;

use rayon::prelude::*;

use super::state::State;
use super::walk::{Direction, Walk};

/// A chain is cut into at most about this many runs, whatever the number of cores.
const RUNS: usize = 256;
/// The fewest multiply-adds, and the fewest factors, that are worth a run of their own.
const RUN_WORK: usize = 1 << 16;
const RUN_LENGTH: usize = 32;

/// The most steps in a run.
pub fn run_length<T>(walk: &Walk<T>) -> usize {
    walk.steps.div_ceil(RUNS).max(RUN_LENGTH).max(RUN_WORK / walk.options.size.pow(3))
}

/// The states of a chain that has no start, after each multiple of `run` steps but for the end.
pub fn boundaries<S: State>(walk: &Walk<S::Entry>, run: usize) -> Vec<S::Product> {
    let ends = (run..walk.steps).into_par_iter().step_by(run);
    let mut states: Vec<_> = ends.map(|end| fold::<S>(walk, end - run..end)).collect();
    for at in 1..states.len() {
        states[at] = S::join(&states[at - 1], &states[at], walk.options);
    }
    states
}

/// The product of one or more steps of a chain that has no start.
pub fn product<S: State>(walk: &Walk<S::Entry>, steps: Range<usize>) -> S::Product {
    if steps.len() <= run_length(walk) {
        return fold::<S>(walk, steps);
    }
    // Even, so that a factor and its inverse beside it meet first.
    let middle = steps.start + (steps.len() / 2).next_multiple_of(2);
    let (early, late) = rayon::join(
        || product::<S>(walk, steps.start..middle),
        || product::<S>(walk, middle..steps.end),
    );
    S::join(&early, &late, walk.options)
}

/// The product of one run, whose steps are taken in order.
fn fold<S: State>(walk: &Walk<S::Entry>, mut steps: Range<usize>) -> S::Product {
    let mut walk = walk.clone();
    let mut state = if walk.has_diagonals() {
        walk.initial()
    } else {
        let first = walk.factor(walk.position(steps.start), Direction::Forward).entries.to_vec();
        steps.start += 1;
        S::of_factor(first, walk.options)
    };
    walk.traverse(&mut state, steps);
    state.into_product()
}
