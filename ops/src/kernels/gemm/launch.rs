//! Launches the kernels of a product of matrices of any shapes.
//!
//! Their operands have axes that are run-time data. [`spanned`] checks each against its buffer.

use super::axes;
use super::careful::{self, StretchLaunch};
use super::config::{Parts, Pieces, Stretches};
use super::entries::{ABSENT, EntriesLaunch, INVERSE, STORED};
use super::layout::{Axis, Pairing, Reading};
use super::multiply::{self, SizesLaunch};
use super::rescale::{self, EntryArraysLaunch, MEASURE, PLAIN, RescaleRowsLaunch, WHOLE, WRITE};
use super::watch::CELLS;
use crate::kernels::common::prelude::*;
use crate::spec::Entries;

/// The values and the exponents of a batch of matrices.
#[derive(Clone)]
pub struct Buffers {
    pub stored: RowBuffer,
    pub origin: Origin,
}

/// Where some matrices came from, which says how to read their exponents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The caller. Only a gradient by mantissas has exponents, and they count against it.
    Given,
    /// A GEMM, which gives each row an exponent.
    Quick,
    /// A careful product, whose exponents lie as its values do.
    Careful,
}

/// A copy of `rows` rows of a `reading`, from the `first` on, with any `scales` moved into them.
pub struct Rescale<'a> {
    pub reading: &'a Reading,
    pub scales: Option<&'a Handle>,
    pub first: usize,
    pub rows: usize,
    pub form: u32,
    /// Where to write the rows entry by entry as well.
    pub apart: Option<&'a Entries<Handle>>,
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

/// A buffer of items of `item_bytes`, which is read along some lengths and strides.
pub fn spanned<R: Runtime>(
    (handle, item_bytes): (&Handle, usize),
    axes: impl Iterator<Item = (usize, usize)>,
) -> ArrayArg<R> {
    let last: usize = axes.map(|(len, stride)| (len - 1) * stride).sum();
    assert!((last + 1) * item_bytes <= handle.size_in_used() as usize);
    array(handle, item_bytes)
}

/// A `reading` of `source`, times any `scales`.
pub fn entries<S: Float, R: Runtime>(
    source: &Buffers,
    reading: &Reading,
    scales: Option<&Handle>,
    stand_in: &Handle,
) -> EntriesLaunch<S, R> {
    let RowBuffer { values, scalar, exponents } = &source.stored;
    // The exponents of a careful product lie as its values do.
    let which = usize::from(source.origin != Origin::Careful);
    let [rows, columns] = [&reading.rows, &reading.columns].map(|axes| {
        let axis = |&Axis { len, strides }| Axis {
            len,
            strides: [strides[0], strides[which], strides[2]],
        };
        axes.iter().map(axis).collect::<Vec<_>>()
    });
    let along = |handle: Option<&Handle>, item_bytes, which: usize| match handle {
        Some(handle) => spanned(
            (handle, item_bytes),
            rows.iter().chain(&columns).map(|axis| (axis.len, axis.strides[which])),
        ),
        None => array(stand_in, item_bytes),
    };
    let kind = if source.origin == Origin::Given { INVERSE } else { STORED };
    EntriesLaunch::new(
        along(Some(values), scalar.bytes(), 0),
        along(exponents.as_ref(), 8, 1),
        along(scales, 8, 2),
        axes::list(&rows),
        axes::list(&columns),
        if exponents.is_some() { kind } else { ABSENT },
        if scales.is_some() { STORED } else { ABSENT },
    )
}

/// Whether the rows of a `reading` of `source` are [`even`](super::even), if they are `scaled` or if not.
fn is_even(source: &Buffers, reading: &Reading, scaled: bool) -> bool {
    let mut axes = reading.columns.iter().filter(|axis| axis.len > 1);
    let is_shared = |axis: &Axis| source.origin != Origin::Careful && axis.strides[1] == 0;
    let first = axes.next().filter(|_| source.stored.exponents.is_some());
    !scaled && first.is_none_or(is_shared) && axes.next().is_none()
}

