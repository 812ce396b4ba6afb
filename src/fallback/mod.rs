//! The op in ordinary burn ops, for `Dispatch`, which hides its tensors, and for burn's own autodiff.
//!
//! Every tensor here has the axes `[chains, positions, rows, 1, entries]`. The spare axis is where
//! the terms of a sum lie, so a product needs no change of rank.
//!
//! `Dispatch` panics when tensors with and without autodiff meet, or with different checkpointing.
//! So every tensor is made on a float's device, and no float is cast from an integer.

mod batch;
pub mod dot;
#[cfg(feature = "dispatch")]
mod feeder;
mod logs;
mod rows;
mod source;
mod state;
mod steps;
mod table;
mod walk;
mod wide;

use burn::tensor::backend::Backend;
use burn::tensor::{Float, Int, Tensor};

use crate::request::{Outcome, Request, Semiring, Yield};
#[cfg(feature = "dispatch")]
pub use feeder::ComposedFeeder;
use rows::Rows;
use source::Source;
use state::State;

const CHAINS: usize = 0;
const POSITIONS: usize = 1;
const ROWS: usize = 2;
const TERMS: usize = 3;
const ENTRIES: usize = 4;

/// The most entries in a temporary tensor, unless one position of the batch needs more.
const SCRATCH: usize = 1 << 22;

/// An outcome's values and integers, before they have their shapes.
type Results<B> = (Tensor<B, 5>, Option<Tensor<B, 5, Int>>);

/// Runs a request on its tensors' own device.
pub fn run<B: Backend>(request: Request<B>) -> Outcome<B> {
    let ((values_shape, integers_shape), dtype) = (request.shapes(), request.dtype());
    let (values, integers) = match request.options.semiring {
        Semiring::Real => real(request),
        Semiring::Log | Semiring::MaxPlus => logs::run(request),
    };
    let values = values.cast(dtype).into_primitive();
    let shaped = |(integers, shape): (Tensor<B, 5, Int>, _)| {
        batch::reshape::<B, Int>(integers.into_primitive(), shape)
    };
    Outcome {
        values: batch::reshape::<B, Float>(values, values_shape).tensor(),
        integers: integers.zip(integers_shape).map(shaped),
    }
}

fn real<B: Backend>(request: Request<B>) -> Results<B> {
    let (result, dtype) = (request.options.result, request.dtype());
    let source = Source::new(request);
    match result {
        Yield::Every => (source.every::<Rows<B>>(dtype), None),
        Yield::Last => (source.last::<Rows<B>>().plain(), None),
        Yield::Scaled => {
            let (values, stored) = source.last::<Rows<B>>().stored();
            (values, Some(stored))
        }
        Yield::Marginals | Yield::Path => unreachable!("real chains have neither"),
    }
}
