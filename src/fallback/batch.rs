//! From arguments of any rank to tensors of five axes, with all the batch on the first.

use core::ops::Range;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{
    BasicOps, Bool, DType, Float, Int, Slice, Tensor, TensorMetadata, TensorPrimitive,
};

use crate::types::accumulator;
use crate::types::tensor::narrowing;

/// The batch axes that every argument broadcasts to.
pub struct Batch(Vec<usize>);

impl Batch {
    pub fn new(axes: &[usize]) -> Self {
        // burn has no tensors of rank 0.
        Self(if axes.is_empty() { vec![1] } else { axes.to_vec() })
    }

    pub fn chains(&self) -> usize {
        self.0.iter().product()
    }

    /// Broadcasts to `[..b, ..own]`, in the type to compute in. `axes` splits `own` in four.
    pub fn floats<B: Backend>(
        &self,
        tensor: FloatTensor<B>,
        own: &[usize],
        axes: [usize; 4],
    ) -> Tensor<B, 5> {
        self.spread::<B, Float>(TensorPrimitive::Float(widen::<B>(tensor)), own, axes)
    }

    /// Broadcasts to `[..b, ..own]`, as `i32`s along the positions. Those not in `0..end` become −1.
    pub fn integers<B: Backend>(
        &self,
        tensor: IntTensor<B>,
        own: &[usize],
        end: usize,
    ) -> Tensor<B, 5, Int> {
        let dtype = tensor.dtype();
        let most = u64::MAX >> (64 - 8 * dtype.size() + usize::from(dtype.is_int()));
        let tensor = self.spread::<B, Int>(tensor, own, [own.iter().product(), 1, 1, 1]);
        // Compared in their own type, since a cast could wrap an out-of-range one into range.
        let above = tensor.clone().greater_elem(most.min(end as u64 - 1));
        let out_of_range = above.bool_or(tensor.clone().lower_elem(0));
        tensor.mask_fill(out_of_range.clone(), 0).cast(DType::I32).mask_fill(out_of_range, -1)
    }

    fn spread<B: Backend, K: BasicOps<B>>(
        &self,
        tensor: K::Primitive,
        own: &[usize],
        axes: [usize; 4],
    ) -> Tensor<B, 5, K> {
        let whole = K::expand(tensor, [&self.0, own].concat().into());
        Tensor::from_primitive(reshape::<B, K>(whole, [&[self.chains()], &axes[..]].concat()))
    }
}

/// Goes by way of one axis, because burn can give a view the wrong strides when its rank rises.
pub fn reshape<B: Backend, K: BasicOps<B>>(
    tensor: K::Primitive,
    shape: Vec<usize>,
) -> K::Primitive {
    let flat = K::reshape(tensor, [shape.iter().product::<usize>()].into());
    K::reshape(flat, shape.into())
}

/// A tensor in the type to compute in.
pub fn widen<B: Backend>(tensor: FloatTensor<B>) -> FloatTensor<B> {
    let dtype = accumulator(tensor.dtype());
    if tensor.dtype() == dtype { tensor } else { B::float_cast(tensor, dtype.into()) }
}

/// The slices that take `positions` from the axis with `after` axes after it. An axis of one
/// serves every position.
pub fn window(tensor: &impl TensorMetadata, after: usize, positions: &Range<usize>) -> Vec<Slice> {
    let shape = tensor.shape();
    let axis = shape.len() - 1 - after;
    narrowing(&shape, axis, if shape[axis] > 1 { positions.clone() } else { 0..shape[axis] })
}

/// `tensor`, with `value` under a mask that broadcasts to it.
pub fn fill<B: Backend>(
    tensor: Tensor<B, 5>,
    mask: Option<&Tensor<B, 5, Bool>>,
    value: f64,
) -> Tensor<B, 5> {
    let Some(mask) = mask else { return tensor };
    let mask = mask.clone().expand(tensor.shape());
    tensor.mask_fill(mask, value)
}
