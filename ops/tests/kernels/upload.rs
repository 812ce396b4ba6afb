//! Puts a [`Case`] on the device.

use burn_chain_ops::{Chains, Engine, Job, Scalar, Semiring, View};
use cubecl::prelude::*;

use crate::reference::{Case, Source};
use crate::support::{indices, upload};

pub fn floats<R: Runtime>(engine: &Engine<R>, values: &[f64], shape: &[usize]) -> View<Scalar> {
    View::dense(upload(engine, values, Scalar::F32), shape, Scalar::F32)
}

/// As CUDA stores a tensor: each row takes a power of two of places. The gaps hold NaN.
pub fn padded<R: Runtime>(engine: &Engine<R>, values: &[f64], shape: &[usize]) -> View<Scalar> {
    let (&width, outer) = shape.split_last().unwrap();
    let pitch = width.next_power_of_two();
    let row = |row: &[f64]| [row, &vec![f64::NAN; pitch - width]].concat();
    let buffer: Vec<_> = values.chunks(width).flat_map(row).collect();
    let strides = (1..=outer.len()).map(|axis| pitch * outer[axis..].iter().product::<usize>());
    let strides: Vec<_> = strides.chain([1]).collect();
    View::new(upload(engine, &buffer, Scalar::F32), shape, &strides, Scalar::F32)
}

/// Logarithms have padded rows, which no other test gives them on a software adapter.
pub fn on_device<R: Runtime>(engine: &Engine<R>, case: &Case, semiring: Semiring) -> (Chains, Job) {
    let Case { batch, length, size, floats: [factors, weights, starts, biases], .. } = case;
    let ([members, owners], length, size) = (*batch, *length, *size);
    let floats = if semiring == Semiring::Real { floats } else { padded };
    let rows = |values: &[f64]| floats(engine, values, &[members, owners, length, size]);
    let stored =
        || floats(engine, factors, &[owners, factors.len() / (owners * size * size), size, size]);
    let mut chains = match case.source {
        Source::Stack | Source::Repeated => Chains::new(stored(), None, batch).repeated(length),
        Source::Table => Chains::new(
            stored(),
            Some(indices(engine, &case.indices, &[members, owners, length])),
            batch,
        ),
        Source::Markov => {
            Chains::markov(floats(engine, factors, &[owners, size, size]), rows(weights), batch)
        }
    };
    chains = chains.in_semiring(semiring);
    if let Some(lengths) = &case.lengths {
        chains = chains.with_lengths(indices(engine, lengths, batch));
    }
    chains = if case.transposed { chains.transposed() } else { chains };
    chains = if case.reversed { chains.reversed() } else { chains };
    if starts.is_empty() {
        return (chains.clone(), Job::new(chains, case.result));
    }
    let (start, bias) =
        (floats(engine, starts, &[members, 1, size]), (!biases.is_empty()).then(|| rows(biases)));
    (chains.clone(), Job::vectors(chains, start, bias, case.result))
}
