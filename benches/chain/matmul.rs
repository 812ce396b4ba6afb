//! Chains by burn's own `matmul`, as a user would write them without this library.

use burn::tensor::{Slice, Tensor, TensorData};

use crate::Result;
use crate::inputs::Case;
use crate::reference::Reference;
use crate::subject::{Indexed, Subject, device, on_device, product, read_picks, stack};
use crate::timing::{Measurement, Pass};

/// Autotune ignores the batch count, and may settle on a kernel that refuses more than 65535.
const MOST_PAIRS: usize = 1 << 15;
/// The most bytes of factors that the tree gathers from a table at a time.
const GATHER_BYTES: usize = 1 << 30;
/// A loop of `matmul` would take minutes over a table's chain, so it gets only the start.
const LOOP_LEN: usize = 2048;

/// The loop at its best: each factor is already a tensor of its own, so nothing is sliced.
pub fn one_by_one<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let size = case.workload.size;
    let upload = |entries: &[f32]| {
        Tensor::<B, 2>::from_data(TensorData::new(entries.to_vec(), [size, size]), &device::<B>())
    };
    let matrices: Vec<_> = case.inputs.table.chunks(size * size).map(upload).collect();
    let indices = &case.inputs.indices[..case.workload.len.min(LOOP_LEN)];
    let reference = Reference::new(&case.prefix(LOOP_LEN));
    let pass = match pass {
        Pass::Rehearsal => Pass::Rehearsal,
        Pass::Timed(_) | Pass::Baseline(_) => Pass::Timed(&reference),
    };
    product(pass, || {
        let factors = indices.iter().map(|&index| matrices[usize::from(index)].clone());
        Ok(factors.reduce(Tensor::matmul).ok_or("the chain is empty")?)
    })
}

pub fn stack_tree<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let stack = stack::<B>(case);
    let multiply = || Ok(pair_tree(stack.clone(), case.workload.batch));
    on_device::<B, _>(pass, multiply, |products| read_picks(case, products))
}

pub fn gathering_tree<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let Indexed { table, indices } = Indexed::<B>::new(case);
    let factor_bytes = case.workload.size.pow(2) * case.workload.dtype().size();
    let mut pieces = indices.split(1 << (GATHER_BYTES / factor_bytes).ilog2(), 0);
    if matches!(pass, Pass::Rehearsal) {
        // The others need no kernel that these do not.
        pieces.truncate(2);
    }
    product(pass, || {
        let partials =
            pieces.iter().map(|piece| pair_tree(table.clone().select(0, piece.clone()), 1));
        Ok(pair_tree(Tensor::cat(partials.collect(), 0), 1))
    })
}

/// Multiplies neighbours until `until` matrices are left.
fn pair_tree<B: Subject>(mut level: Tensor<B, 3>, until: usize) -> Tensor<B, 3> {
    while level.dims()[0] > until {
        let len = level.dims()[0];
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
