//! Helpers for the tensors of any backend.

mod arithmetic;

use core::ops::Range;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Slice, Tensor, TensorData, TensorMetadata, TensorPrimitive};
use burn_chain_ops::awaited;

use super::Result;
pub use arithmetic::{halve, log_abs, look_up, reach, row_sums, shifted, table};

/// Wraps a float primitive, whose own rank need not be `D`.
pub fn float<B: Backend, const D: usize>(primitive: FloatTensor<B>) -> Tensor<B, D> {
    Tensor::from_primitive(TensorPrimitive::Float(primitive))
}

/// Takes a tensor out of autodiff's graph.
pub fn untracked<B: Backend>(tensor: FloatTensor<B>) -> FloatTensor<B> {
    B::float_set_require_grad(B::float_detach(tensor), false)
}

/// Makes `x` a constant to autodiff.
pub fn fixed<B: Backend, const D: usize>(x: Tensor<B, D>) -> Tensor<B, D> {
    x.detach().set_require_grad(false)
}

/// Gives a tensor another shape. It goes by way of one axis, because burn can give a view the wrong
/// strides when its rank rises.
pub fn reshaped<B: Backend>(tensor: FloatTensor<B>, shape: Vec<usize>) -> FloatTensor<B> {
    if shape.contains(&0) {
        // Several of burn's ops panic on an empty tensor.
        return B::float_empty(shape.into(), &B::float_device(&tensor), tensor.dtype().into());
    }
    let flat = B::float_reshape(tensor, [shape.iter().product::<usize>()].into());
    B::float_reshape(flat, shape.into())
}

/// The slices that take `range` of one axis, and all of the others.
pub fn narrowing(shape: &[usize], axis: usize, range: Range<usize>) -> Vec<Slice> {
    let mut slices: Vec<_> = shape.iter().map(|&len| Slice::from(0..len)).collect();
    slices[axis] = range.into();
    slices
}

/// Waits for some floats, and reads them back.
pub fn read_floats<B: Backend>(floats: FloatTensor<B>) -> Result<TensorData> {
    Ok(awaited(async { B::float_into_data(floats).await })?)
}

/// Waits for some integers, and reads them back.
pub fn read_integers<B: Backend>(integers: IntTensor<B>) -> Result<TensorData> {
    Ok(awaited(async { B::int_into_data(integers).await })?)
}

/// The largest finite number of a type that is computed in.
pub fn most(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::MAX } else { f32::MAX.into() }
}
