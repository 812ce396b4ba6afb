//! The checks that look at one argument at a time.

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Slice, TensorData, TensorMetadata, get_device_settings};
use burn_chain_ops::{ABSENT, Factors, MOST_ENTRIES, Problem};

use crate::op::{ChainBackend, Spec, results_fit, values_dtype};
use crate::types::tensor::read_integers;
use crate::types::{ChainError, Result, Side, host, scalar};

/// Checks the values of a chain's lengths, and of the indices or symbols that it uses. Waits for the device.
pub fn integers<B: ChainBackend>(spec: &Spec<B>) -> Result<()> {
    let factors = spec.options.length;
    if let Some(lengths) = &spec.lengths
        && let Some((position, length)) = out_of_range::<B>(lengths, factors + 1)?
    {
        return Err(ChainError::LengthOutOfRange { position, length, factors });
    }
    let from_end = |tensor: &FloatTensor<B>, axis| tensor.shape()[tensor.rank() - axis];
    let (argument, indices, table_len) = match &spec.factors {
        Factors::Table { table, indices } => ("indices", indices, from_end(table, 3)),
        Factors::Markov { weights, symbols: Some(symbols), .. } => {
            ("symbols", symbols, from_end(weights, 2))
        }
        _ => return Ok(()),
    };
    let mut found = out_of_range::<B>(indices, table_len)?;
    if found.is_some() && spec.is_ragged() {
        found = out_of_range::<B>(&only_used::<B>(indices.clone(), spec)?, table_len)?;
    }
    found.map_or(Ok(()), |(position, index)| {
        // A mask may have brought axes that the indices lack.
        let own = &position[position.len() - indices.rank()..];
        let position = own.iter().zip(indices.shape().iter()).map(|(at, len)| at % len).collect();
        Err(ChainError::IndexOutOfRange { argument, position, index, table_len })
    })
}

/// The indices with zero wherever no chain uses them.
fn only_used<B: ChainBackend>(mut indices: IntTensor<B>, spec: &Spec<B>) -> Result<IntTensor<B>> {
    let device = B::float_device(spec.factors.matrices());
    if let Some(mask) = spec.mask.clone().filter(|_| spec.options.chains() > 0) {
        let shape = [&spec.options.batch[..], &[mask.shape()[mask.rank() - 1]]].concat();
        let [all, mask] = [indices, mask].map(|ints| B::int_expand(ints, shape.clone().into()));
        let truth = get_device_settings::<B>(&device).bool_dtype;
        indices = B::int_mask_fill(all, B::int_equal_elem(mask, ABSENT.into(), truth), 0.into());
    }
    match &spec.lengths {
        Some(lengths) => without_padding::<B>(indices, lengths, &device),
        None => Ok(indices),
    }
}

/// The indices with zero past the longest length that each row of them has, where padding may be
/// anything.
fn without_padding<B: ChainBackend>(
    indices: IntTensor<B>,
    lengths: &IntTensor<B>,
    device: &B::Device,
) -> Result<IntTensor<B>> {
    let (shape, own) = (indices.shape(), lengths.shape());
    let (batch, steps) = (&shape[..shape.len() - 1], shape[shape.len() - 1]);
    // Along an axis where the indices do not vary, only the longest length matters.
    let mut ends = vec![1; batch.len() + 1];
    for ((end, &len), &other) in
        ends.iter_mut().rev().skip(1).zip(own.iter().rev()).zip(batch.iter().rev())
    {
        *end = len.min(other).max(1);
    }
    let mut longest = vec![0i32; ends.iter().product()];
    if !own.contains(&0) {
        for (mut number, length) in read_integers::<B>(lengths.clone())?.iter::<i32>().enumerate() {
            let (mut at, mut stride) = (0, 1);
            for (&end, &len) in ends.iter().rev().skip(1).zip(own.iter().rev()) {
                at += number % len % end * stride;
                (number, stride) = (number / len, stride * end);
            }
            longest[at] = longest[at].max(length);
        }
    }

    let spread = |tensor| B::int_expand(tensor, shape.clone());
    let positions = spread(B::int_arange(0..steps as i64, device, DType::I32.into()));
    let ends = spread(B::int_from_data(TensorData::new(longest, ends), device));
    let padding =
        B::int_greater_equal(positions, ends, get_device_settings::<B>(device).bool_dtype);
    Ok(B::int_mask_fill(indices, padding, 0.into()))
}

