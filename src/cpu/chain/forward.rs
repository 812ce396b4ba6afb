//! The results of a batch of chains, which go to different cores.
//!
//! A vector takes the plain loop, `y = y·M` at each step. The prefixes of a lone chain of matrices
//! are a reduce-then-scan: the runs' products give the state before each run, and then all runs are
//! scanned at once.

use burn::tensor::TensorData;
use burn_chain_ops::{Outputs, Semiring, Yield, exponent};
use rayon::prelude::*;

use super::logs::{LogState, marginals, path};
use super::real::RealState;
use super::state::State;
use super::walk::Walk;
use super::{HostSpec, fold};
use crate::types::host::{Float, narrow};

/// A whole number that is this large does not go in a stored exponent, but stays in the value.
const UNSTORED: f64 = (1u64 << 56) as f64;

/// The results, whose values are `T`s.
pub fn run<T: Float>(spec: &HostSpec) -> Outputs<TensorData> {
    let (shapes, chains) = (spec.shapes(), spec.options.chains());
    let mut values = vec![T::zero(); shapes.values.iter().product()];
    // A result has exponents or a path, or neither, and never both.
    let ints = shapes.exponents.as_ref().or(shapes.path.as_ref());
    let mut ints = vec![0; ints.map_or(0, |shape| shape.iter().product())];
    let (values_each, ints_each) = (values.len() / chains, ints.len() / chains);
    let outs = values.par_chunks_mut(values_each).enumerate();
    if ints.is_empty() {
        outs.for_each(|(chain, out)| one_chain(spec, chain, out, &mut []));
    } else {
        let outs = outs.zip(ints.par_chunks_mut(ints_each));
        outs.for_each(|((chain, out), ints)| one_chain(spec, chain, out, ints));
    }
    let ints = |shape| TensorData::new(std::mem::take(&mut ints), shape);
    shapes.map(|shape| TensorData::new(values, shape), ints)
}

/// Writes one chain's values, and its stored exponents or its path if it has either.
fn one_chain<T: Float>(spec: &HostSpec, chain: usize, out: &mut [T], ints: &mut [i32]) {
    let options = &spec.options;
    let logs = || LogState::resume(last::<LogState>(spec, chain), options);
    let total = || logs().total(Walk::new(spec, chain).end(), options.semiring);
    match (options.semiring, options.result) {
        (Semiring::Real, Yield::Every) => every::<RealState<T>, T>(spec, chain, out),
        (Semiring::Real, Yield::Last) => {
            let state = last::<RealState<T>>(spec, chain);
            for (out, (row, exponent)) in out.chunks_exact_mut(state.size()).zip(state.iter()) {
                let shift = narrow(exponent);
                out.iter_mut().zip(row).for_each(|(out, x)| *out = x.shifted(shift));
            }
        }
        (Semiring::Real, Yield::Scaled) => {
            let state = last::<RealState<T>>(spec, chain);
            out.copy_from_slice(&state.values);
            ints.iter_mut().zip(state.stored_exponents()).for_each(|(out, half)| *out = half);
        }
        (Semiring::Real, Yield::Marginals | Yield::Path) => {
            unreachable!("real chains have neither")
        }
        (_, Yield::Every) => every::<LogState, T>(spec, chain, out),
        (_, Yield::Last) if spec.end.is_none() => logs().write(out),
        (_, Yield::Last) => {
            let (whole, rest) = total();
            out[0] = T::from_elem(whole + rest);
        }
        (_, Yield::Scaled) => {
            let (whole, rest) = total();
            let (whole, rest) =
                if whole.abs() < UNSTORED { (whole, rest) } else { (0.0, whole + rest) };
            out[0] = T::from_elem(rest);
            ints.copy_from_slice(&exponent::split(Some(whole as i64)));
        }
        (_, Yield::Marginals) => marginals(spec, chain, out),
        (_, Yield::Path) => out[0] = T::from_elem(path(spec, chain, ints)),
    }
}

/// A chain's final state.
fn last<S: State>(spec: &HostSpec, chain: usize) -> S::Product {
    let mut walk = Walk::new(spec, chain);
    if spec.start.is_none() && walk.steps > 0 {
        return fold::product::<S>(&walk, 0..walk.steps);
    }
    let mut state: S = walk.initial();
    walk.traverse(&mut state, 0..walk.steps);
    state.into_product()
}

/// Writes a chain's state after the step at each position.
fn every<S: State, T: Float>(spec: &HostSpec, chain: usize, out: &mut [T]) {
    let walk = Walk::new(spec, chain);
    let (steps, width) = (walk.steps, spec.rows() * spec.options.size);
    let (used, unused) = out.split_at_mut(steps * width);

    // The positions past the length come either before every step or after them all.
    let before = spec.options.reversed || steps == 0;
    let initial: S = walk.initial();
    if before {
        unused.chunks_exact_mut(width).for_each(|out| initial.write(out));
    }
    // Cutting a scan in time doubles its arithmetic, so only a lone chain of matrices is cut.
    if spec.start.is_none() && spec.options.chains() == 1 {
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
