//! Every cubecl backend: hands its tensors to the kernels as they are.

use burn::tensor::{DType, Shape};
use burn_chain_ops::{
    ChainSpec, Chains, Engine, Factors, Grads, Job, Limits, Outputs, Product, Scalar, View,
};
use burn_cubecl::kernel::{cast, into_contiguous};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime, FloatElement, IntElement};
use cubecl::bytes::Bytes;
use cubecl::ir::ElemType;
use cubecl::server::Handle;

use crate::op::{ChainBackend, DotOp, Pipeline, Results, Spec, values_dtype};
use crate::types::host::ScaledRows;
use crate::types::{ChainError, ChainPlan, Method, Precision, Result, Side, accumulator, scalar};

impl<R: CubeRuntime, F: FloatElement, I: IntElement, BT: BoolElement> ChainBackend
    for CubeBackend<R, F, I, BT>
{
    const CHAIN_GRADIENTS: bool = true;
    const CHAIN_COMPLEX: bool = true;
    const CHAIN_BLOCK_WORK: u64 = 1 << 42;

    fn chain_supports(device: &R::Device, dtype: DType) -> bool {
        let elem = if dtype.is_float() { scalar(dtype).into() } else { dtype.into() };
        Engine::new(R::client(device)).supports(elem)
    }

    fn chain_limits(device: &R::Device) -> Option<Limits> {
        Some(Engine::new(R::client(device)).limits)
    }

    fn chain_run(spec: Spec<Self>) -> Result<Results<Self>> {
        let like = spec.factors.matrices();
        let product = Engine::new(like.client.clone()).run(&job(&spec)?)?;
        Ok(results(like, product, spec.shapes(), values_dtype(&spec)))
    }

    fn chain_gradients(
        spec: Spec<Self>,
        upstream: Results<Self>,
        wanted: Grads<bool>,
    ) -> Result<Grads<Option<CubeTensor<R>>>> {
        let exponents = upstream.exponents.map(|pairs| into_contiguous(pairs).handle);
        let engine = Engine::new(spec.factors.matrices().client.clone());
        let Grads { matrices, imaginary, weights, start, bias, end } = wanted;
        let wanted = [matrices, weights, start, bias, end, imaginary];
        let [matrices, weights, start, bias, end, imaginary] =
            engine.gradients(&job(&spec)?, floats(&upstream.values), exponents, wanted)?;
        let handles = Grads { matrices, imaginary, weights, start, bias, end };
        Ok(handles.zip(spec.floats()).map(|(handle, argument)| {
            let (handle, like) = handle.zip(argument)?;
            let shape = like.meta.shape().clone();
            Some(cast(dense(like, handle, shape, accumulator(like.dtype)), like.dtype))
        }))
    }

    fn chain_plan(spec: Spec<Self>) -> Result<ChainPlan> {
        let engine = Engine::new(spec.factors.matrices().client.clone());
        Ok(ChainPlan(Method::Kernels(engine.outline(&job(&spec)?)?)))
    }

    fn chain_first_out_of_range(ints: CubeTensor<R>, end: usize) -> Result<Option<Vec<usize>>> {
        Ok(Engine::new(ints.client.clone()).first_stray(&integers(&ints), end)?)
    }

    fn chain_pipeline(table: CubeTensor<R>, side: Side) -> Box<dyn Pipeline> {
        let engine = Engine::new(table.client.clone());
        let blocks = burn_chain_ops::Feeder::new(engine, floats(&table), side == Side::Left);
        Box::new(DevicePipeline { blocks, scalar: scalar(table.dtype).accumulator() })
    }

    fn chain_dot(op: &DotOp, factors: Vec<CubeTensor<R>>) -> Result<Results<Self>> {
        let (like, views) = (&factors[0], factors.iter().map(floats).collect::<Vec<_>>());
        let product = Engine::new(like.client.clone()).dot(&op.bracketing, &views, op.scaled)?;
        Ok(results(like, product, op.shapes(), op.dtype(like.dtype)))
    }

    fn chain_dot_gradients(
        op: &DotOp,
        factors: Vec<CubeTensor<R>>,
        upstream: Results<Self>,
        wanted: &[bool],
    ) -> Result<Vec<CubeTensor<R>>> {
        let views: Vec<_> = factors.iter().map(floats).collect();
        let exponents = upstream.exponents.map(|pairs| into_contiguous(pairs).handle);
        let upstream = (floats(&upstream.values), exponents);
        let engine = Engine::new(factors[0].client.clone());
        let handles = engine.dot_gradients(&op.bracketing, &views, upstream, wanted)?;
        let gradients = handles.into_iter().zip(&factors).filter_map(|(handle, like)| {
            Some(dense(like, handle?, like.meta.shape().clone(), like.dtype))
        });
        Ok(gradients.collect())
    }
}

