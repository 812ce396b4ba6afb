//! Copies rows into extended states, and between the forms of a scaled result.

use super::{get, logs, put, real};
use crate::kernels::common::prelude::*;

/// Copies the start of each marked chain to its slot 0, an entry to a unit: as real numbers times any
/// `scales`, or else as logarithms.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn extended_load<W: Float, S: Float>(
    marks: &Marked,
    start: &Strided<S>,
    scales: &Optional<ScaleArray>,
    slots: &mut StateArray<W, Const<1>>,
    chains: usize,
    #[comptime] is_real: bool,
    #[define(W, S)] _types: [StorageType; 2],
) {
    let (rows, size) = (comptime!(slots.rows), comptime!(slots.size));
    let (chain, row) = (ABSOLUTE_POS / size / rows, ABSOLUTE_POS / size % rows);
    if chain >= chains {
        terminate!();
    }
    if marks.is_raised(chain) {
        let (column, base_row) = (ABSOLUTE_POS % size, slots.first_row(chain, 0usize));
        let at = start.start(chain, 0usize) + row * start.row + column * start.column;
        let mut scale = exponents::zero();
        #[comptime]
        if let Optional::Some(scales) = scales {
            scale = scales.get(chain, row, column);
        }
        let (value, exponent) = if comptime!(is_real) {
            real::normalised::<W>(W::cast_from(start.values[at]), scale)
        } else {
            logs::recentred::<W>(W::cast_from(start.values[at]), scale)
        };
        put::<W>(slots, base_row + row, column, value, exponent);
    }
}

/// Completes each chain's scaled result, an entry to a unit. The quick kernels have written its `rows`,
/// and if it is marked, the repair has written its `entries`. This makes the other form from the one
/// that holds, and the `plain` values. With `from_entries` nonzero, those hold for every chain.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn split_entries<F: Float>(
    marks: &Marked,
    rows: &mut StateArray<F, Const<1>>,
    entries: &mut StateArray<F, Const<1>>,
    plain: &mut Array<F>,
    chains: usize,
    from_entries: u32,
    #[define(F)] _type: StorageType,
) {
    let (height, size) = (rows.per_chain * comptime!(rows.rows), comptime!(rows.size));
    let (row, column) = (ABSOLUTE_POS / size, ABSOLUTE_POS % size);
    if row >= chains * height {
        terminate!();
    }
    if from_entries != 0 || marks.is_raised(row / height) {
        let mut top = exponents::empty();
        for other in 0..size {
            top = exponents::larger(top, entries.exponents[row * size + other]);
        }
        let (mantissa, exponent) = get::<F>(entries, row, column);
        rows.write_one::<F>(
            row,
            column,
            shifted::<F>(mantissa, exponents::gap(exponent, top), 2usize),
        );
        if column == 0 {
            rows.exponents[row] = top;
        }
        plain[ABSOLUTE_POS] = real::plain::<F>(mantissa, exponent);
    } else {
        let (value, scale) = (rows.get_one::<F>(row, column), rows.exponents[row]);
        let (mantissa, exponent) = real::normalised::<F>(value, scale);
        put::<F>(entries, row, column, mantissa, exponent);
        plain[ABSOLUTE_POS] = real::plain::<F>(value, scale);
    }
}
