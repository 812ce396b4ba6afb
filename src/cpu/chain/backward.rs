//! The gradients of a batch of chains, which go to different cores a wave at a time.
//!
//! The size of a wave bounds the memory, and changes no bits: each chain's sums start from zero, and
//! join the total in the order of the chains.

use burn::tensor::TensorData;
use burn_chain_ops::{Factors, Grads, Options, Semiring, Upstream};
use rayon::prelude::*;

use super::gradient::{Contributions, Gradient, Usage};
use super::walk::matrix_axes;
use super::{HostSpec, logs, real};
use crate::cpu::Strided;
use crate::cpu::repairs::Tally;
use crate::types::Result;
use crate::types::host::Float;

/// A wave has as many chains as hold this many terms between them, or else one for each core.
const WAVE_TERMS: usize = 1 << 19;
/// A wave has fewer chains, down to one, where they would hold more terms than this: 1 GiB.
const MOST_TERMS: usize = 1 << 27;
const MOST_CHAINS: usize = 1 << 12;

/// The gradients that are wanted, as `T`s.
pub fn run<T: Float>(
    spec: &HostSpec,
    upstream: &Upstream<Strided>,
    wanted: Grads<bool>,
) -> Result<Grads<Option<TensorData>>> {
    let mut gradients = zeros::<T>(spec, wanted)?;
    let held = gradients.as_mut().into_iter().flatten().map(|gradient| gradient.held());
    let held = held.sum::<usize>().max(1);
    let wave = (WAVE_TERMS / held).max(rayon::current_num_threads());
    let wave = wave.min(MOST_TERMS / held).clamp(1, MOST_CHAINS);

    let differentiate = match spec.options.semiring {
        Semiring::Real => real::differentiate::<T>,
        Semiring::Log | Semiring::MaxPlus => logs::differentiate::<T>,
    };
    let (chains, tally) = (spec.options.chains(), Tally::default());
    for first in (0..chains).step_by(wave) {
        let wave = first..chains.min(first + wave);
        let mut lists = (gradients.as_mut())
            .map(|gradient| Some(gradient.as_mut()?.contributions(wave.clone()).into_iter()));
        let empty: Vec<_> =
            wave.map(|_| lists.as_mut().map(|list| list.as_mut()?.next())).collect();
        let fill = |(number, mut own): (usize, Contributions<T>)| {
            tally.count(differentiate(spec, upstream, first + number, &mut own));
            own.map(|contribution| contribution?.into_spans())
        };
        let mut found = Grads::<Vec<_>>::default();
        for spans in empty.into_par_iter().enumerate().map(fill).collect::<Vec<_>>() {
            found.as_mut().zip(spans).map(|(found, spans)| found.extend(spans));
        }
        drop(lists);
        for (gradient, spans) in gradients.as_mut().zip(found) {
            gradient.iter_mut().for_each(|gradient| gradient.add_spans(&spans));
        }
    }
    tally.log(chains);
    Ok(gradients.map(|gradient| gradient.map(Gradient::into_data)))
}

fn zeros<'a, T: Float>(
    spec: &'a HostSpec,
    wanted: Grads<bool>,
) -> Result<Grads<Option<Gradient<'a, T>>>> {
    let &Options { ref batch, length, size, .. } = &spec.options;
    let indexed = matches!(spec.factors, Factors::Table { .. });
    let has_symbols = matches!(spec.factors, Factors::Markov { symbols: Some(_), .. });
    let axes = matrix_axes(&spec.factors);
    let rows = |axes, uses| Usage { axes, width: size, uses, indexed: false };
    let zeros = |(argument, wanted): (Option<&Strided>, bool), usage| {
        let argument = argument.filter(|_| wanted);
        argument.map(|argument| Gradient::new(argument, usage, batch)).transpose()
    };
    let Grads { matrices, weights, start, bias, end, .. } = spec.floats().zip(wanted);
    Ok(Grads {
        matrices: zeros(matrices, Usage { axes, width: size * size, uses: length, indexed })?,
        imaginary: None,
        weights: zeros(weights, Usage { indexed: has_symbols, ..rows(2, length) })?,
        start: zeros(start, rows(1, 1))?,
        bias: zeros(bias, rows(2, length))?,
        end: zeros(end, rows(1, 1))?,
    })
}
