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
mod table;
mod walk;

use burn::tensor::backend::Backend;
use burn::tensor::{DType, Float, Int, Tensor, TensorMetadata};
use burn_chain_ops::{Factors, Outputs, Semiring, Yield};

use crate::op::{Results, Spec, values_dtype};
use crate::types::{ChainError, Result};
use batch::reshape;
use logs::LogRows;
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
    let results = match (spec.options.semiring, spec.options.result) {
        (Semiring::Real, _) => states::<B, RealRows<B>>(spec, dtype),
        (_, Yield::Marginals) => plain(logs::marginals(spec)),
        (_, Yield::Path) => logs::path(spec),
        _ => states::<B, LogRows<B>>(spec, dtype),
    };
    Ok(shaped(Outputs { values: results.values.cast(dtype), ..results }, shapes))
}

/// The results that every semiring has.
fn states<B: Backend, S: TensorRows<Backend = B>>(spec: Spec<B>, dtype: DType) -> Unshaped<B> {
    let result = spec.options.result;
    let source = Source::<B>::new(spec);
    match result {
        Yield::Every => plain(source.every::<S>(dtype)),
        Yield::Last => plain(source.last::<S>().plain()),
        Yield::Scaled => source.last::<S>().stored(),
        Yield::Marginals | Yield::Path => unreachable!("real chains have neither"),
    }
}

fn shaped<B: Backend>(results: Unshaped<B>, shapes: Outputs<Vec<usize>>) -> Results<B> {
    let ints =
        |(ints, shape): (Tensor<B, 5, Int>, _)| reshape::<B, Int>(ints.into_primitive(), shape);
    Outputs {
        values: reshape::<B, Float>(results.values.into_primitive(), shapes.values).tensor(),
        exponents: results.exponents.zip(shapes.exponents).map(ints),
        path: results.path.zip(shapes.path).map(ints),
    }
}

fn plain<B: Backend>(values: Tensor<B, 5>) -> Unshaped<B> {
    Outputs { values, exponents: None, path: None }
}
