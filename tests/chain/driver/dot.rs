//! The call that a list stands for.

use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;
use burn_chain::{AutodiffChainBackend, multi_dot, scaled_multi_dot};

use super::calls::show;
use super::device::{fed, feed, floats, primitive, read, typed};
use super::*;

pub fn run<B: ChainBackend>(device: &B::Device, list: &List) -> Result<ListAnswer, ChainError> {
    let (result, exponents) = call::<B>(list, &leaves::<B>(device, list, &[]))?;
    Ok(ListAnswer { values: read::<B>(result), exponents, gradients: Vec::new() })
}

pub fn train<B: AutodiffChainBackend>(
    device: &B::Device,
    list: &List,
) -> Result<ListAnswer, ChainError> {
    let leaves = leaves::<B>(device, list, &list.tracked);
    let (result, exponents) = call::<B>(list, &leaves)?;
    let losses = B::float_mul(result.clone(), floats::<B>(device, &list.upstream));
    // As in `device::train`.
    let tape = B::backward(B::float_cast(losses, DType::F32.into()));
    let mut gradients = vec![None; leaves.len()];
    for (at, slot) in gradients.iter_mut().enumerate() {
        if let Some(gradient) = B::grad(&leaves[at], &tape) {
            *slot = Some(fed(&read::<B::InnerBackend>(gradient), list.feed));
        }
    }
    Ok(ListAnswer { values: read::<B>(result), exponents, gradients })
}

fn call<B: ChainBackend>(
    list: &List,
    leaves: &[FloatTensor<B>],
) -> Result<(FloatTensor<B>, Vec<i64>), ChainError> {
    if let Some(view) = list.view {
        let scaled = scaled_multi_dot(factors::<B, 4>(list, leaves))?;
        return Ok((show(scaled.clone(), view), scaled.exponents()));
    }
    let product = ranked!(D = leaves.first().map_or(2, |leaf| leaf.rank()), [1, 2, 4], {
        primitive(multi_dot(factors::<B, D>(list, leaves))?)
    });
    Ok((product, Vec::new()))
}

fn factors<B: ChainBackend, const D: usize>(
    list: &List,
    leaves: &[FloatTensor<B>],
) -> Vec<Tensor<B, D>> {
    let mut factors = Vec::new();
    for leaf in leaves {
        factors.push(typed(feed::<B>(leaf.clone(), list.feed)));
    }
    factors
}

fn leaves<B: ChainBackend>(
    device: &B::Device,
    list: &List,
    tracked: &[bool],
) -> Vec<FloatTensor<B>> {
    let mut leaves = Vec::new();
    for (at, array) in list.factors.iter().enumerate() {
        let leaf = floats::<B>(device, &fed(array, list.feed));
        let tracked = tracked.get(at) == Some(&true);
        leaves.push(if tracked { B::float_set_require_grad(leaf, true) } else { leaf });
    }
    if let Some([first, second]) = list.twins {
        leaves[second] = leaves[first].clone();
    }
    leaves
}
