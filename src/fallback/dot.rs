//! The product of a list of factors, in ordinary ops.

use core::convert::Infallible;

use burn::tensor::TensorMetadata;
use burn::tensor::backend::Backend;
use burn_chain_ops::{Outputs, Semiring};

use super::batch::Batch;
use super::rows::RealRows;
use super::state::TensorRows;
use super::{Noise, Ordinary, Outline, shaped};
use crate::op::{ChainBackend, DotOp, Tensors};
use crate::types::Result;

/// The most products that a zero row's exponent goes through before it is
/// [settled](TensorRows::settled).
const UNSETTLED: usize = 8;

impl Ordinary for DotOp {
    fn ordinary<B: Backend>(&self, inputs: Tensors<B>) -> Result<Tensors<B>> {
        let (factors, shapes) = (inputs.floats, self.shapes());
        let axes = shapes.values.len() - 2;
        let batch = Batch::new(&shapes.values[..axes]);
        let factor = |at: usize| {
            let factor = factors[at].clone();
            let own = [axes, axes + 1].map(|axis| factor.shape()[axis]);
            let rows = batch.floats::<B>(factor, &own, [1, own[0], 1, own[1]]);
            (RealRows::of(rows, Semiring::Real), 0)
        };
        let Ok((rows, _)) = self.bracketing.fold(factor, |(left, early), (right, late), _| {
            let (rows, depth) = (left.times(&right), early.max(late) + 1);
            Ok::<_, Infallible>(if depth < UNSETTLED { (rows, depth) } else { (rows.settled(), 0) })
        });

        let results = match self.scaled {
            true => rows.settled().stored(),
            false => Outputs::plain(rows.plain().cast(factors[0].dtype())),
        };
        Ok(shaped(results, shapes))
    }

    fn noisy<B: ChainBackend>(&self, inputs: Tensors<B>, noise: &mut Noise) -> Result<Tensors<B>> {
        let factors = inputs.floats.into_iter().map(|factor| noise.add::<B>(factor));
        B::chain_dot(self, factors.collect()).map(Tensors::of_results)
    }

    fn outline(&self) -> Outline {
        // The shapes are those of the factors, and of one product fewer.
        let shapes = self.bracketing.shapes();
        let terms = shapes.iter().map(|shape| shape[shape.len() - 1]).fold(1, usize::max);
        let steps = shapes.len().div_ceil(2);
        Outline { semiring: Semiring::Real, scaled: self.scaled, steps, terms }
    }
}
