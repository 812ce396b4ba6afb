//! What a backend provides. Everything here but the trait's name is plumbing.

use core::ops::Range;

use burn::tensor::backend::{AutodiffBackend, Backend};
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, TensorMetadata};
use burn_chain_ops::{Grads, Limits, Outputs, Squared, Twins, count};

use super::pipeline::{Finished, read_entries};
use super::{DotOp, Pipeline, PowerOp, Results, Running, Spec, Upstream};
use crate::types::{ChainError, ChainPlan, Result, Side, host, tensor};

/// A backend that can multiply chains: every cubecl backend, bare or in `Fusion`; `Flex`, `NdArray`
/// and `Dispatch`; and `Autodiff` of any of them.
pub trait ChainBackend: Backend {
    /// The backend inside every `Autodiff`, or else this one.
    #[doc(hidden)]
    type ChainInner: ChainBackend<Device = Self::Device>;

    /// Whether some of the backend's devices have autodiff. An `Autodiff` round one of those
    /// differentiates versions of the ops that are made of ordinary ones, so that its gradients have
    /// gradients.
    #[doc(hidden)]
    const CHAIN_AUTODIFF: bool = false;

    /// Whether the chain op takes complex factors. If not, they come as real ones.
    #[doc(hidden)]
    const CHAIN_COMPLEX: bool = false;

    /// Whether its backward pass takes them too.
    #[doc(hidden)]
    const CHAIN_COMPLEX_GRADIENTS: bool = false;

    /// Whether the op returns before its work is done, so that a stream can run a block behind its
    /// caller.
    #[doc(hidden)]
    const CHAIN_QUEUES: bool = false;

    /// About how many multiply-adds make one of a stream's blocks of indices.
    #[doc(hidden)]
    const CHAIN_BLOCK_WORK: u64;

    /// Whether the op can read tensors of `dtype` on `device`.
    #[doc(hidden)]
    fn chain_supports(device: &Self::Device, dtype: DType) -> bool;

    /// The limits of a device, if it states any.
    #[doc(hidden)]
    fn chain_limits(_device: &Self::Device) -> Option<Limits> {
        None
    }

    /// Refuses a device whose arithmetic the op cannot rely on. The first call may wait for it.
    #[doc(hidden)]
    fn chain_admit(_device: &Self::Device) -> Result<()> {
        Ok(())
    }

    /// Leaves the failure of a call that has already returned with its device. Only the backend
    /// inside a `Fusion` is asked.
    #[doc(hidden)]
    fn chain_defer_failure(_device: &Self::Device, _error: &ChainError) {}

    /// Takes any failure that a device holds for this thread.
    #[doc(hidden)]
    fn chain_take_failure(_device: &Self::Device) -> Result<()> {
        Ok(())
    }

    /// The device of [`ChainInner`](Self::ChainInner), with no autodiff, that a tensor lies on.
    #[doc(hidden)]
    fn chain_inner_device(tensor: &FloatTensor<Self>) -> Self::Device {
        Self::float_device(tensor)
    }

    /// Starts on a batch of chains.
    #[doc(hidden)]
    fn chain_run(spec: Spec<Self>) -> Result<Results<Self>>;

    /// Starts on the gradients that are wanted, each in its argument's shape and type.
    #[doc(hidden)]
    fn chain_gradients(
        _spec: Spec<Self>,
        _upstream: Upstream<Self>,
        _wanted: Grads<bool>,
    ) -> Result<Grads<Option<FloatTensor<Self>>>> {
        unreachable!("`Autodiff` is never asked for a backward pass")
    }

    /// How [`chain_run`](Self::chain_run) would compute a batch of chains.
    #[doc(hidden)]
    fn chain_plan(spec: Spec<Self>) -> Result<ChainPlan>;

    /// The sums along the last axis, which keeps size 1, in a fixed order.
    #[doc(hidden)]
    fn chain_row_sums(rows: FloatTensor<Self>) -> FloatTensor<Self> {
        tensor::row_sums::<Self>(rows)
    }

    /// The entries at `range` of one axis.
    #[doc(hidden)]
    fn chain_narrow(
        tensor: FloatTensor<Self>,
        axis: usize,
        range: Range<usize>,
    ) -> FloatTensor<Self> {
        let slices = tensor::narrowing(&tensor.shape(), axis, range);
        Self::float_slice(tensor, &slices)
    }

