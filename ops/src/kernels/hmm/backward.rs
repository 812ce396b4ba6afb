//! The backward (β) pass. It takes the rounds from the last to the first, gives each the forward
//! states that it needs, and writes out the gradient by the state after each step.

use super::beta::BetaRound;
use super::{HmmMap, HmmShape, HmmStates, Markov, PairPrefetch};
use crate::kernels::common::prelude::*;

/// This unit's entry of a slot of real rows, as a true value. A spare unit's is zero.
#[cube]
fn get<F: Float>(slots: &HmmStates<F>, map: &HmmMap, slot: usize) -> F {
    let row = slots.first_row(map.chain, slot);
    let value = slots.get_one::<F>(row, map.state);
    let scaled = shifted::<F>(value, exponents::narrow(slots.exponents[row]), 2usize);
    select(map.exists, scaled, F::new(0.0))
}

/// Writes this unit's entry of a slot of real rows, with an exponent of zero.
#[cube]
fn put<F: Float>(slots: &mut HmmStates<F>, map: &HmmMap, slot: usize, value: F) {
    let row = slots.first_row(map.chain, slot);
    if map.exists {
        slots.write_one::<F>(row, map.unit, value);
    }
    if map.unit == 0 {
        slots.exponents[row] = exponents::zero();
    }
}

/// This unit's entry of the state before one `half` of each of the plane group's pairs, or zero if
/// the chain has no such step.
#[cube]
fn states_before<F: Float>(
    states: &HmmStates<F>,
    map: &HmmMap,
    round: usize,
    #[comptime] half: usize,
) -> Vec4<F> {
    let mut values = Vec4::<F>::empty();
    #[unroll]
    for k in 0..4usize {
        let (step, inside) = map.step(round, map.row + k, half);
        values[k] = F::new(0.0);
        if inside {
            values[k] = states.get_one::<F>(states.first_row(map.chain, step), map.state);
        }
    }
    values
}

/// The round before this one, or else the first.
#[cube]
fn earlier(round: usize) -> usize {
    max(round, 1usize) - 1
}

/// Carries the gradient back from `carry_in` to `carry_out`, one chain to a cube. It writes the
/// gradient by the state after each of the `steps`, and any `normalisers` that the transition's
/// gradient needs. All the slots are scaled. The weights are step `diagonal` of each factor.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn hmm_backward<F: Float, S: Float>(
    source: &Markov<S>,
    states: &HmmStates<F>,
    carry_in: &HmmStates<F>,
    biases: &Optional<HmmStates<F>>,
    steps: &mut HmmStates<F>,
    carry_out: &mut HmmStates<F>,
    normalisers: &mut Optional<HmmStates<F>>,
    runs: &RunLayout,
    #[comptime] shape: HmmShape,
    #[comptime] diagonal: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    if CUBE_POS >= runs.chains {
        terminate!();
    }
    let (map, pairs) = (HmmMap::new(runs, shape, diagonal), comptime!(shape.round_pairs()));
    let last = map.rounds() - 1;
    let mut prefetch = PairPrefetch::<F>::new::<S>(source, &map, last, earlier(last));
    // The states are prefetched one round early too.
    let (mut early, mut due) = (Vec4s::<F>::new(2usize), Vec4s::<F>::new(2usize));
    #[unroll]
    for half in 0..2usize {
        early[half] = states_before::<F>(states, &map, last, half);
    }
    let (biased, normalising) = (comptime!(biases.is_some()), comptime!(normalisers.is_some()));
    let mut beta = BetaRound::<F>::new::<S>(source, &map, biased, normalising);
    let mut grad = get::<F>(carry_in, &map, 0usize);

    for turn in 0..last + 1 {
        let round = last - turn;
        let next = earlier(round);
        let loaded = prefetch.take::<S>(source, &map, next, earlier(next));
        #[unroll]
        for half in 0..2usize {
            due[half] = early[half];
            early[half] = states_before::<F>(states, &map, next, half);
            #[comptime]
            if let Optional::Some(biases) = biases {
                #[unroll]
                for k in 0..4usize {
                    let (step, inside) = map.step(round, map.row + k, half);
                    let bias = get::<F>(biases, &map, select(inside, step, 0usize));
                    let row = half * pairs + map.row + k;
                    beta.biases.put(&map, row, select(inside, bias, F::new(0.0)));
                }
            }
        }
        beta.prepare(&map, &loaded, due[0], due[1]);
        grad = beta.run::<S>(source, &map, grad, map.count(round));

        #[unroll]
        for k in 0..4usize {
            let row = map.row + k;
            #[unroll]
            for half in 0..2usize {
                let (step, inside) = map.step(round, row, half);
                if inside {
                    put::<F>(steps, &map, step, beta.grads.get(&map, half * pairs + row));
                }
            }
            #[comptime]
            if let Optional::Some(out) = normalisers {
                let (step, inside) = map.step(round, row, 0usize);
                if inside && map.exists {
                    let pivot = beta.pivots.get(&map, row);
                    out.write_one::<F>(out.first_row(map.chain, step), map.unit, pivot);
                }
            }
        }
    }
    if map.is_leader {
        put::<F>(carry_out, &map, 0usize, grad);
    }
}
