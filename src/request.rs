//! The one op that a backend runs. Every result of the builder is a case of it.
//!
//! Each chain has a state `y`, which starts as the row `start`, or else as the `d` rows of the
//! identity. The op visits the positions `0..n`, backwards if `reversed`. At a position `p` below
//! the chain's length it sets `y = y·F + bias[p]`, where `F` is factor `p`, or its transpose if
//! `transposed`. At any other it reads nothing and leaves `y` as it is.
//!
//! A state has shape `[d]` if there is a start, and `[d, d]` if not. The result is `[..b, state]`, or
//! `[..b, n, state]` for [`Yield::Every`].
//!
//! A chain whose length is not in `0..=n`, or that uses an index out of range, gives NaN from that
//! step on; for a length, from the first.

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, TensorMetadata};

pub use burn_chain_ops::Yield;

use crate::Precision;
use crate::extension::accumulator;

/// A batch of chains that has passed every check, with at least one chain and one position. The
/// batch axes of each argument broadcast to `options.batch`, and the floats have one type.
#[derive(Debug, Clone)]
pub struct Request<B: Backend> {
    /// With `indices`, a table `[..b, k, d, d]`. With `weights`, a transition `[..b, d, d]`.
    /// Otherwise a stack `[..b, n, d, d]`, or `[..b, 1, d, d]` to serve every position.
    pub factors: FloatTensor<B>,
    /// `[..b, n]`.
    pub indices: Option<IntTensor<B>>,
    /// `[..b, n, d]`. Factor 0 is `diag(weights[0])`, and factor `p` is `transition·diag(weights[p])`.
    pub weights: Option<FloatTensor<B>>,
    /// `[..b]`; or `[1]`, whatever the batch.
    pub lengths: Option<IntTensor<B>>,
    /// `[..b, d]`.
    pub start: Option<FloatTensor<B>>,
    /// `[..b, n, d]`. It comes only with `start` and [`Yield::Every`].
    pub bias: Option<FloatTensor<B>>,
    pub options: Options,
}

/// The part of a request that is not tensors.
#[derive(Debug, Clone)]
pub struct Options {
    pub batch: Vec<usize>,
    /// `n`.
    pub length: usize,
    /// `d`.
    pub size: usize,
    pub transposed: bool,
    pub reversed: bool,
    pub precision: Precision,
    pub result: Yield,
}

/// What a request gives.
#[derive(Debug, Clone)]
pub struct Outcome<B: Backend> {
    pub values: FloatTensor<B>,
    /// If scaled: `i32`s in [`burn_chain_ops::exponent`]'s form, a pair in place of each row. To a
    /// gradient, a zero row's exponent is 0.
    pub exponents: Option<IntTensor<B>>,
}

/// Something for each float argument, in this order: factors, weights, start, bias.
pub type Floats<T> = [T; 4];

impl<B: Backend> Request<B> {
    /// The shapes of the outcome's values and exponents.
    pub fn shapes(&self) -> [Vec<usize>; 2] {
        let Options { batch, length, size, result, .. } = &self.options;
        let steps = (*result == Yield::Every).then_some(*length);
        let rows = self.start.is_none().then_some(*size);
        [*size, 2]
            .map(|last| batch.iter().copied().chain(steps).chain(rows).chain([last]).collect())
    }

    /// The type of the outcome's values.
    pub fn dtype(&self) -> DType {
        let dtype = self.factors.dtype();
        if self.options.result == Yield::Scaled { accumulator(dtype) } else { dtype }
    }

    pub fn floats(&self) -> Floats<Option<&FloatTensor<B>>> {
        [Some(&self.factors), self.weights.as_ref(), self.start.as_ref(), self.bias.as_ref()]
    }

    /// The same request in other tensors. The closures see the arguments in the fields' order.
    pub fn map<C: Backend>(
        self,
        mut float: impl FnMut(FloatTensor<B>) -> FloatTensor<C>,
        mut int: impl FnMut(IntTensor<B>) -> IntTensor<C>,
    ) -> Request<C> {
        Request {
            factors: float(self.factors),
            indices: self.indices.map(&mut int),
            weights: self.weights.map(&mut float),
            lengths: self.lengths.map(int),
            start: self.start.map(&mut float),
            bias: self.bias.map(float),
            options: self.options,
        }
    }
}
