//! The checks of what a caller passed. They run before any backend does, because `Fusion` runs an op
//! where it can no longer refuse.

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Slice, TensorMetadata, try_read_sync};
use burn_chain_ops::{Chains, Problem, Table};

use crate::error::Result;
use crate::extension::scalar;
use crate::{ChainBackend, ChainError};

/// Checks all but the indices' values. Returns the batch axes of the result, whose rank is to be
/// `rank`, and the work to do.
pub fn chains<B: ChainBackend>(
    factors: &FloatTensor<B>,
    indices: Option<&IntTensor<B>>,
    rank: usize,
) -> Result<(Vec<usize>, Problem)> {
    let device = B::float_device(factors);
    let shape = factors.shape().to_vec();
    let argument = if indices.is_some() { "table" } else { "factors" };
    let &[ref own_batch @ .., count, rows, columns] = &shape[..] else {
        let axes = if indices.is_some() { "[..b, k, d, d]" } else { "[..b, n, d, d]" };
        return Err(ChainError::Rank { argument, found: shape.len(), least: 3, axes });
    };
    square(argument, rows, columns)?;
    supported::<B>(argument, &device, factors.dtype())?;

    let (mut batch, mut length, mut table) = (own_batch.to_vec(), count, None);
    if let Some(indices) = indices {
        table_len(count)?;
        same_device::<B>("indices", &B::int_device(indices), &device)?;
        supported::<B>("indices", &device, indices.dtype())?;
        let index_shape = indices.shape().to_vec();
        let &[ref index_batch @ .., steps] = &index_shape[..] else {
            return Err(ChainError::Rank {
                argument: "indices",
                found: 0,
                least: 1,
                axes: "[..b, n]",
            });
        };
        batch = broadcast(("table", own_batch), ("indices", index_batch))?;
        (length, table) = (steps, Some(Table { entries: count, count: volume(own_batch) }));
    }
    if rank != batch.len() + 2 {
        let shape = [&batch[..], &[rows, rows]].concat();
        return Err(ChainError::ResultRank { found: rank, expected: shape.len(), shape });
    }
    let scalar = scalar(factors.dtype()).accumulator();
    let problem = Problem { size: rows, chains: volume(&batch), length, scalar, table };
    fits::<B>(&device, &problem)?;
    Ok((batch, problem))
}

/// Checks that every index is in `0..entries`. Waits for the device.
pub fn indices<B: ChainBackend>(indices: &IntTensor<B>, entries: usize) -> Result<()> {
    if volume(&indices.shape()) == 0 {
        return Ok(());
    }
    let Some(position) = B::chain_first_stray(indices.clone(), entries)? else { return Ok(()) };
    let slices: Vec<_> = position.iter().map(|&at| Slice::from(at..at + 1)).collect();
    let data = try_read_sync(B::int_into_data(B::int_slice(indices.clone(), &slices)))
        .ok_or_else(|| ChainError::Device { reason: "it cannot be read synchronously".to_owned() })?
        .map_err(|error| ChainError::Device { reason: error.to_string() })?;
    let index = match data.dtype {
        DType::U64 => data.iter::<u64>().map(i128::from).sum(),
        _ => data.iter::<i64>().map(i128::from).sum(),
    };
    Err(ChainError::IndexOutOfRange { position, index, table_len: entries })
}

pub fn square(argument: &'static str, rows: usize, columns: usize) -> Result<()> {
    if rows != columns || rows == 0 {
        return Err(ChainError::NotSquare { argument, rows, columns });
    }
    Ok(())
}

pub fn table_len(found: usize) -> Result<()> {
    match found {
        0 => Err(ChainError::EmptyTable),
        1..=Chains::MOST_ENTRIES => Ok(()),
        _ => Err(ChainError::LongTable { found, most: Chains::MOST_ENTRIES }),
    }
}

pub fn same_device<B: ChainBackend>(
    argument: &'static str,
    found: &B::Device,
    expected: &B::Device,
) -> Result<()> {
    if found != expected {
        let (found, expected) = (format!("{found:?}"), format!("{expected:?}"));
        return Err(ChainError::DeviceMismatch { argument, found, expected });
    }
    Ok(())
}

pub fn supported<B: ChainBackend>(
    argument: &'static str,
    device: &B::Device,
    dtype: DType,
) -> Result<()> {
    use DType::{BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    if B::chain_supports(device, dtype) {
        return Ok(());
    }
    let kind: &[_] = if dtype.is_float() {
        &[F32, F64, F16, BF16]
    } else {
        &[I32, U32, I64, U64, I16, U16, I8, U8]
    };
    let others = kind.iter().filter(|&&other| B::chain_supports(device, other));
    let expected = format!("one of {}", others.map(DType::name).collect::<Vec<_>>().join(", "));
    Err(ChainError::UnsupportedType { argument, dtype, device: format!("{device:?}"), expected })
}

/// Checks that the result and the least scratch fit on the device.
pub fn fits<B: ChainBackend>(device: &B::Device, problem: &Problem) -> Result<()> {
    match B::chain_limits(device) {
        Some(limits) => Ok(limits.admit(problem)?),
        None => crate::host::admit(problem.matrix_bytes().saturating_mul(problem.chains as u128)),
    }
}

fn volume(shape: &[usize]) -> usize {
    shape.iter().fold(1, |volume, &len| volume.saturating_mul(len))
}

/// What two arguments' batch axes broadcast to.
fn broadcast(
    first: (&'static str, &[usize]),
    second: (&'static str, &[usize]),
) -> Result<Vec<usize>> {
    let rank = first.1.len().max(second.1.len());
    let len = |axes: &[usize], axis: usize| {
        (axis + axes.len()).checked_sub(rank).map_or(1, |at| axes[at])
    };
    (0..rank)
        .map(|axis| match (len(first.1, axis), len(second.1, axis)) {
            (1, len) | (len, 1) => Ok(len),
            (a, b) if a == b => Ok(a),
            _ => Err(ChainError::Broadcast {
                first: first.0,
                first_axes: first.1.to_vec(),
                second: second.0,
                second_axes: second.1.to_vec(),
            }),
        })
        .collect()
}
