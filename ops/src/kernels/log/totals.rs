//! The kernels before and after the passes of a vector of logarithms. A total is the logsumexp, or
//! the maximum, of the last state plus the end vector. Its gradient by each state is that state's
//! marginals in log space, and in max-plus is 1 on the best path and 0 elsewhere.

use super::numbers::{
    exp, exp_weight, finite_or_zero, is_nan, is_possible, log, neg_inf, plus_offset, trimmed,
};
use crate::kernels::common::indexing::read;
use crate::kernels::common::prelude::*;

/// Copies each chain's start into a slot, a vec4 to a unit.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn initialise<F: Float, S: Float, M: Size>(
    start: &Strided<S>,
    slots: &mut StateArray<F, M>,
    chains: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (size, vec4s) = (comptime!(slots.size), comptime!(slots.size.div_ceil(4)));
    let (chain, vec4) = (ABSOLUTE_POS / vec4s, ABSOLUTE_POS % vec4s);
    if chain < chains {
        let row = slots.first_row(chain, 0usize);
        let value = read::<F, S>(start, start.start(chain, 0usize), vec4, true, size);
        slots.write::<F>(row, vec4, value);
        if vec4 == 0 {
            slots.set_exponent(row, exponents::zero());
        }
    }
}

/// A vec4 of the terms of a chain's last state times its end.
#[cube]
fn terms<F: Float, S: Float, M: Size>(
    last: &StateArray<F, M>,
    end: &Strided<S>,
    chain: usize,
    vec4: usize,
) -> Vec4<F> {
    let size = comptime!(last.size);
    let column = read::<F, S>(end, end.start(chain, 0usize), vec4, true, size);
    trimmed::<F>(last.get::<F>(last.first_row(chain, 0usize), vec4) + column, vec4, true, size)
}

/// Multiplies each chain's `last` state by its `end`, a chain to a unit. Writes that to `totals`,
/// and its gradient by the state, times `upstream`, to `seeds`. Either may have no buffer.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn log_total<F: Float, S: Float, O: Float, M: Size>(
    last: &StateArray<F, M>,
    end: &Strided<S>,
    upstream: &Optional<Strided<S>>,
    totals: &mut StateArray<O, Const<1>>,
    seeds: &mut StateArray<F, M>,
    chains: usize,
    #[comptime] max_plus: bool,
    #[define(F, S, O)] _types: [StorageType; 3],
) {
    let (chain, size) = (ABSOLUTE_POS, comptime!(last.size));
    let (vec4s, lanes) = (comptime!(size.div_ceil(4)), comptime!(size.min(4)));
    if chain >= chains {
        terminate!();
    }
    let (mut peak, mut best, mut has_nan) = (neg_inf::<F>(), 0usize, false);
    for vec4 in 0..vec4s {
        let term = terms::<F, S, M>(last, end, chain, vec4);
        #[unroll]
        for lane in 0..lanes {
            has_nan = has_nan || is_nan::<F>(term[lane]);
            best = select(term[lane] > peak, vec4 * 4 + lane, best);
            peak = max(peak, term[lane]);
        }
    }
    let pivot = finite_or_zero::<F>(Vec4::<F>::new(peak));
    let mut sum = nan_if::<F>(has_nan);
    let mut total = peak * sum;
    if comptime!(!max_plus) {
        sum = F::new(0.0);
        for vec4 in 0..vec4s {
            let weight = exp_weight::<F>(terms::<F, S, M>(last, end, chain, vec4) - pivot);
            sum += weight[0] + weight[1] + weight[2] + weight[3];
        }
        total = pivot[0] + log::<F>(Vec4::<F>::new(sum))[0];
    }

    if totals.content != ZERO {
        let offset = exponents::or_zero(last.exponent(last.first_row(chain, 0usize)));
        let kept = exponents::pick(totals.content == SCALED, exponents::zero(), offset);
        let row = totals.first_row(chain, 0usize);
        totals.write::<F>(row, 0usize, plus_offset::<F>(Vec4::<F>::new(total), kept));
        totals.set_exponent(row, offset);
    }
    if seeds.content != ZERO {
        let mut ratio = F::new(1.0);
        #[comptime]
        if let Optional::Some(upstream) = upstream {
            ratio = F::cast_from(upstream.values[upstream.start(chain, 0usize)]);
        }
        ratio = select(is_possible::<F>(total), ratio / sum, F::new(0.0));
        let row = seeds.first_row(chain, 0usize);
        seeds.set_exponent(row, exponents::zero());
        for vec4 in 0..vec4s {
            let mut weight = Vec4::<F>::new(F::new(0.0));
            if max_plus {
                #[unroll]
                for lane in 0..lanes {
                    weight[lane] = select(vec4 * 4 + lane == best, ratio, F::new(0.0));
                }
            } else {
                let term = terms::<F, S, M>(last, end, chain, vec4);
                weight = exp_weight::<F>(term - pivot) * Vec4::<F>::new(ratio);
            }
            seeds.write::<F>(row, vec4, weight);
        }
    }
}

