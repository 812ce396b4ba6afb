//! One step of a panel through a stored factor.
//!
//! In log space a step first tries a real product: of the rows' exponentials, and those of the
//! factor less a guess at its level. Neither may exceed 2^32, so a term that underflows is below
//! 2^-94, and cannot count in a sum of at least [`LEAST_SUM`]. Where a sum is less, or is NaN, the
//! terms are summed again from their own largest, which is exact at any range.

use cubecl::prelude::*;

use super::factors::factor_vec4;
use super::numbers::{are_nan, exp_share, finite_or_zero, lane_of, log, never};
use super::panel::Panel;
use super::unit_map::{Seat, zeros};
use crate::kernels::common::{Factor, Source, Vec4};
use crate::spec::Semiring;

const LEAST_SUM: f32 = 1.0 / (1u64 << 40) as f32;

/// Which sums of the real product cannot be trusted.
#[cube]
pub fn are_unsafe<F: Float>(sums: Vec4<F>) -> Vec4<bool> {
    sums.less_than(Vec4::<F>::new(F::new(LEAST_SUM))).or(are_nan::<F>(sums))
}

/// The tile of the real product.
#[cube]
pub fn real_sums<F: Float, S: Float, N: Size>(
    panel: &Panel<F>,
    seat: &Seat,
    source: &Source<S, N>,
    factor: &Factor,
) -> Array<Vec4<F>> {
    let shape = comptime!(seat.shape);
    let mut sums = zeros::<F>(shape.tile);
    let mut left = Array::<Vec4<F>>::new(shape.tile);
    for band in 0..comptime!(shape.vec4s()) {
        #[unroll]
        for i in 0..shape.tile {
            left[i] = panel.weights[seat.at(i, band)];
        }
        #[unroll]
        for k in 0..comptime!(shape.size.min(4)) {
            let line = panel.operand::<S, N>(seat, source, factor, band, k, seat.vec4);
            #[unroll]
            for i in 0..shape.tile {
                sums[i] = fma(Vec4::<F>::new(left[i][k]), line, sums[i]);
            }
        }
    }
    sums
}

/// Finds each entry's largest term, or zero if that is not finite, and the sum of the terms'
/// exponentials once it is taken from them.
#[cube]
pub fn sum_exactly<F: Float, S: Float, N: Size>(
    panel: &Panel<F>,
    seat: &Seat,
    source: &Source<S, N>,
    factor: &Factor,
    peaks: &mut Array<Vec4<F>>,
    sums: &mut Array<Vec4<F>>,
) {
    let (tile, size) = (comptime!(seat.shape.tile), comptime!(seat.shape.size));
    #[unroll]
    for i in 0..tile {
        peaks[i] = Vec4::<F>::new(never::<F>());
        sums[i] = Vec4::<F>::new(F::new(0.0));
    }
    for k in 0..size {
        let line = factor_vec4::<F, S, N>(source, factor, k, seat.vec4);
        #[unroll]
        for i in 0..tile {
            let entry = Vec4::<F>::new(lane_of::<F>(panel.logs[seat.at(i, k / 4)], k));
            peaks[i] = max(peaks[i], entry + line);
        }
    }
    #[unroll]
    for i in 0..tile {
        peaks[i] = finite_or_zero::<F>(peaks[i]);
    }
    for k in 0..size {
        let line = factor_vec4::<F, S, N>(source, factor, k, seat.vec4);
        #[unroll]
        for i in 0..tile {
            let entry = Vec4::<F>::new(lane_of::<F>(panel.logs[seat.at(i, k / 4)], k));
            sums[i] += exp_share::<F>(entry + line - peaks[i]);
        }
    }
}

#[cube]
fn log_step<F: Float, S: Float, N: Size>(
    panel: &mut Panel<F>,
    seat: &Seat,
    source: &Source<S, N>,
    factor: &Factor,
) {
    let (tile, size) = (comptime!(seat.shape.tile), comptime!(seat.shape.size));
    let mut sums = real_sums::<F, S, N>(panel, seat, source, factor);
    let mut peaks = Array::<Vec4<F>>::new(tile);
    let mut safe = true;
    #[unroll]
    for i in 0..tile {
        peaks[i] = Vec4::<F>::new(panel.level);
        let doubts = are_unsafe::<F>(sums[i]);
        #[unroll]
        for lane in 0..comptime!(size.min(4)) {
            safe = safe && !(doubts[lane] && seat.has(i, lane));
        }
    }
    if !safe {
        sum_exactly::<F, S, N>(panel, seat, source, factor, &mut peaks, &mut sums);
    }
    #[unroll]
    for i in 0..tile {
        panel.values[i] = peaks[i] + log::<F>(sums[i]);
    }
}

/// `max` drops a NaN, so the sums of each row and column keep it.
#[cube]
fn max_step<F: Float, S: Float, N: Size>(
    panel: &mut Panel<F>,
    seat: &Seat,
    source: &Source<S, N>,
    factor: &Factor,
) {
    let shape = comptime!(seat.shape);
    let (mut across, mut down) = (zeros::<F>(shape.tile), Vec4::<F>::new(F::new(0.0)));
    let mut left = Array::<Vec4<F>>::new(shape.tile);
    #[unroll]
    for i in 0..shape.tile {
        panel.values[i] = Vec4::<F>::new(never::<F>());
    }
    for band in 0..comptime!(shape.vec4s()) {
        #[unroll]
        for i in 0..shape.tile {
            left[i] = panel.logs[seat.at(i, band)];
            across[i] += left[i];
        }
        #[unroll]
        for k in 0..comptime!(shape.size.min(4)) {
            let line = panel.operand::<S, N>(seat, source, factor, band, k, seat.vec4);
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

/// Multiplies the rows by the factor that was shared. They have yet to settle.
#[cube]
pub fn step<F: Float, S: Float, N: Size>(
    panel: &mut Panel<F>,
    seat: &Seat,
    source: &Source<S, N>,
    factor: &Factor,
) {
    if comptime!(seat.shape.semiring == Semiring::Log) {
        log_step::<F, S, N>(panel, seat, source, factor);
    } else {
        max_step::<F, S, N>(panel, seat, source, factor);
    }
}
