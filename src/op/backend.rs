//! What a backend provides. Everything here but the trait's name is plumbing.

use core::ops::Range;

use burn::tensor::backend::{AutodiffBackend, Backend};
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Slice, TensorMetadata};
use burn_chain_ops::{Limits, Scalar};

use crate::error::Result;
use crate::host::Rows;
use crate::multi_dot::{Dot, DotGradients};
use crate::request::{Floats, Outcome, Request};
use crate::scaled::halving;
use crate::{ChainPlan, Precision, Side};

/// A backend that can multiply chains: every cubecl backend, bare or in `Fusion`; `Flex`, `NdArray`
/// and `Dispatch`; and `Autodiff` of any of them.
pub trait ChainBackend: Backend {
    /// The backward pass of [`chain_run`](Self::chain_run). Where there is none, `Autodiff`
    /// differentiates a version made of ordinary ops.
    #[doc(hidden)]
    const CHAIN_GRADIENTS: Option<Gradients<Self>>;

    /// Whether a request may have imaginary parts. If not, complex factors come as real ones.
    #[doc(hidden)]
    const CHAIN_COMPLEX: bool = false;

    /// Whether the op can read tensors of `dtype` on `device`.
    #[doc(hidden)]
    fn chain_supports(device: &Self::Device, dtype: DType) -> bool;

    /// The limits of `device`, if it states any.
    #[doc(hidden)]
    fn chain_limits(device: &Self::Device) -> Option<Limits>;

    /// Starts on a request.
    #[doc(hidden)]
    fn chain_run(request: Request<Self>) -> Result<Outcome<Self>>;

    /// How [`chain_run`](Self::chain_run) would compute a request.
    #[doc(hidden)]
    fn chain_plan(request: Request<Self>) -> Result<ChainPlan>;

    /// The sums along the last axis, which keeps size 1, in a fixed order.
    #[doc(hidden)]
    fn chain_row_sums(rows: FloatTensor<Self>) -> FloatTensor<Self> {
        halving::row_sums::<Self>(rows)
    }

    /// The entries at `range` of one axis.
    #[doc(hidden)]
    fn chain_narrow(
        tensor: FloatTensor<Self>,
        axis: usize,
        range: Range<usize>,
    ) -> FloatTensor<Self> {
        let slices = narrowing(&tensor.shape(), axis, range);
        Self::float_slice(tensor, &slices)
    }

    /// The first of some integers that is not in `0..end`. Waits for the device.
    #[doc(hidden)]
    fn chain_first_stray(integers: IntTensor<Self>, end: usize) -> Result<Option<Vec<usize>>>;

    /// A feeder for a `[k, d, d]` table that has passed every check.
    #[doc(hidden)]
    fn chain_feeder(table: FloatTensor<Self>, side: Side) -> Box<dyn Feeder>;

    /// The backward pass of [`chain_dot`](Self::chain_dot). Where there is none, `Autodiff`
    /// differentiates a version made of ordinary ops.
    #[doc(hidden)]
    const CHAIN_DOT_GRADIENTS: Option<DotGradients<Self>>;

    /// Starts on the product of a list of factors.
    #[doc(hidden)]
    fn chain_dot(dot: Dot<Self>) -> Result<Outcome<Self>>;
}

/// The one bound that a training loop needs: chains work on the backend and on its inner backend,
/// which `valid()` and `grad()` return tensors of.
///
/// ```
/// use burn::backend::{Autodiff, Flex};
/// use burn::tensor::Tensor;
/// use burn_chain::{AutodiffChainBackend, ChainExt};
///
/// fn gradient<B: AutodiffChainBackend>(factors: Tensor<B, 3>) -> Tensor<B::InnerBackend, 3> {
///     let factors = factors.require_grad();
///     let product: Tensor<B, 2> = factors.clone().chain_product();
///     factors.grad(&product.sum().backward()).unwrap()
/// }
///
/// let factors = Tensor::from_floats([[[2.0]], [[3.0]], [[5.0]]], &Default::default());
/// let rates = gradient::<Autodiff<Flex>>(factors).into_data();
/// assert_eq!(rates.to_vec::<f32>().unwrap(), [15.0, 10.0, 6.0]);
/// ```
pub trait AutodiffChainBackend: ChainBackend + AutodiffBackend<InnerBackend: ChainBackend> {}

impl<B: ChainBackend + AutodiffBackend<InnerBackend: ChainBackend>> AutodiffChainBackend for B {}

/// Takes a request, its outcome with the gradient in place of the values, and the arguments whose
/// gradients are wanted. Returns those, each with its argument's shape and type.
pub type Gradients<B> =
    fn(Request<B>, Outcome<B>, Floats<bool>) -> Result<Floats<Option<FloatTensor<B>>>>;

/// Multiplies block after block of host indices into one table, one block behind its caller.
pub trait Feeder: Send {
    /// About how many multiply-adds make a block.
    fn block_work(&self) -> u64;

    /// Starts on a block of one or more valid indices, and returns the product of the last.
    fn feed(&mut self, indices: &[u32], precision: Precision) -> Result<Option<Rows<f64>>>;

    /// Waits for the product of the block that was started, if any was.
    fn finish(&mut self) -> Result<Option<Rows<f64>>>;
}

/// The kernels' name for a float type. `Flex32` is stored as an f32.
pub fn scalar(dtype: DType) -> Scalar {
    match dtype {
        DType::F16 => Scalar::F16,
        DType::BF16 => Scalar::BF16,
        DType::F64 => Scalar::F64,
        _ => Scalar::F32,
    }
}

/// The type that products of `dtype` are computed in.
pub fn accumulator(dtype: DType) -> DType {
    if dtype == DType::F64 { DType::F64 } else { DType::F32 }
}

/// The slices that take `range` of one axis, and all of the others.
pub fn narrowing(shape: &[usize], axis: usize, range: Range<usize>) -> Vec<Slice> {
    let mut slices: Vec<_> = shape.iter().map(|&len| Slice::from(0..len)).collect();
    slices[axis] = range.into();
    slices
}
