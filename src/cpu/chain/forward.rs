//! The results of a batch of chains, which go to different cores.
//!
//! A long chain that [forgets](super::forget) is cut into runs that start from a guess. Otherwise a
//! vector takes the plain loop, `y = y·M` at each step, and so do the matrices of a large batch.
//! Other products are cut into [runs](super::fold). The prefixes of a lone chain of matrices are a
//! reduce-then-scan: the runs' products give the state before each run, and then all runs are
//! scanned at once. A chain that [must match its replay](must_match_replay) always takes the loop.

use burn::tensor::TensorData;
use burn_chain_ops::{Outputs, Semiring, Yield, exponent};
use rayon::prelude::*;

use super::forget::{self, Guess};
use super::logs::{LogState, marginals, path};
use super::real::RealState;
use super::state::{Sink, State, Write};
use super::walk::Walk;
use super::{HostSpec, fold};
use crate::cpu::repairs::{Repairs, Tally};
use crate::types::host::number::Number;
use crate::types::host::{Extended, Float, scaled};

/// A whole number that is this large does not go in a stored exponent, but stays in the value.
const UNSTORED: f64 = (1u64 << 56) as f64;

/// How a scan writes its states.
struct Writer<S: State, O> {
    write: Write<S, O>,
    /// There is one only if the result holds the states' plain values.
    sink: Option<ToSink<S, O>>,
}

/// Offers a result to an [unrolled](State::unrolled) loop.
type ToSink<S, O> = fn(&mut [O]) -> Sink<S>;

impl<S: State, O> Writer<S, O> {
    fn of(write: Write<S, O>) -> Self {
        Self { write, sink: None }
    }
}

/// The results, whose values are `T`s.
pub fn run<T: Float>(spec: &HostSpec) -> Outputs<TensorData> {
    let shapes = spec.shapes();
    let count = |shape: &Vec<usize>| shape.iter().product();
    if shapes.entries.is_some() {
        let mut numbers = vec![Number::new(T::zero(), 0); count(&shapes.values)];
        each_chain(spec, &mut numbers, &mut [], scaled_states);
        let entries = Extended::from_numbers(numbers.into_iter(), spec.options.size);
        return scaled::outputs(entries, shapes.values);
    }
    let mut values = vec![T::zero(); count(&shapes.values)];
    // Any other result has exponents or a path, or neither, and never both.
    let mut ints = vec![0; shapes.exponents.as_ref().or(shapes.path.as_ref()).map_or(0, count)];
    each_chain(spec, &mut values, &mut ints, one_chain);
    shapes.map(
        |shape| TensorData::new(std::mem::take(&mut values), shape),
        |shape| TensorData::new(std::mem::take(&mut ints), shape),
    )
}

/// Has `fill` write each chain's share of the values, and of the integers if there are any.
fn each_chain<O: Send>(
    spec: &HostSpec,
    values: &mut [O],
    ints: &mut [i32],
    fill: fn(&HostSpec, usize, &mut [O], &mut [i32]) -> Repairs,
) {
    let (chains, tally) = (spec.options.chains(), Tally::default());
    let outs = values.par_chunks_mut(values.len() / chains).enumerate();
    if ints.is_empty() {
        outs.for_each(|(chain, out)| tally.count(fill(spec, chain, out, &mut [])));
    } else {
        let outs = outs.zip(ints.par_chunks_mut(ints.len() / chains));
        outs.for_each(|((chain, out), ints)| tally.count(fill(spec, chain, out, ints)));
    }
    tally.log(chains);
}

/// Writes each entry of a real chain's last state, or of every state, with an exponent of its own.
fn scaled_states<T: Float>(
    spec: &HostSpec,
    chain: usize,
    out: &mut [Number<T>],
    _: &mut [i32],
) -> Repairs {
    if spec.options.result.is_scan() {
        return every(spec, chain, out, &Writer::of(RealState::write_numbers));
    }
    let (state, repairs) = last::<RealState<T>>(spec, chain);
    state.write_numbers(out);
    repairs
}

/// Writes any other result of one chain: its values, and its stored exponents or its path.
fn one_chain<T: Float>(spec: &HostSpec, chain: usize, out: &mut [T], ints: &mut [i32]) -> Repairs {
    match (spec.options.semiring, spec.options.result) {
        (Semiring::Real, Yield::Every) => {
            let writer =
                Writer { write: RealState::<T>::write, sink: Some(|out| Sink::Results(out)) };
            every(spec, chain, out, &writer)
        }
        (Semiring::Real, Yield::Last) => write_last::<RealState<T>, T>(spec, chain, out),
        (Semiring::Real, _) => unreachable!("real chains have no marginals and no paths"),
        (_, Yield::Every) => every(spec, chain, out, &Writer::of(LogState::<T>::write)),
        (_, Yield::Filtered) => every(spec, chain, out, &Writer::of(LogState::write_probabilities)),
        (_, Yield::EveryScaled) => unreachable!("only real states are scaled"),
        (_, Yield::Last) if spec.end.is_none() => write_last::<LogState<T>, T>(spec, chain, out),
        (_, result @ (Yield::Last | Yield::Scaled)) => {
            let (state, repairs) = last::<LogState<T>>(spec, chain);
            let (whole, rest) = state.total(Walk::new(spec, chain).end());
            let stored = result == Yield::Scaled && whole.abs() < UNSTORED;
            let (whole, rest) = if stored { (whole, rest) } else { (0.0, whole + rest) };
            out[0] = T::from_elem(rest);
            if result == Yield::Scaled {
                ints.copy_from_slice(&exponent::split(Some(whole as i64)));
            }
            repairs
        }
        (_, Yield::Marginals) => marginals(spec, chain, out),
        (_, Yield::Path) => path(spec, chain, &mut out[0], ints),
    }
}

