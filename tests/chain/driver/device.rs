//! All that a test can ask of a backend, apart from the methods of chains and streams.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::Slice;
use burn_chain::{ChainBackend, ChainExt, ChainStream, multi_dot, scaled_multi_dot};

use super::chain::Returned;
use super::{complex, real, tensor};
use crate::prelude::*;

/// What running a [`Case`] takes. It is compiled for each backend and each autodiff strategy.
pub trait Calls: Send + Sync {
    fn upload(&self, array: &Array) -> Tensor;
    fn feed(&self, leaf: Tensor, feed: Feed) -> Tensor;
    fn complex_chain(&self, parts: [Tensor; 2], indices: Option<Tensor>) -> Chain;
    fn hmm(&self, transition: Tensor, emissions: Tensor, symbols: Tensor) -> Chain;
    fn multi_dot(&self, factors: Vec<Tensor>, scaled: bool) -> Result<Returned>;
    /// The power of a stack of one factor, with two batch axes.
    fn matrix_power(&self, stack: Tensor, n: u64, scaled: bool) -> Result<Returned>;
}

/// A backend under autodiff.
pub trait Tape: Calls {
    fn track(&self, leaf: Tensor) -> Tensor;
    /// The gradients of some leaves, where the loss sums each result times its upstream gradient.
    fn gradients(&self, pairs: Vec<[Tensor; 2]>, leaves: &[Option<Tensor>]) -> Vec<Option<Array>>;
    /// Differentiates the sum of `chain_product` of `tanh`, then validates on the inner backend.
    /// It returns the factors, the products on both backends and the parameters' gradient.
    fn training_step(&self, parameters: &Array) -> [Array; 4];
}

/// The rest, which is compiled only for the backend itself.
pub trait Device: Calls {
    fn name(&self) -> String;
    fn holds(&self, tensor: Tensor) -> bool;
    fn second(&self) -> Option<Arc<dyn Device>>;
    fn supports(&self, dtype: DType) -> bool;
    fn stores(&self, dtype: DType) -> bool;
    fn sync(&self);
    fn op(&self, tensor: Tensor, op: Op) -> Tensor;
    fn new_stream(&self, size: usize) -> Result<Stream>;
    fn table_stream(&self, table: Tensor) -> Result<Stream>;
    fn to_scaled(&self, partial: &Partial) -> Scaled;
}

