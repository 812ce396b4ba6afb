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
//! The sum, the product and the identity are those of the request's semiring. With an `end`, the
//! last state is multiplied by that column, which leaves `[..b, 1]`.
//!
//! A chain whose length is not in `0..=n`, or that uses an index out of range, gives NaN from that
//! step on; for a length, from the first.

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, TensorMetadata};

pub use burn_chain_ops::{Semiring, Yield};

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
    /// `[..b, d]`. It comes only with `start`, outside real arithmetic, and not with
    /// [`Yield::Every`].
    pub end: Option<FloatTensor<B>>,
    /// With this, `factors` is the real part of a stack, and each factor stands for the real matrix
    /// `[[re, im], [-im, re]]`, whose side is `d`. A state is then `[re, im]`, and with no start it has
    /// only the first half of the identity's rows. `transposed` transposes each part in its place.
    pub imaginary: Option<FloatTensor<B>>,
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
    pub semiring: Semiring,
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
    /// gradient, a zero row's exponent is 0. For [`Yield::Path`]: `[..b, 1 + n]` states, as `i32`s.
    pub integers: Option<IntTensor<B>>,
}

/// Something for each float argument, in this order: factors, weights, start, bias, end, imaginary.
pub type Floats<T> = [T; 6];

impl<B: Backend> Request<B> {
    /// A request from its tensors, the integers being the indices and the lengths.
    #[cfg(any(feature = "autodiff", feature = "fusion"))]
    pub fn of(
        [factors, weights, start, bias, end, imaginary]: Floats<Option<FloatTensor<B>>>,
        [indices, lengths]: [Option<IntTensor<B>>; 2],
        options: Options,
    ) -> Self {
        let factors = factors.expect("every request has factors");
        Self { factors, indices, weights, lengths, start, bias, end, imaginary, options }
    }

    /// The shapes of the outcome's values, and of its integers if it has any.
    pub fn shapes(&self) -> (Vec<usize>, Option<Vec<usize>>) {
        let &Options { ref batch, length, size, result, .. } = &self.options;
        let steps = matches!(result, Yield::Every | Yield::Marginals).then_some(length);
        let rows = self.start.is_none().then(|| size >> usize::from(self.imaginary.is_some()));
        let shape = |last| batch.iter().copied().chain(steps).chain(rows).chain([last]).collect();
        let integers = match result {
            Yield::Scaled => Some(shape(2)),
            Yield::Path => Some(shape(1 + length)),
            _ => None,
        };
        (shape(if self.end.is_some() && steps.is_none() { 1 } else { size }), integers)
    }

    /// The type of the outcome's values.
    pub fn dtype(&self) -> DType {
        let dtype = self.factors.dtype();
        if self.options.result == Yield::Scaled { accumulator(dtype) } else { dtype }
    }

    pub fn floats(&self) -> Floats<Option<&FloatTensor<B>>> {
        let Self { factors, weights, start, bias, end, imaginary, .. } = self;
        let [weights, start, bias, end, imaginary] =
            [weights, start, bias, end, imaginary].map(Option::as_ref);
        [Some(factors), weights, start, bias, end, imaginary]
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
            bias: self.bias.map(&mut float),
            end: self.end.map(&mut float),
            imaginary: self.imaginary.map(float),
            options: self.options,
        }
    }
}
