//! Checks a list's factors against one another.

use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;

use crate::api::checks::{same_device, same_type, supported};
use crate::op::ChainBackend;
use crate::types::{ChainError, Result};

const ARGUMENT: &str = "factors";

pub fn first<B: ChainBackend>(factors: &[FloatTensor<B>]) -> Result<&FloatTensor<B>> {
    factors.first().ok_or(ChainError::NoFactors)
}

/// The shape of the product, if factors of these `shapes` have one.
pub fn product_shape<B: ChainBackend>(
    factors: &[FloatTensor<B>],
    shapes: &[Vec<usize>],
) -> Result<Vec<usize>> {
    let first = first::<B>(factors)?;
    let (device, expected) = (B::float_device(first), first.dtype());
    for factor in factors {
        same_device::<B>(ARGUMENT, &B::float_device(factor), &device)?;
        same_type(ARGUMENT, factor.dtype(), expected)?;
    }
    supported::<B>(ARGUMENT, &device, expected)?;
    meet(shapes)
}

fn meet(shapes: &[Vec<usize>]) -> Result<Vec<usize>> {
    let found = shapes[0].len();
    let Some(rows) = found.checked_sub(2) else {
        let axes = "[..b, rows, columns]";
        return Err(ChainError::Rank { argument: ARGUMENT, found, least: 2, axes });
    };
    let refusal = |first: usize, second: usize, expected| {
        let (first_shape, second_shape) = (shapes[first].clone(), shapes[second].clone());
        Err(ChainError::FactorShapes { first, first_shape, second, second_shape, expected })
    };
    // The shape of the product so far, and the factor that each batch axis has its length from.
    let (mut whole, mut sources) = (shapes[0].clone(), vec![0; rows]);
    for (at, shape) in shapes.iter().enumerate().skip(1) {
        if shape[rows] != whole[rows + 1] {
            return refusal(at - 1, at, "as many columns in the first as rows in the second");
        }
        whole[rows + 1] = shape[rows + 1];
        for (axis, source) in sources.iter_mut().enumerate() {
            if whole[axis] == 1 {
                (whole[axis], *source) = (shape[axis], at);
            } else if shape[axis] != 1 && shape[axis] != whole[axis] {
                return refusal(*source, at, "each pair of batch axes to be equal or to hold a 1");
            }
        }
    }
    Ok(whole)
}
