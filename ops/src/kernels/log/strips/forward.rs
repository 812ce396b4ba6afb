//! A round of the fold in strips: it recentres the last round's row, adds the weights, and takes the transition.

use super::config::{GATHERERS, WIDTH};
use super::team::{Tasks, factor_at, pivot};
use super::{StripShape, Team};
use crate::device::marks::FAR;
use crate::kernels::common::board::Board;
use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers::{
    exp, log, neg_inf, plus_offset, to_offset, trimmed, whole_part,
};
use crate::kernels::log::step::are_unsafe;
use crate::kernels::log::{diagonal_vec4, far};

/// Takes one of the `tasks`: through the step before its round's and then through that one, as far as the pass has them.
/// It emits any `states`, and the last round writes the `carry_out`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn strips_forward<F: Float, S: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    exponentials: &Optional<Vec4s<F>>,
    carry_in: &StateArray<F, M>,
    states: &mut Optional<StateArray<P, M>>,
    carry_out: &mut StateArray<O, M>,
    board: &mut Board,
    marks: &mut MarkArray,
    runs: &RunLayout,
    tasks: &Tasks,
    #[comptime] shape: StripShape,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    let (size, turns) = (shape.size, comptime!(shape.turns()));
    let (rows, sums) = (comptime!(shape.teams * shape.vec4s()), comptime!(exponentials.is_some()));
    let task = tasks.first + board.ticket();
    if task >= tasks.end {
        terminate!();
    }
    let team = Team::new(task, runs.chains, shape);
    let (step, slot) = (2 * team.round + tasks.lowest_step, team.round * runs.chains + team.chain);
    let diagonal = factor_at::<S, N>(source, runs, team.chain, step - 1);
    let moves = source.is_stored(&factor_at::<S, N>(source, runs, team.chain, step));
    let shift = pivot::<F, S, N>(source);
    let mut logs = SharedMemory::<Vec4<F>>::new(rows);
    let mut exps = SharedMemory::<Vec4<F>>::new(comptime!(if sums { rows } else { 1 }));
    let mut parts = SharedMemory::<Vec4<F>>::new(comptime!(shape.units()));

    let row = carry_in.first_row(team.chain, 0usize);
    let (mut values, mut weights) = (Vec4s::<F>::new(turns), Vec4s::<F>::new(turns));
    let spoiler = Vec4::<F>::new(nan_if::<F>(diagonal.bad()) - F::new(1.0));
    #[unroll]
    for turn in 0..turns {
        weights[turn] = spoiler + diagonal_vec4::<F, S, N>(source, &diagonal, team.taken(turn));
    }
    let first = team.wait(board, slot, exponents::or_zero(carry_in.exponent(row)));
    // Lane 0 of the peaks is that of the row, and lane 1 that of the row with its weights.
    let mut own = Vec4::<F>::new(neg_inf::<F>());
    #[unroll]
    for turn in 0..turns {
        let vec4 = team.taken(turn);
        values[turn] = Vec4::<F>::new(neg_inf::<F>());
        if team.takes(turn) {
            if team.round == 0 {
                values[turn] = trimmed::<F>(carry_in.get::<F>(row, vec4), vec4, true, size);
            } else {
                values[turn] = trimmed::<F>(board.vec4::<F>(slot, vec4), vec4, true, size);
            }
        }
        own[0] = max(own[0], largest::<F>(values[turn]));
        own[1] = max(own[1], largest::<F>(values[turn] + weights[turn]));
    }
    let peaks = gather::<F>(&team, &mut parts, own);
    let (plain, weighted) = (whole_part::<F>(peaks[0]), whole_part::<F>(peaks[1]));
    let earlier = exponents::add(first, to_offset::<F>(plain));
    let offset = exponents::add(first, to_offset::<F>(weighted));

    let mut has_far = false;
    #[unroll]
    for turn in 0..turns {
        let vec4 = team.taken(turn);
        let before = values[turn] - Vec4::<F>::new(plain);
        let after = values[turn] + (weights[turn] - Vec4::<F>::new(weighted));
        if team.takes(turn) {
            logs[team.at(vec4)] = after;
            if sums {
                exps[team.at(vec4)] = exp::<F>(after);
            }
        }
        if team.is_real && team.takes(turn) && vec4 / WIDTH == team.strip {
            has_far = has_far || strands::<F>(before, earlier, peaks[0]);
            has_far = has_far || strands::<F>(after, offset, peaks[1] - plain);
            #[comptime]
            if let Optional::Some(states) = states {
                let (slot, wanted) = runs.state_slot(step - 1, 0usize, runs.steps);
                if wanted && step > 0 {
                    store::<F, P, M>(states, (team.chain, slot, vec4), before, earlier, peaks[0]);
                }
                let (slot, wanted) = runs.state_slot(step, 0usize, runs.steps);
                if wanted && step <= runs.steps {
                    store::<F, P, M>(states, (team.chain, slot, vec4), after, offset, peaks[1]);
                }
            }
        }
    }
    // Publishes the rows.
    sync_cube();
    if moves {
        if sums {
            parts[UNIT_POS as usize] = team.real_part::<F>(&exps, exponentials.given(), false);
        } else {
            parts[UNIT_POS as usize] = team.largest_part::<F, S, N>(&logs, source);
        }
    }
    // Publishes the parts.
    sync_cube();

    if team.finishes {
        let mut value = logs[team.at(team.vec4)];
        if moves {
            value = team.whole::<F>(&parts);
            if sums {
                value = logarithms::<F, S, N>(&team, &logs, source, value, shift);
            }
            has_far = has_far || lingers::<F, S, N>(&team, source, value, offset);
        }
        if step < runs.steps {
            board.post_vec4::<F>(slot + runs.chains, team.vec4, value);
            if team.vec4 == 0 {
                board.post_exponent(slot + runs.chains, offset);
            }
        } else {
            store::<F, O, M>(carry_out, (team.chain, 0usize, team.vec4), value, offset, peaks[1]);
        }
    }
    marks.raise(team.chain, select(has_far, FAR, 0u32));
}

