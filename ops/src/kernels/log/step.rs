//! One step of a panel through a stored factor.
//!
//! In log space a step first tries a real product: of the rows' exponentials, and those of the
//! factor less its pivot. Neither may exceed 2^32, so a term that underflows is below 2^-94, and
//! cannot count in a sum of at least [`LEAST_SUM`]. Where a sum is less, or is NaN, the step falls
//! back on a logsumexp with each entry's largest term as its pivot, which is exact at any range.

use super::numbers::{are_nan, exp_weight, finite_or_zero, lane_of, log, neg_inf};
use super::{LogMap, Panel, factor_vec4, far, slices};
use crate::kernels::common::prelude::*;

const LEAST_SUM: f32 = 1.0 / (1u64 << 40) as f32;

/// Which sums of the real product cannot be trusted.
#[cube]
pub fn are_unsafe<F: Float>(sums: Vec4<F>) -> Vec4<bool> {
    sums.less_than(Vec4::<F>::new(F::new(LEAST_SUM))).or(are_nan::<F>(sums))
}

/// The tile of the real product. Any slices must have left their parts of it.
#[cube]
pub fn real_sums<F: Float, S: Float, N: Size>(
    panel: &Panel<F>,
    map: &LogMap,
    source: &Source<S, N>,
    factor: &Factor,
) -> Vec4s<F> {
    let shape = comptime!(map.shape);
    let mut sums = zeros::<F>(shape.tile);
    if comptime!(shape.slices > 1) {
        sums[0] = slices::sum::<F>(&panel.parts, map);
    } else {
        let mut left = Vec4s::<F>::new(shape.tile);
        for band in 0..comptime!(shape.vec4s()) {
            #[unroll]
            for i in 0..shape.tile {
                left[i] = panel.exps[map.at(i, band)];
            }
            #[unroll]
            for k in 0..comptime!(shape.size.min(4)) {
                let line = panel.operand::<S, N>(map, source, factor, band, k, map.vec4);
                #[unroll]
                for i in 0..shape.tile {
                    sums[i] = fma(Vec4::<F>::new(left[i][k]), line, sums[i]);
                }
            }
        }
    }
    sums
}

/// Finds each entry's largest term, or zero if that is not finite, and the sum of
/// `exp(term − largest)`.
#[cube]
pub fn sum_exactly<F: Float, S: Float, N: Size>(
    panel: &Panel<F>,
    map: &LogMap,
    source: &Source<S, N>,
    factor: &Factor,
    peaks: &mut Vec4s<F>,
    sums: &mut Vec4s<F>,
) {
    let (tile, size) = (comptime!(map.shape.tile), comptime!(map.shape.size));
    #[unroll]
    for i in 0..tile {
        peaks[i] = Vec4::<F>::new(neg_inf::<F>());
        sums[i] = Vec4::<F>::new(F::new(0.0));
    }
    for k in 0..size {
        let line = factor_vec4::<F, S, N>(source, factor, k, map.vec4);
        #[unroll]
        for i in 0..tile {
            let entry = Vec4::<F>::new(lane_of::<F>(panel.logs[map.at(i, k / 4)], k));
            peaks[i] = max(peaks[i], entry + line);
        }
    }
    #[unroll]
    for i in 0..tile {
        peaks[i] = finite_or_zero::<F>(peaks[i]);
    }
    for k in 0..size {
        let line = factor_vec4::<F, S, N>(source, factor, k, map.vec4);
        #[unroll]
        for i in 0..tile {
            let entry = Vec4::<F>::new(lane_of::<F>(panel.logs[map.at(i, k / 4)], k));
            sums[i] += exp_weight::<F>(entry + line - peaks[i]);
        }
    }
}

