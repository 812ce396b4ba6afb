//! Reads a chain's arguments, a segment of positions at a time. What a chain does not use is
//! replaced before any arithmetic, so it reaches no result and its gradient is exactly zero.

use core::ops::Range;

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{BasicOps, Bool, DType, Int, Tensor, TensorData, TensorMetadata};
use burn_chain_ops::{ChainSpec, Factors, Options, Semiring};

use super::batch::{Batch, fill, widen, window};
use super::state::TensorRows;
use super::table::Indices;
use super::walk::Steps;
use super::{ENTRIES, POSITIONS, ROWS, SCRATCH};
use crate::op::Spec;
use crate::types::accumulator;
use crate::types::tensor::float;

pub struct Source<B: Backend> {
    /// A table or a transition has five axes already, and is in the type to compute in.
    factors: Factors<FloatTensor<B>, Indices<B>>,
    start: Option<FloatTensor<B>>,
    bias: Option<FloatTensor<B>>,
    end: Option<FloatTensor<B>>,
    /// −1 where one is out of range.
    lengths: Option<Tensor<B, 5, Int>>,
    identity: Tensor<B, 5>,
    batch: Batch,
    options: Options,
}

impl<B: Backend> Source<B> {
    pub fn new(spec: Spec<B>) -> Self {
        let ChainSpec { factors, lengths, start, bias, end, options, .. } = spec;
        let (batch, size) = (Batch::new(&options.batch), options.size);
        let [zero, one] = units(options.semiring);
        let identity =
            (0..size * size).map(|at| if at % (size + 1) == 0 { one } else { zero }).collect();
        let identity = Tensor::from_data(
            TensorData::new(identity, [1, 1, size, 1, size]),
            (&B::float_device(factors.matrices()), accumulator(factors.matrices().dtype())),
        );
        let factors = match factors {
            // The gradient of a factor that serves every position is summed in the wider type.
            Factors::Stack(stack) if stack.shape()[stack.rank() - 3] == 1 => {
                Factors::Stack(widen::<B>(stack))
            }
            Factors::Stack(stack) => Factors::Stack(stack),
            Factors::Table { table, indices } => {
                let (table, indices) = Indices::new(table, indices, &batch);
                Factors::Table { table, indices }
            }
            Factors::Markov { transition, weights, .. } => {
                let transition = batch.floats::<B>(transition, &[size, size], [1, size, 1, size]);
                Factors::Markov {
                    transition: transition.into_primitive().tensor(),
                    weights,
                    symbols: None,
                }
            }
            _ => unreachable!("scaled factors are refused, and complex ones come as real ones"),
        };
        let lengths = lengths.map(|lengths| batch.integers(lengths, &[], options.length + 1));
        Self { factors, start, bias, end, lengths, identity, batch, options }
    }

    /// The state before any step. It is NaN for a chain whose length is out of range.
    pub fn start<S: TensorRows<Backend = B>>(&self) -> S {
        let size = self.options.size;
        let start = match self.start.clone() {
            Some(start) => self.batch.floats(start, &[size], [1, 1, 1, size]),
            None => self.identity.clone().expand([self.batch.chains(), 1, size, 1, size]),
        };
        let mut start = fill(start, self.out_of_range().as_ref(), f64::NAN);
        if self.bias.is_some() {
            start = Tensor::cat(vec![start.clone(), start.full_like(0.0)], ROWS);
        }
        self.rows(start)
    }

    /// The column that the last state meets.
    pub fn end<S: TensorRows<Backend = B>>(&self) -> Option<S> {
        let size = self.options.size;
        Some(self.rows(self.batch.floats(self.end.clone()?, &[size], [1, size, 1, 1])))
    }

    /// The segments of positions, in the order of their steps.
    pub fn segments(&self) -> impl Iterator<Item = Range<usize>> {
        let Options { length, size, reversed, .. } = self.options;
        let segment = 1 << (SCRATCH / self.batch.chains() / size / size).max(1).ilog2();
        let count = length.div_ceil(segment);
        let first = move |number| segment * if reversed { count - 1 - number } else { number };
        (0..count).map(first).map(move |first| first..length.min(first + segment))
    }

