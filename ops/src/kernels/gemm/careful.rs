//! A product in which every entry has an exponent of its own, for a list that is marked.

use super::entries::Entries;
use crate::kernels::common::prelude::*;
use crate::kernels::extended::real::{RunningSum, normalised};

/// `entries` entries of products of `rows × columns`, and the terms of each that a launch adds.
#[derive(CubeLaunch, CubeType)]
pub struct Stretch {
    pub entries: usize,
    pub rows: usize,
    pub columns: usize,
    pub first: usize,
    pub end: usize,
    /// The neighbouring units that share an entry: a power of two, at most the units in a cube.
    pub units: usize,
}

/// Multiplies each row of `left` by each of its item's columns, which are the rows of `right`. Past
/// the first stretch, it adds to what is in `mantissas` and `powers`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn careful<F: Float, S: Float, T: Float>(
    marks: &Marked,
    left: &Entries<S>,
    right: &Entries<T>,
    mantissas: &mut Array<F>,
    powers: &mut Array<Exponent>,
    stretch: &Stretch,
    #[define(F, S, T)] _types: [StorageType; 3],
) {
    if !marks.is_raised(0usize) {
        terminate!();
    }
    let (own, unit) = (UNIT_POS as usize, UNIT_POS as usize % stretch.units);
    // Spare units repeat the last entry, so that they reach the barrier.
    let wanted = CUBE_POS * (FLAT_UNITS / stretch.units) + own / stretch.units;
    let entry = min(wanted, stretch.entries - 1);
    let row = entry / stretch.columns;
    let column = row / stretch.rows * stretch.columns + entry % stretch.columns;
    let (across, down) = (left.row(row), right.row(column));

    let mut sum = RunningSum::<F>::new();
    for term in range_stepped(stretch.first + unit, stretch.end, stretch.units) {
        let (x, x_exponent) = left.get(across, term);
        let (y, y_exponent) = right.get(down, term);
        let (x, x_exponent) = normalised::<F>(F::cast_from(x), x_exponent);
        let (y, y_exponent) = normalised::<F>(F::cast_from(y), y_exponent);
        sum.add(x * y, exponents::add(x_exponent, y_exponent));
    }

    let mut part_mantissas = SharedMemory::<F>::new(FLAT_UNITS);
    let mut part_powers = SharedMemory::<Exponent>::new(FLAT_UNITS);
    let (mantissa, power) = sum.finish();
    part_mantissas[own] = mantissa;
    part_powers[own] = power;
    // Publishes each unit's part of its entry.
    sync_cube();
    if unit == 0 && entry == wanted {
        for other in own + 1..own + stretch.units {
            sum.add(part_mantissas[other], part_powers[other]);
        }
        if stretch.first > 0 {
            sum.add(mantissas[entry], powers[entry]);
        }
        let (mantissa, power) = sum.finish();
        mantissas[entry] = mantissa;
        powers[entry] = power;
    }
}
