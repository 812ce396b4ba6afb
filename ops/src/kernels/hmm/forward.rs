//! Carries the state forwards.

use cubecl::prelude::*;

use super::HmmShape;
use super::exchange::Board;
use super::positions::Visits;
use super::real::{Block, less_whole};
use super::transition::{Transition, exact_sum};
use super::unit_map::Place;
use crate::device::PLAIN;
use crate::kernels::common::{Exponent, Runs, Source, StateArray, Vec4, exponents};
use crate::kernels::log::numbers::{exp, log, never, plus_offset, to_offset, whole_part};
use crate::kernels::log::step::are_unsafe;

/// The state between blocks, and within one that is done with care. Every unit has the offset, and
/// each leader its entry. A spare unit's is −∞.
#[derive(CubeType)]
struct State<F: Float> {
    value: F,
    offset: Exponent,
    peaks: Board<F>,
    logs: Board<F>,
    exponentials: Board<F>,
}

#[cube]
impl<F: Float> State<F> {
    /// As [`Panel::settle`](crate::kernels::logs::panel::Panel::settle) does. A barrier must come
    /// between two calls.
    fn settle(&mut self, place: &Place, addend: F) {
        if place.leads {
            self.peaks.post(place, 0usize, select(place.exists, self.value + addend, never::<F>()));
        }
        sync_cube();
        let whole = whole_part::<F>(self.peaks.largest(0usize));
        self.value = select(place.exists, less_whole::<F>(self.value, addend, whole), never::<F>());
        self.offset = exponents::add(self.offset, to_offset::<F>(whole));
    }

    /// Takes the transition if the pair `moves`. A barrier must come between two calls.
    fn advance<S: Float>(
        &mut self,
        source: &Source<S, Const<1>>,
        place: &Place,
        transition: &Transition<F>,
        moves: bool,
    ) {
        if place.leads {
            self.logs.post(place, 0usize, self.value);
            self.exponentials.post(place, 0usize, exp::<F>(Vec4::<F>::new(self.value))[0]);
        }
        sync_cube();
        if place.leads && place.exists && moves {
            let mut level = transition.level;
            let mut sum = self.exponentials.dot(0usize, &transition.column);
            let vacant = transition.barred && sum == F::new(0.0);
            if are_unsafe::<F>(Vec4::<F>::new(sum))[0] && !vacant {
                let (peak, exact) = exact_sum::<F, S>(source, place, &self.logs, 0usize);
                level = peak;
                sum = exact;
            }
            self.value = level + log::<F>(Vec4::<F>::new(sum))[0];
        }
    }
}

/// Writes this unit's entry of a slot.
#[cube]
fn store<F: Float, O: Float>(
    slots: &mut StateArray<O, Const<1>>,
    place: &Place,
    slot: usize,
    value: F,
    offset: Exponent,
) {
    let row = slots.first_row(place.chain, slot);
    let kept = exponents::pick(slots.content == PLAIN, offset, exponents::zero());
    if place.exists {
        slots.write_one::<F>(row, place.lane, plus_offset::<F>(Vec4::<F>::new(value), kept)[0]);
    }
    if place.lane == 0 {
        slots.note(row, offset);
    }
}

/// Writes this unit's entry of the state before a step, if the chain has that step, with no offset.
#[cube]
fn leave<F: Float, O: Float>(
    slots: &mut StateArray<O, Const<1>>,
    place: &Place,
    step: (usize, bool),
    value: F,
) {
    let (slot, inside) = step;
    if inside && place.exists {
        slots.write_one::<F>(slots.first_row(place.chain, slot), place.lane, value);
    }
}