/// Multiplies the rows by the factor in log space. They have yet to be recentred.
#[cube]
pub fn log_step<F: Float, S: Float, N: Size>(
    panel: &mut Panel<F>,
    map: &LogMap,
    source: &Source<S, N>,
    factor: &Factor,
) {
    let (tile, size) = (comptime!(map.shape.tile), comptime!(map.shape.size));
    let mut sums = real_sums::<F, S, N>(panel, map, source, factor);
    let mut peaks = Vec4s::<F>::new(tile);
    let mut safe = true;
    #[unroll]
    for i in 0..tile {
        peaks[i] = Vec4::<F>::new(panel.pivot);
        let doubts = are_unsafe::<F>(sums[i]);
        #[unroll]
        for lane in 0..comptime!(size.min(4)) {
            safe = safe && !(doubts[lane] && map.has(i, lane));
        }
    }
    if !safe {
        sum_exactly::<F, S, N>(panel, map, source, factor, &mut peaks, &mut sums);
    }
    #[unroll]
    for i in 0..tile {
        panel.values[i] = peaks[i] + log::<F>(sums[i]);
    }
}

/// Multiplies the rows by the factor in max-plus. `max` drops a NaN, so the sums of each row and
/// column are taken too, which keep it.
#[cube]
pub fn max_step<F: Float, S: Float, N: Size>(
    panel: &mut Panel<F>,
    map: &LogMap,
    source: &Source<S, N>,
    factor: &Factor,
) {
    let shape = comptime!(map.shape);
    let (mut across, mut down) = (zeros::<F>(shape.tile), Vec4::<F>::new(F::new(0.0)));
    let mut left = Vec4s::<F>::new(shape.tile);
    #[unroll]
    for i in 0..shape.tile {
        panel.values[i] = Vec4::<F>::new(neg_inf::<F>());
    }
    for band in 0..comptime!(shape.vec4s()) {
        #[unroll]
        for i in 0..shape.tile {
            left[i] = panel.logs[map.at(i, band)];
            across[i] += left[i];
        }
        #[unroll]
        for k in 0..comptime!(shape.size.min(4)) {
            let line = panel.operand::<S, N>(map, source, factor, band, k, map.vec4);
            down += line;
            #[unroll]
            for i in 0..shape.tile {
                panel.values[i] = max(panel.values[i], Vec4::<F>::new(left[i][k]) + line);
            }
        }
    }
    #[unroll]
    for i in 0..shape.tile {
        let row = across[i][0] + across[i][1] + across[i][2] + across[i][3];
        let sums = Vec4::<F>::new(row) + down;
        panel.values[i] = select_many(are_nan::<F>(sums), sums, panel.values[i]);
    }
}

/// Notes whether an entry that the step has just made [lingers](far::lingers()). Each test is dearer
/// than the one before, and ordinary rows stop at the first.
#[cube]
pub fn watch_step<F: Float, S: Float, N: Size>(
    panel: &mut Panel<F>,
    map: &LogMap,
    source: &Source<S, N>,
    factor: &Factor,
) {
    let (tile, size) = (comptime!(map.shape.tile), comptime!(map.shape.size));
    let lanes = comptime!(size.min(4));
    let mut lowest = F::new(0.0);
    #[unroll]
    for i in 0..tile {
        #[unroll]
        for lane in 0..lanes {
            lowest = min(lowest, panel.values[i][lane]);
        }
    }
    if lowest < F::new(comptime!(-far::NEAR)) && !panel.has_far {
        let mut levels = Array::<F>::new(tile);
        let mut exposed = false;
        #[unroll]
        for i in 0..tile {
            levels[i] = far::level_of::<F>(panel.offsets[i]);
            #[unroll]
            for lane in 0..lanes {
                exposed = exposed || far::is_exposed::<F>(panel.values[i][lane], levels[i]);
            }
        }
        if exposed {
            let mut peaks = Vec4::<F>::new(neg_inf::<F>());
            for k in 0..size {
                peaks = max(peaks, factor_vec4::<F, S, N>(source, factor, k, map.vec4));
            }
            #[unroll]
            for i in 0..tile {
                #[unroll]
                for lane in 0..lanes {
                    let lingers = far::lingers::<F>(panel.values[i][lane], levels[i], peaks[lane]);
                    panel.has_far = panel.has_far || lingers;
                }
            }
        }
    }
}
