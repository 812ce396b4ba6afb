//! A round of the [backward pass](mod@crate::kernels::log::backward) in strips.
//!
//! The last round posted three rows for each chain: the [ratios](crate::kernels::log::softmax) of the entries whose real sums were
//! safe, those of the others, and the others' pivots. Each entry has zero for the ratio that it lacks. If its step
//! is the identity, the first row is the gradient itself.

use super::config::HANDED_ROWS;
use super::team::{Tasks, factor_at, pivot, transition};
use super::{StripShape, Team};
use crate::kernels::common::board::Board;
use crate::kernels::common::prelude::*;
use crate::kernels::log::backward::AdjointArrays;
use crate::kernels::log::diagonal_vec4;
use crate::kernels::log::numbers::{are_nan, exp, exp_weight, lane_of, log, neg_inf, trimmed};
use crate::kernels::log::step::are_unsafe;

/// Takes one of the `tasks`. It goes back through its round's step and the weights before it, and finds the ratios of the transition before those, as far
/// as the pass has them. It writes what the other backward kernel does.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn strips_backward<F: Float, S: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    exponentials: &Vec4s<F>,
    states: &StateArray<F, M>,
    adjoints: &mut AdjointArrays<F, M>,
    normalisers: &mut Optional<StateArray<F, M>>,
    board: &mut Board,
    runs: &RunLayout,
    tasks: &Tasks,
    #[comptime] shape: StripShape,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (vec4s, unit) = (comptime!(shape.vec4s()), near(UNIT_POS as usize));
    let (zero, one) = (Vec4::<F>::new(F::new(0.0)), Vec4::<F>::new(F::new(1.0)));
    let normalising = comptime!(normalisers.is_some());
    let task = tasks.first + board.ticket();
    if task >= tasks.end {
        terminate!();
    }
    let team = Team::new(task, runs.chains, shape);
    let step = runs.steps + tasks.lowest_step - 2 * team.round;
    let moved = source.is_stored(&factor_at::<S, N>(source, runs, team.chain, step));
    let diagonal = factor_at::<S, N>(source, runs, team.chain, step - 1);
    let moves = source.is_stored(&factor_at::<S, N>(source, runs, team.chain, step - 2));
    let (slot, shift) =
        ((team.round * runs.chains + team.chain) * HANDED_ROWS, pivot::<F, S, N>(source));
    let mut ratios = SharedMemory::<Vec4<F>>::new(comptime!(shape.teams * vec4s));
    let mut logs = SharedMemory::<Vec4<F>>::new(comptime!(shape.teams * vec4s));
    let mut exps = SharedMemory::<Vec4<F>>::new(comptime!(shape.teams * vec4s));
    let mut shares = SharedMemory::<Vec4<F>>::new(comptime!(shape.units()));
    let mut parts = SharedMemory::<Vec4<F>>::new(comptime!(shape.units()));
    // For each team, whether any entry has the ratio of an exact sum.
    let alarms = SharedMemory::<Atomic<u32>>::new(shape.teams);
    if team.unit == 0 {
        alarms[team.number].store(0u32);
    }
    let later = state::<F, M>(states, runs, team.chain, step, team.vec4);
    let between = state::<F, M>(states, runs, team.chain, step - 1, team.vec4);
    let weighted = between + diagonal_vec4::<F, S, N>(source, &diagonal, team.vec4);
    #[unroll]
    for turn in 0..comptime!(shape.turns()) {
        let value = state::<F, M>(states, runs, team.chain, step - 2, team.taken(turn));
        logs[team.at(team.taken(turn))] = value;
        exps[team.at(team.taken(turn))] = exp::<F>(value);
    }
    // Publishes the rows and the alarms' zeros.
    sync_cube();
    // The sums need no gradient, so they come before the wait.
    parts[unit] = team.real_part::<F>(&exps, exponentials, false);

    team.wait(board, slot, exponents::zero());
    #[unroll]
    for turn in 0..comptime!(shape.turns()) {
        if team.takes(turn) && team.round > 0 {
            let vec4 = team.taken(turn);
            ratios[team.at(vec4)] = board.vec4::<F>(slot, vec4);
            let exact = board.vec4::<F>(slot + 1, vec4);
            if any(exact.not_equal(zero).or(are_nan::<F>(exact))) {
                alarms[team.number].fetch_max(1u32);
            }
        }
    }
    // Publishes the ratios and the alarms.
    sync_cube();
    if moved {
        let mut share = exp::<F>(later) * team.real_part::<F>(&ratios, exponentials, true);
        if alarms[team.number].load() != 0 {
            share += exact_share::<F, S, N>(&team, source, board, slot, later);
        }
        shares[unit] = share;
    }
    // Publishes the parts.
    sync_cube();

    if team.finishes {
        let mut grad = taken::<F, M>(&team, &adjoints.carry_in, 0usize);
        if step < runs.steps {
            grad = select(moved, team.whole::<F>(&shares), ratios[team.at(team.vec4)]);
            grad += taken::<F, M>(&team, &adjoints.biases, step);
        }
        let never = Vec4::<F>::new(neg_inf::<F>());
        if step - 1 < runs.steps {
            grad = select_many(weighted.equal(never), zero, grad);
            put::<F, M>(&team, &mut adjoints.steps, step - 1, grad);
            grad += taken::<F, M>(&team, &adjoints.biases, step - 1);
        }

        let mut real = Vec4::<F>::new(F::new(0.0));
        let mut exact = Vec4::<F>::new(F::new(0.0));
        let mut pivots = Vec4::<F>::new(F::new(0.0));
        if moves {
            let sums = team.whole::<F>(&parts);
            // A sum that is too small does no harm where the gradient is zero.
            let doubts = are_unsafe::<F>(sums);
            if any(doubts.and(grad.not_equal(zero)).or(are_nan::<F>(sums))) {
                let (peaks, sums) = team.sum_exactly::<F, S, N>(&logs, source);
                grad = select_many(sums.equal(zero), zero, grad);
                exact = grad / select_many(sums.equal(zero), one, sums);
                pivots = peaks;
                if normalising {
                    grad = exact;
                }
            } else {
                real = grad / select_many(doubts, one, sums);
                pivots = shift + log::<F>(select_many(doubts, one, sums));
            }
            #[comptime]
            if let Optional::Some(normalisers) = normalisers {
                put::<F, M>(&team, normalisers, step - 2, pivots);
            }
        } else if step >= 2 {
            grad = select_many(logs[team.at(team.vec4)].equal(never), zero, grad);
            real = grad;
        }
        if step >= 2 {
            let next = slot + runs.chains * HANDED_ROWS;
            board.post_vec4::<F>(next, team.vec4, real);
            board.post_vec4::<F>(next + 1, team.vec4, exact);
            board.post_vec4::<F>(next + 2, team.vec4, pivots);
            // The next round waits for an exponent, though these rows have none.
            if team.vec4 == 0 {
                board.post_exponent(next, exponents::zero());
            }
            put::<F, M>(&team, &mut adjoints.steps, step - 2, grad);
        } else {
            put::<F, M>(&team, &mut adjoints.carry_out, 0usize, grad);
        }
    }
}

