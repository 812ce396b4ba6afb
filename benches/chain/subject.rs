//! A burn backend under test: its inputs on the device, and its results back on the host.

use burn::backend::Flex;
use burn::tensor::{Int, Tensor, TensorData};
use burn_chain::ChainBackend;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime};

use crate::Result;
use crate::reference::{Case, Reference};
use crate::timing::{Measurement, measure};

/// A backend that can be benchmarked.
pub trait Subject: ChainBackend {
    /// Whether a stack's rows are stored with no gaps between them.
    fn is_dense(stack: &Tensor<Self, 3>) -> bool;

    /// How much memory the backend holds on its device, in use or not, if it keeps count.
    fn reserved_bytes() -> Result<Option<u64>>;
}

impl<R: CubeRuntime, Bool: BoolElement> Subject for CubeBackend<R, f32, i32, Bool> {
    fn is_dense(stack: &Tensor<Self, 3>) -> bool {
        stack.clone().into_primitive().tensor().is_contiguous()
    }

    fn reserved_bytes() -> Result<Option<u64>> {
        Ok(Some(R::client(&device::<Self>()).memory_usage()?.bytes_reserved))
    }
}

impl Subject for Flex {
    fn is_dense(stack: &Tensor<Self, 3>) -> bool {
        stack.clone().into_primitive().tensor().is_contiguous()
    }

    fn reserved_bytes() -> Result<Option<u64>> {
        Ok(None)
    }
}

pub fn device<B: Subject>() -> B::Device {
    B::Device::default()
}

pub fn table<B: Subject>(case: &Case) -> Tensor<B, 3> {
    let shape = [case.workload.table_len, case.workload.size, case.workload.size];
    Tensor::from_data(TensorData::new(case.inputs.table.clone(), shape), &device::<B>())
}

/// The indices of all the chains, end to end.
pub fn indices<B: Subject>(case: &Case) -> Tensor<B, 1, Int> {
    integers(case.inputs.indices.iter().map(|&index| index.into()).collect())
}

/// All the factors, laid out as burn lays out the result of any op.
pub fn stack<B: Subject>(case: &Case) -> Tensor<B, 3> {
    table::<B>(case).select(0, indices::<B>(case))
}

/// All the factors, with no gaps between their rows.
pub fn dense_stack<B: Subject>(case: &Case) -> Result<Tensor<B, 3>> {
    // A tensor of rank 1 has no rows to pad, and reshaping it moves nothing.
    let stack = stack::<B>(case);
    let shape = stack.dims();
    let stack = stack.flatten::<1>(0, 2).reshape(shape);
    if B::is_dense(&stack) { Ok(stack) } else { Err("the stack could not be made dense".into()) }
}

pub fn dense_floats<B: Subject, const D: usize>(floats: &[f32], shape: [usize; D]) -> Tensor<B, D> {
    let flat = TensorData::new(floats.to_vec(), [floats.len()]);
    Tensor::<B, 1>::from_data(flat, &device::<B>()).reshape(shape)
}

fn integers<B: Subject>(integers: Vec<i32>) -> Tensor<B, 1, Int> {
    let shape = [integers.len()];
    Tensor::from_data(TensorData::new(integers, shape), &device::<B>())
}

pub fn read<B: Subject, const D: usize>(result: Tensor<B, D>) -> Result<Vec<f32>> {
    Ok(result.try_into_data()?.iter().collect())
}

/// Reads only the workload's picks of a result.
pub fn read_picks<B: Subject, const D: usize>(
    case: &Case,
    result: Tensor<B, D>,
) -> Result<Vec<f32>> {
    read(result.select(0, integers(case.workload.picks.iter().map(|&at| at as i32).collect())))
}

/// Measures a method whose results stay on the device, up to the sync that follows it.
pub fn on_device<B: Subject, T>(
    reference: &Reference,
    compute: impl Fn() -> Result<T>,
    read: impl Fn(T) -> Result<Vec<f32>>,
) -> Result<Measurement> {
    let device = device::<B>();
    let run = || {
        let results = compute()?;
        B::sync(&device)?;
        Ok(results)
    };
    measure(reference, run, read)
}

/// An upper bound on the device memory that `compute` holds at any one time, its results included.
///
/// cubecl keeps no record of its peak. But in its persistent mode each buffer is allocated at its
/// exact size and is kept when freed, to serve that size alone. So from an empty pool, the growth
/// of the reserve is at least the peak.
pub fn extra_bytes<B: Subject, T>(compute: impl Fn() -> Result<T> + Sync) -> Result<Option<u64>> {
    let device = device::<B>();
    B::sync(&device)?;
    B::memory_cleanup(&device);
    let Some(before) = B::reserved_bytes()? else { return Ok(None) };

    let run = |()| compute().map(drop).map_err(|error| error.to_string());
    B::memory_persistent_allocations(&device, (), run)?;
    B::sync(&device)?;
    let after = B::reserved_bytes()?;
    B::memory_cleanup(&device);
    Ok(after.and_then(|after| after.checked_sub(before)))
}
