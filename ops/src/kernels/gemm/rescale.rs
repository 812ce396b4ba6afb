//! Copies an operand into dense rows, each with one exponent or none.

use cubecl::prelude::*;

use crate::device::FLAT_UNITS;
use crate::kernels::common::scaling::{bias, excess, level, magnitude, shifted};
use crate::kernels::common::{Exponent, exponents};

/// Exponents that are not read.
pub const ABSENT: u32 = 0;
/// Exponents as they are stored.
pub const STORED: u32 = 1;
/// Those of a gradient by mantissas: the stored ones negated, and 0 for a zero row.
pub const INVERSE: u32 = 2;

/// Rows whose largest magnitude is in `[0.5, 1)`.
pub const NORMAL: u32 = 0;
/// Rows whose largest magnitude is half-way up the range.
pub const RESTING: u32 = 1;
/// True values, with no exponents.
pub const PLAIN: u32 = 2;

/// Finds each row's scale and writes the row, which is one piece.
pub const WHOLE: u32 = 0;
/// Only writes the scale of each piece to `tops`.
pub const MEASURE: u32 = 1;
/// Writes each piece, after a launch that measured them.
pub const WRITE: u32 = 2;

/// A [`Reading`](crate::dot::Reading): three tensors of one shape.
#[derive(CubeLaunch, CubeType)]
pub struct Entries<S: Float> {
    pub values: Tensor<S>,
    pub exponents: Tensor<Exponent>,
    pub scales: Tensor<Exponent>,
    /// How many of the axes number the rows.
    pub split: usize,
    /// [`ABSENT`], [`STORED`] or [`INVERSE`].
    pub exponent_kind: u32,
    /// [`ABSENT`] or [`STORED`].
    pub scale_kind: u32,
}

#[cube]
impl<S: Float> Entries<S> {
    /// The offsets, in the three tensors, of item `number` of the axes `from..to`.
    fn offsets(&self, number: usize, from: usize, to: usize) -> (usize, usize, usize) {
        let mut rest = number;
        let mut value = 0usize;
        let mut exponent = 0usize;
        let mut scale = 0usize;
        for back in 1..to - from {
            let axis = to - back;
            let at = rest % self.values.shape(axis);
            value += at * self.values.stride(axis);
            exponent += at * self.exponents.stride(axis);
            scale += at * self.scales.stride(axis);
            rest /= self.values.shape(axis);
        }
        (
            value + rest * self.values.stride(from),
            exponent + rest * self.exponents.stride(from),
            scale + rest * self.scales.stride(from),
        )
    }

    /// An entry of the row at some offsets, and its exponent.
    fn get(&self, row: (usize, usize, usize), column: usize) -> (S, Exponent) {
        let (row_value, row_exponent, row_scale) = row;
        let (value, exponent, scale) = self.offsets(column, self.split, self.values.rank());
        let mut sum = exponents::zero();
        if self.exponent_kind != ABSENT {
            sum = self.exponents[row_exponent + exponent];
        }
        if self.exponent_kind == INVERSE {
            sum = exponents::minus(exponents::or_zero(sum));
        }
        if self.scale_kind != ABSENT {
            sum = exponents::add(sum, self.scales[row_scale + scale]);
        }
        (self.values[row_value + value], sum)
    }
}

/// The rows of a launch, each cut into `pieces` that `lanes` neighbouring units share.
#[derive(CubeLaunch, CubeType)]
pub struct Pieces {
    /// The first row to read, and the first exponent to write. The values are written from 0.
    pub first: usize,
    pub rows: usize,
    pub columns: usize,
    pub pieces: usize,
    pub piece_len: usize,
    /// A power of two, at most the units in a cube.
    pub lanes: usize,
    /// [`WHOLE`], [`MEASURE`] or [`WRITE`].
    pub phase: u32,
    /// [`NORMAL`], [`RESTING`] or [`PLAIN`].
    pub form: u32,
}

/// The exponent that leaves `x × 2^exponent` in `[0.5, 1)`. An `x` that is not finite counts as 0.5,
/// so that it does not flush its neighbours.
#[cube]
fn size<F: Float>(x: F, exponent: Exponent) -> Exponent {
    let bias = bias::<F>();
    let finite = magnitude::<F>(x) <= bias;
    let size = exponents::offset(exponent, select(finite, excess::<F>(F::abs(x)), 0i32));
    exponents::pick(finite && x == F::new(0.0), exponents::empty(), size)
}

/// The largest of the exponents that the lanes of a piece offer.
#[cube]
fn largest(mine: Exponent, lanes: usize) -> Exponent {
    let unit = UNIT_POS as usize;
    let mut offers = SharedMemory::<Exponent>::new(FLAT_UNITS);
    offers[unit] = mine;
    #[unroll]
    for round in 0..comptime!(FLAT_UNITS.ilog2() as usize) {
        let step = comptime!(FLAT_UNITS >> (round + 1));
        // Publishes the last round's offers.
        sync_cube();
        if step < lanes && unit % lanes < step {
            offers[unit] = exponents::larger(offers[unit], offers[unit + step]);
        }
    }
    // Publishes the largest.
    sync_cube();
    offers[unit - unit % lanes]
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub fn rescale<F: Float, S: Float, O: Float>(
    entries: &Entries<S>,
    tops: &mut Array<Exponent>,
    values: &mut Array<O>,
    exponents: &mut Array<Exponent>,
    cut: &Pieces,
    #[define(F, S, O)] _types: [StorageType; 3],
) {
    let lane = UNIT_POS as usize % cut.lanes;
    // Spare units repeat the last piece, so that they reach every barrier.
    let wanted = CUBE_POS * (FLAT_UNITS / cut.lanes) + UNIT_POS as usize / cut.lanes;
    let piece = min(wanted, cut.rows * cut.pieces - 1);
    let row = piece / cut.pieces;
    let origin = entries.offsets(cut.first + row, 0usize, entries.split);
    let start = piece % cut.pieces * cut.piece_len + lane;
    let end = min(start - lane + cut.piece_len, cut.columns);

    let mut mine = exponents::empty();
    if cut.phase == WRITE {
        for other in range_stepped(lane, cut.pieces, cut.lanes) {
            mine = exponents::larger(mine, tops[row * cut.pieces + other]);
        }
    } else if cut.form != PLAIN {
        for column in range_stepped(start, end, cut.lanes) {
            let (x, exponent) = entries.get(origin, column);
            mine = exponents::larger(mine, size::<F>(F::cast_from(x), exponent));
        }
    }
    let top = largest(mine, cut.lanes);

    if piece == wanted {
        if cut.phase == MEASURE {
            if lane == 0 {
                tops[piece] = top;
            }
        } else {
            let level = level::<F>();
            let lift = select(cut.form == RESTING, comptime!(-level), 0i32);
            let base = exponents::offset(exponents::or_zero(top), lift);
            for column in range_stepped(start, end, cut.lanes) {
                let (x, exponent) = entries.get(origin, column);
                let value = shifted::<F>(F::cast_from(x), exponents::gap(exponent, base), 3usize);
                values[row * cut.columns + column] = O::cast_from(value);
            }
            if start == 0 && cut.form != PLAIN {
                exponents[cut.first + row] =
                    exponents::pick(exponents::is_empty(top), exponents::empty(), base);
            }
        }
    }
}
