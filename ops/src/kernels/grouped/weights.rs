//! The weights of a Markov chain, gathered for each step of each lane as real rows of one scale.
//!
//! A Markov step is the transition or the identity, and then a row of weights. So all the lanes have one
//! symbol, but for a few at their chains' ends.

use super::lanes::{RUN, RunGrid, Tag};
use super::scales::{exponent_for, nothing, padded, raise_peak, to_real};
use super::sort::Sorting;
use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;
use crate::kernels::indices::Integers;

/// The units that share a row, so that their reads are neighbours.
pub const TEAM: usize = 8;

/// `[steps, lanes]` rows of weights, each with an exponent. One step's are those from `first` on.
#[derive(CubeLaunch, CubeType)]
pub struct WeightArray<F: Float> {
    pub values: Vec4s<F>,
    pub exponents: Array<i32>,
    pub first: usize,
    /// Nonzero if a step takes only their magnitudes.
    pub magnitudes: u32,
}

/// Where the weights of a step start, and what to multiply them by: NaN if its symbol is out of range, and otherwise 1.
#[cube]
pub fn locate<F: Float, S: Float, I: Int>(
    weights: &Strided<S>,
    symbols: &Optional<Integers<I>>,
    grid: &RunGrid,
    chain: usize,
    position: usize,
) -> (usize, Vec4<F>) {
    let mut row = min(position, grid.steps - 2);
    let mut bad = false;
    #[comptime]
    if let Optional::Some(symbols) = symbols {
        let (symbol, inside) = symbols.get(chain, row);
        row = select(inside, symbol, 0u32) as usize;
        bad = !inside;
    }
    (weights.start(chain, row), Vec4::<F>::new(nan_if::<F>(bad)))
}

/// Four sums times their weights, or the weights' `magnitudes` if that is nonzero, and whether a product underflowed.
#[cube]
pub fn weighed<F: Float>(sums: Vec4<F>, signed: Vec4<F>, magnitudes: u32) -> (Vec4<F>, bool) {
    let (weights, zero) = (select(magnitudes == 0, signed, Vec4::<F>::abs(signed)), F::new(0.0));
    let products = sums * weights;
    let mut lost = false;
    #[unroll]
    for lane in 0..4usize {
        lost = lost || (sums[lane] != zero && weights[lane] != zero && products[lane] == zero);
    }
    (products, lost)
}

/// Gathers one row to a team. A chain's last step has no weights of its own, and gets ones.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn gather_weights<F: Float, S: Float, I: Int>(
    weights: &Strided<S>,
    symbols: &Optional<Integers<I>>,
    tags: &Array<Tag>,
    out: &mut WeightArray<F>,
    marks: &mut MarkArray,
    grid: &RunGrid,
    sorting: &Sorting,
    #[comptime] size: usize,
    #[comptime] logs: bool,
    #[define(F, S, I)] _types: [StorageType; 3],
) {
    let (unit, width) = (UNIT_POS as usize, comptime!(size.div_ceil(4)));
    let (job, jobs) = (ABSOLUTE_POS / TEAM, sorting.steps * sorting.lanes);
    let run = usize::cast_from(tags[job % sorting.lanes][RUN]);
    let position = run % grid.runs * grid.length + sorting.first + job / sorting.lanes;
    let (chain, stored) = (run / grid.runs, position + 1 < grid.steps);
    let (start, poison) = locate::<F, S, I>(weights, symbols, grid, chain, position);

    let mut peaks = SharedMemory::<F>::new(FLAT_UNITS);
    let mut peak = nothing::<F>(logs);
    for vec4 in range_stepped(unit % TEAM, width, TEAM) {
        let value = indexing::read::<F, S>(weights, start, vec4, true, size);
        peak = raise_peak::<F>(peak, padded::<F>(value, vec4, true, size, logs), logs);
    }
    peaks[unit] = peak;
    // Publishes each unit's largest weight.
    sync_cube();
    #[unroll]
    for member in 0..TEAM {
        peak = max(peak, peaks[unit / TEAM * TEAM + member]);
    }

    if job < jobs {
        let exponent = exponent_for::<F>(peak, logs);
        let mut any_lost = false;
        for vec4 in range_stepped(unit % TEAM, width, TEAM) {
            let value = indexing::read::<F, S>(weights, start, vec4, true, size);
            let (real, lost) =
                to_real::<F>(padded::<F>(value, vec4, true, size, logs), exponent, 0i32, logs);
            out.values[job * width + vec4] =
                select(stored, real * poison, Vec4::<F>::new(F::new(1.0)));
            any_lost = any_lost || lost;
        }
        if unit % TEAM == 0 {
            out.exponents[job] = select(stored, exponent, 0i32);
        }
        marks.raise(chain, select(stored && any_lost, RANGE, 0u32));
    }
}
