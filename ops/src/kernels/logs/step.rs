//! One step of a strip through a stored factor.
//!
//! In log space a step first tries a real product: of the rows' exponentials, and those of the
//! factor less a guess at its level. Neither may exceed 2^32, so a term that underflows is below
//! 2^-94, and cannot count in a sum of at least [`LEAST_SUM`]. Where a sum is less, or is NaN, the
//! terms are summed again from their own largest, which is exact at any range.

use cubecl::prelude::*;

use super::factors::factor_quad;
use super::numbers::{exp_quad, finite_or_zero, is_nan, lane_of, log, never};
use super::seat::{Seat, zeros};
use super::strip::Strip;
use crate::Semiring;
use crate::kernels::Quad;
use crate::kernels::scaling::poison;
use crate::kernels::source::{Factor, Source};

const LEAST_SUM: f32 = 1.0 / (1u64 << 40) as f32;

/// Whether a sum of the real product can be trusted.
#[cube]
pub fn is_safe<F: Float>(sum: F) -> bool {
    sum >= F::new(LEAST_SUM) && !is_nan::<F>(sum)
}

/// The tile of the real product.
#[cube]
pub fn real_sums<F: Float, S: Float, N: Size>(
    strip: &Strip<F>,
    seat: &Seat,
    source: &Source<S, N>,
    factor: &Factor,
) -> Array<Quad<F>> {
    let shape = comptime!(seat.shape);
    let mut sums = zeros::<F>(shape.tile);
    let mut left = Array::<Quad<F>>::new(shape.tile);
    for band in 0..comptime!(shape.quads()) {
        #[unroll]
        for i in 0..shape.tile {
            left[i] = strip.weights[seat.at(i, band)];
        }
        #[unroll]
        for k in 0..comptime!(shape.size.min(4)) {
            let line = strip.operand::<S, N>(seat, source, factor, band * 4 + k, seat.quad);
            #[unroll]
            for i in 0..shape.tile {
                sums[i] = fma(Quad::<F>::new(left[i][k]), line, sums[i]);
            }
        }
    }
    sums
}

/// Finds each entry's largest term, or zero if that is not finite, and the sum of the terms'
/// exponentials once it is taken from them.
#[cube]
pub fn sum_exactly<F: Float, S: Float, N: Size>(
    strip: &Strip<F>,
    seat: &Seat,
    source: &Source<S, N>,
    factor: &Factor,
    peaks: &mut Array<Quad<F>>,
    sums: &mut Array<Quad<F>>,
) {
    let (tile, size) = (comptime!(seat.shape.tile), comptime!(seat.shape.size));
    #[unroll]
    for i in 0..tile {
        peaks[i] = Quad::<F>::new(never::<F>());
        sums[i] = Quad::<F>::new(F::new(0.0));
    }
    for k in 0..size {
        let line = factor_quad::<F, S, N>(source, factor, k, seat.quad);
        #[unroll]
        for i in 0..tile {
            let entry = Quad::<F>::new(lane_of::<F>(strip.logs[seat.at(i, k / 4)], k));
            peaks[i] = max(peaks[i], entry + line);
        }
    }
    #[unroll]
    for i in 0..tile {
        let mut peak = Quad::<F>::new(F::new(0.0));
        #[unroll]
        for lane in 0..comptime!(size.min(4)) {
            peak[lane] = finite_or_zero::<F>(peaks[i][lane]);
        }
        peaks[i] = peak;
    }
    for k in 0..size {
        let line = factor_quad::<F, S, N>(source, factor, k, seat.quad);
        #[unroll]
        for i in 0..tile {
            let entry = Quad::<F>::new(lane_of::<F>(strip.logs[seat.at(i, k / 4)], k));
            sums[i] += exp_quad::<F>(entry + line - peaks[i], size);
        }
    }
}

#[cube]
fn log_step<F: Float, S: Float, N: Size>(
    strip: &mut Strip<F>,
    seat: &Seat,
    source: &Source<S, N>,
    factor: &Factor,
) {
    let (tile, size) = (comptime!(seat.shape.tile), comptime!(seat.shape.size));
    let mut sums = real_sums::<F, S, N>(strip, seat, source, factor);
    let mut peaks = Array::<Quad<F>>::new(tile);
    let mut safe = true;
    #[unroll]
    for i in 0..tile {
        peaks[i] = Quad::<F>::new(strip.level);
        #[unroll]
        for lane in 0..comptime!(size.min(4)) {
            safe = safe && (is_safe::<F>(sums[i][lane]) || !seat.has(i, lane));
        }
    }
    if !safe {
        sum_exactly::<F, S, N>(strip, seat, source, factor, &mut peaks, &mut sums);
    }
    #[unroll]
    for i in 0..tile {
        let mut value = Quad::<F>::new(never::<F>());
        #[unroll]
        for lane in 0..comptime!(size.min(4)) {
            value[lane] = peaks[i][lane] + log::<F>(sums[i][lane]);
        }
        strip.values[i] = value;
    }
}

/// `max` drops a NaN, so the sums of each row and column keep it.
#[cube]
fn max_step<F: Float, S: Float, N: Size>(
    strip: &mut Strip<F>,
    seat: &Seat,
    source: &Source<S, N>,
    factor: &Factor,
) {
    let shape = comptime!(seat.shape);
    let (mut across, mut down) = (zeros::<F>(shape.tile), Quad::<F>::new(F::new(0.0)));
    let mut left = Array::<Quad<F>>::new(shape.tile);
    #[unroll]
    for i in 0..shape.tile {
        strip.values[i] = Quad::<F>::new(never::<F>());
    }
    for band in 0..comptime!(shape.quads()) {
        #[unroll]
        for i in 0..shape.tile {
            left[i] = strip.logs[seat.at(i, band)];
            across[i] += left[i];
        }
        #[unroll]
        for k in 0..comptime!(shape.size.min(4)) {
            let line = strip.operand::<S, N>(seat, source, factor, band * 4 + k, seat.quad);
            down += line;
            #[unroll]
            for i in 0..shape.tile {
                strip.values[i] = max(strip.values[i], Quad::<F>::new(left[i][k]) + line);
            }
        }
    }
    #[unroll]
    for i in 0..shape.tile {
        let row = across[i][0] + across[i][1] + across[i][2] + across[i][3];
        let mut taint = Quad::<F>::new(F::new(1.0));
        #[unroll]
        for lane in 0..comptime!(shape.size.min(4)) {
            taint[lane] = poison::<F>(is_nan::<F>(row + down[lane]));
        }
        strip.values[i] *= taint;
    }
}

/// Multiplies the rows by the factor that was shared. They have yet to settle.
#[cube]
pub fn step<F: Float, S: Float, N: Size>(
    strip: &mut Strip<F>,
    seat: &Seat,
    source: &Source<S, N>,
    factor: &Factor,
) {
    if comptime!(seat.shape.semiring == Semiring::Log) {
        log_step::<F, S, N>(strip, seat, source, factor);
    } else {
        max_step::<F, S, N>(strip, seat, source, factor);
    }
}
