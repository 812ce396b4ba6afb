//! `Fusion`: the op and its backward pass are queued as custom ops, and run when they are needed.

use core::marker::PhantomData;

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Shape, TensorData};
use burn_chain_ops::Limits;
use burn_fusion::stream::{Operation, OperationStreams};
use burn_fusion::{Fusion, FusionBackend, FusionHandle};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorIr};

use crate::error::Result;
use crate::extension::{Feeder, Gradients};
use crate::multi_dot::{Dot, DotGradients};
use crate::request::{Floats, Options, Outcome, Request};
use crate::{ChainBackend, ChainPlan, Side};

impl<B: FusionBackend + ChainBackend> ChainBackend for Fusion<B> {
    const CHAIN_GRADIENTS: Option<Gradients<Self>> = match B::CHAIN_GRADIENTS {
        Some(_) => Some(gradients::<B>),
        None => None,
    };
    const CHAIN_COMPLEX: bool = B::CHAIN_COMPLEX;

    fn chain_supports(device: &B::Device, dtype: DType) -> bool {
        B::chain_supports(device, dtype)
    }

    fn chain_limits(device: &B::Device) -> Option<Limits> {
        B::chain_limits(device)
    }

    fn chain_run(request: Request<Self>) -> Result<Outcome<Self>> {
        let (values, integers) = request.shapes();
        let mut outputs = vec![(values.into(), request.dtype())];
        outputs.extend(integers.map(|shape| (shape.into(), DType::I32)));
        let mut results = queue::<B, _>("chain", request, None, outputs, Forward).into_iter();
        Ok(Outcome {
            values: results.next().expect("the values are an output"),
            integers: results.next(),
        })
    }

    fn chain_plan(request: Request<Self>) -> Result<ChainPlan> {
        B::chain_plan(request.map(
            |tensor| tensor.client.clone().resolve_tensor_float::<B>(tensor),
            |tensor| tensor.client.clone().resolve_tensor_int::<B>(tensor),
        ))
    }

    fn chain_first_stray(integers: IntTensor<Self>, end: usize) -> Result<Option<Vec<usize>>> {
        B::chain_first_stray(integers.client.clone().resolve_tensor_int::<B>(integers), end)
    }

    fn chain_feeder(table: FloatTensor<Self>, side: Side) -> Box<dyn Feeder> {
        B::chain_feeder(table.client.clone().resolve_tensor_float::<B>(table), side)
    }

    const CHAIN_DOT_GRADIENTS: Option<DotGradients<Self>> = match B::CHAIN_DOT_GRADIENTS {
        Some(_) => Some(super::dot::fusion::gradients::<B>),
        None => None,
    };

    fn chain_dot(dot: Dot<Self>) -> Result<Outcome<Self>> {
        Ok(super::dot::fusion::run(dot))
    }
}

fn gradients<B: FusionBackend + ChainBackend>(
    request: Request<Fusion<B>>,
    upstream: Outcome<Fusion<B>>,
    wanted: Floats<bool>,
) -> Result<Floats<Option<FloatTensor<Fusion<B>>>>> {
    let arguments = request
        .floats()
        .into_iter()
        .zip(wanted)
        .filter_map(|(float, wanted)| float.filter(|_| wanted));
    let outputs = arguments.map(|float| (float.shape.clone(), float.dtype)).collect();
    let mut results =
        queue::<B, _>("chain_backward", request, Some(upstream), outputs, Reverse(wanted))
            .into_iter();
    Ok(wanted.map(|wanted| if wanted { results.next() } else { None }))
}

/// What a queued op does with its tensors. It gives its float outputs, then its integer one.
trait Work<B: ChainBackend>: core::fmt::Debug + Send + Sync + 'static {
    fn run(&self, request: Request<B>, upstream: Option<Outcome<B>>) -> Result<Outputs<B>>;
}

type Outputs<B> = (Vec<FloatTensor<B>>, Option<IntTensor<B>>);

#[derive(Debug)]
struct Forward;

impl<B: ChainBackend> Work<B> for Forward {
    fn run(&self, request: Request<B>, _: Option<Outcome<B>>) -> Result<Outputs<B>> {
        B::chain_run(request).map(|outcome| (vec![outcome.values], outcome.integers))
    }
}

#[derive(Debug)]
struct Reverse(Floats<bool>);

