//! Where a vector of logarithms starts and ends, and what a flow from its total tells.

use cubecl::prelude::*;

use super::numbers::{
    exp_share, finite_or_zero, is_nan, is_possible, log, never, plus_offset, trimmed,
};
use crate::kernels::codes::UNUSED;
use crate::kernels::scaling::poison;
use crate::kernels::slots::{SCALED, Slots, ZERO};
use crate::kernels::transfer::read;
use crate::kernels::walk::{Runs, Strided};
use crate::kernels::{Quad, along, wide};

/// Copies each chain's start into a slot, a quad to a unit.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn open<F: Float, S: Float, M: Size>(
    start: &Strided<S>,
    slots: &mut Slots<F, M>,
    chains: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let size = comptime!(slots.size);
    let (chain, quad) =
        (ABSOLUTE_POS / comptime!(size.div_ceil(4)), ABSOLUTE_POS % comptime!(size.div_ceil(4)));
    if chain < chains {
        let row = slots.first_row(chain, 0usize);
        slots.write::<F>(
            row,
            quad,
            read::<F, S>(start, start.place(chain, 0usize), quad, true, size),
        );
        if quad == 0 {
            slots.note(row, wide::zero());
        }
    }
}

/// A quad of the terms of a chain's last state times its end.
#[cube]
fn terms<F: Float, S: Float, M: Size>(
    last: &Slots<F, M>,
    end: &Strided<S>,
    chain: usize,
    quad: usize,
) -> Quad<F> {
    let size = comptime!(last.size);
    let column = read::<F, S>(end, end.place(chain, 0usize), quad, true, size);
    trimmed::<F>(last.get::<F>(last.first_row(chain, 0usize), quad) + column, quad, true, size)
}

/// Multiplies each chain's `last` state by its `end`, a chain to a unit. Writes that to `totals`, and
/// its gradient by the state, times `upstream`, to `seeds`. Either may have no buffer.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn close<F: Float, S: Float, O: Float, M: Size>(
    last: &Slots<F, M>,
    end: &Strided<S>,
    upstream: &ComptimeOption<Strided<S>>,
    totals: &mut Slots<O, Const<1>>,
    seeds: &mut Slots<F, M>,
    chains: usize,
    #[comptime] max_plus: bool,
    #[define(F, S, O)] _types: [StorageType; 3],
) {
    let (chain, size) = (ABSOLUTE_POS, comptime!(last.size));
    let (quads, lanes) = (comptime!(size.div_ceil(4)), comptime!(size.min(4)));
    if chain >= chains {
        terminate!();
    }
    let (mut peak, mut best, mut spoilt) = (never::<F>(), 0usize, false);
    for quad in 0..quads {
        let term = terms::<F, S, M>(last, end, chain, quad);
        #[unroll]
        for lane in 0..lanes {
            spoilt = spoilt || is_nan::<F>(term[lane]);
            best = select(term[lane] > peak, quad * 4 + lane, best);
            peak = max(peak, term[lane]);
        }
    }
    let level = finite_or_zero::<F>(Quad::<F>::new(peak));
    let mut sum = poison::<F>(spoilt);
    let mut total = peak * sum;
    if comptime!(!max_plus) {
        sum = F::new(0.0);
        for quad in 0..quads {
            let share = exp_share::<F>(terms::<F, S, M>(last, end, chain, quad) - level);
            sum += share[0] + share[1] + share[2] + share[3];
        }
        total = level[0] + log::<F>(Quad::<F>::new(sum))[0];
    }

    if totals.content != ZERO {
        let offset = wide::or_zero(last.exponent(last.first_row(chain, 0usize)));
        let kept = wide::pick(totals.content == SCALED, wide::zero(), offset);
        let row = totals.first_row(chain, 0usize);
        totals.write::<F>(row, 0usize, plus_offset::<F>(Quad::<F>::new(total), kept));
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
        seeds.note(row, wide::zero());
        for quad in 0..quads {
            let mut share = Quad::<F>::new(F::new(0.0));
            if max_plus {
                #[unroll]
                for lane in 0..lanes {
                    share[lane] = select(quad * 4 + lane == best, rate, F::new(0.0));
                }
            } else {
                let term = terms::<F, S, M>(last, end, chain, quad);
                share = exp_share::<F>(term - level) * Quad::<F>::new(rate);
            }
            seeds.write::<F>(row, quad, share);
        }
    }
}

/// Writes the flow after each of `runs.count` visits, a visit to a unit, scaled to add up to 1. A
/// visit past its chain's length gives zeros.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn marginals<F: Float, O: Float, M: Size>(
    flows: &Slots<F, M>,
    codes: &ComptimeOption<Array<u32>>,
    out: &mut Slots<O, M>,
    runs: &Runs,
    #[define(F, O)] _types: [StorageType; 2],
) {
    if ABSOLUTE_POS >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, visit) = (ABSOLUTE_POS / runs.count, ABSOLUTE_POS % runs.count);
    let step = (visit + 1) * runs.cadence - 1;
    let (row, quads) = (flows.first_row(chain, step), comptime!(flows.size.div_ceil(4)));
    let mut used = true;
    #[comptime]
    if let ComptimeOption::Some(codes) = codes {
        used = codes[chain * runs.steps + step] != UNUSED;
    }
    let mut sum = F::new(0.0);
    for quad in 0..quads {
        let flow = flows.get::<F>(row, quad);
        sum += flow[0] + flow[1] + flow[2] + flow[3];
    }
    let divisor = Quad::<F>::new(select(sum == F::new(0.0), F::new(1.0), sum));
    for quad in 0..quads {
        let value = select(used, flows.get::<F>(row, quad) / divisor, Quad::<F>::new(F::new(0.0)));
        out.write::<F>(out.first_row(chain, visit), quad, value);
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

/// Writes the state that has the flow after each of `runs.count` visits, a visit to a unit, or 0 if
/// none has.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn trace<F: Float, M: Size>(
    flows: &Slots<F, M>,
    path: &mut Path,
    runs: &Runs,
    #[define(F)] _type: StorageType,
) {
    if ABSOLUTE_POS >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, visit) = (ABSOLUTE_POS / runs.count, ABSOLUTE_POS % runs.count);
    let row = flows.first_row(chain, (visit + 1) * runs.cadence - 1);
    let mut state = 0usize;
    for quad in 0..comptime!(flows.size.div_ceil(4)) {
        let flow = flows.get::<F>(row, quad);
        #[unroll]
        for lane in 0..4usize {
            state = select(flow[lane] > F::new(0.0), quad * 4 + lane, state);
        }
    }
    path.states[path.first + chain * path.pitch + along(visit, path.direction)] = state as i32;
}
