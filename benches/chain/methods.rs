//! The methods that run on a burn backend: ours, and burn's own `matmul`.

use burn::tensor::{Slice, Tensor, TensorData};
use burn_chain::{Chain, ChainStream};

use crate::reference::{Case, Reference};
use crate::subject::{
    Subject, dense_stack, device, indices, on_device, read, read_picks, stack, table,
};
use crate::timing::{Measurement, measure};
use crate::workload::Kind;
use crate::{Result, training};

/// Autotune ignores the batch count, and may settle on a kernel that refuses more than 65535.
const MOST_PAIRS: usize = 1 << 15;
/// How many factors burn's tree gathers from a table at a time: under 1 GB of them.
const GATHER_LEN: usize = 1 << 14;
/// A loop of `matmul` would take half an hour over the longest chain, so it gets only the start.
const LOOP_LEN: usize = 2048;

/// Makes its inputs, then measures itself on a case. `None` means that it does not apply there.
pub type Method = fn(&Case) -> Result<Option<Measurement>>;

/// The methods for a kind of workload, by name.
pub fn methods<B: Subject>(kind: Kind) -> Vec<(&'static str, Method)> {
    match kind {
        Kind::Table => vec![
            ("ours-indexed", indexed::<B>),
            ("ours-stream", streamed::<B>),
            ("burn-loop", matmul_loop::<B>),
            ("burn-tree", gathering_tree::<B>),
        ],
        Kind::Stack => vec![
            ("ours-dense", dense::<B>),
            ("ours-padded", padded::<B>),
            ("burn-loop", matmul_loop::<B>),
            ("burn-tree", stack_tree::<B>),
        ],
        Kind::Train => vec![("ours-dense", training::product::<B>)],
        Kind::Prefixes => vec![("ours-dense", prefixes::<B>)],
        Kind::Affine => vec![("ours-dense", training::affine::<B>)],
    }
}

/// From indices on the device, with the read-back that checks them.
fn indexed<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let (table, indices) = (table::<B>(case), indices::<B>(case));
    product(&case.reference, || Ok(Chain::indexed(table.clone(), indices.clone()).product::<2>()?))
}

/// From indices on the host to the answer on the host, in a new stream each time.
fn streamed<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let table = table::<B>(case);
    let run = || {
        let mut stream = ChainStream::indexed(table.clone())?;
        stream.push_indices(&case.inputs.indices)?;
        Ok(stream.partial()?)
    };
    let device = table.device();
    measure(&case.reference, run, |partial| read(partial.to_scaled::<B>(&device).to_tensor()))
        .map(Some)
}

fn dense<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let stack = dense_stack::<B>(case)?;
    product(&case.reference, || Ok(Chain::new(stack.clone()).product::<2>()?))
}

fn padded<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let stack = stack::<B>(case);
    if B::is_dense(&stack) {
        return Ok(None);
    }
    product(&case.reference, || Ok(Chain::new(stack.clone()).product::<2>()?))
}

fn prefixes<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let stack = dense_stack::<B>(case)?;
    let scan = || Ok(Chain::new(stack.clone()).prefixes::<3>()?);
    on_device::<B, _>(&case.reference, scan, |prefixes| read_picks(case, prefixes)).map(Some)
}

/// The loop at its best: each factor is already a tensor of its own, so nothing is sliced.
fn matmul_loop<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let size = case.workload.size;
    let upload = |entries: &[f32]| {
        Tensor::<B, 2>::from_data(TensorData::new(entries.to_vec(), [size, size]), &device::<B>())
    };
    let matrices: Vec<_> = case.inputs.table.chunks(size * size).map(upload).collect();
    let indices = &case.inputs.indices[..case.workload.len.min(LOOP_LEN)];
    let reference = Reference::products(&case.workload, &case.inputs, &[indices.len()]);
    product(&reference, || {
        let factors = indices.iter().map(|&index| matrices[usize::from(index)].clone());
        Ok(factors.reduce(Tensor::matmul).ok_or("the chain is empty")?)
    })
}

fn stack_tree<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let stack = stack::<B>(case);
    product(&case.reference, || Ok(pair_tree(stack.clone())))
}

fn gathering_tree<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let table = table::<B>(case);
    let pieces = indices::<B>(case).split(GATHER_LEN, 0);
    product(&case.reference, || {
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

/// Measures a method whose one result is a product on the device, which is checked whole.
fn product<B: Subject, const D: usize>(
    reference: &Reference,
    multiply: impl Fn() -> Result<Tensor<B, D>>,
) -> Result<Option<Measurement>> {
    on_device::<B, _>(reference, multiply, read).map(Some)
}
