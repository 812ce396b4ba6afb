//! The gradients of a batch of chains, which go to different cores a wave at a time.
//!
//! The size of a wave bounds the memory, and changes no bits: each chain's sums start from zero, and
//! join the total in the order of the chains.

use std::ops::Range;

use burn::tensor::TensorData;
use rayon::prelude::*;

use super::adjoint::{self, Upstream};
use super::gradient::{Gradient, Share, Usage};
use super::{Arguments, logs};
use crate::error::Result;
use crate::host::float::Float;
use crate::request::{Floats, Options, Semiring};

/// A wave has as many chains as hold this many terms between them, or else one for each core.
const WAVE_TERMS: usize = 1 << 19;
/// It has fewer than that, down to one, where they would hold more than this: 1 GiB.
const MOST_TERMS: usize = 1 << 27;
const MOST_CHAINS: usize = 1 << 12;

/// The gradients that are wanted, as `T`s.
pub fn run<T: Float>(
    arguments: &Arguments,
    upstream: &Upstream,
    wanted: Floats<bool>,
) -> Result<Floats<Option<TensorData>>> {
    let mut gradients = zeros::<T>(arguments, wanted)?;
    let held = gradients.iter().flatten().map(Gradient::held).sum::<usize>().max(1);
    let wave = (WAVE_TERMS / held).max(rayon::current_num_threads());
    let wave = wave.min(MOST_TERMS / held).clamp(1, MOST_CHAINS);

    let differentiate = match arguments.options.semiring {
        Semiring::Real => adjoint::differentiate::<T>,
        Semiring::Log | Semiring::MaxPlus => logs::differentiate::<T>,
    };
    let chains = arguments.chains();
    for first in (0..chains).step_by(wave) {
        let shares = deal(&mut gradients, first..chains.min(first + wave));
        let finish = |(number, mut shares): (usize, Floats<Option<Share<T>>>)| {
            differentiate(arguments, upstream, first + number, &mut shares);
            shares.map(|share| share?.into_spans())
        };
        let found: Vec<_> = shares.into_par_iter().enumerate().map(finish).collect();
        for (at, gradient) in gradients.iter_mut().enumerate() {
            let Some(gradient) = gradient else { continue };
            let spans: Vec<_> = found.iter().filter_map(|spans| spans[at].as_ref()).collect();
            gradient.absorb(&spans);
        }
    }
    Ok(gradients.map(|gradient| gradient.map(Gradient::into_data)))
}

fn zeros<'a, T: Float>(
    arguments: &Arguments<'a>,
    wanted: Floats<bool>,
) -> Result<Floats<Option<Gradient<'a, T>>>> {
    let Arguments { factors, indices, weights, start, bias, end, options, .. } = arguments;
    let &Options { ref batch, length, size, .. } = *options;
    let (axes, indexed) = (arguments.factor_axes(), indices.is_some());
    let rows = |axes, visits| Usage { axes, width: size, visits, indexed: false };
    let floats = [
        (Some(factors), Usage { axes, width: size * size, visits: length, indexed }),
        (weights.as_ref(), rows(2, length)),
        (start.as_ref(), rows(1, 1)),
        (bias.as_ref(), rows(2, length)),
        (end.as_ref(), rows(1, 1)),
    ];
    let mut gradients = [const { None }; 6];
    for (at, (argument, usage)) in floats.into_iter().enumerate() {
        if let Some(argument) = argument.filter(|_| wanted[at]) {
            gradients[at] = Some(Gradient::new(argument, usage, batch)?);
        }
    }
    Ok(gradients)
}

/// Each chain's share of every gradient.
fn deal<'a, T: Float>(
    gradients: &'a mut Floats<Option<Gradient<T>>>,
    chains: Range<usize>,
) -> Vec<Floats<Option<Share<'a, T>>>> {
    let mut piles = gradients
        .each_mut()
        .map(|gradient| Some(gradient.as_mut()?.shares(chains.clone()).into_iter()));
    chains.map(|_| piles.each_mut().map(|pile| pile.as_mut()?.next())).collect()
}