#[cube]
fn largest<F: Float>(x: Vec4<F>) -> F {
    max(max(x[0], x[1]), max(x[2], x[3]))
}

/// The largest of what each unit of the team has as its `own`. All units take part, and `parts` is free again afterwards.
#[cube]
fn gather<F: Float>(team: &Team, parts: &mut SharedMemory<Vec4<F>>, own: Vec4<F>) -> Vec4<F> {
    let (shape, unit) = (comptime!(team.shape), near(UNIT_POS as usize));
    let mut gathered = SharedMemory::<Vec4<F>>::new(comptime!(shape.teams * GATHERERS));
    let (first, mut peaks) = (near(team.number * GATHERERS), Vec4::<F>::new(neg_inf::<F>()));
    parts[unit] = own;
    // Publishes each unit's.
    sync_cube();
    if team.unit < GATHERERS {
        #[unroll]
        for nth in 0..comptime!(shape.team_units().min(shape.vec4s()).div_ceil(GATHERERS)) {
            peaks = max(peaks, parts[unit + nth * GATHERERS]);
        }
        gathered[first + team.unit] = peaks;
    }
    // Publishes each gatherer's.
    sync_cube();
    #[unroll]
    for nth in 0..GATHERERS {
        peaks = max(peaks, gathered[first + nth]);
    }
    peaks
}

/// The logarithms of a vec4 of the real product, whose terms were taken less a `shift`, or of the exact sums.
#[cube]
fn logarithms<F: Float, S: Float, N: Size>(
    team: &Team,
    logs: &SharedMemory<Vec4<F>>,
    source: &Source<S, N>,
    real: Vec4<F>,
    shift: Vec4<F>,
) -> Vec4<F> {
    let (doubts, mut value) = (are_unsafe::<F>(real), shift + log::<F>(real));
    let mut safe = true;
    #[unroll]
    for lane in 0..4usize {
        safe = safe && !(doubts[lane] && team.vec4 * 4 + lane < comptime!(team.shape.size));
    }
    if !safe {
        let (pivots, sums) = team.sum_exactly::<F, S, N>(logs, source);
        value = pivots + log::<F>(sums);
    }
    value
}

/// Whether recentring by a `leap` has left an entry [stranded](far::is_stranded()).
#[cube]
fn strands<F: Float>(value: Vec4<F>, offset: Exponent, leap: F) -> bool {
    let mut any = false;
    if far::is_leap::<F>(leap) {
        #[unroll]
        for lane in 0..4usize {
            any = any || far::is_stranded::<F>(value[lane], far::level_of::<F>(offset), leap);
        }
    }
    any
}

/// Whether an entry that the transition has just made [lingers](far::lingers()).
#[cube]
fn lingers<F: Float, S: Float, N: Size>(
    team: &Team,
    source: &Source<S, N>,
    value: Vec4<F>,
    offset: Exponent,
) -> bool {
    let level = far::level_of::<F>(offset);
    let mut exposed = false;
    let mut any = false;
    #[unroll]
    for lane in 0..4usize {
        exposed = exposed || far::is_exposed::<F>(value[lane], level);
    }
    if exposed {
        let mut peaks = Vec4::<F>::new(neg_inf::<F>());
        for k in 0..comptime!(team.shape.size) {
            peaks = max(peaks, team.line::<F, S, N>(source, k));
        }
        #[unroll]
        for lane in 0..4usize {
            any = any || far::lingers::<F>(value[lane], level, peaks[lane]);
        }
    }
    any
}

/// Writes a vec4 of a chain's slot. A row whose `peak` is −∞ has no offset.
#[cube]
fn store<F: Float, O: Float, M: Size>(
    out: &mut StateArray<O, M>,
    at: (usize, usize, usize),
    value: Vec4<F>,
    offset: Exponent,
    peak: F,
) {
    let (chain, slot, vec4) = at;
    let row = out.first_row(chain, slot);
    let kept = exponents::pick(out.content == PLAIN, offset, exponents::zero());
    out.write::<F>(row, vec4, plus_offset::<F>(value, kept));
    if vec4 == 0 {
        out.set_exponent(row, exponents::pick(peak == neg_inf::<F>(), exponents::empty(), offset));
    }
}
