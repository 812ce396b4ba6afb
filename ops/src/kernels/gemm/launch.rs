//! Launches the kernels of a product of matrices of any shapes.
//!
//! Their operands are tensors, whose axes are run-time data. [`tensor`] checks each against its buffer.

use super::config::{Parts, Pieces};
use super::layout::{Axis, Pairing, Reading};
use super::multiply::{self, CUBE_TILE, SizesLaunch, UNITS};
use super::rescale::{
    self, ABSENT, EntriesLaunch, INVERSE, MEASURE, PLAIN, RescaleRowsLaunch, STORED, WHOLE, WRITE,
};
use crate::kernels::common::prelude::*;

/// The values and the exponents of a batch of matrices.
#[derive(Clone)]
pub struct Buffers {
    pub stored: RowBuffer,
    /// Whether this is a gradient by mantissas, whose exponents count against it.
    pub inverse: bool,
}

/// A copy of `rows` rows of a `reading`, from the `first` on, with any `scales` moved into them.
pub struct Rescale<'a> {
    pub reading: &'a Reading,
    pub scales: Option<&'a Handle>,
    pub first: usize,
    pub rows: usize,
    pub form: u32,
}

/// The products of `items` items of a `pairing` from the `first` on, written from `offset` on.
pub struct Multiply<'a> {
    pub pairing: &'a Pairing,
    pub parts: Parts,
    pub first: usize,
    pub items: usize,
    pub offset: usize,
    pub scalar: Scalar,
}

/// A buffer of items of `item_bytes`, along some lengths and strides, from each of which `run`
/// neighbouring items are read.
fn tensor<R: Runtime>(
    (handle, item_bytes): (&Handle, usize),
    axes: impl Iterator<Item = (usize, usize)>,
    run: usize,
) -> TensorArg<R> {
    let (shape, strides): (Vec<_>, Vec<_>) = axes.unzip();
    let last: usize = shape.iter().zip(&strides).map(|(len, stride)| (len - 1) * stride).sum();
    assert!((last + run) * item_bytes <= handle.size_in_used() as usize);
    // SAFETY: The last item that is read lies within the buffer, as was just asserted.
    unsafe { TensorArg::from_raw_parts(handle.clone(), strides[..].into(), shape.into()) }
}

/// Copies some rows of `source` to `out`, dense, in the given form.
pub fn rescale<R: Runtime>(
    gpu: &Gpu<R>,
    source: &Buffers,
    rescale: Rescale,
    out: &RowBuffer,
    arena: &Arena<R>,
) {
    let Rescale { reading, scales, first, rows, form } = rescale;
    let RowBuffer { values, scalar, exponents } = &source.stored;
    let columns = Axis::count(&reading.columns);
    let Pieces { pieces, piece_len, units } = Pieces::new(reading, rows);
    let max_exps = arena.empty(if pieces > 1 { rows * pieces * 8 } else { 8 });
    let stand_in = arena.empty(8);
    let along = |handle: Option<&Handle>, item_bytes, which: usize| {
        let axes = reading.rows.iter().chain(&reading.columns);
        let axes = axes.map(|axis| (axis.len, handle.map_or(0, |_| axis.strides[which])));
        tensor((handle.unwrap_or(&stand_in), item_bytes), axes, 1)
    };
    let exponent_kind = if source.inverse { INVERSE } else { STORED };
    let buffers = [(values, scalar.bytes()), (&out.values, out.scalar.bytes())];
    let buffers = buffers.into_iter().chain(out.exponents.iter().map(|all| (all, 8)));
    let phases = if pieces > 1 && form != PLAIN { &[MEASURE, WRITE][..] } else { &[WHOLE] };
    for &phase in phases {
        // SAFETY: `tensor` has checked what is read. The caller has allocated `rows` rows of `out`,
        // with exponents unless the form is plain. Where `max_exps` is used it has an item for each
        // piece. Spare units reread the last piece and write nothing.
        unsafe {
            launch!(rescale::rescale(
                args::flat(gpu, rows * pieces * units, buffers.clone()),
                EntriesLaunch::new(
                    along(Some(values), scalar.bytes(), 0),
                    along(exponents.as_ref(), 8, 1),
                    along(scales, 8, 2),
                    reading.rows.len(),
                    if exponents.is_some() { exponent_kind } else { ABSENT },
                    if scales.is_some() { STORED } else { ABSENT },
                ),
                array(&max_exps, 8),
                array(&out.values, out.scalar.bytes()),
                array(&out.exponents.clone().unwrap_or_else(|| arena.empty(8)), 8),
                RescaleRowsLaunch::new(first, rows, columns, pieces, piece_len, units, phase, form),
                [scalar.accumulator(), *scalar, out.scalar].map(args::storage),
            ));
        }
    }
}

/// Multiplies dense left-hand matrices, one for each item, by the right-hand ones that they pair with.
pub fn multiply<R: Runtime>(gpu: &Gpu<R>, operands: [&Handle; 2], what: Multiply, out: &Handle) {
    let Multiply { pairing, parts, first, items, offset, scalar } = what;
    let (Parts { tiled, parts, depth }, [rows, terms, columns]) = (parts, pairing.sizes);
    let ([left, right], bytes) = (operands, scalar.bytes());
    let buffers = [left, right, out].map(|handle| (handle, bytes));
    let axes = pairing.items.iter().map(|axis| (axis.len, axis.strides[2] * columns));
    let right = tensor((right, bytes), axes, terms * columns);
    let (left, out) = (array(left, bytes), array(out, bytes));
    let sizes = SizesLaunch::new(first, items, rows, terms, columns, parts, depth, offset);
    let elem = args::storage(scalar);
    if tiled {
        let cubes = items * parts * rows.div_ceil(CUBE_TILE) * columns.div_ceil(CUBE_TILE);
        let grid = args::cubes(gpu, [cubes, UNITS], buffers);
        // SAFETY: `tensor` has checked the right-hand matrices. The caller has allocated the
        // left-hand ones, and each part of the product, for every item. Spare cubes leave at once.
        unsafe { launch!(multiply::tiled(grid, left, right, out, sizes, elem)) };
    } else {
        let grid = args::flat(gpu, items * rows * parts * columns, buffers);
        // SAFETY: The buffers are those of the tiled kernel, and spare units leave at once.
        unsafe { launch!(multiply::thin(grid, left, right, out, sizes, elem)) };
    }
}
