//! Takes each lane of a small Markov chain through many steps in one launch, with a unit to a lane.
//!
//! The lanes all share one transition, which fits in shared memory. So they need no sorting, and stay on the chip from
//! step to step. The arithmetic is that of a [grouped step](super::step), in the same order.

use std::fmt;

use super::lanes::{FAINT, LaneArray, RUN, RunGrid, Stretch, exponent_of, tag};
use super::rescale::review;
use super::scales::{exponent_for, nothing, padded, raise_peak, to_real};
use super::table::TableArray;
use super::weights::{locate, weighed};
use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;
use crate::kernels::indices::Integers;
use crate::spec::Limits;

/// The lanes of a cube. Some thousands of lanes then reach every multiprocessor.
pub const UNITS: usize = 64;
/// The size of the longest row. A unit keeps one of sums and two of weights in its registers. On an H100 a step of 64 values
/// took as long as a grouped one.
const MOST_ROW_BYTES: usize = 192;

/// The size of a transition that is small enough.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SmallShape(pub(crate) usize);

impl SmallShape {
    /// The shape, if the device has room for it with scalars of so many `bytes`.
    pub(crate) fn choose(size: usize, bytes: usize, limits: &Limits) -> Option<Self> {
        let width = size.div_ceil(4);
        let shared = 4 * bytes * (4 * width * width + UNITS * (width | 1));
        (size * bytes <= MOST_ROW_BYTES && shared <= limits.shared_bytes).then_some(Self(size))
    }

    /// The most loop iterations that a unit makes in a step.
    pub(crate) fn loops(&self) -> usize {
        3 * self.0.div_ceil(4) + 4
    }
}

impl fmt::Display for SmallShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a unit to a lane")
    }
}

/// Reads the weights of a chain's step into a `row`. Returns what [`locate()`] would have them multiplied by.
#[cube]
fn fetch<F: Float, S: Float, I: Int>(
    weights: &Strided<S>,
    symbols: &Optional<Integers<I>>,
    grid: &RunGrid,
    chain: usize,
    position: usize,
    row: &mut Vec4s<F>,
    #[comptime] size: usize,
) -> Vec4<F> {
    let (start, poison) = locate::<F, S, I>(weights, symbols, grid, chain, position);
    #[unroll]
    for vec4 in 0..comptime!(size.div_ceil(4)) {
        row[vec4] = indexing::read::<F, S>(weights, start, vec4, true, size);
    }
    poison
}

/// Takes each lane as far as its chain goes. Only the positions from `first_transition` up to `end_of_transitions` begin
/// with the transition.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn small_steps<F: Float, S: Float, I: Int>(
    table: &TableArray<F>,
    weights: &Strided<S>,
    symbols: &Optional<Integers<I>>,
    lanes: &mut LaneArray<F>,
    marks: &mut MarkArray,
    grid: &RunGrid,
    stretch: &Stretch,
    first_transition: usize,
    end_of_transitions: usize,
    #[comptime] size: usize,
    #[comptime] logs: bool,
    #[define(F, S, I)] _types: [StorageType; 3],
) {
    let (unit, width) = (near(UNIT_POS as usize), comptime!(size.div_ceil(4)));
    // The pitch is odd, so that neighbouring lanes lie in different banks.
    let (area, pitch) = (comptime!(4 * width * width), comptime!(width | 1));
    let mut matrix = SharedMemory::<Vec4<F>>::new(area);
    let mut panel = SharedMemory::<Vec4<F>>::new(comptime!(UNITS * pitch));
    for at in range_stepped(unit, area, UNITS) {
        matrix[at] = table.values[table.first * area + at];
    }
    // Publishes the transition. From here on a unit touches only its own row of the panel.
    sync_cube();
    if ABSOLUTE_POS >= stretch.lanes {
        terminate!();
    }
    let (own, row) = (lanes.tags[ABSOLUTE_POS], unit * pitch);
    let run = usize::cast_from(own[RUN]);
    let (chain, set_out) = (run / grid.runs, run % grid.runs * grid.length);
    for vec4 in 0..width {
        panel[row + vec4] = lanes.values[ABSOLUTE_POS * width + vec4];
    }
    // The lane is its row times this scale.
    let mut scale = F::new(1.0);
    let mut exponent = exponent_of(own);
    let mut is_faint = own[FAINT] != 0;
    let mut is_lost = table.is_lost(0usize);
    let transition_exponent = table.exponent(0usize);
    // Each step's weights are asked for a step early.
    let first = set_out + stretch.first;
    let mut next = zeros::<F>(width);
    let mut poison = fetch::<F, S, I>(weights, symbols, grid, chain, first, &mut next, size);

    for position in first..min(set_out + stretch.end, grid.steps) {
        let mut given = zeros::<F>(width);
        #[unroll]
        for vec4 in 0..width {
            given[vec4] = padded::<F>(next[vec4], vec4, true, size, logs);
        }
        let next_poison =
            fetch::<F, S, I>(weights, symbols, grid, chain, position + 1, &mut next, size);

        let mut sums = zeros::<F>(width);
        let mut moved = 0i32;
        if position >= first_transition && position < end_of_transitions {
            for band in 0..width {
                let left = times_vec4::<F>(panel[row + band], scale);
                #[unroll]
                for at in 0..comptime!(4 * width) {
                    let (k, vec4) = (comptime!(at / width), comptime!(at % width));
                    let right = matrix[band * comptime!(4 * width) + at];
                    sums[vec4] = fma(Vec4::<F>::new(left[k]), right, sums[vec4]);
                }
            }
            moved = transition_exponent;
        } else {
            #[unroll]
            for vec4 in 0..width {
                sums[vec4] = times_vec4::<F>(panel[row + vec4], scale);
            }
        }

        // A chain's last step has no weights.
        if position + 1 < grid.steps {
            let mut peak = nothing::<F>(logs);
            #[unroll]
            for vec4 in 0..width {
                peak = raise_peak::<F>(peak, given[vec4], logs);
            }
            let taken = exponent_for::<F>(peak, logs);
            #[unroll]
            for vec4 in 0..width {
                let (real, lost) = to_real::<F>(given[vec4], taken, 0i32, logs);
                let factor = fence_vec4::<F>(real * poison);
                let (product, sunk) = weighed::<F>(sums[vec4], factor, stretch.magnitudes);
                sums[vec4] = product;
                is_lost = is_lost || lost || sunk;
            }
            moved += taken;
        }

        #[unroll]
        for vec4 in 0..width {
            panel[row + vec4] = sums[vec4];
        }
        let (_, shift, faint, lost) = review::<F>(&panel, row, is_faint, size);
        scale = power::<F>(shift);
        exponent = exponents::offset(exponent, moved - shift);
        is_faint = faint;
        is_lost = is_lost || lost;
        poison = next_poison;
    }

    for vec4 in 0..width {
        lanes.values[ABSOLUTE_POS * width + vec4] = times_vec4::<F>(panel[row + vec4], scale);
    }
    lanes.tags[ABSOLUTE_POS] = tag(exponent, i32::cast_from(is_faint), own[RUN]);
    marks.raise(chain, select(is_lost, RANGE, 0u32));
}
