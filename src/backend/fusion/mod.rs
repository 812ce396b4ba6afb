//! `Fusion`: each pass of any [`Op`] is queued as one custom op, and runs when it is needed.

mod kinds;
mod queue;

use burn::tensor::DType;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn_chain_ops::{Grads, Limits, Squared, Twins};
use burn_fusion::{Fusion, FusionBackend};

use crate::op::{
    ChainBackend, ChainOp, DotOp, Op, Pipeline, Results, Running, Spec, Tensors, Upstream,
};
use crate::types::{ChainPlan, Result, Side};
use queue::queue;

impl<B: FusionBackend + ChainBackend> ChainBackend for Fusion<B> {
    type ChainInner = Self;

    const CHAIN_COMPLEX: bool = B::CHAIN_COMPLEX;
    const CHAIN_COMPLEX_GRADIENTS: bool = B::CHAIN_COMPLEX_GRADIENTS;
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

    fn chain_run(spec: Spec<Self>) -> Result<Results<Self>> {
        ChainOp::run_with(spec, forward::<B, _>)
    }

    fn chain_gradients(
        spec: Spec<Self>,
        upstream: Upstream<Self>,
        wanted: Grads<bool>,
    ) -> Result<Grads<Option<FloatTensor<Self>>>> {
        ChainOp::gradients_with(spec, upstream, wanted, backward::<B, _>)
    }

    fn chain_plan(spec: Spec<Self>) -> Result<ChainPlan> {
        B::chain_plan(resolved::<B>(spec))
    }

    fn chain_first_out_of_range(ints: IntTensor<Self>, end: usize) -> Result<Option<Vec<usize>>> {
        B::chain_first_out_of_range(ints.client.clone().resolve_tensor_int::<B>(ints), end)
    }

    fn chain_block(spec: Spec<Self>) -> Result<Running> {
        B::chain_block(resolved::<B>(spec))
    }

    fn chain_pipeline(table: FloatTensor<Self>, side: Side) -> Option<Box<dyn Pipeline>> {
        B::chain_pipeline(table.client.clone().resolve_tensor_float::<B>(table), side)
    }

    fn chain_stratify(spec: Spec<Self>) -> Result<Option<Vec<Twins>>> {
        B::chain_stratify(resolved::<B>(spec))
    }

    fn chain_square(
        device: &B::Device,
        bases: &[f64],
        size: usize,
        n: u64,
    ) -> Result<Vec<Option<Squared>>> {
        B::chain_square(device, bases, size, n)
    }

    fn chain_repeats(tensor: &FloatTensor<Self>, axis: usize) -> bool {
        B::chain_repeats(&tensor.client.clone().resolve_tensor_float::<B>(tensor.clone()), axis)
    }

    fn chain_dot(op: &DotOp, factors: Vec<FloatTensor<Self>>) -> Result<Results<Self>> {
        op.run_with(factors, forward::<B, _>)
    }

    fn chain_dot_gradients(
        op: &DotOp,
        factors: Vec<FloatTensor<Self>>,
        upstream: Upstream<Self>,
        wanted: &[bool],
    ) -> Result<Vec<FloatTensor<Self>>> {
        op.gradients_with(factors, upstream, wanted, backward::<B, _>)
    }
}

/// Runs whatever is queued for some chains' tensors, and gives those of the backend inside.
fn resolved<B: FusionBackend>(spec: Spec<Fusion<B>>) -> Spec<B> {
    spec.map(
        |tensor| tensor.client.clone().resolve_tensor_float::<B>(tensor),
        |tensor| tensor.client.clone().resolve_tensor_int::<B>(tensor),
    )
}

/// Queues [`Op::forward`].
fn forward<B: FusionBackend + ChainBackend, O: Op>(
    op: O,
    inputs: Tensors<Fusion<B>>,
) -> Result<Tensors<Fusion<B>>> {
    let outputs = op.outputs(inputs.floats[0].dtype);
    queue::<B, O>((op, ()), inputs, outputs, O::forward)
}

/// Queues [`Op::backward`]. In the queue, the upstream tensors follow the inputs of their kind.
fn backward<B: FusionBackend + ChainBackend, O: Op>(
    op: O,
    mut inputs: Tensors<Fusion<B>>,
    output: usize,
    upstream: Tensors<Fusion<B>>,
    wanted: Vec<bool>,
) -> Result<Vec<FloatTensor<Fusion<B>>>> {
    let gradients = inputs.floats.iter().zip(&wanted).filter(|(_, wanted)| **wanted);
    let gradients = gradients.map(|(input, _)| (input.shape.clone(), input.dtype)).collect();
    let (floats, ints) = (inputs.floats.len(), inputs.ints.len());
    inputs.floats.extend(upstream.floats);
    inputs.ints.extend(upstream.ints);
    let pass = (output, wanted.clone());
    let run = move |op: &O, mut inputs: Tensors<B>| {
        let upstream =
            Tensors { floats: inputs.floats.split_off(floats), ints: inputs.ints.split_off(ints) };
        Ok(Tensors { floats: op.backward(inputs, output, upstream, &wanted)?, ints: Vec::new() })
    };
    Ok(queue::<B, O>((op, pass), inputs, gradients, run)?.floats)
}
