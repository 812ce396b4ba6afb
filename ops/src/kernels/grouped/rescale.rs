//! Puts a lane back on target after a step. A spread step does that in a launch of its own, with a cube for each lane.

use super::lanes::{FAINT, LaneArray, RUN, exponent_of, tag};
use crate::device::FLAT_UNITS;
use crate::kernels::common::prelude::*;

/// Looks over a lane that has taken its step, as [`underflow`] describes. Returns its norm, the shift that puts
/// it on target, whether it then has a faint entry, and whether it is lost.
#[cube]
pub fn review<F: Float>(
    panel: &SharedMemory<Vec4<F>>,
    first: usize,
    was_faint: bool,
    #[comptime] size: usize,
) -> (F, i32, bool, bool) {
    let whole = comptime!(size / 4);
    let mut norms = Vec4::<F>::new(F::new(0.0));
    let mut leasts = Vec4::<F>::new(F::abs(panel[first][0]));
    for vec4 in 0..whole {
        let sizes = Vec4::<F>::abs(panel[first + vec4]);
        norms += sizes;
        leasts = min(leasts, sizes);
    }
    let mut norm = (norms[0] + norms[1]) + (norms[2] + norms[3]);
    let mut least = min(min(leasts[0], leasts[1]), min(leasts[2], leasts[3]));
    #[unroll]
    for lane in 0..comptime!(size % 4) {
        let entry = F::abs(panel[first + whole][lane]);
        norm += entry;
        least = min(least, entry);
    }

    let shift = select(alive::<F>(norm), target_shift::<F>(norm), 0i32);
    let mut faint = false;
    let mut lost = false;
    if is_finite::<F>(norm) && (magnitude::<F>(least) + shift < 0 || underflow::is_tiny::<F>(least))
    {
        let mut key = u32::MAX.runtime();
        for vec4 in 0..comptime!(size.div_ceil(4)) {
            key = min(key, underflow::vec4_key::<F>(panel[first + vec4]));
        }
        faint = underflow::is_faint::<F>(key, shift);
        lost = underflow::is_lost::<F>(key, shift) || (was_faint && underflow::is_tiny::<F>(least));
    }
    (norm, shift, faint, lost)
}

/// Makes a `lane` its row of `sums`, times two to the power `moved`. The whole cube must call it. Its first unit gets the
/// lane's run, whether the lane is lost, and its norm.
#[cube]
pub fn rescale<F: Float>(
    lanes: &mut LaneArray<F>,
    sums: &Vec4s<F>,
    lane: usize,
    moved: i32,
    #[comptime] size: usize,
) -> (usize, bool, F) {
    let (unit, width) = (UNIT_POS as usize, comptime!(size.div_ceil(4)));
    let mut row = SharedMemory::<Vec4<F>>::new(width);
    let mut scale = SharedMemory::<F>::new(1usize);
    for vec4 in range_stepped(unit, width, FLAT_UNITS) {
        row[vec4] = sums[lane * width + vec4];
    }
    // Publishes the row.
    sync_cube();
    let mut run = 0usize;
    let mut is_lost = false;
    let mut whole = F::new(0.0);
    if unit == 0 {
        let before = lanes.tags[lane];
        let (norm, shift, faint, lost) = review::<F>(&row, 0usize, before[FAINT] != 0, size);
        scale[0] = power::<F>(shift);
        let exponent = exponents::offset(exponent_of(before), moved - shift);
        lanes.tags[lane] = tag(exponent, i32::cast_from(faint), before[RUN]);
        run = usize::cast_from(before[RUN]);
        is_lost = lost;
        whole = norm;
    }
    // Publishes the scale.
    sync_cube();
    for vec4 in range_stepped(unit, width, FLAT_UNITS) {
        lanes.values[lane * width + vec4] = row[vec4] * Vec4::<F>::new(scale[0]);
    }
    (run, is_lost, whole)
}