    /// The chains whose lengths are out of range.
    fn out_of_range(&self) -> Option<Tensor<B, 5, Bool>> {
        self.lengths.clone().map(|lengths| lengths.lower_elem(0))
    }

    /// Which of some positions are past each chain's length.
    fn idle(&self, positions: Range<usize>) -> Option<Tensor<B, 5, Bool>> {
        self.lengths.clone().map(|lengths| {
            let numbers = self.numbers(positions);
            let lengths = lengths.expand(numbers.shape());
            numbers.greater_equal(lengths)
        })
    }

    /// The steps at some positions.
    pub fn steps<S: TensorRows<Backend = B>>(&self, positions: Range<usize>) -> Steps<S> {
        let (len, size) = (positions.len(), self.options.size);
        let shape = [self.batch.chains(), len, size, 1, size];
        let idle = self.idle(positions.clone());
        let identity_at = |matrices: Tensor<B, 5>, mask: Option<Tensor<B, 5, Bool>>| match mask {
            Some(mask) => {
                matrices.mask_where(mask.expand(shape), self.identity.clone().expand(shape))
            }
            None => matrices,
        };

        let mut matrices = match &self.factors {
            Factors::Stack(stack) => {
                let part = B::float_slice(stack.clone(), &window(stack, 2, &positions));
                self.batch.floats(part, &[len, size, size], [len, size, 1, size])
            }
            Factors::Table { table, indices } => indices.gather(table, &self.batch, &positions),
            Factors::Markov { transition, .. } => {
                let first = (positions.start == 0).then(|| self.numbers(0..len).equal_elem(0));
                identity_at(float::<B, 5>(transition.clone()).expand(shape), first)
            }
            _ => unreachable!("a source holds no other factors"),
        };
        if self.options.transposed {
            matrices = matrices.swap_dims(ROWS, ENTRIES);
        }
        let mut matrix: S = self.rows(self.in_order(identity_at(matrices, idle.clone())));

        let vectors = |tensor: &FloatTensor<B>, axes, neutral| {
            let part = B::float_slice(tensor.clone(), &window(tensor, 1, &positions));
            self.in_order(fill(self.batch.floats(part, &[len, size], axes), idle.as_ref(), neutral))
        };
        if let Factors::Markov { weights, .. } = &self.factors {
            let [_, one] = units(self.options.semiring);
            let weights = self.rows(vectors(weights, [len, size, 1, 1], one.into()));
            matrix = match self.options.transposed {
                true => matrix.weighted(weights),
                false => matrix.times_diagonal(&weights),
            };
        }
        let bias = self.bias.as_ref().map(|bias| vectors(bias, [len, 1, 1, size], 0.0));
        Steps { matrix, bias: bias.map(|bias| self.rows(Self::bias(bias))) }
    }

    /// Turns the order of the positions into that of the steps, or back.
    pub fn in_order<K: BasicOps<B>>(&self, tensor: Tensor<B, 5, K>) -> Tensor<B, 5, K> {
        if self.options.reversed { tensor.flip([POSITIONS as isize]) } else { tensor }
    }

    /// A mantissa's gradient underflows with its row, but a bias's must not, however far the state
    /// has decayed. So one row carries the value and a row of zeros the derivative.
    fn bias(bias: Tensor<B, 5>) -> Tensor<B, 5> {
        let value = bias.clone().detach();
        Tensor::cat(vec![value.clone(), bias - value], ROWS)
    }

    fn rows<S: TensorRows<Backend = B>>(&self, values: Tensor<B, 5>) -> S {
        S::of(values, self.options.semiring)
    }

    /// The positions' own numbers, for each chain.
    fn numbers(&self, positions: Range<usize>) -> Tensor<B, 5, Int> {
        let (len, range) = (positions.len(), positions.start as i64..positions.end as i64);
        let numbers = Tensor::<B, 1, Int>::arange(range, (&self.identity.device(), DType::I32));
        numbers.reshape([1, len, 1, 1, 1]).expand([self.batch.chains(), len, 1, 1, 1])
    }
}

/// A semiring's zero and one.
fn units(semiring: Semiring) -> [f32; 2] {
    if semiring == Semiring::Real { [0.0, 1.0] } else { [f32::NEG_INFINITY, 0.0] }
}
