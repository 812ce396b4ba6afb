//! The product of a list of factors, in ordinary ops.

use core::convert::Infallible;

use burn::tensor::backend::Backend;
use burn::tensor::{Float, Int, TensorMetadata};

use super::batch::{Batch, reshape};
use super::rows::Rows;
use super::state::State;
use crate::multi_dot::Dot;
use crate::request::Outcome;

/// The most products that a zero row's exponent goes through before it is [settled](State::settled).
const UNSETTLED: usize = 8;

pub fn run<B: Backend>(dot: Dot<B>) -> Outcome<B> {
    let (shape, exponents_shape) = dot.shapes();
    let axes = shape.len() - 2;
    let batch = Batch::new(&shape[..axes]);
    let factor = |at: usize| {
        let factor = dot.factors[at].clone();
        let own = [axes, axes + 1].map(|axis| factor.shape()[axis]);
        (Rows::new(batch.floats::<B>(factor, &own, [1, own[0], 1, own[1]])), 0)
    };
    let Ok((rows, _)) = dot.bracketing.fold(factor, |(left, early), (right, late), _| {
        let (rows, depth) = (left.times(&right), early.max(late) + 1);
        Ok::<_, Infallible>(if depth < UNSETTLED { (rows, depth) } else { (rows.settled(), 0) })
    });

    let (values, integers) = match exponents_shape {
        None => (rows.plain().cast(dot.dtype()), None),
        Some(exponents_shape) => {
            let (values, stored) = rows.settled().stored();
            (values, Some(reshape::<B, Int>(stored.into_primitive(), exponents_shape)))
        }
    };
    Outcome { values: reshape::<B, Float>(values.into_primitive(), shape).tensor(), integers }
}
