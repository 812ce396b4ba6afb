//! Turns a caller's mask into the one that backends read.

use burn::tensor::ops::{BoolTensor, IntTensor};
use burn::tensor::{DType, Int, Tensor, TensorMetadata};

use crate::op::ChainBackend;
use crate::types::tensor::halve;

/// The role of each position, as [`ChainSpec::mask`](burn_chain_ops::ChainSpec::mask) has it. If the chains
/// `open`, each one's first kept position does. The `device` is that of the floats, since on `Dispatch` only
/// theirs has the checkpointing strategy.
pub fn roles<B: ChainBackend>(keep: BoolTensor<B>, open: bool, device: &B::Device) -> IntTensor<B> {
    let shape = keep.shape();
    if shape.contains(&0) {
        return B::int_empty(shape, device, DType::I32.into());
    }
    // The roles are 0 for absent, 1 for kept and 2 for opening.
    let kept = B::bool_into_int(keep, DType::I32.into());
    if !open {
        return kept;
    }
    let length = shape[shape.len() - 1];
    let flat = [shape.num_elements() / length, length];
    let kept = Tensor::<B, 2, Int>::from_primitive(B::int_reshape(kept, flat.into()));
    let positions = Tensor::<B, 1, Int>::arange(0..length as i64, (device, DType::I32));
    // This is largest at the first kept position, and zero at those that are absent.
    let remaining = (length as i32 - positions.reshape([1, length])).expand(flat) * kept.clone();
    let most = halve(remaining.clone(), 1, 0, Tensor::max_pair).clamp_min(1).expand(flat);
    B::int_reshape((kept + remaining / most).into_primitive(), shape)
}
