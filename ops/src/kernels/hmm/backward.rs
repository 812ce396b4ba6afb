//! Carries the gradient by the state backwards.

use cubecl::prelude::*;

use super::HmmShape;
use super::beta::Retreat;
use super::positions::Visits;
use super::unit_map::Place;
use crate::kernels::common::{Runs, Source, StateArray, Vec4, exponents, scaling};

/// This unit's entry of a slot of real rows, as a true value. A spare unit's is zero.
#[cube]
fn get<F: Float>(slots: &StateArray<F, Const<1>>, place: &Place, slot: usize) -> F {
    let row = slots.first_row(place.chain, slot);
    let value = slots.get_one::<F>(row, place.state);
    let scaled = scaling::shifted::<F>(value, exponents::narrow(slots.exponents[row]), 2usize);
    select(place.exists, scaled, F::new(0.0))
}

/// Writes such an entry.
#[cube]
fn put<F: Float>(slots: &mut StateArray<F, Const<1>>, place: &Place, slot: usize, value: F) {
    let row = slots.first_row(place.chain, slot);
    if place.exists {
        slots.write_one::<F>(row, place.lane, value);
    }
    if place.lane == 0 {
        slots.exponents[row] = exponents::zero();
    }
}

/// This unit's entry of the state before one `half` of each of the plane group's pairs, or zero if the chain
/// has no such step.
#[cube]
fn states_before<F: Float>(
    states: &StateArray<F, Const<1>>,
    place: &Place,
    block: usize,
    #[comptime] half: usize,
) -> Vec4<F> {
    let mut values = Vec4::<F>::empty();
    #[unroll]
    for k in 0..4usize {
        let (step, inside) = place.step(block, place.row + k, half);
        values[k] = F::new(0.0);
        if inside {
            values[k] = states.get_one::<F>(states.first_row(place.chain, step), place.state);
        }
    }
    values
}

/// The block before this one, or else the first.
#[cube]
fn earlier(block: usize) -> usize {
    max(block, 1usize) - 1
}

/// Takes each chain as one run, as a [`log_backward`](crate::kernels::logs::flow) that does not contract.
/// All the slots are scaled. `diagonal` is the step of each factor's two that takes its weights.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn hmm_backward<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    states: &StateArray<F, Const<1>>,
    tails: &StateArray<F, Const<1>>,
    biases: &ComptimeOption<StateArray<F, Const<1>>>,
    steps: &mut StateArray<F, Const<1>>,
    heads: &mut StateArray<F, Const<1>>,
    levels: &mut ComptimeOption<StateArray<F, Const<1>>>,
    runs: &Runs,
    #[comptime] shape: HmmShape,
    #[comptime] diagonal: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    if CUBE_POS >= runs.chains {
        terminate!();
    }
    let (place, pairs) = (Place::new(runs, shape, diagonal), comptime!(shape.block()));
    let last = place.blocks() - 1;
    let mut visits = Visits::<F>::new::<S>(source, &place, last, earlier(last));
    // The states are read a block ahead too.
    let (mut ahead, mut due) = (Array::<Vec4<F>>::new(2usize), Array::<Vec4<F>>::new(2usize));
    #[unroll]
    for half in 0..2usize {
        ahead[half] = states_before::<F>(states, &place, last, half);
    }
    let (biased, levelled) = (comptime!(biases.is_some()), comptime!(levels.is_some()));
    let mut retreat = Retreat::<F>::new::<S>(source, &place, biased, levelled);
    let mut flow = get::<F>(tails, &place, 0usize);

    for turn in 0..last + 1 {
        let block = last - turn;
        let next = earlier(block);
        let visit = visits.take::<S>(source, &place, next, earlier(next));
        #[unroll]
        for half in 0..2usize {
            due[half] = ahead[half];
            ahead[half] = states_before::<F>(states, &place, next, half);
            #[comptime]
            if let ComptimeOption::Some(biases) = biases {
                #[unroll]
                for k in 0..4usize {
                    let (step, inside) = place.step(block, place.row + k, half);
                    let bias = get::<F>(biases, &place, select(inside, step, 0usize));
                    let row = half * pairs + place.row + k;
                    retreat.biases.post(&place, row, select(inside, bias, F::new(0.0)));
                }
            }
        }
        retreat.prepare(&place, &visit, due[0], due[1]);
        flow = retreat.run::<S>(source, &place, flow, place.count(block));

        #[unroll]
        for k in 0..4usize {
            let row = place.row + k;
            #[unroll]
            for half in 0..2usize {
                let (step, inside) = place.step(block, row, half);
                if inside {
                    put::<F>(steps, &place, step, retreat.flows.get(&place, half * pairs + row));
                }
            }
            #[comptime]
            if let ComptimeOption::Some(levels) = levels {
                let (step, inside) = place.step(block, row, 0usize);
                if inside && place.exists {
                    let level = retreat.levels.get(&place, row);
                    levels.write_one::<F>(levels.first_row(place.chain, step), place.lane, level);
                }
            }
        }
    }
    if place.leads {
        put::<F>(heads, &place, 0usize, flow);
    }
}
