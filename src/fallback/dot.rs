//! The product of a list of factors, in ordinary ops.

use core::convert::Infallible;

use burn::tensor::TensorMetadata;
use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn_chain_ops::Semiring;

use super::batch::Batch;
use super::rows::RealRows;
use super::state::TensorRows;
use super::{plain, shaped};
use crate::op::{DotOp, Results};

/// The most products that a zero row's exponent goes through before it is
/// [settled](TensorRows::settled).
const UNSETTLED: usize = 8;

pub fn run<B: Backend>(op: &DotOp, factors: Vec<FloatTensor<B>>) -> Results<B> {
    let shapes = op.shapes();
    let axes = shapes.values.len() - 2;
    let batch = Batch::new(&shapes.values[..axes]);
    let factor = |at: usize| {
        let factor = factors[at].clone();
        let own = [axes, axes + 1].map(|axis| factor.shape()[axis]);
        (RealRows::of(batch.floats::<B>(factor, &own, [1, own[0], 1, own[1]]), Semiring::Real), 0)
    };
    let Ok((rows, _)) = op.bracketing.fold(factor, |(left, early), (right, late), _| {
        let (rows, depth) = (left.times(&right), early.max(late) + 1);
        Ok::<_, Infallible>(if depth < UNSETTLED { (rows, depth) } else { (rows.settled(), 0) })
    });

    let results = match op.scaled {
        true => rows.settled().stored(),
        false => plain(rows.plain().cast(factors[0].dtype())),
    };
    shaped(results, shapes)
}
