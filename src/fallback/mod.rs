//! The op in ordinary burn ops, for `Dispatch`, which hides its tensors, and for burn's own
//! autodiff. It is frozen: it refuses what was added to the op after it, so that nothing is written
//! three times.
//!
//! Every tensor here has the axes `[chains, positions, rows, 1, entries]`. The spare axis is where
//! the terms of a sum lie, so a product needs no change of rank.
//!
//! `Dispatch` panics when tensors with and without autodiff meet, or with different checkpointing.
//! So every tensor is made on a float's device, and no float is cast from an integer.

mod batch;
pub mod dot;
mod exponent;
mod logs;
mod rows;
mod source;
mod state;
mod steps;
mod table;
mod walk;

use burn::tensor::backend::Backend;
use burn::tensor::{Float, Int, Tensor, TensorMetadata};
use burn_chain_ops::{Factors, Outputs, Semiring, Yield};

use crate::op::{Results, Spec, values_dtype};
use crate::types::{ChainError, Result};
use rows::RealRows;
use source::Source;
use state::TensorRows;

const CHAINS: usize = 0;
const POSITIONS: usize = 1;
const ROWS: usize = 2;
const TERMS: usize = 3;
const ENTRIES: usize = 4;

/// The most entries in a temporary tensor, unless one position of the batch needs more.
const SCRATCH: usize = 1 << 22;

/// The results, before they have their shapes.
type Unshaped<B> = Outputs<Tensor<B, 5>, Tensor<B, 5, Int>>;

/// Runs a batch of chains on its tensors' own device.
pub fn run<B: Backend>(spec: Spec<B>) -> Result<Results<B>> {
    if let Factors::Scaled { mantissas, .. } = &spec.factors {
        let expected = "plain matrices, since this backend takes no scaled ones".to_owned();
        return Err(ChainError::Shape {
            argument: "factors",
            found: mantissas.shape().to_vec(),
            expected,
        });
    }
    let (shapes, dtype) = (spec.shapes(), values_dtype(&spec));
    let results = match spec.options.semiring {
        Semiring::Real => real::<B>(spec),
        Semiring::Log | Semiring::MaxPlus => logs::run::<B>(spec),
    };
    let values = results.values.cast(dtype).into_primitive();
    let shaped = |(ints, shape): (Tensor<B, 5, Int>, _)| {
        batch::reshape::<B, Int>(ints.into_primitive(), shape)
    };
    Ok(Outputs {
        values: batch::reshape::<B, Float>(values, shapes.values).tensor(),
        exponents: results.exponents.zip(shapes.exponents).map(shaped),
        path: results.path.zip(shapes.path).map(shaped),
    })
}

fn real<B: Backend>(spec: Spec<B>) -> Unshaped<B> {
    let (result, dtype) = (spec.options.result, values_dtype(&spec));
    let source = Source::<B>::new(spec);
    match result {
        Yield::Every => plain(source.every::<RealRows<B>>(dtype)),
        Yield::Last => plain(source.last::<RealRows<B>>().plain()),
        Yield::Scaled => source.last::<RealRows<B>>().stored(),
        Yield::Marginals | Yield::Path => unreachable!("real chains have neither"),
    }
}

fn plain<B: Backend>(values: Tensor<B, 5>) -> Unshaped<B> {
    Outputs { values, exponents: None, path: None }
}
