//! Launches the kernels of a product of matrices of any shapes.
//!
//! Their operands are tensors, whose axes are run-time data. [`tensor`] checks each against its buffer.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Engine, addressing, array, storage};
use crate::dot::{Axis, Pairing, Reading};
use crate::kernels::dot::multiply::{self, BLOCK, SizesLaunch, UNITS};
use crate::kernels::dot::rescale::{
    self, ABSENT, EntriesLaunch, INVERSE, MEASURE, PLAIN, PiecesLaunch, STORED, WHOLE, WRITE,
};
use crate::launch::arena::Arena;
use crate::plan::dot::{Parts, Pieces};
use crate::{Product, Scalar};

/// The values and the exponents of a batch of matrices.
#[derive(Clone)]
pub struct Buffers {
    pub stored: Product,
    /// Whether this is a gradient by mantissas, whose exponents count against it.
    pub inverse: bool,
}

/// The arguments of [`rescale`](rescale::rescale()).
pub struct Rescale<'a> {
    pub reading: &'a Reading,
    pub scales: Option<&'a Handle>,
    pub first: usize,
    pub rows: usize,
    pub form: u32,
}

/// The arguments of the kernels in [`multiply`].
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
    // SAFETY: it lies within the buffer.
    unsafe { TensorArg::from_raw_parts(handle.clone(), strides[..].into(), shape.into()) }
}

impl<R: Runtime> Engine<R> {
    pub(in crate::launch) fn rescale(
        &self,
        source: &Buffers,
        rescale: Rescale,
        out: &Product,
        arena: &Arena<R>,
    ) {
        let Rescale { reading, scales, first, rows, form } = rescale;
        let Product { values, scalar, exponents } = &source.stored;
        let columns = Axis::count(&reading.columns);
        let Pieces { pieces, piece_len, lanes } = Pieces::new(reading, rows);
        let tops = arena.empty(if pieces > 1 { rows * pieces * 8 } else { 8 });
        let stand_in = arena.empty(8);
        let along = |handle: Option<&Handle>, item_bytes, which: usize| {
            let axes = reading.rows.iter().chain(&reading.columns);
            let axes = axes.map(|axis| (axis.len, handle.map_or(0, |_| axis.strides[which])));
            tensor((handle.unwrap_or(&stand_in), item_bytes), axes, 1)
        };
        let exponent_kind = if source.inverse { INVERSE } else { STORED };
        let buffers = [(values, scalar.bytes()), (&out.values, out.scalar.bytes())];
        let phases = if pieces > 1 && form != PLAIN { &[MEASURE, WRITE][..] } else { &[WHOLE] };
        for &phase in phases {
            let (cubes, units) = self.flat(rows * pieces * lanes);
            // SAFETY: see the parent module's documentation.
            unsafe {
                rescale::rescale::launch_unchecked::<R>(
                    &self.client,
                    cubes,
                    units,
                    addressing(buffers.into_iter().chain(out.exponents.iter().map(|e| (e, 8)))),
                    EntriesLaunch::new(
                        along(Some(values), scalar.bytes(), 0),
                        along(exponents.as_ref(), 8, 1),
                        along(scales, 8, 2),
                        reading.rows.len(),
                        if exponents.is_some() { exponent_kind } else { ABSENT },
                        if scales.is_some() { STORED } else { ABSENT },
                    ),
                    array(&tops, 8),
                    array(&out.values, out.scalar.bytes()),
                    array(&out.exponents.clone().unwrap_or_else(|| arena.empty(8)), 8),
                    PiecesLaunch::new(first, rows, columns, pieces, piece_len, lanes, phase, form),
                    [scalar.accumulator(), *scalar, out.scalar].map(storage),
                );
            }
        }
    }

    pub(in crate::launch) fn multiply_dense(
        &self,
        [left, right]: [&Handle; 2],
        multiply: Multiply,
        out: &Handle,
    ) {
        let Multiply { pairing, parts, first, items, offset, scalar } = multiply;
        let (Parts { tiled, parts, depth }, [rows, terms, columns]) = (parts, pairing.sizes);
        let bytes = scalar.bytes();
        let address = addressing([left, right, out].map(|handle| (handle, bytes)));
        let axes = pairing.items.iter().map(|axis| (axis.len, axis.strides[2] * columns));
        let right = tensor((right, bytes), axes, terms * columns);
        let (left, out) = (array(left, bytes), array(out, bytes));
        let sizes = SizesLaunch::new(first, items, rows, terms, columns, parts, depth, offset);
        let (client, elem) = (&self.client, storage(scalar));
        if tiled {
            let cubes = self.grid(items * parts * rows.div_ceil(BLOCK) * columns.div_ceil(BLOCK));
            let units = CubeDim::new_1d(UNITS as u32);
            // SAFETY: see the parent module's documentation.
            unsafe {
                multiply::tiled::launch_unchecked::<R>(
                    client, cubes, units, address, left, right, out, sizes, elem,
                );
            }
        } else {
            let (cubes, units) = self.flat(items * rows * parts * columns);
            // SAFETY: see the parent module's documentation.
            unsafe {
                multiply::thin::launch_unchecked::<R>(
                    client, cubes, units, address, left, right, out, sizes, elem,
                );
            }
        }
    }
}
