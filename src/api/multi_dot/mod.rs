//! Products of factors of different shapes.

mod checks;

use std::sync::Arc;

use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, Tensor, TensorData, TensorMetadata};
use burn_chain_ops::multi_dot::Bracketing;
use burn_chain_ops::{Outputs, Yield, exponent};

use super::chain::{Chain, Vectors};
use super::scaled::Scaled;
use crate::op::{ChainBackend, DotOp, Results, fits, results_fit};
use crate::types::tensor::{float, reshaped};
use crate::types::{Result, Side, accumulator};

/// The product of factors of shapes `[..b, r_i, r_(i+1)]`, in order, bracketed so as to take the
/// fewest multiplications. Batch axes broadcast, and a vector is a matrix of one row or one column.
///
/// Like [`Chain::product`], it is differentiable, never uses TF32, accumulates
/// f16 and bf16 in f32, and gives the same bits each time. Partial products carry exponents,
/// so only the result need be in range. Factors that all have one square shape are stacked,
/// and multiplied as a [`Chain`].
///
/// # Limits
///
/// - Up to 128 factors, the bracketing is the cheapest, batch sizes counted. A longer list is
///   bracketed in linear time: within 15.5% of the cheapest if the factors have the same batch axes,
///   and with no bound if not.
/// - The cheapest bracketing may cancel where the order from the left would not, and that is not checked.
///   Factors that are padded to one square shape get a chain's checks.
/// - The products run one after another, in a launch or more each on a GPU. A long list of small
///   factors is much faster padded to one square shape.
/// - If any axis has length 0, the result is empty or all zeros, and has no gradient.
/// - `Dispatch` computes on the CPU. Where its own autodiff tracks a factor, it writes out every term
///   in ordinary ops, which takes far more time and memory, and refuses a list that they get wrong.
///
/// # Errors
///
/// A [`ChainError`](crate::ChainError) for an empty list, a rank under 2, mixed types or devices,
/// shapes that do not meet or broadcast, and a factor, partial product or result that is too large
/// for the device. A device that fails is reported as for a [`Chain`](crate::Chain#errors).
///
/// # Example
///
/// ```
/// # use burn::{backend::Flex, tensor::Tensor};
/// use burn_chain::multi_dot;
///
/// let ones = |shape: [usize; 2]| Tensor::<Flex, 2>::ones(shape, &Default::default());
///
/// // The last two go first, so no 1000×1000 matrix is formed.
/// let product = multi_dot(vec![ones([1000, 2]), ones([2, 1000]), ones([1000, 1])])?;
/// assert_eq!(product.into_data().to_vec::<f32>().unwrap(), [2000.; 1000]);
///
/// let error = multi_dot(vec![ones([2, 3]), ones([4, 5])]).unwrap_err().to_string();
/// assert!(error.starts_with("`factors[0]` has shape [2, 3] and `factors[1]` has shape [4, 5]"));
/// # Ok::<(), burn_chain::ChainError>(())
/// ```
pub fn multi_dot<B: ChainBackend, const D: usize>(
    factors: Vec<Tensor<B, D>>,
) -> Result<Tensor<B, D>> {
    Ok(float(start::<B>(primitives(factors), false)?.values))
}

/// [`multi_dot`] with exponents for the result, so that it neither overflows nor
/// underflows. The limits and the errors are the same.
///
/// ```
/// # use burn::{backend::Flex, tensor::Tensor};
/// use burn_chain::scaled_multi_dot;
///
/// let huge = |shape: [usize; 2]| Tensor::<Flex, 2>::full(shape, 2f32.powi(100), &Default::default());
/// let product = scaled_multi_dot(vec![huge([1, 2]), huge([2, 3]), huge([3, 2])])?;
///
/// // Each entry is 6 × 2^300.
/// assert_eq!(product.mantissa().into_data().to_vec::<f32>().unwrap(), [0.75, 0.75]);
/// assert_eq!(product.exponents(), [303]);
/// # Ok::<(), burn_chain::ChainError>(())
/// ```
pub fn scaled_multi_dot<B: ChainBackend, const D: usize>(
    factors: Vec<Tensor<B, D>>,
) -> Result<Scaled<B, D>> {
    let factors = primitives(factors);
    let dtype = checks::first::<B>(&factors)?.dtype();
    Ok(Scaled::of(start::<B>(factors, true)?, Some(Side::Right), dtype))
}

fn primitives<B: ChainBackend, const D: usize>(factors: Vec<Tensor<B, D>>) -> Vec<FloatTensor<B>> {
    factors.into_iter().map(|factor| factor.into_primitive().tensor()).collect()
}

fn start<B: ChainBackend>(factors: Vec<FloatTensor<B>>, scaled: bool) -> Result<Results<B>> {
    let shapes: Vec<_> = factors.iter().map(|factor| factor.shape().to_vec()).collect();
    let shape = checks::product_shape::<B>(&factors, &shapes)?;
    let (device, dtype) = (B::float_device(&factors[0]), factors[0].dtype());
    if shapes.iter().any(|shape| shape.contains(&0)) {
        return zeros::<B>(shape, &device, dtype, scaled);
    }
    B::chain_admit(&device)?;

    let (batch, sizes) = shape.split_at(shape.len() - 2);
    let stack = [batch, &[factors.len()], sizes].concat();
    // Factors of one shape that meet are square.
    let squares = factors.len() > 1 && shapes.iter().all(|other| *other == shapes[0]);
    if squares && fits::<B>("stack", &device, &stack, accumulator(dtype)).is_ok() {
        let rows = B::float_cat(factors, batch.len());
        // `D + 1` cannot be written, but a chain takes its rank from the primitive, not the type.
        let stack = float::<B, 3>(reshaped::<B>(rows, stack));
        let result = if scaled { Yield::Scaled } else { Yield::Last };
        return Chain::new(stack).run(Vectors::NONE, result, shape.len());
    }

    let op = DotOp { bracketing: Arc::new(Bracketing::new(&shapes)), scaled };
    op.fits::<B>(&factors, false)?;
    B::chain_dot(&op, factors)
}

/// A product that has no entries, or whose sums have no terms.
fn zeros<B: ChainBackend>(
    shape: Vec<usize>,
    device: &B::Device,
    dtype: DType,
    scaled: bool,
) -> Result<Results<B>> {
    let dtype = if scaled { accumulator(dtype) } else { dtype };
    let shapes = if scaled { Outputs::scaled_shapes(shape) } else { Outputs::plain(shape) };
    results_fit::<B>(device, shapes.clone(), dtype)?;
    let floats = |shape: Vec<usize>| match shape.contains(&0) {
        true => B::float_empty(shape.into(), device, dtype.into()),
        // `Fusion` panics on `zeros` in f64, but not on `full`.
        false => B::float_full(shape.into(), 0.0.into(), device, dtype.into()),
    };
    let exponents = |pairs: Vec<usize>| match pairs.contains(&0) {
        true => B::int_empty(pairs.into(), device, DType::I32.into()),
        false => {
            let none = exponent::split(None).repeat(pairs.iter().product::<usize>() / 2);
            B::int_from_data(TensorData::new(none, pairs), device)
        }
    };
    Ok(shapes.map(floats, exponents))
}
