//! The product of one chain's factors, parallel in time: runs are folded apart, and then joined.

use std::ops::Range;

use rayon::prelude::*;

use super::running::Running;
use super::walk::{Direction, Walk};
use crate::host::Rows;
use crate::host::float::Float;
use crate::host::matmul::multiply;

/// A chain is cut into at most about this many runs, whatever the number of cores.
const RUNS: usize = 256;
/// The fewest multiply-adds, and the fewest factors, that are worth a run of their own.
const RUN_WORK: usize = 1 << 16;
const RUN_LENGTH: usize = 32;

/// The most steps in a run.
pub fn run_length<T>(walk: &Walk<T>) -> usize {
    walk.steps.div_ceil(RUNS).max(RUN_LENGTH).max(RUN_WORK / walk.options.size.pow(3))
}

/// The last state of a chain that has no start.
pub fn product<T: Float>(walk: &Walk<T>) -> Rows<T> {
    if walk.steps == 0 {
        return walk.initial().into_rows();
    }
    halves(walk, 0..walk.steps, run_length(walk))
}

/// The states of a chain that has no start, after each multiple of `run` steps but for the end.
pub fn boundaries<T: Float>(walk: &Walk<T>, run: usize) -> Vec<Rows<T>> {
    let ends = (run..walk.steps).into_par_iter().step_by(run);
    let mut states: Vec<_> = ends.map(|end| fold(walk, end - run..end)).collect();
    for at in 1..states.len() {
        states[at] = join(&states[at - 1], &states[at]);
    }
    states
}

fn halves<T: Float>(walk: &Walk<T>, steps: Range<usize>, run: usize) -> Rows<T> {
    if steps.len() <= run {
        return fold(walk, steps);
    }
    // Even, so that a factor and its inverse beside it meet first.
    let middle = steps.start + (steps.len() / 2).next_multiple_of(2);
    let (early, late) = rayon::join(
        || halves(walk, steps.start..middle, run),
        || halves(walk, middle..steps.end, run),
    );
    join(&early, &late)
}

fn join<T: Float>(early: &Rows<T>, late: &Rows<T>) -> Rows<T> {
    early.times(late).expect("no chain is 2^50 factors long")
}

/// The product of one or more steps.
fn fold<T: Float>(walk: &Walk<T>, mut steps: Range<usize>) -> Rows<T> {
    let mut walk = walk.clone();
    let mut state = if walk.is_markov() {
        walk.initial()
    } else {
        // The first factor is its own product.
        let first = walk.matrix(walk.position(steps.start), Direction::Forward).to_vec();
        steps.start += 1;
        Running::new(first, vec![0; walk.options.size], multiply)
    };
    walk.traverse(&mut state, steps);
    state.into_rows()
}
