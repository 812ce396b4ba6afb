//! A burn backend under test: its inputs on the device, and its results back on the host.

use burn::backend::{Cuda, Flex, Wgpu};
use burn::tensor::{Int, Tensor, TensorData};
use burn_chain::{Chain, ChainBackend, Complex, Precision, Scaled};
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime};

use crate::inputs::Case;
use crate::timing::{Measurement, Pass};
use crate::{Result, words};

/// A backend that can be benchmarked.
pub trait Subject: ChainBackend {
    /// The bytes of a stack with the gaps between its rows, if it has any.
    fn padded_bytes(_stack: &Tensor<Self, 3>) -> Option<usize> {
        None
    }

    /// How much memory the backend holds on its device, in use or not, if it keeps count.
    fn reserved_bytes() -> Result<Option<u64>> {
        Ok(None)
    }

    /// The length of the words that it folds a chain in, if it has a planner.
    fn word(_chain: &Indexed<Self>, _precision: Precision) -> Result<Option<usize>> {
        Ok(None)
    }

    /// A chain's product, folded one factor at a time.
    fn product_without_words(_chain: &Indexed<Self>) -> Result<Tensor<Self, 2>> {
        Err("only a cubecl backend can turn its words off".into())
    }
}

impl Subject for Flex {}
impl Subject for Cuda {}
impl Subject for Wgpu {}

impl<R: CubeRuntime, Bool: BoolElement> Subject for CubeBackend<R, f32, i32, Bool> {
    fn padded_bytes(stack: &Tensor<Self, 3>) -> Option<usize> {
        let stack = stack.clone().into_primitive().tensor();
        let entries = stack.meta.shape()[0] * stack.meta.strides()[0];
        (!stack.is_contiguous()).then_some(entries * stack.dtype.size())
    }

    fn reserved_bytes() -> Result<Option<u64>> {
        Ok(Some(R::client(&device::<Self>()).memory_usage()?.bytes_reserved))
    }

    fn word(chain: &Indexed<Self>, precision: Precision) -> Result<Option<usize>> {
        words::length(chain, precision).map(Some)
    }

    fn product_without_words(chain: &Indexed<Self>) -> Result<Tensor<Self, 2>> {
        words::product_without(chain)
    }
}

/// A table and the indices into it.
pub struct Indexed<B: Subject> {
    pub table: Tensor<B, 3>,
    pub indices: Tensor<B, 1, Int>,
}

impl<B: Subject> Indexed<B> {
    pub fn new(case: &Case) -> Self {
        Self { table: table(case), indices: indices(case) }
    }

    pub fn chain(&self) -> Chain<B> {
        Chain::indexed(self.table.clone(), self.indices.clone())
    }
}

pub fn device<B: Subject>() -> B::Device {
    B::Device::default()
}

pub fn table<B: Subject>(case: &Case) -> Tensor<B, 3> {
    table_of(case, &case.inputs.table)
}

fn table_of<B: Subject>(case: &Case, entries: &[f32]) -> Tensor<B, 3> {
    let shape = [case.workload.table_len, case.workload.size, case.workload.size];
    let dtype = case.workload.dtype();
    let data = TensorData::new(entries.to_vec(), shape).convert_dtype(dtype);
    Tensor::from_data(data, (&device::<B>(), dtype))
}

/// The indices of all the chains, end to end.
pub fn indices<B: Subject>(Case { inputs, .. }: &Case) -> Tensor<B, 1, Int> {
    integers(inputs.indices_at(0..inputs.indices.len()).map(|index| index as i32).collect())
}

/// All the factors, laid out as burn lays out the result of any op.
pub fn stack<B: Subject>(case: &Case) -> Tensor<B, 3> {
    table::<B>(case).select(0, indices::<B>(case))
}

/// All the factors, with no gaps between their rows.
pub fn dense_stack<B: Subject>(case: &Case) -> Result<Tensor<B, 3>> {
    without_gaps(stack::<B>(case))
}

