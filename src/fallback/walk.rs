//! A state's way through a whole chain, a chunk of positions at a time.

use burn::tensor::backend::Backend;
use burn::tensor::{DType, Tensor};

use super::source::Source;
use super::state::TensorRows;
use super::steps::Steps;
use super::{POSITIONS, ROWS};
use crate::types::tensor::halve;

impl<B: Backend> Source<B> {
    /// The last state.
    pub fn last<S: TensorRows<Backend = B>>(&self) -> S {
        self.chunks().fold(self.start(), |state, chunk| self.steps(chunk).walk(&state, false))
    }

    /// Shows `watch` each chunk's steps, the state before them and the states after each. Returns
    /// the last state.
    pub fn scan<S: TensorRows<Backend = B>>(&self, mut watch: impl FnMut(&Steps<S>, &S, S)) -> S {
        self.chunks().fold(self.start(), |state, chunk| {
            let steps = self.steps(chunk);
            let states = steps.walk(&state, true);
            let last = states.last();
            watch(&steps, &state, states);
            last
        })
    }

    /// The plain state after the step at each position.
    pub fn every<S: TensorRows<Backend = B>>(&self, dtype: DType) -> Tensor<B, 5> {
        let mut pieces = Vec::new();
        self.scan(|steps, _, states: S| {
            let mut values = states.plain();
            if steps.bias.is_some() {
                // An affine state may be the sum of two rows: see `Source::bias`.
                values = halve(values, ROWS, 0, |a, b| a + b);
            }
            pieces.push(values.cast(dtype));
        });
        self.joined(pieces)
    }

    /// Something for each chunk's steps, as one tensor in the order of the positions.
    pub fn joined(&self, pieces: Vec<Tensor<B, 5>>) -> Tensor<B, 5> {
        self.in_order(Tensor::cat(pieces, POSITIONS))
    }
}
