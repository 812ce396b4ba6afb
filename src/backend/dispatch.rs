//! `Dispatch`: it hides its inner tensors, so the op is made of ordinary ones.

use burn::tensor::DType;
use burn::tensor::backend::Backend;
use burn::{Dispatch, DispatchDevice, DispatchTensor};

use crate::fallback;
use crate::op::{ChainBackend, DotOp, Results, Spec};
use crate::types::tensor::read_integers;
use crate::types::{ChainPlan, Method, Result};

impl ChainBackend for Dispatch {
    const CHAIN_GRADIENTS: bool = false;
    const CHAIN_BLOCK_WORK: u64 = 1 << 28;

    fn chain_supports(device: &DispatchDevice, dtype: DType) -> bool {
        // CUDA disowns f64 only for the sake of `matmul`, which is not used. It is known by name,
        // because another crate's features can add its variant to the device.
        Self::supports_dtype(device, dtype)
            || (dtype == DType::F64 && Self::name(device).contains("cuda"))
    }

    fn chain_run(spec: Spec<Self>) -> Result<Results<Self>> {
        fallback::run::<Self>(spec)
    }

    fn chain_plan(_: Spec<Self>) -> Result<ChainPlan> {
        Ok(ChainPlan(Method::Fallback))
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

    fn chain_dot(op: &DotOp, factors: Vec<DispatchTensor>) -> Result<Results<Self>> {
        Ok(fallback::dot::run::<Self>(op, factors))
    }
}
