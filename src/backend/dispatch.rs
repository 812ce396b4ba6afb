//! `Dispatch`: it hides its inner tensors, so no kernel can read them and no node can be recorded. An
//! op runs on a copy in `Flex`; or, if `Dispatch`'s own autodiff tracks an input, in the fallback's
//! ordinary ops.

use burn::backend::{Autodiff, Flex};
use burn::tensor::DType;
use burn::tensor::backend::{AutodiffBackend, Backend};
use burn::tensor::ops::FloatTensorOps;
use burn::{Dispatch, DispatchDevice, DispatchTensor};
use burn_chain_ops::Grads;

use crate::fallback::{self, Ordinary};
use crate::op::{ChainBackend, ChainOp, DotOp, Op, PowerOp, Results, Spec, Tensors, Upstream};
use crate::types::tensor::read_integers;
use crate::types::{ChainPlan, Method, Result};

impl ChainBackend for Dispatch {
    type ChainInner = Self;

    const CHAIN_AUTODIFF: bool = true;
    const CHAIN_BLOCK_WORK: u64 = Flex::CHAIN_BLOCK_WORK;

    fn chain_supports(device: &DispatchDevice, dtype: DType) -> bool {
        // CUDA disowns f64 only for the sake of `matmul`, which is not used. It is known by name,
        // because another crate's features can add its variant to the device.
        Self::supports_dtype(device, dtype)
            || (dtype == DType::F64 && Self::name(device).contains("cuda"))
    }

    fn chain_inner_device(tensor: &DispatchTensor) -> DispatchDevice {
        match Self::float_device(tensor) {
            device if Self::ad_enabled(&device) => Self::float_device(&Self::inner(tensor.clone())),
            device => device,
        }
    }

    fn chain_run(spec: Spec<Self>) -> Result<Results<Self>> {
        ChainOp::run_with(spec, forward)
    }

    fn chain_gradients(
        spec: Spec<Self>,
        upstream: Upstream<Self>,
        wanted: Grads<bool>,
    ) -> Result<Grads<Option<DispatchTensor>>> {
        ChainOp::gradients_with(spec, upstream, wanted, backward)
    }

    fn chain_plan(spec: Spec<Self>) -> Result<ChainPlan> {
        let tracked = spec.floats().into_iter().flatten().any(is_tracked);
        Ok(ChainPlan(if tracked { Method::Fallback } else { Method::Cpu }))
    }

    fn chain_first_out_of_range(ints: DispatchTensor, end: usize) -> Result<Option<Vec<usize>>> {
        let data = read_integers::<Self>(ints)?;
        let number = match data.dtype {
            DType::U64 => data.iter::<u64>().position(|value| value >= end as u64),
            _ => data.iter::<i64>().position(|value| !(0..end as i64).contains(&value)),
        };
        let shape = &data.shape[..];
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
        Ok(number.map(|number| {
            (0..shape.len()).map(|axis| number / stride(axis) % shape[axis]).collect()
        }))
    }

    fn chain_power(op: &PowerOp, matrices: DispatchTensor) -> Result<Results<Self>> {
        if is_tracked(&matrices) {
            return Err(PowerOp::NO_ORDINARY_OPS);
        }
        op.on_the_host::<Self>(matrices)
    }

    fn chain_dot(op: &DotOp, factors: Vec<DispatchTensor>) -> Result<Results<Self>> {
        op.run_with(factors, forward)
    }

    fn chain_dot_gradients(
        op: &DotOp,
        factors: Vec<DispatchTensor>,
        upstream: Upstream<Self>,
        wanted: &[bool],
    ) -> Result<Vec<DispatchTensor>> {
        op.gradients_with(factors, upstream, wanted, backward)
    }
}

/// Runs [`Op::forward`].
fn forward(op: impl Ordinary, inputs: Tensors<Dispatch>) -> Result<Tensors<Dispatch>> {
    let tracked: Vec<_> = inputs.floats.iter().map(is_tracked).collect();
    if tracked.contains(&true) && op.saved_ints(0).is_some() {
        return fallback::run::<_, Autodiff<Dispatch>>(op, inputs, &tracked);
    }
    let device = Dispatch::float_device(&inputs.floats[0]);
    op.forward::<Flex>(inputs.copied(&Default::default())?)?.copied(&device)
}

/// Runs [`Op::backward`], for an `Autodiff` round a device that has none of its own.
fn backward(
    op: impl Op,
    inputs: Tensors<Dispatch>,
    output: usize,
    upstream: Tensors<Dispatch>,
    wanted: Vec<bool>,
) -> Result<Vec<DispatchTensor>> {
    let (device, host) = (Dispatch::float_device(&inputs.floats[0]), Default::default());
    let floats =
        op.backward::<Flex>(inputs.copied(&host)?, output, upstream.copied(&host)?, &wanted)?;
    Ok(Tensors::<Flex> { floats, ints: Vec::new() }.copied::<Dispatch>(&device)?.floats)
}

/// Whether a gradient may be taken through a tensor. burn's `is_require_grad` answers only for
/// leaves, and a node's requirement shows nowhere but in its debug text. Should that text change,
/// every tensor of an autodiff device counts as tracked, so no gradient is ever dropped.
fn is_tracked(tensor: &DispatchTensor) -> bool {
    Dispatch::ad_enabled(&Dispatch::float_device(tensor)) && {
        let text = format!("{tensor:?}");
        text.contains("requirement: Grad") || !text.contains("requirement: None")
    }
}
