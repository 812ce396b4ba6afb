//! A copy of a table in the form that grouped steps read: dense, padded to whole vec4s, and scaled.
//!
//! Each matrix is multiplied by one power of two, so that no row on target can overflow in it. So a
//! step never has to be done again. The copy has two halves: the matrices, and then their entries'
//! magnitudes. Each half ends with a matrix of NaN, which stands for an index that is out of range.

use crate::kernels::common::prelude::*;

/// The exponent of a matrix's largest entry. A row on target, times that, times 4096 terms, is in range.
const PEAK: i32 = 40;

/// The copy, on the device.
#[derive(Clone)]
pub struct Table {
    /// `[2, symbols, 4 × width, width]` vec4s.
    pub values: Handle,
    /// For each symbol, the exponent of its matrix, and 1 if the copy lost an entry of it.
    pub notes: Handle,
    /// The table's entries, and one more.
    pub symbols: usize,
}

impl Table {
    /// The size of the copy of a table of so many `entries`.
    pub fn bytes(entries: usize, size: usize, scalar: Scalar) -> u128 {
        let padded = size.next_multiple_of(4) as u128;
        (entries as u128 + 1) * (2 * padded * padded * scalar.bytes() as u128 + 8)
    }
}

/// Copies one matrix to a cube of [`FLAT_UNITS`] units.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn copy_table<F: Float, S: Float>(
    table: &Strided<S>,
    values: &mut Vec4s<F>,
    notes: &mut Array<i32>,
    symbols: usize,
    #[comptime] size: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    if CUBE_POS >= symbols {
        terminate!();
    }
    let (unit, width) = (UNIT_POS as usize, comptime!(size.div_ceil(4)));
    let area = comptime!(4 * width * width);
    let bad = CUBE_POS + 1 == symbols;
    let first = table.start(0usize, select(bad, 0usize, CUBE_POS));
    let mut peaks = SharedMemory::<F>::new(FLAT_UNITS);
    let mut keys = SharedMemory::<u32>::new(FLAT_UNITS);

    let mut peak = F::new(0.0);
    let mut key = u32::MAX.runtime();
    for at in range_stepped(unit, comptime!(size * width), FLAT_UNITS) {
        let start = first + at / width * table.row;
        let value = indexing::read::<F, S>(table, start, at % width, true, size);
        peak = max(peak, vec4_peak::<F>(value));
        key = min(key, underflow::vec4_key::<F>(value));
    }
    peaks[unit] = peak;
    keys[unit] = key;
    // Publishes each unit's largest and least entries.
    sync_cube();
    for other in 0..FLAT_UNITS {
        peak = max(peak, peaks[other]);
        key = min(key, keys[other]);
    }

    let scales = peak != F::new(0.0) && is_finite::<F>(peak);
    let shift = select(scales, PEAK + 1 - excess::<F>(peak), 0i32);
    for at in range_stepped(unit, area, FLAT_UNITS) {
        let start = first + at / width * table.row;
        let stored = indexing::read::<F, S>(table, start, at % width, at / width < size, size);
        let value = shifted_vec4::<F>(stored, shift, 3usize) * Vec4::<F>::new(nan_if::<F>(bad));
        values[CUBE_POS * area + at] = value;
        values[(symbols + CUBE_POS) * area + at] = Vec4::<F>::abs(value);
    }
    if unit == 0 {
        // An entry is lost if it has been scaled down to a subnormal number.
        let bias = bias::<F>();
        let lost = shift < 0 && underflow::is_faint::<F>(key, shift + bias - 1);
        notes[2 * CUBE_POS] = -shift;
        notes[2 * CUBE_POS + 1] = i32::cast_from(lost && !bad);
    }
}
