//! A reduction in a fixed order. burn's own are autotuned, so their last bits can differ by run.

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{Element, ElementConversion, Numeric, Tensor, TensorMetadata};

/// Reduces `axis` to size 1 by combining its halves. `neutral` pads it to a power of two.
pub fn halve<B: Backend, const D: usize, K: Numeric<B, Elem: Element>>(
    mut tensor: Tensor<B, D, K>,
    axis: usize,
    neutral: impl ElementConversion,
    combine: impl Fn(Tensor<B, D, K>, Tensor<B, D, K>) -> Tensor<B, D, K>,
) -> Tensor<B, D, K> {
    let mut padding = tensor.dims();
    let mut len = padding[axis].next_power_of_two();
    padding[axis] = len - padding[axis];
    if padding[axis] > 0 {
        let padding = Tensor::full(padding, neutral, (&tensor.device(), tensor.dtype()));
        tensor = Tensor::cat(vec![tensor, padding], axis);
    }
    while len > 1 {
        len /= 2;
        tensor = combine(tensor.clone().narrow(axis, 0, len), tensor.narrow(axis, len, len));
    }
    tensor
}

/// The sums along the last axis, which keeps size 1.
pub fn row_sums<B: Backend>(rows: FloatTensor<B>) -> FloatTensor<B> {
    let mut shape = rows.shape().to_vec();
    let size = shape.pop().expect("a row has an axis");
    let flat = B::float_reshape(rows, [shape.iter().product(), size].into());
    let sums = halve(super::float::<B, 2>(flat), 1, 0, |a, b| a + b);
    shape.push(1);
    B::float_reshape(sums.into_primitive().tensor(), shape.into())
}
