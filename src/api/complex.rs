//! Complex tensors, and their real forms: a row is `[re, im]`, and a matrix `[[re, im], [-im, re]]`.

use core::ops::Range;

use burn::tensor::ops::FloatTensor;
use burn::tensor::{Tensor, TensorMetadata};

use crate::api::checks;
use crate::op::{ChainBackend, fits};
use crate::types::tensor::float;
use crate::types::{ChainError, Result, Side};

/// A complex tensor, as two real ones of the same shape, type and device.
#[derive(Debug, Clone)]
pub struct Complex<B: ChainBackend, const D: usize> {
    /// The real parts.
    pub re: Tensor<B, D>,
    /// The imaginary parts.
    pub im: Tensor<B, D>,
}

impl<B: ChainBackend, const D: usize> Complex<B, D> {
    /// The two halves of some real rows, as a caller on `side` is to see them.
    pub(crate) fn of_rows(rows: Tensor<B, D>, side: Side) -> Self {
        let (size, rows) = (rows.dims()[D - 1] / 2, rows.into_primitive().tensor());
        let half = |range| side.orient(float(narrow::<B>(rows.clone(), D - 1, range)));
        Self { re: half(0..size), im: half(size..2 * size) }
    }
}

/// Checks that the imaginary part of `argument` is like its real part.
pub fn check<B: ChainBackend>(
    argument: &'static str,
    re: &FloatTensor<B>,
    im: &FloatTensor<B>,
) -> Result<()> {
    checks::same_device::<B>(argument, &B::float_device(im), &B::float_device(re))?;
    checks::same_type(argument, im.dtype(), re.dtype())?;
    if im.shape() != re.shape() {
        let expected = format!("{:?}, like the real part", &re.shape()[..]);
        return Err(ChainError::Shape { argument, found: im.shape().to_vec(), expected });
    }
    Ok(())
}

/// Checks that the device can hold the real form of some matrices.
pub fn room<B: ChainBackend>(re: &FloatTensor<B>) -> Result<()> {
    let shape = [&re.shape()[..], &[2, 2]].concat();
    fits::<B>("real form of the factors", &B::float_device(re), &shape, re.dtype())
}

/// The real form of some rows.
pub fn rows<B: ChainBackend>(re: FloatTensor<B>, im: FloatTensor<B>) -> FloatTensor<B> {
    join::<B>(re, im, 1)
}

/// The real form of some matrices; or, if it is to be `transposed`, the matrices whose transposes
/// are the real forms of theirs.
pub fn matrices<B: ChainBackend>(
    re: FloatTensor<B>,
    im: FloatTensor<B>,
    transposed: bool,
) -> FloatTensor<B> {
    let minus = if im.shape().contains(&0) { im.clone() } else { B::float_neg(im.clone()) };
    let (above, below) = if transposed { (minus, im) } else { (im, minus) };
    join::<B>(rows::<B>(re.clone(), above), rows::<B>(below, re), 2)
}

/// Two tensors of one shape, end to end along the `n`th axis from the right.
fn join<B: ChainBackend>(
    first: FloatTensor<B>,
    second: FloatTensor<B>,
    n: usize,
) -> FloatTensor<B> {
    let axis = first.rank() - n;
    let len = 2 * first.shape()[axis];
    emptied::<B>(&first, axis, len).unwrap_or_else(|| B::float_cat(vec![first, second], axis))
}

pub fn narrow<B: ChainBackend>(
    tensor: FloatTensor<B>,
    axis: usize,
    range: Range<usize>,
) -> FloatTensor<B> {
    emptied::<B>(&tensor, axis, range.len()).unwrap_or_else(|| B::chain_narrow(tensor, axis, range))
}

/// If a tensor is empty, one with `len` entries on an axis. Several of burn's ops panic on those.
fn emptied<B: ChainBackend>(
    tensor: &FloatTensor<B>,
    axis: usize,
    len: usize,
) -> Option<FloatTensor<B>> {
    let mut shape = tensor.shape().to_vec();
    shape[axis] = len;
    let empty = || B::float_empty(shape.into(), &B::float_device(tensor), tensor.dtype().into());
    tensor.shape().contains(&0).then(empty)
}