/// Copies some rows of `source` to `out`, dense, in the given form. A careful product is copied only
/// if the list is marked, and any other copy may mark it.
pub fn rescale<R: Runtime>(
    (gpu, marks): (&Gpu<R>, &Marks),
    source: &Buffers,
    rescale: Rescale,
    out: &RowBuffer,
    arena: &Arena<R>,
) {
    let Rescale { reading, scales, first, rows, form, apart } = rescale;
    let (scalar, columns) = (source.stored.scalar, Axis::count(&reading.columns));
    let Pieces { pieces, piece_len, units } = Pieces::new(reading, rows);
    let max_exps = arena.empty(if pieces > 1 { rows * pieces * 8 } else { 8 });
    let (repairs, bytes) = (u32::from(source.origin == Origin::Careful), out.scalar.bytes());
    assert!(repairs == 1 || marks.pitch >= CELLS);
    assert!(apart.is_none() || out.scalar == scalar.accumulator());
    let buffers = [(&source.stored.values, scalar.bytes()), (&out.values, bytes)];
    let buffers = buffers.into_iter().chain(out.exponents.iter().map(|all| (all, 8)));
    let even = apart.is_none() && is_even(source, reading, scales.is_some());
    let phases = if pieces > 1 && form != PLAIN { &[MEASURE, WRITE][..] } else { &[WHOLE] };
    for &phase in phases {
        let apart = apart.map(|Entries { mantissas, exponents, plain }| {
            EntryArraysLaunch::new(
                array(mantissas, bytes),
                array(exponents, 8),
                array(plain, bytes),
            )
        });
        // SAFETY: `spanned` has checked what is read, and the marks have their cells. The caller has
        // allocated `rows` rows of `out`, with exponents unless the form is plain, and of any entries
        // apart. Where `max_exps` is used it has an item for each piece. Spare units reread the last
        // piece and write nothing.
        unsafe {
            launch!(rescale::rescale(
                args::flat(gpu, rows * pieces * units, buffers.clone()),
                args::marks(marks, 1),
                entries(source, reading, scales, arena.stand_in()),
                array(&max_exps, 8),
                array(&out.values, bytes),
                array(&out.exponents.clone().unwrap_or_else(|| arena.empty(8)), 8),
                apart,
                RescaleRowsLaunch::new(
                    first, rows, columns, pieces, piece_len, units, phase, form, repairs
                ),
                even,
                [scalar.accumulator(), scalar, out.scalar].map(args::storage),
            ));
        }
    }
}

/// Multiplies dense left-hand matrices, one for each item, by the right-hand ones that they pair with.
pub fn multiply<R: Runtime>(gpu: &Gpu<R>, operands: [&Handle; 2], what: Multiply, out: &Handle) {
    let Multiply { pairing, parts, first, items, offset, scalar } = what;
    let (Parts { shape, parts, depth }, [rows, terms, columns]) = (parts, pairing.sizes);
    let ([left, right], bytes) = (operands, scalar.bytes());
    let buffers = [left, right, out].map(|handle| (handle, bytes));
    let arguments = || {
        let origins = pairing.items.iter().map(|axis| (axis.len, axis.strides[2] * columns));
        let right = spanned((right, bytes), origins.chain([(terms * columns, 1)]));
        let axes = axes::list(&pairing.items);
        let sizes =
            SizesLaunch::new(axes, first, items, rows, terms, columns, parts, depth, offset);
        (array(left, bytes), right, array(out, bytes), sizes)
    };
    let elem = args::storage(scalar);
    if let Some(shape) = shape {
        let side = shape.height();
        let cubes = items * parts * rows.div_ceil(side) * columns.div_ceil(side);
        let step = Step::real([side, depth.min(terms), side], scalar);
        gpu.in_slices(cubes, (step, depth.min(terms).div_ceil(shape.k_tile)), |from, cubes| {
            let (grid, (left, right, out, sizes)) =
                (args::cubes(gpu, [cubes, shape.units], buffers), arguments());
            // SAFETY: `spanned` has checked the right-hand matrices. The caller has allocated the
            // left-hand ones, and each part of the product, for every item. Spare cubes leave at
            // once, or write what the next slice will write again.
            unsafe { launch!(multiply::tiled(grid, left, right, out, sizes, from, shape, elem)) };
        });
    } else {
        // Each unit writes a value after a few terms, so the size of a buffer bounds the work.
        let units = items * rows * parts * columns;
        gpu.spend(items, Step::real([rows.min(columns), terms, rows.max(columns)], scalar), depth);
        let (grid, (left, right, out, sizes)) = (args::flat(gpu, units, buffers), arguments());
        // SAFETY: `spanned` has checked the right-hand matrices. The caller has allocated the
        // left-hand ones, and each part of the product, for every item. Spare units leave at once.
        unsafe { launch!(multiply::thin(grid, left, right, out, sizes, elem)) };
    }
}

/// If the list is marked, writes the products of a `pairing`, dense, with an exponent for each entry.
pub fn multiply_carefully<R: Runtime>(
    (gpu, marks): (&Gpu<R>, &Marks),
    [left, right]: [&Buffers; 2],
    pairing: &Pairing,
    out: &RowBuffer,
    arena: &Arena<R>,
) {
    let (len, [rows, terms, columns]) = (pairing.shape.iter().product::<usize>(), pairing.sizes);
    let Stretches { units, terms: most, step } = Stretches::new(pairing, out.scalar, &gpu.limits);
    let powers = out.exponents.as_ref().expect("a product has exponents");
    let all = [out, &left.stored, &right.stored];
    let buffers = all.map(|buffer| (&buffer.values, buffer.scalar.bytes()));
    for first in (0..terms).step_by(most) {
        let count = most.min(terms - first);
        gpu.spend(count, step, count.div_ceil(units));
        // SAFETY: `spanned` has checked both operands. The caller has allocated a mantissa and an
        // exponent for every entry. Spare units reread the last entry's terms and write nothing.
        unsafe {
            launch!(careful::careful(
                args::flat(gpu, len * units, buffers),
                args::marked(marks, 1),
                entries(left, &pairing.left, None, arena.stand_in()),
                entries(right, &pairing.right_columns(), None, arena.stand_in()),
                array(&out.values, out.scalar.bytes()),
                array(powers, 8),
                StretchLaunch::new(len, rows, columns, first, first + count, units),
                all.map(|buffer| args::storage(buffer.scalar)),
            ));
        }
    }
}
