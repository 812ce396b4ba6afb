//! Forward-backward on probabilities that are scaled to stay in range (Rabiner, 1989).
//!
//! Marginals do not depend on any row's scale, so none is kept. The backward pass needs only the forward states: the marginal of
//! a state is its share of each later state's sum, times that one's marginal. The states of a block are found again from
//! a checkpoint, so that they stay in the cache.

use std::array::from_fn;
use std::ops::Range;

use super::{Scores, largest};
use crate::cpu::chain::walk::Walk;
use crate::types::host::Float;
use crate::types::host::matmul::row_times;

/// The steps in a block.
const BLOCK: usize = 1 << 10;
/// The furthest that a finite score may lie below the largest in its row or matrix.
const DEEPEST: f64 = 200.0;
/// A state's largest entry is kept above the first of these, and no other but a zero may fall below the second. So no term of a
/// step underflows.
const LOW: f64 = 1e-20;
const FAINT: f64 = 1e-120;

pub fn marginals<T: Float, const D: usize>(walk: &Walk<f64>, out: &mut [T]) -> Option<()> {
    let mut scores = Scores::<D, _>::new(walk, exponentiate);
    let (start, transition, end) = scores.fixed()?;
    // Takes a state through some steps, and leaves the state before each, and whether it then meets the transition.
    let mut forward =
        |mut state: [f64; D], steps: Range<usize>, tape: &mut Vec<([f64; D], bool)>| {
            tape.clear();
            for position in steps {
                let moves = scores.moves(position);
                tape.push((state, moves));
                if walk.keeps(position) {
                    let (sums, weights) = (
                        if moves { row_times(&state, &transition) } else { state },
                        scores.weights(position)?,
                    );
                    state = rescaled(from_fn(|at| sums[at] * weights[at]))?;
                }
            }
            Some(state)
        };
    let blocks = (0..walk.steps).step_by(BLOCK).map(|first| first..walk.steps.min(first + BLOCK));
    let (mut state, mut checkpoints, mut tape) = (start, Vec::new(), Vec::new());
    for steps in blocks {
        checkpoints.push((state, steps.clone()));
        state = forward(state, steps, &mut tape)?;
    }

    let transposed: [[f64; D]; D] = from_fn(|row| from_fn(|column| transition[column][row]));
    let mut marginal = rescaled::<D>(from_fn(|at| state[at] * end[at]))?;
    for (state, steps) in checkpoints.into_iter().rev() {
        if steps.end < walk.steps {
            forward(state, steps.clone(), &mut tape).expect("these steps were taken before");
        }
        // A step keeps their sum only to rounding.
        let sum: f64 = marginal.iter().sum();
        marginal = marginal.map(|x| x / sum);
        for (out, (before, moves)) in out.as_chunks_mut::<D>().0[steps].iter_mut().zip(&tape).rev()
        {
            *out = marginal.map(T::from_elem);
            if *moves {
                let inverses = row_times(before, &transition)
                    .map(|sum| if sum > 0.0 { sum.recip() } else { 0.0 });
                let shares = row_times(&from_fn(|at| marginal[at] * inverses[at]), &transposed);
                marginal = from_fn(|at| before[at] * shares[at]);
            }
        }
    }
    Some(())
}

/// Turns scores into probabilities whose largest is 1, unless one lies too deep.
#[inline(always)]
fn exponentiate(scores: &mut [f64]) -> Option<()> {
    let peak = largest(scores);
    let is_near = scores.iter().all(|&x| x - peak >= -DEEPEST || x == f64::NEG_INFINITY);
    scores.iter_mut().for_each(|x| *x = if *x == peak { 1.0 } else { (*x - peak).exp() });
    (is_near && peak.is_finite()).then_some(())
}

/// Scales a state so that its largest entry is in range, unless it is all zeros or has a faint
/// entry.
#[inline(always)]
fn rescaled<const D: usize>(mut state: [f64; D]) -> Option<[f64; D]> {
    let peak = largest(&state);
    if !(LOW..=1.0 / LOW).contains(&peak) {
        let by = (peak > 0.0).then(|| peak.magnitude())?;
        state = state.map(|x| x.shifted(-by));
    }
    state.iter().fold(true, |all, &x| all & ((x >= FAINT) | (x == 0.0))).then_some(state)
}
