//! The kernels that start lanes, copy them, and turn them into last states.

use super::lanes::{LaneArray, RUN, RunGrid, Tag, exponent_of, tag};
use super::scales::{exponent_for, nothing, padded, raise_peak, to_real};
use crate::device::marks::RANGE;
use crate::kernels::common::guess::{GUESS_BITS, guess_entry};
use crate::kernels::common::prelude::*;

/// Starts one lane to a unit. Those of run 0 are the rows of their chain's state in `starts`. The others
/// are a [guess](crate::kernels::common::guess).
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn start_lanes<F: Float, M: Size>(
    starts: &StateArray<F, M>,
    lanes: &mut LaneArray<F>,
    marks: &mut MarkArray,
    grid: &RunGrid,
    #[comptime] logs: bool,
    #[define(F)] _type: StorageType,
) {
    let (size, per_chain) = (comptime!(starts.size), grid.rows + grid.runs - 1);
    let (chain, own) = (ABSOLUTE_POS / per_chain, ABSOLUTE_POS % per_chain);
    if chain >= grid.chains {
        terminate!();
    }
    let (width, row) = (comptime!(size.div_ceil(4)), min(own, grid.rows - 1));
    let (guesses, first) = (own >= grid.rows, starts.first_row(chain, 0usize));
    let mut peak = nothing::<F>(logs);
    for vec4 in 0..width {
        let value = padded::<F>(starts.get_any::<F>(first, row, vec4), vec4, true, size, logs);
        peak = raise_peak::<F>(peak, value, logs);
    }
    let (taken, target) = (exponent_for::<F>(peak, logs), target_exponent::<F>());
    let mut key = u32::MAX.runtime();
    for vec4 in 0..width {
        let given = padded::<F>(starts.get_any::<F>(first, row, vec4), vec4, true, size, logs);
        let (real, lost) = to_real::<F>(given, taken, target, logs);
        let mut value = real;
        #[unroll]
        for lane in 0..4usize {
            let whole = select(vec4 * 4 + lane < size, guess_entry(vec4 * 4 + lane), 0usize);
            let guess = F::cast_from(whole) * power::<F>(comptime!(target - GUESS_BITS).runtime());
            value[lane] = select(guesses, guess, value[lane]);
        }
        key = min(key, underflow::vec4_key::<F>(value));
        lanes.values[ABSOLUTE_POS * width + vec4] = value;
        marks.raise(chain, select(lost, RANGE, 0u32));
    }
    let exponent =
        exponents::offset(exponents::or_zero(starts.exponent(first + row)), taken - target);
    let faint = i32::cast_from(underflow::is_faint::<F>(key, 0i32));
    lanes.tags[ABSOLUTE_POS] = tag(exponent, faint, i32::cast_from(chain * grid.runs + own - row));
}

/// Copies `count` lanes, a vec4 to a unit: as the `moves` say, or else each to its own place. If
/// `magnitudes` is nonzero it drops the signs.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn copy_lanes<F: Float>(
    from: &LaneArray<F>,
    to: &mut LaneArray<F>,
    moves: &Optional<Array<u32>>,
    count: usize,
    width: usize,
    magnitudes: u32,
    #[define(F)] _type: StorageType,
) {
    let (job, vec4) = (ABSOLUTE_POS / width, ABSOLUTE_POS % width);
    if job >= count {
        terminate!();
    }
    let mut source = job;
    let mut place = job;
    #[comptime]
    if let Optional::Some(moves) = moves {
        source = moves[3 * job] as usize;
        place = moves[3 * job + 1] as usize;
    }
    let mut value = from.values[source * width + vec4];
    if magnitudes != 0 {
        value = Vec4::<F>::abs(value);
    }
    to.values[place * width + vec4] = value;
    if vec4 == 0 {
        let mut tag = from.tags[source];
        #[comptime]
        if let Optional::Some(moves) = moves {
            tag[RUN] = i32::cast_from(moves[3 * job + 2]);
        }
        to.tags[place] = tag;
    }
}

/// [`Multiple`](super::Multiple)s on the device. Each has an exponent and a lane in its tag.
#[derive(CubeLaunch, CubeType)]
pub struct Multiples<F: Float> {
    pub mantissas: Array<F>,
    pub tags: Array<Tag>,
}

/// Writes each row of each chain's last state, one to a unit: its multiple of a lane, or else its own
/// lane. It passes the marks that the lanes have `met` on to the call's.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn finish_lanes<F: Float, O: Float, M: Size>(
    lanes: &LaneArray<F>,
    multiples: &Optional<Multiples<F>>,
    out: &mut StateArray<O, M>,
    met: &Marked,
    marks: &mut MarkArray,
    chains: usize,
    #[define(F, O)] _types: [StorageType; 2],
) {
    let (rows, width) = (comptime!(out.rows), comptime!(out.size.div_ceil(4)));
    let chain = ABSOLUTE_POS / rows;
    if chain >= chains {
        terminate!();
    }
    let mut lane = ABSOLUTE_POS;
    let mut mantissa = F::new(1.0);
    let mut exponent = exponents::zero();
    #[comptime]
    if let Optional::Some(multiples) = multiples {
        lane = usize::cast_from(multiples.tags[ABSOLUTE_POS][RUN]);
        mantissa = multiples.mantissas[ABSOLUTE_POS];
        exponent = exponent_of(multiples.tags[ABSOLUTE_POS]);
    }
    let mut peak = F::new(0.0);
    for vec4 in 0..width {
        let value = times_vec4::<F>(lanes.values[lane * width + vec4], mantissa);
        peak = max(peak, vec4_peak::<F>(value));
    }
    let row = out.first_row(chain, 0usize) + ABSOLUTE_POS % rows;
    let whole = exponents::add(exponent, exponent_of(lanes.tags[lane]));
    let shift = out.normalise_row::<F>(row, peak, whole);
    for vec4 in 0..width {
        let value = times_vec4::<F>(lanes.values[lane * width + vec4], mantissa);
        out.put::<F>(row, vec4, value, shift);
    }
    marks.raise(chain, met.reasons(chain));
}