#[cube]
fn any(lanes: Vec4<bool>) -> bool {
    lanes[0] || lanes[1] || lanes[2] || lanes[3]
}

/// A vec4 of the state before a step, with −∞ past its end. Outside the pass it is that of another step.
#[cube]
fn state<F: Float, M: Size>(
    states: &StateArray<F, M>,
    runs: &RunLayout,
    chain: usize,
    step: usize,
    vec4: usize,
) -> Vec4<F> {
    let size = comptime!(states.size);
    let value = states.get::<F>(states.first_row(chain, min(step, runs.steps - 1)), vec4);
    trimmed::<F>(value, vec4, true, size)
}

/// This slice's part of what the entries that were summed exactly give to a vec4 of the state `before` the transition.
#[cube]
fn exact_share<F: Float, S: Float, N: Size>(
    team: &Team,
    source: &Source<S, N>,
    board: &Board,
    slot: usize,
    before: Vec4<F>,
) -> Vec4<F> {
    let (size, factor) = (comptime!(team.shape.size), transition::<S, N>(source));
    let mut sum = Vec4::<F>::new(F::new(0.0));
    for j in range_stepped(team.slice, size, comptime!(team.shape.slices)) {
        let ratio = Vec4::<F>::new(lane_of::<F>(board.vec4::<F>(slot + 1, j / 4), j));
        let pivot = Vec4::<F>::new(lane_of::<F>(board.vec4::<F>(slot + 2, j / 4), j));
        if ratio[0] != F::new(0.0) || are_nan::<F>(ratio)[0] {
            let mut column = Vec4::<F>::new(F::new(0.0));
            #[unroll]
            for k in 0..4usize {
                column[k] = source.entry::<F>(&factor, min(team.vec4 * 4 + k, size - 1), j);
            }
            sum = fma(ratio, exp_weight::<F>(before + column - pivot), sum);
        }
    }
    sum
}

/// This unit's vec4 of a slot of real rows, as true values, or zeros if the slots have no buffer.
#[cube]
fn taken<F: Float, M: Size>(team: &Team, from: &StateArray<F, M>, slot: usize) -> Vec4<F> {
    let mut value = Vec4::<F>::new(F::new(0.0));
    if from.content != ZERO {
        let row = from.first_row(team.chain, slot);
        let shift = exponents::narrow(from.exponent(row));
        value = shifted_vec4::<F>(from.get::<F>(row, team.vec4), shift, 2usize);
    }
    value
}

/// Writes this unit's vec4 of true values to a slot, if the slots have a buffer.
#[cube]
fn put<F: Float, M: Size>(team: &Team, to: &mut StateArray<F, M>, slot: usize, value: Vec4<F>) {
    to.put_true::<F>((team.chain, slot), 0usize, team.vec4, value);
}
