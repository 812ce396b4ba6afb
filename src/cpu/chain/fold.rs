//! Cutting a chain that has no start into runs, and folding one run.
//!
//! The product is associative, so each run is folded in order on a core of its own. The true state
//! then walks through the runs' products, in [`State::after_runs`]. The cuts depend only on the
//! call, never on the number of cores.

use std::ops::Range;

use super::state::State;
use super::walk::{Direction, Walk};
use crate::cpu::repairs::Repairs;

/// The most runs in all the chains of a call, and the most entries in all their products.
const RUNS: usize = 256;
const RUNS_ENTRIES: usize = 1 << 23;
/// The fewest multiply-adds, and the fewest factors, that are worth a run of their own.
const RUN_WORK: usize = 1 << 19;
const RUN_LENGTH: usize = 64;
/// What a step costs besides its own multiply-adds.
pub const STEP_WORK: usize = 56;
/// The steps that take as long as one join. Joins come one after another, so with runs of
/// `√(JOIN_STEPS·n)` steps they all take as long as one run.
const JOIN_STEPS: usize = 8;

/// Cuts a chain's first steps into one run or more: about a power of two, to share out evenly.
pub fn runs<T>(walk: &Walk<T>, steps: usize) -> Vec<Range<usize>> {
    let size = walk.options.size;
    let worthwhile = RUN_WORK / size.saturating_pow(3).saturating_add(STEP_WORK);
    let longest = worthwhile.max(RUN_LENGTH).max(steps.saturating_mul(JOIN_STEPS).isqrt());
    let most = ((RUNS_ENTRIES / (size * size)).min(RUNS) / walk.options.chains()).max(1);
    let count = steps.div_ceil(longest).next_power_of_two().min(1 << most.ilog2());
    // Even, so that a factor and its inverse beside it meet first.
    let length = steps.div_ceil(count).next_multiple_of(2).max(2);
    (0..steps.max(1)).step_by(length).map(|first| first..steps.min(first + length)).collect()
}

/// The product of a chain's first steps, which are one or more.
pub fn product<S: State>(walk: &mut Walk<S::Entry>, steps: usize) -> (S, Repairs) {
    let (state, repairs) = match &runs(walk, steps)[..] {
        [_] => (fold(walk, 0..steps), Repairs::default()),
        runs => {
            let (ends, repairs) = S::after_runs(walk, runs);
            (S::resume(&ends[runs.len() - 1], walk.options), repairs)
        }
    };
    let repairs = repairs | state.repairs();
    (state, repairs)
}

/// The product of one or more steps, which are taken in order.
pub fn fold<S: State>(walk: &mut Walk<S::Entry>, mut steps: Range<usize>) -> S {
    let mut state = if !walk.is_plain(walk.position(steps.start)) {
        walk.initial()
    } else {
        let first = walk.factor(walk.position(steps.start), Direction::Forward).entries.to_vec();
        steps.start += 1;
        S::of_factor(first, walk.options)
    };
    walk.traverse(&mut state, steps);
    state
}

/// Takes a state through some steps as the plain loop does.
pub fn carry<S: State>(walk: &Walk<S::Entry>, start: &S::Product, steps: Range<usize>) -> S {
    let mut state = S::resume(start, walk.options);
    walk.clone().traverse(&mut state, steps);
    state
}
