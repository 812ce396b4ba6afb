//! `Autodiff`: each result of an op is one node, which keeps only the op's inputs. Over a device that
//! has autodiff itself, burn differentiates the fallback's ordinary ops.

mod node;
#[cfg(all(test, feature = "flex"))]
mod tests;

use core::ops::Range;

use burn::backend::autodiff::Autodiff;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients as Tape;
use burn::backend::autodiff::ops::{Backward, Ops, unary};
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Shape, Slice, TensorMetadata};
use burn_chain_ops::{Grads, Limits, Options, Twins, Yield};

use crate::fallback::{self, Ordinary};
use crate::op::{
    ChainBackend, ChainOp, DotOp, Pipeline, PowerOp, Results, Running, Spec, Tensors, fits,
    has_gradients,
};
use crate::types::tensor::narrowing;
use crate::types::{ChainPlan, Method, Result, Side, accumulator};
use node::record;

impl<B: ChainBackend, C: CheckpointStrategy> ChainBackend for Autodiff<B, C> {
    type ChainInner = B::ChainInner;

    const CHAIN_AUTODIFF: bool = true;
    const CHAIN_COMPLEX: bool = B::CHAIN_COMPLEX_GRADIENTS;
    const CHAIN_QUEUES: bool = B::CHAIN_QUEUES;
    const CHAIN_BLOCK_WORK: u64 = B::CHAIN_BLOCK_WORK;

    fn chain_supports(device: &B::Device, dtype: DType) -> bool {
        B::chain_supports(device, dtype)
    }

    fn chain_limits(device: &B::Device) -> Option<Limits> {
        B::chain_limits(device)
    }

    fn chain_admit(device: &B::Device) -> Result<()> {
        B::chain_admit(device)
    }

    fn chain_take_failure(device: &B::Device) -> Result<()> {
        B::chain_take_failure(device)
    }

    fn chain_inner_device(tensor: &FloatTensor<Self>) -> B::Device {
        B::chain_inner_device(&tensor.primitive)
    }

    fn chain_run(mut spec: Spec<Self>) -> Result<Results<Self>> {
        if has_gradients(&spec) {
            gradients_fit::<B, C>(&spec)?;
            spec.options.tracked |= tracks_factors::<B, C>(&spec);
        }
        ChainOp::run_with(spec, forward::<B, C, _>)
    }

    /// This is one node, since the backward pass of a slice calls `zeros`, which `Fusion` lacks in
    /// f64.
    fn chain_row_sums(rows: FloatTensor<Self>) -> FloatTensor<Self> {
        narrowed::<B, C>(rows, None, B::chain_row_sums)
    }

    /// This has a backward pass of its own, since burn's calls `zeros`, which `Fusion` lacks in f64.
    fn chain_narrow(
        tensor: FloatTensor<Self>,
        axis: usize,
        range: Range<usize>,
    ) -> FloatTensor<Self> {
        let slices = narrowing(&tensor.shape(), axis, range.clone());
        narrowed::<B, C>(tensor, Some(slices), |whole| B::chain_narrow(whole, axis, range))
    }

    fn chain_plan(mut spec: Spec<Self>) -> Result<ChainPlan> {
        if is_nested::<B, C>(spec.floats().into_iter().flatten()) {
            return Ok(ChainPlan(Method::Fallback));
        }
        spec.options.tracked |= has_gradients(&spec) && tracks_factors::<B, C>(&spec);
        B::chain_plan(spec.map(|tensor| tensor.primitive, |tensor| tensor))
    }

    fn chain_first_out_of_range(ints: IntTensor<Self>, end: usize) -> Result<Option<Vec<usize>>> {
        B::chain_first_out_of_range(ints, end)
    }

    fn chain_block(spec: Spec<Self>) -> Result<Running> {
        B::chain_block(spec.map(|tensor| tensor.primitive, |tensor| tensor))
    }

    fn chain_pipeline(table: FloatTensor<Self>, side: Side) -> Option<Box<dyn Pipeline>> {
        B::chain_pipeline(table.primitive, side)
    }

    fn chain_stratify(spec: Spec<Self>) -> Result<Option<Vec<Twins>>> {
        B::chain_stratify(spec.map(|tensor| tensor.primitive, |tensor| tensor))
    }

    fn chain_power(op: &PowerOp, matrices: FloatTensor<Self>) -> Result<Results<Self>> {
        if is_nested::<B, C>([&matrices]) {
            return Err(PowerOp::NO_ORDINARY_OPS);
        }
        let own = PowerOp { tracked: op.tracked || matrices.is_tracked(), ..op.clone() };
        let inputs = Tensors { floats: vec![matrices], ints: Vec::new() };
        Ok(record::<B, C, _>(own, inputs)?.into_results(op.scaled))
    }

    fn chain_repeats(tensor: &FloatTensor<Self>, axis: usize) -> bool {
        !tensor.is_tracked() && B::chain_repeats(&tensor.primitive, axis)
    }