/// One of burn's ops. Only the first three take integers.
pub enum Op<'a> {
    Expand(&'a [usize]),
    Swap(usize, usize),
    /// The axis, the length of a window and the step between windows.
    Unfold(usize, usize, usize),
    Slice(&'a [Range<usize>]),
    Flip(&'a [usize]),
    Times(f64),
    Plus(f64),
    ChainProduct,
}

pub struct On<B: ChainBackend> {
    pub device: B::Device,
    pub second: fn() -> Option<B::Device>,
}

impl<B: ChainBackend> Calls for On<B> {
    fn upload(&self, array: &Array) -> Tensor {
        tensor::upload::<B>(&self.device, array)
    }

    fn feed(&self, leaf: Tensor, feed: Feed) -> Tensor {
        Tensor::new::<B>(match (feed, leaf.rank()) {
            // Several of burn's ops panic on an empty tensor.
            _ if leaf.shape.contains(&0) => return leaf,
            (Feed::Negated, _) => B::float_mul_scalar(leaf.take(), (-1.0).into()),
            (Feed::Transposed, rank @ 2..) => B::float_swap_dims(leaf.take(), rank - 2, rank - 1),
            _ => return leaf,
        })
    }

    fn complex_chain(&self, parts: [Tensor; 2], indices: Option<Tensor>) -> Chain {
        complex::start::<B>(parts, indices)
    }

    fn hmm(&self, transition: Tensor, emissions: Tensor, symbols: Tensor) -> Chain {
        real::hmm::<B>(transition, emissions, symbols)
    }

    fn multi_dot(&self, factors: Vec<Tensor>, scaled: bool) -> Result<Returned> {
        fn typed<B: ChainBackend, const D: usize>(list: Vec<Tensor>) -> Vec<burn::Tensor<B, D>> {
            list.into_iter().map(Tensor::float).collect()
        }
        if scaled {
            return Ok(Returned::Scaled(Box::new(scaled_multi_dot::<B, 4>(typed(factors))?)));
        }
        ranked!(D = factors.first().map_or(2, Tensor::rank), [1, 2, 4], {
            Ok(Returned::Parts(vec![Tensor::of(multi_dot::<B, D>(typed(factors))?)]))
        })
    }

    fn matrix_power(&self, stack: Tensor, n: u64, scaled: bool) -> Result<Returned> {
        let shape = [&stack.shape[..2], &stack.shape[3..]].concat();
        let matrices = match shape.contains(&0) {
            true => self.upload(&Array::filled(&shape, 0.0, stack.dtype)),
            false => Tensor::new::<B>(B::float_reshape(stack.take(), shape.into())),
        };
        Ok(match (matrices.float::<B, 4>(), scaled) {
            (m, true) => Returned::Scaled(Box::new(burn_chain::scaled_matrix_power(m, n)?)),
            (m, false) => Returned::Parts(vec![Tensor::of(burn_chain::matrix_power(m, n)?)]),
        })
    }
}

impl<B: ChainBackend> Device for On<B> {
    fn name(&self) -> String {
        format!("{:?}", self.device)
    }

    fn holds(&self, tensor: Tensor) -> bool {
        B::float_device(&tensor.take()) == self.device
    }

    fn second(&self) -> Option<Arc<dyn Device>> {
        Some(Arc::new(Self { device: (self.second)()?, ..*self }))
    }

    fn supports(&self, dtype: DType) -> bool {
        B::supports_dtype(&self.device, dtype)
    }

    fn stores(&self, dtype: DType) -> bool {
        !B::dtype_usage(&self.device, dtype).is_empty()
    }

    fn sync(&self) {
        B::sync(&self.device).unwrap();
    }

    fn op(&self, tensor: Tensor, op: Op) -> Tensor {
        if !tensor.dtype.is_float() {
            return Tensor::new::<B>(match op {
                Op::Expand(shape) => B::int_expand(tensor.take(), shape.into()),
                Op::Swap(one, other) => B::int_swap_dims(tensor.take(), one, other),
                Op::Unfold(axis, window, step) => B::int_unfold(tensor.take(), axis, window, step),
                _ => panic!("the driver takes only floats here"),
            });
        }
        Tensor::new::<B>(match op {
            Op::Expand(shape) => B::float_expand(tensor.take(), shape.into()),
            Op::Swap(one, other) => B::float_swap_dims(tensor.take(), one, other),
            Op::Unfold(axis, window, step) => B::float_unfold(tensor.take(), axis, window, step),
            Op::Slice(ranges) => {
                let slices: Vec<_> = ranges.iter().cloned().map(Slice::from).collect();
                B::float_slice(tensor.take(), &slices)
            }
            Op::Flip(axes) => B::float_flip(tensor.take(), axes),
            Op::Times(value) => B::float_mul_scalar(tensor.take(), value.into()),
            Op::Plus(value) => B::float_add_scalar(tensor.take(), value.into()),
            Op::ChainProduct => ranked!(D = tensor.rank(), [3, 4], {
                return Tensor::of(tensor.float::<B, D>().chain_product::<{ D - 1 }>());
            }),
        })
    }

    fn new_stream(&self, size: usize) -> Result<Stream> {
        Ok(Box::new(ChainStream::<B>::new(size, &self.device)?))
    }

    fn table_stream(&self, table: Tensor) -> Result<Stream> {
        Ok(Box::new(ChainStream::<B>::indexed(table.float())?))
    }

    fn to_scaled(&self, partial: &Partial) -> Scaled {
        Box::new(partial.to_scaled::<B>(&self.device))
    }
}
