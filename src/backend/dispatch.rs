//! `Dispatch`: it hides its inner tensors, so the op is made of ordinary ones.

use burn::tensor::backend::Backend;
use burn::tensor::ops::IntTensorOps;
use burn::tensor::{DType, try_read_sync};
use burn::{Dispatch, DispatchDevice, DispatchTensor};
use burn_chain_ops::Limits;

use crate::composed::{self, ComposedFeeder};
use crate::error::Result;
use crate::extension::{Feeder, Gradients};
use crate::multi_dot::{Dot, DotGradients};
use crate::plan::Method;
use crate::request::{Outcome, Request};
use crate::{ChainBackend, ChainError, ChainPlan, Side};

impl ChainBackend for Dispatch {
    const CHAIN_GRADIENTS: Option<Gradients<Self>> = None;

    fn chain_supports(device: &DispatchDevice, dtype: DType) -> bool {
        // CUDA disowns f64 only for the sake of `matmul`, which is not used. It is known by name,
        // because another crate's features can add its variant to the device.
        Self::supports_dtype(device, dtype)
            || (dtype == DType::F64 && Self::name(device).contains("cuda"))
    }

    fn chain_limits(_: &DispatchDevice) -> Option<Limits> {
        None
    }

    fn chain_run(request: Request<Self>) -> Result<Outcome<Self>> {
        Ok(composed::run(request))
    }

    fn chain_plan(_: Request<Self>) -> Result<ChainPlan> {
        Ok(ChainPlan(Method::Composed))
    }

    fn chain_first_stray(integers: DispatchTensor, end: usize) -> Result<Option<Vec<usize>>> {
        let data = try_read_sync(Self::int_into_data(integers))
            .ok_or_else(|| ChainError::Device {
                reason: "it cannot be read synchronously".to_owned(),
            })?
            .map_err(|error| ChainError::Device { reason: error.to_string() })?;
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

    fn chain_feeder(table: DispatchTensor, side: Side) -> Box<dyn Feeder> {
        Box::new(ComposedFeeder::<Self>::new(table, side))
    }

    const CHAIN_DOT_GRADIENTS: Option<DotGradients<Self>> = None;

    fn chain_dot(dot: Dot<Self>) -> Result<Outcome<Self>> {
        Ok(composed::dot::run(dot))
    }
}
