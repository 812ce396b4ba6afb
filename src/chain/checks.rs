//! The checks that look at one argument at a time.

use burn::tensor::ops::IntTensor;
use burn::tensor::{DType, Slice, TensorMetadata, try_read_sync};
use burn_chain_ops::{Chains, Problem};

use crate::error::Result;
use crate::request::Request;
use crate::{ChainBackend, ChainError};

/// Checks the values of a request's lengths, and of the indices that it uses. Waits for the device.
pub fn integers<B: ChainBackend>(request: &Request<B>, table_len: usize) -> Result<()> {
    let factors = request.options.length;
    if let Some(lengths) = &request.lengths
        && let Some((position, length)) = stray::<B>(lengths, factors + 1)?
    {
        return Err(ChainError::LengthOutOfRange { position, length, factors });
    }
    let Some(indices) = request.indices.clone().filter(|indices| !indices.shape().contains(&0))
    else {
        return Ok(());
    };
    let indices = match &request.lengths {
        Some(lengths) if !lengths.shape().contains(&0) => {
            without_padding::<B>(indices, lengths, B::float_device(&request.factors))
        }
        _ => indices,
    };
    match stray::<B>(&indices, table_len)? {
        Some((mut position, index)) => {
            // The lengths may have added batch axes, or lengthened those of one.
            let own =
                request.indices.iter().flat_map(|own| own.shape().to_vec()).collect::<Vec<_>>();
            position.drain(..position.len() - own.len());
            position.iter_mut().zip(own).for_each(|(at, len)| *at %= len);
            Err(ChainError::IndexOutOfRange { position, index, table_len })
        }
        None => Ok(()),
    }
}

/// The indices with zero past each length, where padding may be anything.
fn without_padding<B: ChainBackend>(
    indices: IntTensor<B>,
    lengths: &IntTensor<B>,
    device: B::Device,
) -> IntTensor<B> {
    let own = indices.shape().to_vec();
    let ends = [&lengths.shape()[..], &[1]].concat();
    let rank = own.len().max(ends.len());
    let len = |shape: &[usize], axis: usize| {
        (axis + shape.len()).checked_sub(rank).map_or(1, |at| shape[at])
    };
    let shape: Vec<_> = (0..rank).map(|axis| len(&own, axis).max(len(&ends, axis))).collect();
    let spread = |tensor| B::int_expand(tensor, shape.clone().into());

    let positions = B::int_arange(0..shape[rank - 1] as i64, &device, DType::I32.into());
    let ends = B::int_cast(B::int_reshape(lengths.clone(), ends.into()), DType::I32.into());
    let truth = burn::tensor::get_device_settings::<B>(&device).bool_dtype;
    let padding = B::int_greater_equal(spread(positions), spread(ends), truth);
    B::int_mask_fill(spread(indices), padding, 0.into())
}

/// The position and value of the first integer that is not in `0..end`.
fn stray<B: ChainBackend>(
    indices: &IntTensor<B>,
    end: usize,
) -> Result<Option<(Vec<usize>, i128)>> {
    if indices.shape().contains(&0) {
        return Ok(None);
    }
    let Some(position) = B::chain_first_stray(indices.clone(), end)? else { return Ok(None) };
    let slices: Vec<_> = position.iter().map(|&at| Slice::from(at..at + 1)).collect();
    let data = try_read_sync(B::int_into_data(B::int_slice(indices.clone(), &slices)))
        .ok_or_else(|| ChainError::Device { reason: "it cannot be read synchronously".to_owned() })?
        .map_err(|error| ChainError::Device { reason: error.to_string() })?;
    let index = match data.dtype {
        DType::U64 => data.iter::<u64>().map(i128::from).sum(),
        _ => data.iter::<i64>().map(i128::from).sum(),
    };
    Ok(Some((position, index)))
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

/// Checks that a result of `shape` and the least scratch for `problem` fit on the device.
pub fn fits<B: ChainBackend>(device: &B::Device, problem: &Problem, shape: &[usize]) -> Result<()> {
    let row = problem.row_bytes();
    let bytes =
        shape[..shape.len() - 1].iter().fold(row, |bytes, &len| bytes.saturating_mul(len as u128));
    match B::chain_limits(device) {
        Some(limits) => Ok(limits.hold("result", bytes).and_then(|()| limits.admit(problem))?),
        None => crate::host::admit(bytes),
    }
}
