//! The ops in ordinary burn ops, for where a gradient is tracked and no node can be recorded:
//! `Dispatch`'s own autodiff, and an `Autodiff` inside another. They keep one exponent for a row and
//! check none of their joins, so each call is first [audited](audit), and refused if they get it
//! wrong. They are frozen, so that nothing is written three times.
//!
//! Every tensor here has the axes `[chains, positions, rows, 1, entries]`. The spare axis is where
//! the terms of a sum lie, so a product needs no change of rank.
//!
//! `Dispatch` panics when tensors with and without autodiff meet, or with different checkpointing.
//! So every tensor is made on a float's device, and no float is cast from an integer.

mod audit;
mod batch;
mod chain;
mod dot;
mod exponent;
mod logs;
mod noise;
mod rows;
mod source;
mod state;
mod table;
mod walk;

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{Float, Int, Tensor, TensorData, TensorMetadata};
use burn_chain_ops::{Outputs, Semiring};

use crate::op::{AutodiffChainBackend, ChainBackend, Op, Tensors};
use crate::types::tensor::{fixed, float};
use crate::types::{ChainError, Result};
use batch::reshape;
use noise::Noise;

const CHAINS: usize = 0;
const POSITIONS: usize = 1;
const ROWS: usize = 2;
const TERMS: usize = 3;
const ENTRIES: usize = 4;

/// The most entries in a temporary tensor, unless one position of the batch needs more.
const SCRATCH: usize = 1 << 22;

/// The results, before they have their shapes.
type Unshaped<B> = Outputs<Tensor<B, 5>, Tensor<B, 5, Int>>;

/// A product that can be written in ordinary ops, and audited.
pub trait Ordinary: Op {
    /// [`Op::forward`] in ordinary ops. A scaled result has only its rows.
    fn ordinary<B: Backend>(&self, inputs: Tensors<B>) -> Result<Tensors<B>>;

    /// [`Op::forward`], with other noise on the inputs of each step.
    fn noisy<B: ChainBackend>(&self, inputs: Tensors<B>, noise: &mut Noise) -> Result<Tensors<B>>;

    /// What the call needs that ordinary ops were not written for, if anything.
    fn lacks(&self) -> Option<&'static str> {
        None
    }

    fn outline(&self) -> Outline;
}

/// What an audit needs to know of a product.
pub struct Outline {
    semiring: Semiring,
    scaled: bool,
    /// The multiplications by a factor on the way to a result.
    steps: usize,
    /// The most terms in one of their sums.
    terms: usize,
}

/// Runs an op whose `tracked` inputs have gradients, unless the audit on `A` refuses it.
pub fn run<B: ChainBackend, A: AutodiffChainBackend<Device = B::Device>>(
    op: impl Ordinary,
    inputs: Tensors<B>,
    tracked: &[bool],
) -> Result<Tensors<B>> {
    if let Some(cause) = op.lacks() {
        return Err(ChainError::Unrepairable { cause });
    }
    let copy = inputs.clone().copied::<A>(&B::chain_inner_device(&inputs.floats[0]))?;
    let right = audit::check(&op, copy, tracked)?;
    let mut outputs = op.ordinary(inputs)?;
    // Mantissas stay with their own exponents, which may be one off those of the right ones.
    if !op.outline().scaled {
        outputs.floats[0] = corrected::<B>(outputs.floats[0].clone(), &right);
    }
    Ok(outputs)
}

/// The `right` values, with the gradient of those `found`. One that is not finite is left as it is.
fn corrected<B: Backend>(found: FloatTensor<B>, right: &[f64]) -> FloatTensor<B> {
    let shape = found.shape().to_vec();
    let found = float::<B, 1>(B::float_reshape(found, [right.len()].into()));
    let right = Tensor::from_data(TensorData::from(right), (&found.device(), found.dtype()));
    let constant = fixed(found.clone());
    let finite = constant.clone().abs().lower_elem(f64::INFINITY);
    let values = found.clone().mask_where(finite, right + (found - constant));
    B::float_reshape(values.into_primitive().tensor(), shape.into())
}

fn shaped<B: Backend>(results: Unshaped<B>, shapes: Outputs<Vec<usize>>) -> Tensors<B> {
    let ints =
        |(ints, shape): (Tensor<B, 5, Int>, _)| reshape::<B, Int>(ints.into_primitive(), shape);
    Tensors::of_results(Outputs {
        values: reshape::<B, Float>(results.values.into_primitive(), shapes.values).tensor(),
        exponents: results.exponents.zip(shapes.exponents).map(ints),
        entries: None,
        path: results.path.zip(shapes.path).map(ints),
    })
}
