//! Checks whether one lane is a multiple of another, entry by entry.
//!
//! A step rounds each entry in proportion to the sum of the magnitudes of its terms, `|v|·|M|`. That is
//! the unit in which the entry's gap is measured, so a faint entry counts as much as any.

use super::lanes::{LaneArray, Tag, exponent_of, tag};
use crate::kernels::common::prelude::*;
use crate::spec::exponent;

/// No unit is more than this many times the row's size and its largest entry. Random signs stay far
/// under that, and a step that cancels more leaves too little to compare.
const MOST_CANCELLATION: usize = 4;
/// The most bits by which the units' exponent counts as above their lane's, so that none overflows.
const MOST_RISE: i32 = 32;

/// The units that share one check of lanes of a `size`, so that each takes a few vec4s.
pub fn team(size: usize) -> usize {
    size.div_ceil(16).next_power_of_two().min(PLANE)
}

/// What a check found of two lanes.
#[derive(Debug, Clone, Copy)]
pub struct Verdict {
    /// Whether every gap was within its bound.
    pub passed: bool,
    /// Whether every entry of both was finite.
    pub finite: bool,
    /// The first lane is `ratio × 2^exponent` times the second, at the second's largest entry.
    pub ratio: f64,
    pub exponent: i64,
}

impl Verdict {
    /// Reads what [`compare_lanes()`] wrote. The division is left to the host, which has f64.
    pub(super) fn new([above, below]: [f64; 2], [high, low, passed, finite]: [i32; 4]) -> Self {
        let exponent = exponent::join([high, low]).expect("a lane's exponent is never empty");
        Self { passed: passed != 0, finite: finite != 0, ratio: above / below, exponent }
    }
}

/// Checks one of `count` pairs to a [`team()`]: a lane of `ends`, whose `units` are in the same place, and one
/// of `starts`. A gap may be so many `roundings` of its unit. It writes two pivots and a note for each.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn compare_lanes<F: Float>(
    ends: &LaneArray<F>,
    units: &LaneArray<F>,
    starts: &LaneArray<F>,
    pairs: &Array<u32>,
    pivots: &mut Array<F>,
    notes: &mut Array<Tag>,
    count: usize,
    roundings: u32,
    #[comptime] size: usize,
    #[define(F)] _type: StorageType,
) {
    let (width, digits, team) = (comptime!(size.div_ceil(4)), digits::<F>(), comptime!(team(size)));
    // Spare teams repeat the last pair, so that they reach every barrier.
    let (pair, unit) = (min(ABSOLUTE_POS / team, count - 1), UNIT_POS as usize);
    let (member, leader) = (unit % team, unit - unit % team);
    let (end, start) = (pairs[2 * pair] as usize, pairs[2 * pair + 1] as usize);
    let mut above = F::new(0.0);
    let mut below = F::new(0.0);
    let mut finite = true;
    for vec4 in range_stepped(member, width, team) {
        let (own, other) = (ends.values[end * width + vec4], starts.values[start * width + vec4]);
        #[unroll]
        for lane in 0..4usize {
            finite = finite && is_finite::<F>(own[lane]) && is_finite::<F>(other[lane]);
            // With a branch here, cubecl's optimiser for SPIR-V panics.
            let larger = F::abs(other[lane]) > F::abs(below);
            above = select(larger, own[lane], above);
            below = select(larger, other[lane], below);
        }
    }
    let mut offers = SharedMemory::<F>::new(2 * FLAT_UNITS);
    let mut findings = SharedMemory::<i32>::new(FLAT_UNITS);
    offers[2 * unit] = above;
    offers[2 * unit + 1] = below;
    // Publishes each member's pivots.
    sync_cube();
    above = offers[2 * leader];
    below = offers[2 * leader + 1];
    #[unroll]
    for other in 1..team {
        let offered = offers[2 * (leader + other) + 1];
        let larger = F::abs(offered) > F::abs(below);
        above = select(larger, offers[2 * (leader + other)], above);
        below = select(larger, offered, below);
    }
    // Only zero is a multiple of zero.
    below = select(below == F::new(0.0), F::new(1.0), below);

    let ratio = fence::<F>(above / below);
    let exponent = exponent_of(ends.tags[end]);
    let rise = min(exponents::gap(exponent_of(units.tags[end]), exponent), MOST_RISE);
    let allowed = F::cast_from(roundings) * power::<F>(comptime!(-digits).runtime());
    let per_unit = times::<F>(allowed, power::<F>(representable::<F>(rise)));
    let most = F::abs(above) * allowed * F::cast_from(comptime!(MOST_CANCELLATION * size));
    let mut passed = finite;
    for vec4 in range_stepped(member, width, team) {
        let wanted = times_vec4::<F>(starts.values[start * width + vec4], ratio);
        let gaps = Vec4::<F>::abs(ends.values[end * width + vec4] - wanted);
        let bounds = times_vec4::<F>(units.values[end * width + vec4], per_unit);
        #[unroll]
        for lane in 0..4usize {
            passed = passed && gaps[lane] <= min(bounds[lane], most);
        }
    }
    // What has passed is finite too.
    findings[unit] = i32::cast_from(finite) + i32::cast_from(passed);
    // Publishes the findings.
    sync_cube();
    if member == 0 && ABSOLUTE_POS / team < count {
        let mut worst = findings[leader];
        #[unroll]
        for other in 1..team {
            worst = min(worst, findings[leader + other]);
        }
        pivots[2 * pair] = above;
        pivots[2 * pair + 1] = below;
        let difference =
            exponents::add(exponent, exponents::minus(exponent_of(starts.tags[start])));
        notes[pair] = tag(difference, i32::cast_from(worst == 2), i32::cast_from(worst > 0));
    }
}