    fn chain_dot(op: &DotOp, factors: Vec<FloatTensor<Self>>) -> Result<Results<Self>> {
        if factors.iter().any(|factor| factor.is_tracked()) {
            // A backward pass cannot refuse.
            op.fits::<Self>(&factors, true)?;
        }
        op.run_with(factors, forward::<B, C, _>)
    }
}

/// Runs an op so that its gradients can be found.
fn forward<B: ChainBackend, C: CheckpointStrategy, O: Ordinary>(
    op: O,
    inputs: Tensors<Autodiff<B, C>>,
) -> Result<Tensors<Autodiff<B, C>>> {
    // The constant keeps the fallback from being compiled for the other backends.
    if const { B::CHAIN_AUTODIFF }
        && op.saved_ints(0).is_some()
        && is_nested::<B, C>(&inputs.floats)
    {
        let tracked = vec![true; inputs.floats.len()];
        return fallback::run::<_, Autodiff<B::ChainInner>>(op, inputs, &tracked);
    }
    record(op, inputs)
}

/// Whether any of the `floats` has a gradient that the inner backend may differentiate in turn.
fn is_nested<'a, B: ChainBackend, C: CheckpointStrategy>(
    floats: impl IntoIterator<Item = &'a FloatTensor<Autodiff<B, C>>>,
) -> bool {
    let mut tracked = floats.into_iter().filter(|float| float.is_tracked());
    tracked.any(|float| B::ad_enabled(&B::float_device(&float.primitive)))
}

/// Refuses now the gradients that a device could not hold, since a backward pass cannot refuse. Each
/// chain has its own gradient of its vectors until they are summed, and a complex factor has that of
/// its real matrix.
fn gradients_fit<B: ChainBackend, C: CheckpointStrategy>(
    spec: &Spec<Autodiff<B, C>>,
) -> Result<()> {
    let device = B::float_device(&spec.factors.matrices().primitive);
    if B::chain_limits(&device).is_none() {
        return Ok(());
    }
    let Options { batch, length, size, .. } = &spec.options;
    let check = |float: Option<&FloatTensor<Autodiff<B, C>>>,
                 room: &dyn Fn(&[usize]) -> Vec<usize>| {
        let Some(float) = float.filter(|float| float.is_tracked()) else { return Ok(()) };
        fits::<B>("gradient", &device, &room(&float.shape()), accumulator(float.dtype()))
    };
    let real_matrices = |own: &[usize]| [&own[..own.len() - 2], &[*size; 2]].concat();
    let Grads { matrices, imaginary, weights, start, bias, end } = spec.floats();
    check(matrices, &real_matrices)?;
    // The gradient by the weights is first a row for each position. Emissions may have more rows than that.
    check(weights, &|_| [&batch[..], &[*length, *size]].concat())?;
    check(weights, &<[usize]>::to_vec)?;
    for (vectors, axes) in [(start, 1), (bias, 2), (end, 1)] {
        check(vectors, &|own| [batch, &own[own.len() - axes..]].concat())?;
    }
    check(imaginary, &real_matrices)
}

/// Records an op that takes some `slices` of a tensor, or else sums its rows.
fn narrowed<B: ChainBackend, C: CheckpointStrategy>(
    whole: FloatTensor<Autodiff<B, C>>,
    slices: Option<Vec<Slice>>,
    op: impl FnOnce(FloatTensor<B>) -> FloatTensor<B>,
) -> FloatTensor<Autodiff<B, C>> {
    let node = Backward::<B, 1>::prepare::<C>(Widen { shape: whole.shape(), slices }, [whole.node]);
    node.compute_bound().stateless(op(whole.primitive))
}

/// Brings a gradient back to `shape`: with zeros round its `slices`, or else by repeating it.
#[derive(Debug)]
struct Widen {
    shape: Shape,
    slices: Option<Vec<Slice>>,
}

impl<B: ChainBackend> Backward<B, 1> for Widen {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, tape: &mut Tape, _: &mut Checkpointer) {
        unary::<B, _>(ops.parents, ops.node, tape, |part| {
            let Some(slices) = self.slices else { return B::float_expand(part, self.shape) };
            let (device, dtype) = (B::float_device(&part), part.dtype());
            let zeros = B::float_full(self.shape, 0.0.into(), &device, dtype.into());
            B::float_slice_assign(zeros, &slices, part)
        });
    }
}

/// Whether the gradient of any part of the factors may be asked for, or any gradient that must follow a best path.
fn tracks_factors<B: ChainBackend, C: CheckpointStrategy>(spec: &Spec<Autodiff<B, C>>) -> bool {
    let Grads { matrices, imaginary, weights, start, end, .. } = spec.floats();
    let [start, end] = [start, end].map(|row| row.filter(|_| spec.options.result == Yield::Path));
    [matrices, imaginary, weights, start, end].iter().flatten().any(|tensor| tensor.is_tracked())
}
