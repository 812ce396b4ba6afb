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
mod rows;
mod source;
mod steps;
mod table;
mod wide;

use burn::tensor::backend::Backend;
use burn::tensor::{Float, Int, Tensor};

use crate::request::{Outcome, Request, Yield};
use crate::scaled::halving::halve;
#[cfg(feature = "dispatch")]
pub use feeder::ComposedFeeder;
use source::Source;

const CHAINS: usize = 0;
const POSITIONS: usize = 1;
const ROWS: usize = 2;
const TERMS: usize = 3;
const ENTRIES: usize = 4;

/// The most entries in a temporary tensor, unless one position of the batch needs more.
const SCRATCH: usize = 1 << 22;

/// Runs a request on its tensors' own device, a chunk of positions at a time.
pub fn run<B: Backend>(request: Request<B>) -> Outcome<B> {
    let ((values_shape, exponents_shape), dtype) = (request.shapes(), request.dtype());
    let (options, affine) = (request.options.clone(), request.bias.is_some());
    let source = Source::new(request);

    let chains: usize = options.batch.iter().product();
    let chunk = 1 << (SCRATCH / chains / options.size / options.size).max(1).ilog2();
    let mut firsts: Vec<_> = (0..options.length).step_by(chunk).collect();
    if options.reversed {
        firsts.reverse();
    }

    let every = options.result == Yield::Every;
    let mut state = source.start();
    let mut pieces = Vec::new();
    for first in firsts {
        let states = source.steps(first..options.length.min(first + chunk)).walk(&state, every);
        state = states.last();
        if every {
            let values = states.plain();
            // An affine state may be the sum of two rows: see `Source::bias`.
            let values = if affine { halve(values, ROWS, 0, |a, b| a + b) } else { values };
            pieces.push(source.in_order(values).cast(dtype));
        }
    }
    if options.reversed {
        pieces.reverse();
    }

    let (values, exponents) = match options.result {
        Yield::Every => (Tensor::cat(pieces, POSITIONS), None),
        Yield::Last => (state.plain().cast(dtype), None),
        Yield::Marginals | Yield::Path => unreachable!("real chains have neither"),
        Yield::Scaled => {
            let exponents_shape = exponents_shape.expect("a scaled outcome has exponents");
            let (values, stored) = state.stored();
            (values, Some(batch::reshape::<B, Int>(stored.into_primitive(), exponents_shape)))
        }
    };
    let values = batch::reshape::<B, Float>(values.into_primitive(), values_shape).tensor();
    Outcome { values, integers: exponents }
}