/// Whether a chain's results must be the very states that its backward pass will
/// [replay](super::replay), which are the plain loop's.
///
/// A factor's gradient multiplies a replayed state by an adjoint, and the loss makes that adjoint of
/// the results: for `ln |P|` it is `1 / P`. Where a chain amplifies its rounding errors, those of the
/// state and of `P` are alike, and cancel. Any other `P`, however accurate, would leave them in the
/// gradient. The backward pass takes each chain in order three times, so once more costs little.
///
/// A chain with no negative number amplifies nothing. Only a long one is worth searching for them.
fn must_match_replay<T: Float>(walk: &Walk<T>) -> bool {
    let is_unsigned = || forget::is_long(walk) && walk.all(|x| x >= T::zero());
    walk.options.must_match_replay() && !is_unsigned()
}

/// A chain's final state.
fn last<S: Guess>(spec: &HostSpec, chain: usize) -> (S, Repairs) {
    let mut walk = Walk::new(spec, chain);
    let steps = walk.steps;
    if !must_match_replay(&walk) {
        if let Some(last) = S::quick_last(&walk) {
            return last;
        }
        if spec.start.is_none() && steps > 0 {
            return fold::product(&mut walk, steps);
        }
    }
    let mut state: S = walk.initial();
    walk.traverse(&mut state, 0..steps);
    let repairs = state.repairs();
    (state, repairs)
}

fn write_last<S: Guess, T: Float>(spec: &HostSpec, chain: usize, out: &mut [T]) -> Repairs {
    let (state, repairs) = last::<S>(spec, chain);
    state.write(out);
    repairs
}

/// Writes a chain's state after the step at each position.
fn every<S: Guess, O: Copy + Send>(
    spec: &HostSpec,
    chain: usize,
    out: &mut [O],
    writer: &Writer<S, O>,
) -> Repairs {
    let walk = Walk::new(spec, chain);
    let (steps, width) = (walk.steps, walk.rows * spec.options.size);
    let (used, unused) = out.split_at_mut(steps * width);

    // The positions past the length come either before every step or after them all.
    let before = spec.options.reversed || steps == 0;
    let initial: S = walk.initial();
    if before {
        unused.chunks_exact_mut(width).for_each(|out| (writer.write)(&initial, out));
    }
    // Cutting a scan in time doubles its arithmetic, so matrices are cut only in a lone chain.
    let repairs = match (spec.start.is_some(), spec.options.chains()) {
        _ if must_match_replay(&walk) => scan(walk, initial, 0, used, writer),
        (true, _) => forget::states(&walk, used, writer.write)
            .unwrap_or_else(|| scan(walk, initial, 0, used, writer)),
        (false, 1) => scan_in_runs(walk, initial, used, writer),
        (false, _) => scan(walk, initial, 0, used, writer),
    };
    if !before {
        let last = &used[used.len() - width..];
        unused.chunks_exact_mut(width).for_each(|out| out.copy_from_slice(last));
    }
    repairs
}

/// Takes steps from `first` on, until `out`, which spans just their positions, is full.
fn scan<S: State, O>(
    mut walk: Walk<S::Entry>,
    mut state: S,
    first: usize,
    mut out: &mut [O],
    writer: &Writer<S, O>,
) -> Repairs {
    let (width, reversed) = (walk.rows * walk.options.size, walk.options.reversed);
    // An unrolled loop writes every row, and a complex result has only half of them.
    let sink = writer.sink.filter(|_| width == state.entries());
    let mut steps = first..first + out.len() / width;
    loop {
        let taken = sink.map_or(0, |sink| state.unrolled(&walk, steps.clone(), sink(out)));
        let Some(step) = steps.nth(taken) else { break };
        walk.advance(&mut state, step, |_| ());
        // What is left of `out` spans the positions of the steps that are left.
        let left = steps.len() * width;
        let slot = if reversed { left } else { taken * width };
        (writer.write)(&state, &mut out[slot..][..width]);
        out = if reversed { &mut out[..left] } else { &mut out[slot + width..] };
    }
    state.repairs()
}

/// [`scan`] of a whole chain of matrices, with each run on a core of its own.
fn scan_in_runs<S: State, O: Send>(
    walk: Walk<S::Entry>,
    initial: S,
    out: &mut [O],
    writer: &Writer<S, O>,
) -> Repairs {
    let runs = fold::runs(&walk, walk.steps);
    // The second run could not begin until the first had been folded.
    if runs.len() <= 2 {
        return scan(walk, initial, 0, out, writer);
    }
    let span = runs[0].len() * walk.rows * walk.options.size;
    let pieces: Vec<_> = if walk.options.reversed {
        out.rchunks_mut(span).collect()
    } else {
        out.chunks_mut(span).collect()
    };
    let (ends, repairs) = S::after_runs(&walk, &runs[..runs.len() - 1]);
    let later = ends.par_iter().map(|end| S::resume(end, walk.options));
    let states = rayon::iter::once(initial).chain(later);
    let scans = states.zip(pieces).zip(runs);
    let scans = scans.map(|((state, out), run)| scan(walk.clone(), state, run.start, out, writer));
    scans.reduce(Repairs::default, |a, b| a | b) | repairs
}