/// The position and value of the first integer that is not in `0..end`.
fn out_of_range<B: ChainBackend>(
    indices: &IntTensor<B>,
    end: usize,
) -> Result<Option<(Vec<usize>, i128)>> {
    if indices.shape().contains(&0) {
        return Ok(None);
    }
    let Some(position) = B::chain_first_out_of_range(indices.clone(), end)? else {
        return Ok(None);
    };
    let slices: Vec<_> = position.iter().map(|&at| Slice::from(at..at + 1)).collect();
    let data = read_integers::<B>(B::int_slice(indices.clone(), &slices))?;
    let index = match data.dtype {
        DType::U64 => data.iter::<u64>().map(i128::from).sum(),
        _ => data.iter::<i64>().map(i128::from).sum(),
    };
    Ok(Some((position, index)))
}

fn require(holds: bool, refusal: ChainError) -> Result<()> {
    if holds { Ok(()) } else { Err(refusal) }
}

/// Splits a shape into its batch axes and its own `N`, which are the end of `axes`.
pub fn axes<'a, const N: usize>(
    argument: &'static str,
    shape: &'a [usize],
    axes: &'static str,
) -> Result<(&'a [usize], &'a [usize; N])> {
    shape.split_last_chunk().ok_or(ChainError::Rank {
        argument,
        found: shape.len(),
        least: N,
        axes,
    })
}

pub fn square(argument: &'static str, rows: usize, columns: usize) -> Result<()> {
    require(rows == columns && rows > 0, ChainError::NotSquare { argument, rows, columns })
}

/// Refuses lengths or a mask whose `shape`, before its `own_axes`, lacks some axes of the `batch`, unless all the chains
/// share one value. Aligned from the right, they could go to an axis that was not meant.
pub fn padding_axes(
    argument: &'static str,
    shape: &[usize],
    own_axes: usize,
    batch: &[usize],
) -> Result<()> {
    let (found, own) = shape.split_at(shape.len() - own_axes);
    if found.len() >= batch.len() || found.iter().all(|&len| len == 1) {
        return Ok(());
    }
    // Each shape that holds the same values on neighbouring axes of their own sizes.
    let missing = batch.len() - found.len();
    let padded = |before| [&vec![1; before], found, &vec![1; missing - before], own].concat();
    let suits =
        |shape: &Vec<usize>| shape.iter().zip(batch).all(|(&len, &of)| len == 1 || len == of);
    let shapes: Vec<_> =
        (0..=missing).map(padded).filter(suits).map(|shape| format!("{shape:?}")).collect();
    let expected = match shapes.is_empty() {
        true => {
            format!("{:?} like the batch, or that with 1 on any of its axes", [batch, own].concat())
        }
        false => format!("{}, with every axis of the batch {batch:?}", shapes.join(" or ")),
    };
    Err(ChainError::Shape { argument, found: shape.to_vec(), expected })
}

pub fn table_len(found: usize) -> Result<()> {
    match found {
        0 => Err(ChainError::EmptyTable),
        1..=MOST_ENTRIES => Ok(()),
        _ => Err(ChainError::LongTable { found, most: MOST_ENTRIES }),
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

pub fn same_type(argument: &'static str, found: DType, expected: DType) -> Result<()> {
    require(found == expected, ChainError::MixedTypes { argument, found, expected })
}

pub fn same_size(argument: &'static str, found: usize, expected: usize) -> Result<()> {
    require(found == expected, ChainError::SizeMismatch { argument, found, expected })
}

pub fn same_side(argument: &'static str, found: Side, expected: Side) -> Result<()> {
    require(found == expected, ChainError::SideMismatch { argument, found, expected })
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

/// Checks that a chain's results and its least scratch fit on the device.
pub fn room<B: ChainBackend>(spec: &Spec<B>) -> Result<()> {
    let matrices = spec.factors.matrices();
    let device = B::float_device(matrices);
    results_fit::<B>(&device, spec.shapes(), values_dtype(spec))?;
    scratch::<B>(&device, spec.options.size, matrices.dtype())
}

/// Checks that the least scratch for chains of `size` in `dtype` fits on the device.
pub fn scratch<B: ChainBackend>(device: &B::Device, size: usize, dtype: DType) -> Result<()> {
    let problem = Problem::new(size, 1, 1, scalar(dtype).accumulator());
    match B::chain_limits(device) {
        Some(limits) => Ok(limits.admit(&problem)?),
        None => host::admit("result", problem.matrix_bytes()),
    }
}
