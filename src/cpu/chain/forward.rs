//! The results of a batch of chains, which go to different cores.

use burn::tensor::TensorData;
use rayon::prelude::*;

use super::running::Running;
use super::state::State;
use super::walk::Walk;
use super::{Arguments, fold, logs};
use crate::host::float::{Float, narrow};
use crate::request::{Semiring, Yield};

/// The values, as `T`s, and the integers if there are any.
pub fn run<T: Float>(
    arguments: &Arguments,
    (values_shape, integers_shape): (Vec<usize>, Option<Vec<usize>>),
) -> (TensorData, Option<TensorData>) {
    let yielded = match arguments.options.semiring {
        Semiring::Real => real::<T>,
        Semiring::Log | Semiring::MaxPlus => logs::run::<T>,
    };
    let mut values = vec![T::zero(); values_shape.iter().product()];
    let share = values.len() / arguments.chains();
    let slots = values.par_chunks_mut(share).enumerate();
    let integers = match integers_shape {
        None => {
            slots.for_each(|(chain, out)| yielded(arguments, chain, out, &mut []));
            None
        }
        Some(shape) => {
            let mut integers = vec![0; shape.iter().product()];
            let share = integers.len() / arguments.chains();
            let slots = slots.zip(integers.par_chunks_mut(share));
            slots.for_each(|((chain, out), integers)| yielded(arguments, chain, out, integers));
            Some(TensorData::new(integers, shape))
        }
    };
    (TensorData::new(values, values_shape), integers)
}

/// Writes one real chain's values, and its stored exponents if it is scaled.
fn real<T: Float>(arguments: &Arguments, chain: usize, out: &mut [T], halves: &mut [i32]) {
    match arguments.options.result {
        Yield::Every => every::<Running<T>, T>(arguments, chain, out),
        Yield::Last => {
            let state = last::<Running<T>>(arguments, chain);
            for (out, (row, exponent)) in out.chunks_exact_mut(state.size()).zip(state.iter()) {
                let shift = narrow(exponent);
                out.iter_mut().zip(row).for_each(|(out, x)| *out = x.shifted(shift));
            }
        }
        Yield::Scaled => {
            let state = last::<Running<T>>(arguments, chain);
            out.copy_from_slice(&state.values);
            halves.iter_mut().zip(state.stored_exponents()).for_each(|(out, half)| *out = half);
        }
        Yield::Marginals | Yield::Path => unreachable!("real chains have neither"),
    }
}

/// A chain's final state.
pub fn last<S: State>(arguments: &Arguments, chain: usize) -> S::Product {
    let mut walk = Walk::new(arguments, chain);
    if arguments.start.is_none() {
        return fold::product::<S>(&walk);
    }
    let mut state: S = walk.initial();
    walk.traverse(&mut state, 0..walk.steps);
    state.into_product()
}

/// Writes a chain's state after the visit to each position.
pub fn every<S: State, T: Float>(arguments: &Arguments, chain: usize, out: &mut [T]) {
    let walk = Walk::new(arguments, chain);
    let (steps, width) = (walk.steps, arguments.rows() * arguments.options.size);
    let (used, unused) = out.split_at_mut(steps * width);

    // The positions past the length are visited either before every step or after them all.
    let before = arguments.options.reversed || steps == 0;
    let initial: S = walk.initial();
    if before {
        unused.chunks_exact_mut(width).for_each(|out| initial.write(out));
    }
    // Cutting a scan in time doubles its arithmetic, so only a lone chain of matrices is cut.
    if arguments.start.is_none() && arguments.chains() == 1 {
        scan_in_runs(&walk, initial, used);
    } else {
        scan(walk, initial, 0, used);
    }
    if !before {
        let last = &used[used.len() - width..];
        unused.chunks_exact_mut(width).for_each(|out| out.copy_from_slice(last));
    }
}

/// Takes steps from `first` on, until `out`, which spans just their positions, is full.
fn scan<S: State, T: Float>(mut walk: Walk<S::Entry>, mut state: S, first: usize, out: &mut [T]) {
    let width = state.parts().0.len();
    let count = out.len() / width;
    for taken in 0..count {
        walk.advance(&mut state, first + taken, |_| ());
        let slot = if walk.options.reversed { count - 1 - taken } else { taken };
        state.write(&mut out[slot * width..][..width]);
    }
}

/// [`scan`] of a whole chain of matrices, with each run on a core of its own.
fn scan_in_runs<S: State, T: Float>(walk: &Walk<S::Entry>, initial: S, out: &mut [T]) {
    // Even, so that a factor and its inverse beside it meet first.
    let run = fold::run_length(walk).next_multiple_of(2);
    let span = run * walk.options.size.pow(2);
    let pieces: Vec<_> = if walk.options.reversed {
        out.rchunks_mut(span).collect()
    } else {
        out.chunks_mut(span).collect()
    };
    let later = fold::boundaries::<S>(walk, run).into_iter();
    let later = later.map(|rows| S::resume(rows, walk.options));
    let states: Vec<_> = [initial].into_iter().chain(later).collect();
    let runs = states.into_par_iter().zip(pieces).enumerate();
    runs.for_each(|(number, (state, out))| scan(walk.clone(), state, number * run, out));
}
