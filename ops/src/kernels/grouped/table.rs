//! A copy of a table in the form that grouped steps read: dense, padded to whole vec4s, and scaled.
//!
//! Each matrix is multiplied by one power of two, so that no row on target can overflow in it. So a
//! step never has to be done again. The copy has two halves: the matrices, and then their entries'
//! magnitudes. Each half ends with a spare matrix. For a table that is NaN, and stands for an index that
//! is out of range. For a Markov chain it is the identity.

use super::scales::{exponent_for, nothing, padded, raise_peak, to_real};
use crate::kernels::common::prelude::*;

/// The exponent of a matrix's largest entry. A row on target, times that, times 4096 terms, is in range.
const PEAK: i32 = 40;
/// A cube takes at least so many vec4s of a matrix, and a matrix has at most so many cubes.
const LEAST_PIECE: usize = 1 << 10;
const MOST_PIECES: usize = 128;

/// The copy, on the device.
#[derive(Clone)]
pub struct Table {
    /// `[2, symbols, 4 × width, width]` vec4s.
    pub values: Handle,
    /// For each symbol, the exponent of its matrix, and whether the copy lost an entry of it.
    pub notes: Handle,
    /// The table's entries, and one more.
    pub symbols: usize,
}

impl Table {
    /// The size of the copy of a table of so many `entries`.
    pub fn bytes(entries: usize, size: usize, scalar: Scalar) -> u128 {
        let padded = size.next_multiple_of(4) as u128;
        (entries as u128 + 1)
            * ((2 * padded * padded + pieces(size) as u128) * scalar.bytes() as u128 + 8)
    }
}

/// A kernel's view of a [`Table`]. The half that it reads starts at matrix `first`.
#[derive(CubeLaunch, CubeType)]
pub struct TableArray<F: Float> {
    pub values: Vec4s<F>,
    pub notes: Array<i32>,
    pub first: usize,
}

#[cube]
impl<F: Float> TableArray<F> {
    pub fn exponent(&self, symbol: usize) -> i32 {
        self.notes[2 * symbol]
    }

    pub fn is_lost(&self, symbol: usize) -> bool {
        self.notes[2 * symbol + 1] != 0
    }
}

/// The cubes that share a matrix of a `size`.
pub fn pieces(size: usize) -> usize {
    (4 * size.div_ceil(4).pow(2) / LEAST_PIECE).clamp(1, MOST_PIECES)
}

/// Finds the largest entry in each piece of each matrix, with a cube of [`FLAT_UNITS`] units, and clears the notes.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn measure_table<F: Float, S: Float>(
    table: &Strided<S>,
    peaks: &mut Array<F>,
    notes: &mut Array<i32>,
    symbols: usize,
    #[comptime] size: usize,
    #[comptime] logs: bool,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (unit, pieces) = (UNIT_POS as usize, comptime!(pieces(size)));
    let (symbol, piece, area) =
        (CUBE_POS / pieces, CUBE_POS % pieces, comptime!(4 * size.div_ceil(4).pow(2)));
    if symbol >= symbols {
        terminate!();
    }
    let first = table.start(0usize, select(symbol + 1 == symbols, 0usize, symbol));
    let mut own = SharedMemory::<F>::new(FLAT_UNITS);
    let mut peak = nothing::<F>(logs);
    for at in range_stepped(piece * FLAT_UNITS + unit, area, pieces * FLAT_UNITS) {
        peak = raise_peak::<F>(peak, matrix_vec4::<F, S>(table, first, at, size, logs), logs);
    }
    own[unit] = peak;
    // Publishes each unit's largest entry.
    sync_cube();
    if unit == 0 {
        for other in 1..FLAT_UNITS {
            peak = max(peak, own[other]);
        }
        peaks[CUBE_POS] = peak;
        if piece == 0 {
            notes[2 * symbol + 1] = 0i32;
        }
    }
}

/// Copies the same pieces, given their `peaks`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn copy_table<F: Float, S: Float>(
    table: &Strided<S>,
    peaks: &Array<F>,
    values: &mut Vec4s<F>,
    notes: &mut Array<Atomic<i32>>,
    symbols: usize,
    markov: u32,
    #[comptime] size: usize,
    #[comptime] logs: bool,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (unit, pieces) = (UNIT_POS as usize, comptime!(pieces(size)));
    let (symbol, piece, width) =
        (CUBE_POS / pieces, CUBE_POS % pieces, comptime!(size.div_ceil(4)));
    if symbol >= symbols {
        terminate!();
    }
    let (area, spare) = (comptime!(4 * width * width), symbol + 1 == symbols);
    let first = table.start(0usize, select(spare, 0usize, symbol));
    let mut peak = nothing::<F>(logs);
    for other in 0..pieces {
        peak = max(peak, peaks[symbol * pieces + other]);
    }

    let exponent = exponent_for::<F>(peak, logs);
    let mut any_lost = false;
    for at in range_stepped(piece * FLAT_UNITS + unit, area, pieces * FLAT_UNITS) {
        let (real, lost) =
            to_real::<F>(matrix_vec4::<F, S>(table, first, at, size, logs), exponent, PEAK, logs);
        let mut value = real;
        if spare {
            #[unroll]
            for lane in 0..4usize {
                let diagonal = at % width * 4 + lane == at / width;
                value[lane] = select(markov == 0, nan_if::<F>(spare), F::cast_from(diagonal));
            }
        }
        values[symbol * area + at] = value;
        values[(symbols + symbol) * area + at] = Vec4::<F>::abs(value);
        any_lost = any_lost || lost;
    }
    if any_lost && !spare {
        notes[2 * symbol + 1].fetch_or(1i32);
    }
    if unit == 0 && piece == 0 {
        notes[2 * symbol].swap(select(spare, 0i32, exponent - PEAK));
    }
}

/// Vec4 `at` of the padded matrix that starts at `first`.
#[cube]
fn matrix_vec4<F: Float, S: Float>(
    table: &Strided<S>,
    first: usize,
    at: usize,
    #[comptime] size: usize,
    #[comptime] logs: bool,
) -> Vec4<F> {
    let width = comptime!(size.div_ceil(4));
    let (row, vec4) = (at / width, at % width);
    let value = indexing::read::<F, S>(table, first + row * table.row, vec4, row < size, size);
    padded::<F>(value, vec4, row < size, size, logs)
}
