//! The methods that run on a burn backend: ours, and burn's own `matmul`.

use burn::backend::Flex;
use burn::tensor::{Int, Slice, Tensor, TensorData};
use burn_chain::{Chain, ChainBackend, ChainStream};

use crate::Result;
use crate::devices::{BareCuda, BareWgpu};
use crate::reference::{Case, Reference};
use crate::timing::{Measurement, measure};
use crate::workload::Source;

/// Autotune ignores the batch count, and may settle on a kernel that refuses more than 65535.
const MOST_PAIRS: usize = 1 << 15;
/// How many factors burn's tree gathers from a table at a time: under 1 GB of them.
const GATHER_LEN: usize = 1 << 14;

/// A backend that can be benchmarked.
pub trait Subject: ChainBackend {
    /// Whether a stack's rows are stored with no gaps between them.
    fn is_dense(stack: &Tensor<Self, 3>) -> bool;
}

impl Subject for BareCuda {
    fn is_dense(stack: &Tensor<Self, 3>) -> bool {
        stack.clone().into_primitive().tensor().is_contiguous()
    }
}

impl Subject for BareWgpu {
    fn is_dense(stack: &Tensor<Self, 3>) -> bool {
        stack.clone().into_primitive().tensor().is_contiguous()
    }
}

impl Subject for Flex {
    fn is_dense(stack: &Tensor<Self, 3>) -> bool {
        stack.clone().into_primitive().tensor().is_contiguous()
    }
}

/// Makes its inputs, then measures itself on a case. `None` means that it does not apply there.
pub type Method = fn(&Case) -> Result<Option<Measurement>>;

/// The methods for a source of factors, by name.
pub fn methods<B: Subject>(source: Source) -> [(&'static str, Method); 4] {
    match source {
        Source::Table => [
            ("ours-indexed", indexed::<B>),
            ("ours-stream", streamed::<B>),
            ("burn-loop", matmul_loop::<B>),
            ("burn-tree", gathering_tree::<B>),
        ],
        Source::Stack => [
            ("ours-dense", dense::<B>),
            ("ours-padded", padded::<B>),
            ("burn-loop", matmul_loop::<B>),
            ("burn-tree", stack_tree::<B>),
        ],
    }
}

/// From indices on the device, with the read-back that checks them.
fn indexed<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let (table, indices) = (table::<B>(case), indices::<B>(case));
    on_device(&case.whole, || Ok(Chain::indexed(table.clone(), indices.clone()).product::<2>()?))
}

/// From indices on the host to the answer on the host, in a new stream each time.
fn streamed<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let table = table::<B>(case);
    let run = || {
        let mut stream = ChainStream::indexed(table.clone())?;
        stream.push_indices(&case.indices)?;
        Ok(stream.partial()?)
    };
    let device = table.device();
    measure(&case.whole, run, |partial| read(partial.to_scaled::<B>(&device).to_tensor())).map(Some)
}

fn dense<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    // A tensor of rank 1 has no rows to pad, and reshaping it moves nothing.
    let stack = stack::<B>(case);
    let shape = stack.dims();
    let stack = stack.flatten::<1>(0, 2).reshape(shape);
    if !B::is_dense(&stack) {
        return Err("the stack could not be made dense".into());
    }
    on_device(&case.whole, || Ok(Chain::new(stack.clone()).product::<2>()?))
}

fn padded<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let stack = stack::<B>(case);
    if B::is_dense(&stack) {
        return Ok(None);
    }
    on_device(&case.whole, || Ok(Chain::new(stack.clone()).product::<2>()?))
}

/// The loop at its best: each factor is already a tensor of its own, so nothing is sliced.
fn matmul_loop<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let size = case.workload.size;
    let upload = |entries: &[f32]| {
        Tensor::<B, 2>::from_data(TensorData::new(entries.to_vec(), [size, size]), &device::<B>())
    };
    let matrices: Vec<_> = case.table.chunks(size * size).map(upload).collect();
    let indices = &case.indices[..case.prefix.len];
    on_device(&case.prefix, || {
        let factors = indices.iter().map(|&index| matrices[usize::from(index)].clone());
        Ok(factors.reduce(Tensor::matmul).ok_or("the chain is empty")?)
    })
}

fn stack_tree<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let stack = stack::<B>(case);
    on_device(&case.whole, || Ok(pair_tree(stack.clone())))
}

fn gathering_tree<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let table = table::<B>(case);
    let pieces = indices::<B>(case).split(GATHER_LEN, 0);
    on_device(&case.whole, || {
        let partials = pieces.iter().map(|piece| pair_tree(table.clone().select(0, piece.clone())));
        Ok(pair_tree(Tensor::cat(partials.collect(), 0)))
    })
}

/// Multiplies neighbours until one matrix is left.
fn pair_tree<B: Subject>(mut level: Tensor<B, 3>) -> Tensor<B, 3> {
    while let len @ 2.. = level.dims()[0] {
        let multiply = |start: usize| {
            let end = len.min(start + 2 * MOST_PAIRS) as isize;
            let every_other =
                |first| level.clone().slice_dim(0, Slice::new(first as isize, Some(end), 2));
            every_other(start).matmul(every_other(start + 1))
        };
        let mut pieces: Vec<_> = (0..len).step_by(2 * MOST_PAIRS).map(multiply).collect();
        level = if pieces.len() == 1 { pieces.remove(0) } else { Tensor::cat(pieces, 0) };
    }
    level
}

/// Measures a method whose product stays on the device, up to the sync that follows it.
fn on_device<B: Subject, const D: usize>(
    reference: &Reference,
    multiply: impl Fn() -> Result<Tensor<B, D>>,
) -> Result<Option<Measurement>> {
    let device = device::<B>();
    let run = || {
        let product = multiply()?;
        B::sync(&device)?;
        Ok(product)
    };
    measure(reference, run, read).map(Some)
}

fn read<B: Subject, const D: usize>(product: Tensor<B, D>) -> Result<Vec<f32>> {
    Ok(product.try_into_data()?.iter().collect())
}

fn device<B: Subject>() -> B::Device {
    B::Device::default()
}

fn table<B: Subject>(case: &Case) -> Tensor<B, 3> {
    let shape = [case.workload.table_len(), case.workload.size, case.workload.size];
    Tensor::from_data(TensorData::new(case.table.clone(), shape), &device::<B>())
}

fn indices<B: Subject>(case: &Case) -> Tensor<B, 1, Int> {
    let indices: Vec<i32> = case.indices.iter().map(|&index| index.into()).collect();
    Tensor::from_data(TensorData::new(indices, [case.workload.len]), &device::<B>())
}

/// All the factors, laid out as burn lays out the result of any op.
fn stack<B: Subject>(case: &Case) -> Tensor<B, 3> {
    table::<B>(case).select(0, indices::<B>(case))
}
