//! Finds the scale at which tensor cores take each factor, or that it does not suit them. The scale
//! is the power of two that brings the largest 2-norm of a column to at most `2^NORM_EXP`.

use super::split::{NORM_EXP, UNDERFLOW, nonzero_key, norm_shift};
use crate::kernels::common::prelude::*;

/// The shift that a factor is split at; then its exponent after that, doubled, plus one if it has
/// entries that the split may lose.
pub type FactorScale = Vector<i32, Const<2>>;

/// The shift of a factor that does not suit.
pub const UNSUITED: i32 = 127;
/// The units in a cube.
pub const UNITS: usize = 256;
/// The rows that a unit reads at once.
const DEPTH: usize = 8;
/// The squared norms that are trusted lie within this power of two of 1.
pub const REACH: i32 = 96;

/// Finds the scale of each step's factor, one to a cube.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn measure_factors<S: Float, N: Size>(
    source: &Source<S, N>,
    scales: &mut Array<FactorScale>,
    runs: &RunLayout,
    #[define(S)] _type: StorageType,
) {
    let size = comptime!(source.layout.size);
    let across = comptime!(size.div_ceil(4).min(UNITS));
    let down = comptime!(UNITS / across);
    if CUBE_POS >= runs.chains * runs.steps {
        terminate!();
    }
    let (chain, unit) = (CUBE_POS / runs.steps, near(UNIT_POS as usize));
    let factor = source.locate(runs, chain, source.origin(chain), CUBE_POS % runs.steps);
    let mut sums = SharedMemory::<Vec4<f32>>::new(UNITS);
    // The bits of the largest squared norm, and of the least entry but zero, inverted. As integers,
    // NaN is larger than any number.
    let extremes = SharedMemory::<Atomic<u32>>::new(2usize);
    if unit < 2 {
        extremes[unit].store(0u32);
    }

    let mut least = u32::MAX.runtime();
    let mut largest = 0u32;
    for band in 0..comptime!(size.div_ceil(4 * across)) {
        let mut squares = Vec4::<f32>::new(0.0f32);
        if unit < across * down {
            for first in range_stepped(unit / across, size.runtime(), comptime!(down * DEPTH)) {
                #[unroll]
                for n in 0..DEPTH {
                    let (row, vec4) = (first + n * down, band * across + unit % across);
                    let value = source.vec4::<f32>(&factor, row, vec4);
                    squares = fma(value, value, squares);
                    #[unroll]
                    for lane in 0..4usize {
                        least = min(least, nonzero_key(value[lane], 1u32));
                    }
                }
            }
        }
        // Publishes the cleared extremes, and ends every read of the last band's sums.
        sync_cube();
        sums[unit] = squares;
        // Publishes the sums.
        sync_cube();
        if unit < across {
            for group in 1..down {
                squares += sums[group * across + unit];
            }
            // A sum keeps the NaN that `max` would drop.
            let finite = (squares[0] + squares[1] + squares[2] + squares[3]) * 0.0f32;
            largest = max(largest, u32::reinterpret(vec4_peak::<f32>(squares) + finite));
        }
    }
    let exponent = source.exponent(&factor, 0usize);
    if comptime!(source.layout.scaled) {
        for row in range_stepped(unit, size.runtime(), UNITS) {
            let differs = exponents::differ(source.exponent(&factor, row), exponent);
            largest = select(differs, u32::MAX, largest);
        }
    }
    let (largest, least) = (plane_max(largest), plane_min(least));
    if UNIT_POS_PLANE == 0 {
        extremes[0].fetch_max(largest);
        extremes[1].fetch_max(u32::MAX - least);
    }
    // Publishes the extremes.
    sync_cube();

    if unit == 0 {
        let squared = f32::reinterpret(extremes[0].load());
        let (shift, own) = (norm_shift(squared), exponents::narrow(exponent));
        let lossy =
            u32::MAX - extremes[1].load() < nonzero_key(power::<f32>(UNDERFLOW - shift), 1u32);
        let suits = i32::abs(magnitude::<f32>(squared)) < REACH && i32::abs(own) < 65_536;
        let mut found = FactorScale::empty();
        found[0] = select(suits && !factor.bad(), shift, UNSUITED);
        found[1] = select(suits, own - shift, 0i32) * 2 + i32::cast_from(lossy);
        scales[CUBE_POS] = found;
    }
}

/// What [`measure_factors()`] found: for each step, or for each entry of the one table.
#[derive(CubeLaunch, CubeType)]
pub struct FactorScales {
    pub values: Array<FactorScale>,
    pub by_entry: u32,
}

#[cube]
impl FactorScales {
    /// The scale of the `step`th of all the chains' steps. An identity needs none stored.
    pub fn of(&self, factor: &Factor, step: usize) -> FactorScale {
        let stored = factor.code < DIAGONAL;
        let mut this_scale = self.values[select(self.by_entry == 0, step, factor.entry())];
        if !stored {
            this_scale[0] = select(factor.code == BAD, UNSUITED, NORM_EXP);
            this_scale[1] = comptime!(-2 * NORM_EXP);
        }
        this_scale
    }
}
