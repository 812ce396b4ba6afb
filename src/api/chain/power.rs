//! Powers of a matrix: asked for as such, or found in a chain that repeats one factor.

use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, Tensor, TensorMetadata};
use burn_chain_ops::{ChainSpec, Factors, Options, Semiring, Yield};

use super::Chain;
use super::arguments::{self, Vectors};
use super::results::submit;
use crate::api::checks;
use crate::api::scaled::Scaled;
use crate::op::{ChainBackend, PowerOp, Results, Spec};
use crate::types::tensor::{float, reshaped};
use crate::types::{ChainError, Result, Side};

/// About how many times as fast a GPU takes a chain's steps as a CPU does.
const GPU_SPEED: f64 = 1024.0;

/// The `n`th power of each matrix in `m`, of shape `[..b, d, d]`. The power 0 is the identity.
///
/// It is differentiable, and keeps the promises of [`Chain::product`]. Where squaring is quicker than a
/// chain of `n` factors, it waits for `m` and squares in f64: on a GPU that has f64 if d is 24 or more,
/// and else on the CPU. A power whose squares cancel is done again in twice that precision, and failing
/// that as a chain.
///
/// # Errors
///
/// Those of a [`Chain`](Chain#errors). Also [`IllConditioned`](ChainError::IllConditioned), where a chain would
/// have to stand in and `n` is over 2^28, or the batch has over 2^44 multiply-adds. `Dispatch`'s own autodiff and
/// a nested `Autodiff` never square a tracked `m`: past 2^24 entries in all the chains' factors, they give
/// [`Unrepairable`](ChainError::Unrepairable).
///
/// # Example
///
/// ```
/// # use burn::{backend::Flex, tensor::Tensor};
/// use burn_chain::matrix_power;
///
/// let weather = Tensor::<Flex, 2>::from_data([[0.75, 0.25], [0.75, 0.25]], &Default::default());
/// let far_ahead = matrix_power(weather, 1_000_000_000)?;
/// assert_eq!(far_ahead.into_data().to_vec::<f32>().unwrap(), [0.75, 0.25, 0.75, 0.25]);
/// # Ok::<(), burn_chain::ChainError>(())
/// ```
pub fn matrix_power<B: ChainBackend, const D: usize>(
    m: Tensor<B, D>,
    n: u64,
) -> Result<Tensor<B, D>> {
    Ok(float(raise::<B>(m.into_primitive().tensor(), n, Yield::Last)?.values))
}

/// [`matrix_power`] with exponents for the result, so that it neither overflows nor underflows.
///
/// # Errors
///
/// Those of [`matrix_power`], and [`Overflow`](ChainError::Overflow) for an exponent of ±2^56 or beyond.
///
/// # Example
///
/// ```
/// # use burn::{backend::Flex, tensor::Tensor};
/// use burn_chain::scaled_matrix_power;
///
/// // The trillionth Fibonacci number has 694,241,913,630 bits.
/// let step = Tensor::<Flex, 2>::from_data([[1., 1.], [1., 0.]], &Default::default());
/// assert_eq!(scaled_matrix_power(step, 1_000_000_000_000)?.exponents()[1], 694_241_913_630);
/// # Ok::<(), burn_chain::ChainError>(())
/// ```
pub fn scaled_matrix_power<B: ChainBackend, const D: usize>(
    m: Tensor<B, D>,
    n: u64,
) -> Result<Scaled<B, D>> {
    let dtype = m.dtype();
    let results = raise::<B>(m.into_primitive().tensor(), n, Yield::Scaled)?;
    Ok(Scaled::of(results, Some(Side::Right), dtype))
}

fn raise<B: ChainBackend>(m: FloatTensor<B>, n: u64, result: Yield) -> Result<Results<B>> {
    let shape = m.shape().to_vec();
    let (batch, &[rows, columns]) = checks::axes("m", &shape, "[..b, d, d]")?;
    let device = B::float_device(&m);
    checks::square("m", rows, columns)?;
    checks::supported::<B>("m", &device, m.dtype())?;
    let stack = reshaped::<B>(m.clone(), [batch, &[1, rows, columns]].concat());
    let chain = Chain::<B>::of(Factors::Stack(stack));
    let mut spec = arguments::check(chain, Vectors::NONE, result, None)?;

    let op = PowerOp { shape, n, scaled: result == Yield::Scaled, tracked: false };
    if pays::<B>(&spec, n) {
        match B::chain_power(&op, m) {
            Err(error) if op.affords_chain(&error) => {}
            found => return found,
        }
    }
    // Only an empty batch leaves an `n` that is too large to count.
    spec.options.length = usize::try_from(n).unwrap_or(usize::MAX);
    if n == 0 {
        // A table of no factors still has a gradient, of zeros.
        let indices = B::int_empty([0].into(), &device, DType::I32.into());
        spec.factors = Factors::Table { table: spec.factors.matrices().clone(), indices };
    }
    submit::<B>(spec)
}

/// Runs chains that have been checked: by squaring if that serves them, and otherwise step by step.
/// `checked` says whether their indices are known to be in range.
pub(super) fn submit_or_square<B: ChainBackend>(
    spec: Spec<B>,
    checked: bool,
) -> Result<Results<B>> {
    if !is_power::<B>(&spec, checked) {
        return submit::<B>(spec);
    }
    let (Options { length, transposed, result, .. }, matrices) =
        (&spec.options, spec.factors.matrices());
    let (own, axis, shape) = (matrices.shape(), matrices.rank() - 3, spec.shapes().values);
    let first = B::chain_narrow(matrices.clone(), axis, 0..1);
    let m = reshaped::<B>(first, [&own[..axis], &own[axis + 1..]].concat());
    let m = if *transposed { B::float_swap_dims(m, axis, axis + 1) } else { m };
    let op = PowerOp { shape, n: *length as u64, scaled: *result == Yield::Scaled, tracked: false };
    match B::chain_power(&op, m) {
        Err(ChainError::IllConditioned { .. } | ChainError::Unrepairable { .. }) => {
            submit::<B>(spec)
        }
        found => found,
    }
}

/// Whether each chain is a real product of copies of a factor of its own, and so long that squaring pays.
pub(super) fn is_power<B: ChainBackend>(spec: &Spec<B>, checked: bool) -> bool {
    let ChainSpec { factors, lengths: None, mask: None, start: None, options, .. } = spec else {
        return false;
    };
    let is_product = options.semiring == Semiring::Real && !options.result.is_scan();
    let shape = factors.matrices().shape();
    let (batch, own) = shape.split_at(shape.len().saturating_sub(3));
    is_product
        && batch == options.batch
        && pays::<B>(spec, options.length as u64)
        && match factors {
            Factors::Table { .. } => checked && own[0] == 1,
            Factors::Stack(stack) => B::chain_repeats(stack, batch.len()),
            _ => false,
        }
}

/// Whether squaring on the host is quicker than `n` steps on the device. Both are counted in
/// multiply-adds, with an allowance for the fixed costs of a step and of a product.
fn pays<B: ChainBackend>(spec: &Spec<B>, n: u64) -> bool {
    let (size, n) = (spec.options.size as f64, n as f64);
    let steps = n * (size.powi(3) + 64.0) / if B::CHAIN_QUEUES { GPU_SPEED } else { 1.0 };
    // A bit takes up to two products in each of two powers, in f64.
    let products = 8.0 * (n + 1.0).log2() * (size.powi(3) + 64.0 * size.powi(2) + 2048.0);
    steps > products && spec.options.chains() > 0
}