/// Folds each chain as one run, with the arguments of [`log_fold`](crate::kernels::logs::fold).
/// `diagonal` is the step of each factor's two that takes its weights.
///
/// It writes the `states` after each factor, or `for_flow` those before each step, with no offsets.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn hmm_forward<F: Float, S: Float, O: Float, P: Float>(
    source: &Source<S, Const<1>>,
    heads: &StateArray<F, Const<1>>,
    states: &mut ComptimeOption<StateArray<P, Const<1>>>,
    ends: &mut StateArray<O, Const<1>>,
    runs: &Runs,
    #[comptime] shape: HmmShape,
    #[comptime] diagonal: usize,
    #[comptime] for_flow: bool,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    if CUBE_POS >= runs.chains {
        terminate!();
    }
    let place = Place::new(runs, shape, diagonal);
    let mut visits = Visits::<F>::new::<S>(source, &place, 0usize, 1usize);
    let transition = Transition::<F>::new::<S>(source, &place);
    let mut real = Block::<F>::new(&place);
    let head = heads.first_row(place.chain, 0usize);
    let mut state = State::<F> {
        value: F::new(0.0),
        offset: exponents::zero(),
        peaks: Board::<F>::new(shape, 1usize),
        logs: Board::<F>::new(shape, 1usize),
        exponentials: Board::<F>::new(shape, 1usize),
    };
    state.value = heads.get_one::<F>(head, place.state);
    state.offset = exponents::or_zero(heads.exponent(head));
    state.settle(&place, F::new(0.0));

    // A block ends by settling, whose barrier ends the reads of all that the next one overwrites.
    for block in 0..place.blocks() {
        let (visit, count) =
            (visits.take::<S>(source, &place, block + 1, block + 2), place.count(block));
        real.prepare(&place, &transition, &visit);
        if real.run(&place, &transition, state.value, count) {
            #[comptime]
            if let ComptimeOption::Some(states) = states {
                let moves = visit.moves();
                if for_flow {
                    let before = real.before(&place, place.row);
                    let midway = real.midway(&place, &transition, moves);
                    #[unroll]
                    for k in 0..4usize {
                        leave::<F, P>(
                            states,
                            &place,
                            place.step(block, place.row + k, 0usize),
                            before[k],
                        );
                        leave::<F, P>(
                            states,
                            &place,
                            place.step(block, place.row + k, 1usize),
                            midway[k],
                        );
                    }
                } else {
                    let values = if comptime!(diagonal == 1) {
                        real.before(&place, place.row + 1)
                    } else {
                        real.midway(&place, &transition, moves)
                    };
                    #[unroll]
                    for k in 0..4usize {
                        let row = place.row + k;
                        let (step, inside) = place.step(block, row, diagonal);
                        if inside {
                            let summed =
                                row + usize::cast_from(comptime!(diagonal == 1) || moves[k]);
                            let (fraction, gained) = real.scale(row + diagonal, summed);
                            let offset = exponents::add(state.offset, gained);
                            store::<F, P>(states, &place, step / 2, values[k] + fraction, offset);
                        }
                    }
                }
            }
            let (value, gained) = real.last(&place, count);
            state.value = value;
            state.offset = exponents::add(state.offset, gained);
            state.settle(&place, F::new(0.0));
        } else {
            for row in 0..count {
                #[unroll]
                for half in 0..2usize {
                    let (step, inside) = place.step(block, row, half);
                    #[comptime]
                    if let ComptimeOption::Some(states) = states {
                        if for_flow {
                            leave::<F, P>(
                                states,
                                &place,
                                (step, inside && place.leads),
                                state.value,
                            );
                        }
                    }
                    if comptime!(half == 0) {
                        state.advance::<S>(source, &place, &transition, real.moves(row));
                    } else {
                        state.settle(&place, real.weights.get(&place, row));
                    }
                    #[comptime]
                    if let ComptimeOption::Some(states) = states {
                        if comptime!(!for_flow && half == diagonal) {
                            if inside && place.leads {
                                store::<F, P>(states, &place, step / 2, state.value, state.offset);
                            }
                        }
                    }
                }
            }
        }
    }
    if place.leads {
        store::<F, O>(ends, &place, 0usize, state.value, state.offset);
    }
}
