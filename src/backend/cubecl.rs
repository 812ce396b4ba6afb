//! Every cubecl backend: hands its tensors to the kernels as they are.

use burn::tensor::{DType, Shape};
use burn_chain_ops::{
    Block, BlockProduct, ChainSpec, Chains, Factors, Gpu, Grads, Indices, Limits, Outputs, Plan,
    Scalar, Squared, Tuning, Twins, View, multi_dot,
};
use burn_cubecl::kernel::{cast, into_contiguous};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime, FloatElement, IntElement};
use cubecl::ir::ElemType;
use cubecl::server::Handle;

use super::verdicts;
use crate::op::{
    ChainBackend, DotOp, Finished, Pipeline, Results, Running, Spec, Upstream, values_dtype,
};
use crate::types::host::Extended;
use crate::types::{ChainError, ChainPlan, Method, Precision, Result, Side, accumulator, scalar};

impl<R: CubeRuntime, F: FloatElement, I: IntElement, BT: BoolElement> ChainBackend
    for CubeBackend<R, F, I, BT>
{
    type ChainInner = Self;

    const CHAIN_COMPLEX: bool = true;
    const CHAIN_COMPLEX_GRADIENTS: bool = true;
    const CHAIN_QUEUES: bool = true;
    const CHAIN_BLOCK_WORK: u64 = 1 << 42;

    fn chain_supports(device: &R::Device, dtype: DType) -> bool {
        let elem = if dtype.is_float() { scalar(dtype).into() } else { dtype.into() };
        Gpu::new(R::client(device)).supports(elem)
    }

    fn chain_limits(device: &R::Device) -> Option<Limits> {
        Some(Gpu::new(R::client(device)).limits)
    }

    fn chain_admit(device: &R::Device) -> Result<()> {
        verdicts::admit(device, || {
            let gpu = Gpu::new(R::client(device));
            // The other runtimes' compilers promise IEEE arithmetic.
            let is_wgpu = R::name(&gpu.client).starts_with("wgpu");
            Ok(if is_wgpu { burn_chain_ops::wrong_answers(&gpu)? } else { Vec::new() })
        })
    }

    fn chain_defer_failure(device: &R::Device, error: &ChainError) {
        let gpu = Gpu::new(R::client(device));
        match error {
            ChainError::Device { reason } => gpu.defer_failure(reason),
            other => gpu.defer_failure(&other.to_string()),
        }
    }

    fn chain_take_failure(device: &R::Device) -> Result<()> {
        Ok(Gpu::new(R::client(device)).take_failure()?)
    }

    fn chain_run(spec: Spec<Self>) -> Result<Results<Self>> {
        let like = spec.factors.matrices();
        let buffers = burn_chain_ops::run(&gpu(like), &Tuning::default(), &chains(&spec))?;
        Ok(results(like, buffers, spec.shapes(), values_dtype(&spec)))
    }

    fn chain_gradients(
        spec: Spec<Self>,
        upstream: Upstream<Self>,
        wanted: Grads<bool>,
    ) -> Result<Grads<Option<CubeTensor<R>>>> {
        let (gpu, tuning) = (gpu(spec.factors.matrices()), Tuning::default());
        let handles =
            burn_chain_ops::gradients(&gpu, &tuning, &chains(&spec), views(upstream), wanted)?;
        Ok(handles.zip(spec.floats()).map(|(handle, argument)| {
            let (handle, like) = handle.zip(argument)?;
            let shape = like.meta.shape().clone();
            Some(cast(dense(like, handle, shape, accumulator(like.dtype)), like.dtype))
        }))
    }

    fn chain_plan(spec: Spec<Self>) -> Result<ChainPlan> {
        let limits = gpu(spec.factors.matrices()).limits;
        let plan = Plan::forward(&chains(&spec), &limits, &Tuning::default())?;
        Ok(ChainPlan(Method::Kernels {
            line: plan.to_string(),
            scratch_bytes: plan.scratch_bytes(),
        }))
    }

    fn chain_first_out_of_range(ints: CubeTensor<R>, end: usize) -> Result<Option<Vec<usize>>> {
        Ok(burn_chain_ops::first_out_of_range(&gpu(&ints), &integers(&ints), end)?)
    }

    fn chain_block(spec: Spec<Self>) -> Result<Running> {
        let block = Block::start(&gpu(spec.factors.matrices()), chains(&spec))?;
        let size = spec.options.size;
        Ok(Box::new(move || Ok(finished(block.wait()?, size))))
    }

    fn chain_pipeline(table: CubeTensor<R>, side: Side) -> Option<Box<dyn Pipeline>> {
        Some(Box::new(burn_chain_ops::Pipeline::new(
            gpu(&table),
            floats(&table),
            side == Side::Left,
        )))
    }

    fn chain_stratify(spec: Spec<Self>) -> Result<Option<Vec<Twins>>> {
        let gpu = gpu(spec.factors.matrices());
        Ok(burn_chain_ops::stratify(&gpu, &Tuning::default(), &chains(&spec))?
            .into_iter()
            .collect())
    }

    fn chain_square(
        device: &R::Device,
        bases: &[f64],
        size: usize,
        n: u64,
    ) -> Result<Vec<Option<Squared>>> {
        let gpu = Gpu::new(R::client(device));
        Ok(burn_chain_ops::square(&gpu, &Tuning::default(), bases, size, n)?)
    }

    fn chain_repeats(tensor: &CubeTensor<R>, axis: usize) -> bool {
        tensor.meta.strides()[axis] == 0
    }

    fn chain_dot(op: &DotOp, factors: Vec<CubeTensor<R>>) -> Result<Results<Self>> {
        let (like, views) = (&factors[0], factors.iter().map(floats).collect::<Vec<_>>());
        let product =
            multi_dot::product(&gpu(like), &Tuning::default(), &op.bracketing, &views, op.scaled)?;
        Ok(results(like, product, op.shapes(), op.dtype(like.dtype)))
    }

    fn chain_dot_gradients(
        op: &DotOp,
        factors: Vec<CubeTensor<R>>,
        upstream: Upstream<Self>,
        wanted: &[bool],
    ) -> Result<Vec<CubeTensor<R>>> {
        let (gpu, tuning, list) =
            (gpu(&factors[0]), Tuning::default(), factors.iter().map(floats).collect::<Vec<_>>());
        let handles =
            multi_dot::gradients(&gpu, &tuning, &op.bracketing, &list, views(upstream), wanted)?;
        let gradients = handles.into_iter().zip(&factors).filter_map(|(handle, like)| {
            Some(dense(like, handle?, like.meta.shape().clone(), like.dtype))
        });
        Ok(gradients.collect())
    }
}

