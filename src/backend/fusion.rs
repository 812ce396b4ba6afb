//! `Fusion`: each pass of any [`Op`] is queued as one custom op, and runs when it is needed.

use core::fmt;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Shape, TensorData};
use burn_chain_ops::{Grads, Limits};
use burn_fusion::stream::{Operation, OperationStreams};
use burn_fusion::{Fusion, FusionBackend, FusionHandle};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorIr};

use crate::op::{ChainBackend, ChainOp, DotOp, Op, Pipeline, Results, Spec, Tensors, Upstream};
use crate::types::{ChainPlan, Result, Side};

impl<B: FusionBackend + ChainBackend> ChainBackend for Fusion<B> {
    type ChainInner = Self;

    const CHAIN_COMPLEX: bool = B::CHAIN_COMPLEX;
    const CHAIN_QUEUES: bool = B::CHAIN_QUEUES;
    const CHAIN_BLOCK_WORK: u64 = B::CHAIN_BLOCK_WORK;

    fn chain_supports(device: &B::Device, dtype: DType) -> bool {
        B::chain_supports(device, dtype)
    }

    fn chain_limits(device: &B::Device) -> Option<Limits> {
        B::chain_limits(device)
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
        B::chain_plan(spec.map(
            |tensor| tensor.client.clone().resolve_tensor_float::<B>(tensor),
            |tensor| tensor.client.clone().resolve_tensor_int::<B>(tensor),
        ))
    }

    fn chain_first_out_of_range(ints: IntTensor<Self>, end: usize) -> Result<Option<Vec<usize>>> {
        B::chain_first_out_of_range(ints.client.clone().resolve_tensor_int::<B>(ints), end)
    }

    fn chain_pipeline(table: FloatTensor<Self>, side: Side) -> Box<dyn Pipeline> {
        B::chain_pipeline(table.client.clone().resolve_tensor_float::<B>(table), side)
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

/// Queues [`Op::forward`].
fn forward<B: FusionBackend + ChainBackend, O: Op>(
    op: O,
    inputs: Tensors<Fusion<B>>,
) -> Result<Tensors<Fusion<B>>> {
    let outputs = op.outputs(inputs.floats[0].dtype);
    Ok(queue::<B>(O::NAME, inputs, outputs, move |inputs| op.forward(inputs)))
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
    let pass = move |mut inputs: Tensors<B>| {
        let upstream =
            Tensors { floats: inputs.floats.split_off(floats), ints: inputs.ints.split_off(ints) };
        Ok(Tensors { floats: op.backward(inputs, output, upstream, &wanted)?, ints: Vec::new() })
    };
    Ok(queue::<B>(O::NAME, inputs, gradients, pass).floats)
}

/// Queues one pass of an op, and returns its outputs, which have the given shapes and types.
fn queue<B: FusionBackend + ChainBackend>(
    name: &'static str,
    inputs: Tensors<Fusion<B>>,
    outputs: Vec<(Shape, DType)>,
    pass: impl Fn(Tensors<B>) -> Result<Tensors<B>> + Send + Sync + 'static,
) -> Tensors<Fusion<B>> {
    let client = inputs.floats[0].client.clone();
    let streams = OperationStreams::with_inputs(inputs.floats.iter().chain(&inputs.ints));
    let inputs: Vec<_> =
        inputs.floats.into_iter().chain(inputs.ints).map(|t| t.into_ir()).collect();
    let output = |(shape, dtype)| TensorIr::uninit(client.create_empty_handle(), shape, dtype);
    let outputs: Vec<_> = outputs.into_iter().map(output).collect();

    let ir = OperationIr::Custom(CustomOpIr::new(name, &inputs, &outputs));
    let queued = Queued { name, inputs, outputs, pass: Box::new(pass) };
    let mut floats = client.register(streams, ir, queued);
    let ints = floats.split_off(floats.partition_point(|output| output.dtype.is_float()));
    Tensors { floats, ints }
}

/// One pass of an op, as it waits in the queue. In both lists the floats come first.
struct Queued<B: Backend> {
    name: &'static str,
    inputs: Vec<TensorIr>,
    outputs: Vec<TensorIr>,
    pass: Box<dyn Fn(Tensors<B>) -> Result<Tensors<B>> + Send + Sync>,
}

impl<B: Backend> fmt::Debug for Queued<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl<B: FusionBackend> Operation<B::FusionRuntime> for Queued<B> {
    fn execute(&self, handles: &mut HandleContainer<FusionHandle<B::FusionRuntime>>) {
        // They are fetched in the order that they were given up, since one tensor may be two inputs.
        let (floats, ints) = by_kind(&self.inputs);
        let inputs = Tensors::<B> {
            floats: floats.iter().map(|ir| handles.get_float_tensor::<B>(ir)).collect(),
            ints: ints.iter().map(|ir| handles.get_int_tensor::<B>(ir)).collect(),
        };
        let device = B::float_device(&inputs.floats[0]);

        // Nobody is left to take an error. One uploaded value, repeated, needs no kernel.
        let (floats, ints) = by_kind(&self.outputs);
        let outputs = (self.pass)(inputs).unwrap_or_else(|error| {
            log::error!("a result of {} is NaN, because {error}", self.name);
            let nan = |ir: &TensorIr| {
                let value = TensorData::from([f32::NAN]).convert_dtype(ir.dtype);
                B::float_expand(B::float_from_data(value, &device), ir.shape.clone())
            };
            let zero = |ir: &TensorIr| {
                let value = TensorData::from([0i32]).convert_dtype(ir.dtype);
                B::int_expand(B::int_from_data(value, &device), ir.shape.clone())
            };
            Tensors {
                floats: floats.iter().map(nan).collect(),
                ints: ints.iter().map(zero).collect(),
            }
        });
        for (ir, float) in floats.iter().zip(outputs.floats) {
            handles.register_float_tensor::<B>(&ir.id, float);
        }
        for (ir, int) in ints.iter().zip(outputs.ints) {
            handles.register_int_tensor::<B>(&ir.id, int);
        }
    }
}

/// Splits a list into its floats and its integers.
fn by_kind(tensors: &[TensorIr]) -> (&[TensorIr], &[TensorIr]) {
    tensors.split_at(tensors.partition_point(|ir| ir.dtype.is_float()))
}
