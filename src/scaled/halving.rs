//! A reduction in a fixed order. burn's own are autotuned, so their last bits can differ by run.

use burn::tensor::backend::Backend;
use burn::tensor::{Element, Numeric, Tensor};

/// Reduces `axis` to size 1 by combining its halves. `neutral` pads it to a power of two.
pub fn halve<B: Backend, const D: usize, K: Numeric<B, Elem: Element>>(
    mut tensor: Tensor<B, D, K>,
    axis: usize,
    neutral: i32,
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
