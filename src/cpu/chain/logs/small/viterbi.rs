//! Viterbi's algorithm. The back-pointers of a step fit one integer, so they wait in the path's own place.

use std::array::from_fn;

use super::{Scores, largest};
use crate::cpu::chain::logs::rows::{NEAR, is_far};
use crate::cpu::chain::walk::Walk;
use crate::types::host::Float;

/// The bits of one back-pointer.
const BITS: usize = 3;

pub fn path<T: Float, const D: usize>(walk: &Walk<f64>, out: &mut [i32]) -> Option<f64> {
    let mut scores = Scores::<D, _>::new(walk, |_: &mut [f64]| Some(()));
    let (mut state, transition, end) = scores.fixed()?;
    let mut offset = 0.0;
    settle::<T, D>(&mut state, &mut offset)?;
    for (position, out) in out[1..].iter_mut().enumerate() {
        let mut pointers = from_fn(|column| column);
        if scores.moves(position) {
            let best: [_; D] = from_fn(|column| {
                first_largest::<D>(from_fn(|row| state[row] + transition[row][column]))
            });
            (state, pointers) = (best.map(|best| best.0), best.map(|best| best.1));
            settle::<T, D>(&mut state, &mut offset)?;
        }
        if walk.keeps(position) {
            let weights = scores.weights(position)?;
            state = from_fn(|at| state[at] + weights[at]);
            settle::<T, D>(&mut state, &mut offset)?;
        }
        *out = pointers.iter().rev().fold(0, |all, &pointer| all << BITS | pointer as i32);
    }

    let (score, mut best) = first_largest::<D>(from_fn(|at| state[at] + end[at]));
    for out in out[1..].iter_mut().rev() {
        let pointers = std::mem::replace(out, best as i32) as usize;
        best = (pointers >> (BITS * best)) % (1 << BITS);
    }
    out[0] = best as i32;
    // The end's sums are rounded beside the offset too.
    (score.is_finite() && !is_far::<T>(score, offset + score)).then_some(offset + score)
}

/// The largest term, and the number of the first that has it.
#[inline(always)]
fn first_largest<const D: usize>(terms: [f64; D]) -> (f64, usize) {
    let best = largest(&terms);
    (best, (0..D).rev().fold(0, |first, at| if terms[at] == best { at } else { first }))
}

/// Moves the whole part of a state's largest entry into its offset, once that entry has drifted from zero. It fails if the state
/// is all −∞, or has an entry that is [far](crate::cpu::chain::logs::rows).
#[inline(always)]
fn settle<T: Float, const D: usize>(state: &mut [f64; D], offset: &mut f64) -> Option<()> {
    let peak = largest(state);
    let whole = if peak.abs() > NEAR { peak.is_finite().then(|| peak.round())? } else { 0.0 };
    if *offset + whole > 0.0 && state.iter().any(|&x| is_far::<T>(x - whole, x + *offset)) {
        return None;
    }
    if whole != 0.0 {
        (*state, *offset) = (state.map(|x| x - whole), *offset + whole);
    }
    Some(())
}