/// Both parts of complex factors, with no gaps between their rows.
pub fn complex_stack<B: Subject>(case: &Case) -> Result<Complex<B, 3>> {
    let im = table_of::<B>(case, &case.inputs.imaginary).select(0, indices::<B>(case));
    Ok(Complex { im: without_gaps(im)?, re: dense_stack(case)? })
}

fn without_gaps<B: Subject>(stack: Tensor<B, 3>) -> Result<Tensor<B, 3>> {
    // A tensor of rank 1 has no rows to pad, and reshaping it moves nothing.
    let shape = stack.dims();
    let stack = stack.flatten::<1>(0, 2).reshape(shape);
    match B::padded_bytes(&stack) {
        None => Ok(stack),
        Some(_) => Err("the stack could not be made dense".into()),
    }
}

pub fn dense_floats<B: Subject, const D: usize>(floats: &[f32], shape: [usize; D]) -> Tensor<B, D> {
    let flat = TensorData::new(floats.to_vec(), [floats.len()]);
    Tensor::<B, 1>::from_data(flat, &device::<B>()).reshape(shape)
}

pub fn integers<B: Subject>(integers: Vec<i32>) -> Tensor<B, 1, Int> {
    let shape = [integers.len()];
    Tensor::from_data(TensorData::new(integers, shape), &device::<B>())
}

pub fn read<B: Subject, const D: usize>(result: Tensor<B, D>) -> Result<Vec<f64>> {
    Ok(result.try_into_data()?.iter().collect())
}

/// Reads only the picked chains of a result.
pub fn read_picks<B: Subject, const D: usize>(
    case: &Case,
    result: Tensor<B, D>,
) -> Result<Vec<f64>> {
    read(result.select(0, integers(case.workload.picks.iter().map(|&at| at as i32).collect())))
}

/// For each picked row of a scaled product: its mantissas, its exponent, and each entry's `log_abs`.
pub fn read_scaled<B: Subject>(case: &Case, product: Scaled<B, 2>) -> Result<Vec<f64>> {
    let (mantissas, logs) = (read(product.mantissa())?, read(product.log_abs())?);
    let (size, exponents) = (case.workload.size, product.exponents());
    let row = |&row: &usize| {
        let own = row * size..(row + 1) * size;
        [&mantissas[own.clone()], &[exponents[row] as f64], &logs[own]].concat()
    };
    Ok(case.workload.picks.iter().flat_map(row).collect())
}

/// Measures a method whose results stay on the device, up to the sync that follows it.
pub fn on_device<B: Subject, T>(
    pass: Pass,
    compute: impl Fn() -> Result<T>,
    read: impl Fn(T) -> Result<Vec<f64>>,
) -> Result<Option<Measurement>> {
    let device = device::<B>();
    let run = || {
        let results = compute()?;
        B::sync(&device)?;
        Ok(results)
    };
    pass.measure(|| Ok(B::sync(&device)?), run, read)
}

/// Measures a method whose one result is a product on the device, which is checked whole.
pub fn product<B: Subject, const D: usize>(
    pass: Pass,
    multiply: impl Fn() -> Result<Tensor<B, D>>,
) -> Result<Option<Measurement>> {
    on_device::<B, _>(pass, multiply, read)
}

/// Like [`on_device`], then runs the method once more to see how much memory it takes.
pub fn with_memory<B: Subject, T>(
    pass: Pass,
    compute: impl Fn() -> Result<T> + Sync,
    read: impl Fn(T) -> Result<Vec<f64>>,
) -> Result<Option<Measurement>> {
    let Some(timed) = on_device::<B, T>(pass, &compute, read)? else { return Ok(None) };
    Ok(Some(Measurement { extra_bytes: extra_bytes::<B, T>(compute)?, ..timed }))
}

/// An upper bound on the device memory that `compute` holds at any one time, its results included.
///
/// cubecl keeps no record of its peak. But in its persistent mode each buffer is allocated at its
/// exact size and is kept when freed, to serve that size alone. So from an empty pool, the growth
/// of the reserve is at least the peak.
fn extra_bytes<B: Subject, T>(compute: impl Fn() -> Result<T> + Sync) -> Result<Option<u64>> {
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
