//! The results of a batch of chains, which go to different cores.

use burn::tensor::TensorData;
use rayon::prelude::*;

use super::running::Running;
use super::walk::Walk;
use super::{Arguments, fold};
use crate::host::Rows;
use crate::host::float::{Float, narrow};
use crate::host::matmul::for_size;
use crate::request::Yield;

/// The values, in the type that they were computed in, and the stored exponents if they are scaled.
pub fn run<T: Float>(
    arguments: &Arguments,
    (values_shape, exponents_shape): (Vec<usize>, Option<Vec<usize>>),
) -> (TensorData, Option<TensorData>) {
    let mut values = vec![T::zero(); values_shape.iter().product()];
    let share = values.len() / arguments.chains();
    let slots = values.par_chunks_mut(share).enumerate();
    let mut exponents = None;
    match arguments.options.result {
        Yield::Every => slots.for_each(|(chain, out)| every(arguments, chain, out)),
        Yield::Last => slots.for_each(|(chain, out)| {
            let state = last::<T>(arguments, chain);
            for (out, (row, exponent)) in out.chunks_exact_mut(state.size()).zip(state.iter()) {
                let shift = narrow(exponent);
                out.iter_mut().zip(row).for_each(|(out, x)| *out = x.shifted(shift));
            }
        }),
        Yield::Marginals | Yield::Path => unreachable!("real chains have neither"),
        Yield::Scaled => {
            let exponents_shape = exponents_shape.expect("a scaled outcome has exponents");
            let mut stored = vec![0; exponents_shape.iter().product()];
            let halves = stored.par_chunks_mut(2 * arguments.rows());
            slots.zip(halves).for_each(|((chain, out), halves)| {
                let state = last::<T>(arguments, chain);
                out.copy_from_slice(&state.values);
                halves.iter_mut().zip(state.stored_exponents()).for_each(|(out, half)| *out = half);
            });
            exponents = Some(TensorData::new(stored, exponents_shape));
        }
    }
    (TensorData::new(values, values_shape), exponents)
}

/// A chain's final state.
fn last<T: Float>(arguments: &Arguments, chain: usize) -> Rows<T> {
    let mut walk = Walk::new(arguments, chain);
    if arguments.start.is_none() {
        return fold::product(&walk);
    }
    let mut state = walk.initial();
    walk.traverse(&mut state, 0..walk.steps);
    state.into_rows()
}

/// Writes a chain's state after the visit to each position.
fn every<T: Float>(arguments: &Arguments, chain: usize, out: &mut [T]) {
    let walk = Walk::new(arguments, chain);
    let (steps, width) = (walk.steps, arguments.rows() * arguments.options.size);
    let (used, unused) = out.split_at_mut(steps * width);

    // The positions past the length are visited either before every step or after them all.
    let before = arguments.options.reversed || steps == 0;
    let initial = walk.initial();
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
fn scan<T: Float>(mut walk: Walk<T>, mut state: Running<T>, first: usize, out: &mut [T]) {
    let width = state.values.len();
    let count = out.len() / width;
    for taken in 0..count {
        walk.advance(&mut state, first + taken, |_| ());
        let slot = if walk.options.reversed { count - 1 - taken } else { taken };
        state.write(&mut out[slot * width..][..width]);
    }
}

/// [`scan`] of a whole chain of matrices, with each run on a core of its own.
fn scan_in_runs<T: Float>(walk: &Walk<T>, initial: Running<T>, out: &mut [T]) {
    // Even, so that a factor and its inverse beside it meet first.
    let run = fold::run_length(walk).next_multiple_of(2);
    let span = run * initial.values.len();
    let pieces: Vec<_> = if walk.options.reversed {
        out.rchunks_mut(span).collect()
    } else {
        out.chunks_mut(span).collect()
    };
    let later = fold::boundaries(walk, run).into_iter();
    let resume =
        |rows: Rows<T>| Running::new(rows.values, rows.exponents, for_size(walk.options.size));
    let states: Vec<_> = [initial].into_iter().chain(later.map(resume)).collect();
    let runs = states.into_par_iter().zip(pieces).enumerate();
    runs.for_each(|(number, (state, out))| scan(walk.clone(), state, number * run, out));
}
