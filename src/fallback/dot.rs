//! The product of a list of factors, in ordinary ops.

use core::convert::Infallible;

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{Float, Int, TensorMetadata};
use burn_chain_ops::Outputs;

use super::batch::{Batch, reshape};
use super::plain;
use super::rows::RealRows;
use super::state::TensorRows;
use crate::op::{DotOp, Results};

/// The most products that a zero row's exponent goes through before it is
/// [settled](TensorRows::settled).
const UNSETTLED: usize = 8;

pub fn run<B: Backend>(op: &DotOp, factors: Vec<FloatTensor<B>>) -> Results<B> {
    let Outputs { values: shape, exponents: exponents_shape, .. } = op.shapes();
    let axes = shape.len() - 2;
    let batch = Batch::new(&shape[..axes]);
    let factor = |at: usize| {
        let factor = factors[at].clone();
        let own = [axes, axes + 1].map(|axis| factor.shape()[axis]);
        (RealRows::new(batch.floats::<B>(factor, &own, [1, own[0], 1, own[1]])), 0)
    };
    let Ok((rows, _)) = op.bracketing.fold(factor, |(left, early), (right, late), _| {
        let (rows, depth) = (left.times(&right), early.max(late) + 1);
        Ok::<_, Infallible>(if depth < UNSETTLED { (rows, depth) } else { (rows.settled(), 0) })
    });

    let Outputs { values, exponents, .. } = match op.scaled {
        true => rows.settled().stored(),
        false => plain(rows.plain().cast(factors[0].dtype())),
    };
    let exponents = (exponents.zip(exponents_shape))
        .map(|(pairs, shape)| reshape::<B, Int>(pairs.into_primitive(), shape));
    let values = reshape::<B, Float>(values.into_primitive(), shape).tensor();
    Outputs { values, exponents, path: None }
}