fn gpu<R: CubeRuntime>(tensor: &CubeTensor<R>) -> Gpu<R> {
    Gpu::new(tensor.client.clone())
}

/// The kernels read a tensor at any strides, but the two parts of some factors must lie alike, and
/// exponents must have no gaps.
fn chains<R: CubeRuntime>(spec: &ChainSpec<CubeTensor<R>>) -> Chains {
    let mut views = spec.as_ref().map(floats, integers);
    let alike = matches!(&spec.factors, Factors::Complex { re, im } if re.meta.strides() == im.meta.strides());
    if matches!(spec.factors, Factors::Complex { .. } | Factors::Scaled { .. }) && !alike {
        let dense = spec.factors.clone().map(into_contiguous, into_contiguous);
        views.factors = dense.as_ref().map(floats, integers);
    }
    views.start_exponents =
        spec.start_exponents.clone().map(into_contiguous).as_ref().map(integers);
    Chains::new(views)
}

fn views<R: CubeRuntime>(
    upstream: burn_chain_ops::Upstream<CubeTensor<R>>,
) -> burn_chain_ops::Upstream<View<Scalar>, Handle> {
    upstream.map(|values| floats(&values), |pairs| into_contiguous(pairs).handle)
}

/// The results' buffers as tensors on the same device as `like`. The floats have type `dtype`.
fn results<R: CubeRuntime>(
    like: &CubeTensor<R>,
    buffers: Outputs<Handle>,
    shapes: Outputs<Vec<usize>>,
    dtype: DType,
) -> Outputs<CubeTensor<R>> {
    let (floats, ints) = shapes.into_lists();
    let shaped = |shapes: Vec<Vec<usize>>, dtype| {
        let mut shapes = shapes.into_iter();
        move |handle| {
            dense(like, handle, shapes.next().expect("a result has a shape").into(), dtype)
        }
    };
    buffers.map(shaped(floats, dtype), shaped(ints, DType::I32))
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

impl<R: CubeRuntime> Pipeline for burn_chain_ops::Pipeline<R> {
    fn push(
        &mut self,
        indices: &Indices,
        full: bool,
        precision: Precision,
    ) -> Result<Option<Finished>> {
        let finished = self.start(indices, full, precision == Precision::Fast)?;
        Ok(finished.map(square))
    }

    fn block(&self, least: usize) -> usize {
        burn_chain_ops::Pipeline::block(self, least)
    }

    fn finish(&mut self) -> Result<Option<Finished>> {
        Ok(self.wait()?.map(square))
    }
}

/// A block's result, whose rows have `size` entries.
fn finished(
    BlockProduct { mantissas, exponents, cancelled }: BlockProduct,
    size: usize,
) -> Finished {
    Finished { rows: Extended::from_stored(&mantissas, &exponents, size), cancelled }
}

/// A block's result that is a square matrix, so that its size follows from the number of its
/// entries.
fn square(product: BlockProduct) -> Finished {
    let size = product.mantissas.len().isqrt();
    finished(product, size)
}
