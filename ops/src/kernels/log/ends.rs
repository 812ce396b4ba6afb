//! Where a vector of logarithms starts and ends, and what a flow from its total tells.

use cubecl::prelude::*;

use super::numbers::{
    exp_share, finite_or_zero, is_nan, is_possible, log, never, plus_offset, trimmed,
};
use crate::device::{SCALED, ZERO};
use crate::kernels::common::indexing::read;
use crate::kernels::common::scaling::poison;
use crate::kernels::common::{Span, StateArray, Strided, UNUSED, Vec4, along, exponents};

/// Copies each chain's start into a slot, a vec4 to a unit.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn open<F: Float, S: Float, M: Size>(
    start: &Strided<S>,
    slots: &mut StateArray<F, M>,
    chains: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let size = comptime!(slots.size);
    let (chain, vec4) =
        (ABSOLUTE_POS / comptime!(size.div_ceil(4)), ABSOLUTE_POS % comptime!(size.div_ceil(4)));
    if chain < chains {
        let row = slots.first_row(chain, 0usize);
        slots.write::<F>(
            row,
            vec4,
            read::<F, S>(start, start.place(chain, 0usize), vec4, true, size),
        );
        if vec4 == 0 {
            slots.note(row, exponents::zero());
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
    let column = read::<F, S>(end, end.place(chain, 0usize), vec4, true, size);
    trimmed::<F>(last.get::<F>(last.first_row(chain, 0usize), vec4) + column, vec4, true, size)
}

/// Multiplies each chain's `last` state by its `end`, a chain to a unit. Writes that to `totals`, and
/// its gradient by the state, times `upstream`, to `seeds`. Either may have no buffer.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn close<F: Float, S: Float, O: Float, M: Size>(
    last: &StateArray<F, M>,
    end: &Strided<S>,
    upstream: &ComptimeOption<Strided<S>>,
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
    let (mut peak, mut best, mut spoilt) = (never::<F>(), 0usize, false);
    for vec4 in 0..vec4s {
        let term = terms::<F, S, M>(last, end, chain, vec4);
        #[unroll]
        for lane in 0..lanes {
            spoilt = spoilt || is_nan::<F>(term[lane]);
            best = select(term[lane] > peak, vec4 * 4 + lane, best);
            peak = max(peak, term[lane]);
        }
    }
    let level = finite_or_zero::<F>(Vec4::<F>::new(peak));
    let mut sum = poison::<F>(spoilt);
    let mut total = peak * sum;
    if comptime!(!max_plus) {
        sum = F::new(0.0);
        for vec4 in 0..vec4s {
            let share = exp_share::<F>(terms::<F, S, M>(last, end, chain, vec4) - level);
            sum += share[0] + share[1] + share[2] + share[3];
        }
        total = level[0] + log::<F>(Vec4::<F>::new(sum))[0];
    }

    if totals.content != ZERO {
        let offset = exponents::or_zero(last.exponent(last.first_row(chain, 0usize)));
        let kept = exponents::pick(totals.content == SCALED, exponents::zero(), offset);
        let row = totals.first_row(chain, 0usize);
        totals.write::<F>(row, 0usize, plus_offset::<F>(Vec4::<F>::new(total), kept));
        totals.note(row, offset);
    }
    if seeds.content != ZERO {
        let mut rate = F::new(1.0);
        #[comptime]
        if let ComptimeOption::Some(upstream) = upstream {
            rate = F::cast_from(upstream.values[upstream.place(chain, 0usize)]);
        }
        rate = select(is_possible::<F>(total), rate / sum, F::new(0.0));
        let row = seeds.first_row(chain, 0usize);
        seeds.note(row, exponents::zero());
        for vec4 in 0..vec4s {
            let mut share = Vec4::<F>::new(F::new(0.0));
            if max_plus {
                #[unroll]
                for lane in 0..lanes {
                    share[lane] = select(vec4 * 4 + lane == best, rate, F::new(0.0));
                }
            } else {
                let term = terms::<F, S, M>(last, end, chain, vec4);
                share = exp_share::<F>(term - level) * Vec4::<F>::new(rate);
            }
            seeds.write::<F>(row, vec4, share);
        }
    }
}

/// Writes the flow after each position, a visit to a unit, scaled to add up to 1. A
/// visit past its chain's length gives zeros.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn marginals<F: Float, O: Float, M: Size>(
    flows: &StateArray<F, M>,
    codes: &ComptimeOption<Array<u32>>,
    out: &mut StateArray<O, M>,
    span: &Span,
    #[define(F, O)] _types: [StorageType; 2],
) {
    if ABSOLUTE_POS >= span.chains * span.positions {
        terminate!();
    }
    let (chain, visit) = (ABSOLUTE_POS / span.positions, ABSOLUTE_POS % span.positions);
    let step = (visit + 1) * span.steps_per_factor - 1;
    let (row, vec4s) = (flows.first_row(chain, step), comptime!(flows.size.div_ceil(4)));
    let mut used = true;
    #[comptime]
    if let ComptimeOption::Some(codes) = codes {
        used = codes[chain * span.steps + step] != UNUSED;
    }
    let mut sum = F::new(0.0);
    for vec4 in 0..vec4s {
        let flow = flows.get::<F>(row, vec4);
        sum += flow[0] + flow[1] + flow[2] + flow[3];
    }
    let divisor = Vec4::<F>::new(select(sum == F::new(0.0), F::new(1.0), sum));
    for vec4 in 0..vec4s {
        let value = select(used, flows.get::<F>(row, vec4) / divisor, Vec4::<F>::new(F::new(0.0)));
        out.write::<F>(out.first_row(chain, visit), vec4, value);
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

/// Writes the state that has the flow after each position, a visit to a unit, or 0 if
/// none has.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn trace<F: Float, M: Size>(
    flows: &StateArray<F, M>,
    path: &mut Path,
    span: &Span,
    #[define(F)] _type: StorageType,
) {
    if ABSOLUTE_POS >= span.chains * span.positions {
        terminate!();
    }
    let (chain, visit) = (ABSOLUTE_POS / span.positions, ABSOLUTE_POS % span.positions);
    let row = flows.first_row(chain, (visit + 1) * span.steps_per_factor - 1);
    let mut state = 0usize;
    for vec4 in 0..comptime!(flows.size.div_ceil(4)) {
        let flow = flows.get::<F>(row, vec4);
        #[unroll]
        for lane in 0..4usize {
            state = select(flow[lane] > F::new(0.0), vec4 * 4 + lane, state);
        }
    }
    path.states[path.first + chain * path.pitch + along(visit, path.direction)] = state as i32;
}