fn job<R: CubeRuntime>(spec: &ChainSpec<CubeTensor<R>>) -> Result<Job> {
    let ChainSpec { factors, lengths, start, bias, end, options } = spec;
    let batch = &options.batch;
    let mut chains = match factors {
        Factors::Stack(stack) => Chains::new(floats(stack), None, batch),
        Factors::Scaled { .. } => return Err(ChainError::device("no kernel takes scaled factors")),
        Factors::Complex { re, im } => {
            let mut parts = [re, im].map(CubeTensor::clone);
            if re.meta.strides() != im.meta.strides() {
                parts = parts.map(into_contiguous);
            }
            Chains::complex(floats(&parts[0]), floats(&parts[1]), batch)
        }
        Factors::Table { table, indices } => {
            Chains::new(floats(table), Some(integers(indices)), batch)
        }
        Factors::Markov { transition, weights } => {
            Chains::markov(floats(transition), floats(weights), batch)
        }
    };
    chains = chains.repeated(options.length).in_semiring(options.semiring).fast(options.fast);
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
    Ok(match end {
        Some(end) => job.ending(floats(end)),
        None => job,
    })
}

/// A product's buffers as tensors on the same device as `like`. Its values have type `dtype`.
fn results<R: CubeRuntime>(
    like: &CubeTensor<R>,
    product: Product,
    shapes: Outputs<Vec<usize>>,
    dtype: DType,
) -> Outputs<CubeTensor<R>> {
    let mut ints = product.exponents;
    let int = |shape: Vec<usize>| {
        dense(like, ints.take().expect("it was asked for"), shape.into(), DType::I32)
    };
    shapes.map(|shape| dense(like, product.values, shape.into(), dtype), int)
}

/// A tensor on the same device as `like`.
fn dense<R: CubeRuntime>(
    like: &CubeTensor<R>,
    handle: Handle,
    shape: Shape,
    dtype: DType,
) -> CubeTensor<R> {
    CubeTensor::new_contiguous(like.client.clone(), like.device.clone(), shape, handle, dtype)
}

fn floats<R: CubeRuntime>(tensor: &CubeTensor<R>) -> View<Scalar> {
    let CubeTensor { handle, meta, dtype, .. } = tensor;
    View::new(handle.clone(), meta.shape(), meta.strides(), scalar(*dtype))
}

fn integers<R: CubeRuntime>(tensor: &CubeTensor<R>) -> View<ElemType> {
    let CubeTensor { handle, meta, dtype, .. } = tensor;
    View::new(handle.clone(), meta.shape(), meta.strides(), (*dtype).into())
}

/// The pipeline that uploads one block while the device works on the block before.
struct DevicePipeline<R: CubeRuntime> {
    blocks: burn_chain_ops::Feeder<R>,
    scalar: Scalar,
}

impl<R: CubeRuntime> DevicePipeline<R> {
    fn decode(&self, [values, exponents]: [Bytes; 2]) -> ScaledRows<f64> {
        let values = match self.scalar {
            Scalar::F64 => bytemuck::pod_collect_to_vec(&values),
            _ => {
                bytemuck::pod_collect_to_vec::<_, f32>(&values).into_iter().map(f64::from).collect()
            }
        };
        ScaledRows::from_stored(values, &bytemuck::pod_collect_to_vec(&exponents))
    }
}

impl<R: CubeRuntime> Pipeline for DevicePipeline<R> {
    fn push(&mut self, indices: &[u32], precision: Precision) -> Result<Option<ScaledRows<f64>>> {
        self.blocks.fast = precision == Precision::Fast;
        Ok(self.blocks.feed(indices)?.map(|read| self.decode(read)))
    }

    fn finish(&mut self) -> Result<Option<ScaledRows<f64>>> {
        Ok(self.blocks.finish()?.map(|read| self.decode(read)))
    }
}
