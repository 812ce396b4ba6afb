//! Copies an operand into dense rows, each with one exponent or none. A row's exponent is that of
//! its largest entry, so a row is read twice: to find that, and to scale the entries by it.

use super::entries::{Entries, STORED};
use super::even::Share;
use super::watch::{self, size};
use crate::device::marks::ANY;
use crate::kernels::common::prelude::*;
use crate::kernels::extended::real;

/// Rows whose largest magnitude is in `[0.5, 1)`.
pub const NORMAL: u32 = 0;
/// Rows whose largest magnitude is at the target exponent, half-way up the range.
pub const ON_TARGET: u32 = 1;
/// True values, with no exponents.
pub const PLAIN: u32 = 2;

/// Finds each row's scale and writes the row, which is one piece.
pub const WHOLE: u32 = 0;
/// Only writes the largest exponent of each piece to `max_exps`.
pub const MEASURE: u32 = 1;
/// Writes each piece, after a launch that measured them.
pub const WRITE: u32 = 2;

/// The rows of a launch, each cut into `pieces` that `units` neighbouring units share.
#[derive(CubeLaunch, CubeType)]
pub struct RescaleRows {
    /// The first row to read, and the first exponent to write. The values are written from 0.
    pub first: usize,
    pub rows: usize,
    pub columns: usize,
    pub pieces: usize,
    pub piece_len: usize,
    /// A power of two, at most the units in a cube.
    pub units: usize,
    /// [`WHOLE`], [`MEASURE`] or [`WRITE`].
    pub phase: u32,
    /// [`NORMAL`], [`ON_TARGET`] or [`PLAIN`].
    pub form: u32,
    /// Nonzero to copy only if the list is marked. Other copies [`watch`] for a reason to mark it.
    pub repairs: u32,
}

/// A kernel's view of a result's [`Entries`](crate::Entries).
#[derive(CubeLaunch, CubeType)]
pub struct EntryArrays<F: Float> {
    pub mantissas: Array<F>,
    pub exponents: Array<Exponent>,
    pub plain: Array<F>,
}

/// The largest of the exponents that the `units` of a piece offer.
#[cube]
fn largest(mine: Exponent, units: usize) -> Exponent {
    let unit = UNIT_POS as usize;
    let mut offers = SharedMemory::<Exponent>::new(FLAT_UNITS);
    offers[unit] = mine;
    #[unroll]
    for round in 0..comptime!(FLAT_UNITS.ilog2() as usize) {
        let step = comptime!(FLAT_UNITS >> (round + 1));
        // Publishes the last round's offers.
        sync_cube();
        if step < units && unit % units < step {
            offers[unit] = exponents::larger(offers[unit], offers[unit + step]);
        }
    }
    // Publishes the largest.
    sync_cube();
    offers[unit - unit % units]
}

/// Copies the rows that `cut` names to `values` and `exponents`, and entry by entry to any `apart`.
/// Or it only measures their pieces. Rows that are [`even`](super::even) have nothing apart.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn rescale<F: Float, S: Float, O: Float>(
    marks: &mut MarkArray,
    entries: &Entries<S>,
    max_exps: &mut Array<Exponent>,
    values: &mut Array<O>,
    exponents: &mut Array<Exponent>,
    apart: &mut Optional<EntryArrays<F>>,
    cut: &RescaleRows,
    #[comptime] even: bool,
    #[define(F, S, O)] _types: [StorageType; 3],
) {
    // No repair changes the marks, so a whole cube leaves together.
    let mut needed = true;
    if cut.repairs != 0 {
        needed = marks.cells[ANY].load() != 0;
    }
    if !needed {
        terminate!();
    }
    let unit = UNIT_POS as usize % cut.units;
    // Spare units repeat the last piece, so that they reach every barrier.
    let wanted = CUBE_POS * (FLAT_UNITS / cut.units) + UNIT_POS as usize / cut.units;
    let piece = min(wanted, cut.rows * cut.pieces - 1);
    let row = piece / cut.pieces;
    let origin = entries.row(cut.first + row);
    let start = piece % cut.pieces * cut.piece_len + unit;
    let end = min(start - unit + cut.piece_len, cut.columns);
    let share = Share { origin, start, end, stride: cut.units };

    let mut mine = exponents::empty();
    if cut.phase == WRITE {
        for other in range_stepped(unit, cut.pieces, cut.units) {
            mine = exponents::larger(mine, max_exps[row * cut.pieces + other]);
        }
    } else if cut.form != PLAIN {
        if even {
            mine = share.measure::<F, S>(entries);
        } else {
            for column in range_stepped(start, end, cut.units) {
                let (x, exponent) = entries.get(origin, column);
                mine = exponents::larger(mine, size::<F>(F::cast_from(x), exponent));
            }
        }
    }
    let max_exp = largest(mine, cut.units);

    if piece == wanted {
        if cut.phase == MEASURE {
            if unit == 0 {
                max_exps[piece] = max_exp;
            }
        } else {
            let target = target_exponent::<F>();
            let lift = select(cut.form == ON_TARGET, comptime!(-target), 0i32);
            let base = exponents::offset(exponents::or_zero(max_exp), lift);
            let mut signs = 0u32;
            if even {
                signs = share.copy::<F, S, O>(entries, values, row * cut.columns, base, max_exp);
            } else {
                for column in range_stepped(start, end, cut.units) {
                    let (stored, exponent) = entries.get(origin, column);
                    let (x, at) = (F::cast_from(stored), row * cut.columns + column);
                    values[at] =
                        O::cast_from(shifted::<F>(x, exponents::gap(exponent, base), 3usize));
                    signs |= watch::of_operand::<F>(x, size::<F>(x, exponent), max_exp);
                    signs |= select(entries.exponent_kind == STORED, watch::of_sum::<F>(x), 0u32);
                    #[comptime]
                    if let Optional::Some(apart) = apart {
                        let (mantissa, own) = real::normalised::<F>(x, exponent);
                        apart.mantissas[at] = mantissa;
                        apart.exponents[at] = own;
                        apart.plain[at] = real::plain::<F>(mantissa, own);
                    }
                }
            }
            watch::report(marks, select(cut.repairs == 0, signs, 0u32));
            if start == 0 && cut.form != PLAIN {
                exponents[cut.first + row] =
                    exponents::pick(exponents::is_empty(max_exp), exponents::empty(), base);
            }
        }
    }
}