impl<B: ChainBackend> Work<B> for Reverse {
    fn run(&self, request: Request<B>, upstream: Option<Outcome<B>>) -> Result<Outputs<B>> {
        let (differentiate, upstream) =
            B::CHAIN_GRADIENTS.zip(upstream).expect("it was queued with both");
        Ok((differentiate(request, upstream, self.0)?.into_iter().flatten().collect(), None))
    }
}

/// Queues `work`, and returns its outputs, of the given shapes and types.
fn queue<B: FusionBackend + ChainBackend, W: Work<B>>(
    name: &'static str,
    request: Request<Fusion<B>>,
    upstream: Option<Outcome<Fusion<B>>>,
    outputs: Vec<(Shape, DType)>,
    work: W,
) -> Vec<FloatTensor<Fusion<B>>> {
    let Request { factors, indices, weights, lengths, start, bias, end, imaginary, options } =
        request;
    let client = factors.client.clone();
    let (gradient, exponents) =
        upstream.map_or((None, None), |outcome| (Some(outcome.values), outcome.integers));
    let tensors = [
        Some(factors),
        weights,
        start,
        bias,
        end,
        imaginary,
        gradient,
        indices,
        lengths,
        exponents,
    ];
    let streams = OperationStreams::with_inputs(tensors.iter().flatten());
    let inputs = tensors.map(|tensor| tensor.map(|tensor| tensor.into_ir()));

    let output = |(shape, dtype)| TensorIr::uninit(client.create_empty_handle(), shape, dtype);
    let outputs: Vec<_> = outputs.into_iter().map(output).collect();
    let ir = CustomOpIr::new(name, &inputs.iter().flatten().cloned().collect::<Vec<_>>(), &outputs);
    client.register(
        streams,
        OperationIr::Custom(ir),
        Queued { inputs, outputs, options, work, backend: PhantomData::<B> },
    )
}

#[derive(Debug)]
struct Queued<B, W> {
    /// In the order of [`queue`]'s tensors.
    inputs: [Option<TensorIr>; 10],
    outputs: Vec<TensorIr>,
    options: Options,
    work: W,
    backend: PhantomData<B>,
}

impl<B: FusionBackend + ChainBackend, W: Work<B>> Operation<B::FusionRuntime> for Queued<B, W> {
    fn execute(&self, handles: &mut HandleContainer<FusionHandle<B::FusionRuntime>>) {
        // Fetched in the order that they were given up, since one tensor may be two arguments.
        let [floats @ .., _, _, _] = self.inputs.each_ref();
        let [.., indices, lengths, exponents] = self.inputs.each_ref();
        let [floats @ .., gradient] =
            floats.map(|ir| ir.as_ref().map(|ir| handles.get_float_tensor::<B>(ir)));
        let [indices, lengths, exponents] = [indices, lengths, exponents]
            .map(|ir| ir.as_ref().map(|ir| handles.get_int_tensor::<B>(ir)));
        let request = Request::<B>::of(floats, [indices, lengths], self.options.clone());
        let device = B::float_device(&request.factors);

        let upstream = gradient.map(|values| Outcome { values, integers: exponents });
        let (floats, int) = self.work.run(request, upstream).unwrap_or_else(|error| {
            log::error!("a chain's result is NaN, because {error}");
            poison::<B>(&self.outputs, &device)
        });
        for (ir, float) in self.outputs.iter().zip(floats) {
            handles.register_float_tensor::<B>(&ir.id, float);
        }
        if let (Some(ir), Some(int)) = (self.outputs.last(), int) {
            handles.register_int_tensor::<B>(&ir.id, int);
        }
    }
}

/// NaN for each output. One uploaded value, repeated, needs no kernel and next to no memory.
pub(super) fn poison<B: ChainBackend>(outputs: &[TensorIr], device: &B::Device) -> Outputs<B> {
    let nan = |ir: &TensorIr| {
        let value = TensorData::from([f32::NAN]).convert_dtype(ir.dtype);
        B::float_expand(B::float_from_data(value, device), ir.shape.clone())
    };
    let zero = |ir: &TensorIr| {
        B::int_expand(B::int_from_data(TensorData::from([0i32]), device), ir.shape.clone())
    };
    let floats = outputs.iter().filter(|ir| ir.dtype.is_float());
    (floats.map(nan).collect(), outputs.iter().find(|ir| ir.dtype.is_int()).map(zero))
}