    /// The first of some integers that is not in `0..end`. Waits for the device.
    #[doc(hidden)]
    fn chain_first_out_of_range(ints: IntTensor<Self>, end: usize) -> Result<Option<Vec<usize>>>;

    /// Starts on a block of a stream: real chains with a scaled result, which will be read back.
    #[doc(hidden)]
    fn chain_block(spec: Spec<Self>) -> Result<Running> {
        let results = Self::chain_run(spec)?;
        Ok(Box::new(|| Ok(Finished { rows: read_entries::<Self>(results)?, cancelled: false })))
    }

    /// A pipeline for a `[k, d, d]` table that has passed every check, if the backend has a queue to keep full.
    #[doc(hidden)]
    fn chain_pipeline(_table: FloatTensor<Self>, _side: Side) -> Option<Box<dyn Pipeline>> {
        None
    }

    /// Waits for the runs of each real chain, in a form that keeps every direction, if the backend has kernels for
    /// that and they serve every chain.
    #[doc(hidden)]
    fn chain_stratify(_spec: Spec<Self>) -> Result<Option<Vec<Twins>>> {
        Ok(None)
    }

    /// Raises matrices to a power by squaring.
    #[doc(hidden)]
    fn chain_power(op: &PowerOp, matrices: FloatTensor<Self>) -> Result<Results<Self>> {
        op.on_the_host::<Self>(matrices)
    }

    /// Waits for what the device makes of the powers of some matrices, if it squares any. See [`burn_chain_ops::square`].
    #[doc(hidden)]
    fn chain_square(
        _device: &Self::Device,
        _bases: &[f64],
        _size: usize,
        _n: u64,
    ) -> Result<Vec<Option<Squared>>> {
        Ok(Vec::new())
    }

    /// Whether a tensor is known to be a view that repeats along `axis`, with no gradient to take.
    #[doc(hidden)]
    fn chain_repeats(_tensor: &FloatTensor<Self>, _axis: usize) -> bool {
        false
    }

    /// Starts on the product of a list of factors.
    #[doc(hidden)]
    fn chain_dot(op: &DotOp, factors: Vec<FloatTensor<Self>>) -> Result<Results<Self>>;

    /// Starts on the gradients of the factors that are wanted, of which there is at least one.
    #[doc(hidden)]
    fn chain_dot_gradients(
        _op: &DotOp,
        _factors: Vec<FloatTensor<Self>>,
        _upstream: Upstream<Self>,
        _wanted: &[bool],
    ) -> Result<Vec<FloatTensor<Self>>> {
        unreachable!("`Autodiff` is never asked for a backward pass")
    }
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
/// let found = gradient::<Autodiff<Flex>>(factors).into_data();
/// assert_eq!(found.to_vec::<f32>().unwrap(), [15.0, 10.0, 6.0]);
/// ```
pub trait AutodiffChainBackend: ChainBackend + AutodiffBackend<InnerBackend: ChainBackend> {}

impl<B: ChainBackend + AutodiffBackend<InnerBackend: ChainBackend>> AutodiffChainBackend for B {}

/// Waits for a result's stored exponents, and reads them back, unless the call that made them failed.
pub fn read_exponents<B: ChainBackend>(stored: IntTensor<B>) -> Result<Vec<i32>> {
    let device = B::int_device(&stored);
    let stored = tensor::read_integers::<B>(stored)?;
    B::chain_take_failure(&device)?;
    Ok(stored.iter().collect())
}

/// Checks that a tensor of `shape` and `dtype` fits on the device.
pub fn fits<B: ChainBackend>(
    what: &'static str,
    device: &B::Device,
    shape: &[usize],
    dtype: DType,
) -> Result<()> {
    let bytes = count(shape).saturating_mul(dtype.size() as u128);
    match B::chain_limits(device) {
        Some(limits) => Ok(limits.hold(what, bytes)?),
        None => host::admit(what, bytes),
    }
}

/// Checks that each of a product's results fits on the device, where its floats have type `dtype`.
pub fn results_fit<B: ChainBackend>(
    device: &B::Device,
    shapes: Outputs<Vec<usize>>,
    dtype: DType,
) -> Result<()> {
    let (floats, ints) = shapes.into_lists();
    floats.iter().try_for_each(|shape| fits::<B>("result", device, shape, dtype))?;
    ints.iter().try_for_each(|shape| fits::<B>("result", device, shape, DType::I32))
}