/// Writes the gradient by the state after each position, scaled to add up to 1, a position to a
/// unit. A position past its chain's length gives zeros.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn marginals<F: Float, O: Float, M: Size>(
    grads: &StateArray<F, M>,
    codes: &Optional<Array<u32>>,
    out: &mut StateArray<O, M>,
    at: &Positions,
    #[define(F, O)] _types: [StorageType; 2],
) {
    if ABSOLUTE_POS >= at.chains * at.count {
        terminate!();
    }
    let (chain, position) = (ABSOLUTE_POS / at.count, ABSOLUTE_POS % at.count);
    let step = (position + 1) * at.steps_per_factor - 1;
    let (row, vec4s) = (grads.first_row(chain, step), comptime!(grads.size.div_ceil(4)));
    let used = at.is_used(codes, chain, step);
    let mut sum = F::new(0.0);
    for vec4 in 0..vec4s {
        let grad = grads.get::<F>(row, vec4);
        sum += grad[0] + grad[1] + grad[2] + grad[3];
    }
    let divisor = Vec4::<F>::new(select(sum == F::new(0.0), F::new(1.0), sum));
    for vec4 in 0..vec4s {
        let value = select(used, grads.get::<F>(row, vec4) / divisor, Vec4::<F>::new(F::new(0.0)));
        out.write::<F>(out.first_row(chain, position), vec4, value);
    }
}

/// Turns `count` dense rows of logarithms into their exponentials, scaled to add up to 1, a row to a unit. A row
/// that is all −∞ gives zeros.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn probabilities<F: Float, M: Size>(
    rows: &mut StateArray<F, M>,
    count: usize,
    #[define(F)] _type: StorageType,
) {
    let (row, size) = (ABSOLUTE_POS, comptime!(rows.size));
    if row >= count {
        terminate!();
    }
    let mut peak = neg_inf::<F>();
    for vec4 in 0..comptime!(size.div_ceil(4)) {
        let value = trimmed::<F>(rows.get::<F>(row, vec4), vec4, true, size);
        peak = max(peak, max(max(value[0], value[1]), max(value[2], value[3])));
    }
    let pivot = finite_or_zero::<F>(Vec4::<F>::new(peak));
    let mut sum = F::new(0.0);
    for vec4 in 0..comptime!(size.div_ceil(4)) {
        let value = trimmed::<F>(rows.get::<F>(row, vec4), vec4, true, size);
        let weight = exp::<F>(value - pivot);
        sum += weight[0] + weight[1] + weight[2] + weight[3];
        rows.write::<F>(row, vec4, weight);
    }
    let divisor = Vec4::<F>::new(select(sum == F::new(0.0), F::new(1.0), sum));
    for vec4 in 0..comptime!(size.div_ceil(4)) {
        let weight = rows.get::<F>(row, vec4);
        rows.write::<F>(row, vec4, weight / divisor);
    }
}

/// Where each chain's states go in `[chains, pitch]` integers.
#[derive(CubeLaunch, CubeType)]
pub struct Path {
    pub states: Array<i32>,
    pub first: usize,
    pub pitch: usize,
    pub direction: isize,
}

/// Writes the state whose gradient is positive after each position, or else 0, a position to a
/// unit.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn traceback<F: Float, M: Size>(
    grads: &StateArray<F, M>,
    path: &mut Path,
    at: &Positions,
    #[define(F)] _type: StorageType,
) {
    if ABSOLUTE_POS >= at.chains * at.count {
        terminate!();
    }
    let (chain, position) = (ABSOLUTE_POS / at.count, ABSOLUTE_POS % at.count);
    let row = grads.first_row(chain, (position + 1) * at.steps_per_factor - 1);
    let mut state = 0usize;
    for vec4 in 0..comptime!(grads.size.div_ceil(4)) {
        let grad = grads.get::<F>(row, vec4);
        #[unroll]
        for lane in 0..4usize {
            state = select(grad[lane] > F::new(0.0), vec4 * 4 + lane, state);
        }
    }
    path.states[path.first + chain * path.pitch + along(position, path.direction)] = state as i32;
}
