//! Every cubecl backend: hands its tensors to the kernels as they are.

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Shape};
use burn_chain_ops::{Chains, Engine, Job, Limits, Scalar, View};
use burn_cubecl::kernel::{cast, into_contiguous};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime, FloatElement, IntElement};
use cubecl::bytes::Bytes;
use cubecl::ir::ElemType;
use cubecl::server::Handle;

use crate::error::Result;
use crate::extension::{Feeder, Gradients, accumulator, scalar};
use crate::host::Rows;
use crate::multi_dot::{Dot, DotGradients};
use crate::plan::Method;
use crate::request::{Floats, Outcome, Request};
use crate::{ChainBackend, ChainPlan, Precision, Side};

impl<R: CubeRuntime, F: FloatElement, I: IntElement, BT: BoolElement> ChainBackend
    for CubeBackend<R, F, I, BT>
{
    const CHAIN_GRADIENTS: Option<Gradients<Self>> = Some(gradients::<R, Self>);
    const CHAIN_COMPLEX: bool = true;

    fn chain_supports(device: &R::Device, dtype: DType) -> bool {
        let elem = if dtype.is_float() { scalar(dtype).into() } else { dtype.into() };
        Engine::new(R::client(device)).supports(elem)
    }

    fn chain_limits(device: &R::Device) -> Option<Limits> {
        Some(Engine::new(R::client(device)).limits)
    }

    fn chain_run(request: Request<Self>) -> Result<Outcome<Self>> {
        let ((values, integers), like) = (request.shapes(), &request.factors);
        let product = Engine::new(like.client.clone()).run(&job(&request))?;
        Ok(Outcome {
            values: dense(like, product.values, values.into(), request.dtype()),
            integers: (product.exponents.zip(integers))
                .map(|(handle, shape)| dense(like, handle, shape.into(), DType::I32)),
        })
    }

    fn chain_plan(request: Request<Self>) -> Result<ChainPlan> {
        let engine = Engine::new(request.factors.client.clone());
        Ok(ChainPlan(Method::Kernels(engine.outline(&job(&request))?)))
    }

    fn chain_first_stray(indices: IntTensor<Self>, entries: usize) -> Result<Option<Vec<usize>>> {
        Ok(Engine::new(indices.client.clone()).first_stray(&integers(&indices), entries)?)
    }

    fn chain_feeder(table: FloatTensor<Self>, side: Side) -> Box<dyn Feeder> {
        let engine = Engine::new(table.client.clone());
        let blocks = burn_chain_ops::Feeder::new(engine, floats(&table), side == Side::Left);
        Box::new(DeviceFeeder { blocks, scalar: scalar(table.dtype).accumulator() })
    }

    const CHAIN_DOT_GRADIENTS: Option<DotGradients<Self>> =
        Some(super::dot::cubecl::gradients::<R, Self>);

    fn chain_dot(dot: Dot<Self>) -> Result<Outcome<Self>> {
        super::dot::cubecl::run::<R, Self>(dot)
    }
}

/// A backend whose tensors are cubecl's.
pub(super) trait Cubes<R: CubeRuntime>:
    Backend<FloatTensorPrimitive = CubeTensor<R>, IntTensorPrimitive = CubeTensor<R>>
{
}

impl<R: CubeRuntime, F: FloatElement, I: IntElement, BT: BoolElement> Cubes<R>
    for CubeBackend<R, F, I, BT>
{
}

fn gradients<R: CubeRuntime, B: Cubes<R>>(
    request: Request<B>,
    upstream: Outcome<B>,
    wanted: Floats<bool>,
) -> Result<Floats<Option<CubeTensor<R>>>> {
    let exponents = upstream.integers.map(|pairs| into_contiguous(pairs).handle);
    let engine = Engine::new(request.factors.client.clone());
    let mut handles =
        engine.gradients(&job(&request), floats(&upstream.values), exponents, wanted)?.into_iter();
    Ok(request.floats().map(|argument| {
        let (handle, argument) = handles.next().flatten().zip(argument)?;
        Some(cast(
            dense(argument, handle, argument.meta.shape().clone(), accumulator(argument.dtype)),
            argument.dtype,
        ))
    }))
}

fn job<R: CubeRuntime, B: Cubes<R>>(request: &Request<B>) -> Job {
    let Request { factors, indices, weights, lengths, start, bias, end, imaginary, options } =
        request;
    let mut chains = match (weights, imaginary) {
        (Some(weights), _) => Chains::markov(floats(factors), floats(weights), &options.batch),
        (_, Some(imaginary)) => {
            let mut parts = [factors, imaginary].map(CubeTensor::clone);
            if factors.meta.strides() != imaginary.meta.strides() {
                parts = parts.map(into_contiguous);
            }
            Chains::complex(floats(&parts[0]), floats(&parts[1]), &options.batch)
        }
        _ => Chains::new(floats(factors), indices.as_ref().map(integers), &options.batch),
    };
    chains = chains.repeated(options.length).in_semiring(options.semiring);
    chains = chains.fast(options.precision == Precision::Fast);
    if let Some(lengths) = lengths {
        chains = chains.with_lengths(integers(lengths));
    }
    if options.transposed {
        chains = chains.transposed();
    }
    if options.reversed {
        chains = chains.reversed();
    }
    let job = match start {
        Some(start) => {
            Job::vectors(chains, floats(start), bias.as_ref().map(floats), options.result)
        }
        None => Job::new(chains, options.result),
    };
    match end {
        Some(end) => job.ending(floats(end)),
        None => job,
    }
}

/// A tensor on the same device as `like`.
pub(super) fn dense<R: CubeRuntime>(
    like: &CubeTensor<R>,
    handle: Handle,
    shape: Shape,
    dtype: DType,
) -> CubeTensor<R> {
    CubeTensor::new_contiguous(like.client.clone(), like.device.clone(), shape, handle, dtype)
}

pub(super) fn floats<R: CubeRuntime>(tensor: &CubeTensor<R>) -> View<Scalar> {
    View::new(
        tensor.handle.clone(),
        tensor.meta.shape(),
        tensor.meta.strides(),
        scalar(tensor.dtype),
    )
}

fn integers<R: CubeRuntime>(tensor: &CubeTensor<R>) -> View<ElemType> {
    View::new(
        tensor.handle.clone(),
        tensor.meta.shape(),
        tensor.meta.strides(),
        tensor.dtype.into(),
    )
}

struct DeviceFeeder<R: CubeRuntime> {
    blocks: burn_chain_ops::Feeder<R>,
    scalar: Scalar,
}

impl<R: CubeRuntime> DeviceFeeder<R> {
    fn decode(&self, [values, exponents]: [Bytes; 2]) -> Rows<f64> {
        let values = match self.scalar {
            Scalar::F64 => bytemuck::pod_collect_to_vec(&values),
            _ => {
                bytemuck::pod_collect_to_vec::<_, f32>(&values).into_iter().map(f64::from).collect()
            }
        };
        Rows::from_stored(values, &bytemuck::pod_collect_to_vec(&exponents))
    }
}

impl<R: CubeRuntime> Feeder for DeviceFeeder<R> {
    fn block_work(&self) -> u64 {
        1 << 42
    }

    fn feed(&mut self, indices: &[u32], precision: Precision) -> Result<Option<Rows<f64>>> {
        self.blocks.fast = precision == Precision::Fast;
        Ok(self.blocks.feed(indices)?.map(|read| self.decode(read)))
    }

    fn finish(&mut self) -> Result<Option<Rows<f64>>> {
        Ok(self.blocks.finish()?.map(|read| self.decode(read)))
    }
}
