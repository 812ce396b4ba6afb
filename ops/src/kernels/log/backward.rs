//! The gradient by a state of logarithms, carried back through a run.
//!
//! The gradient by an entry flows to the terms that the entry summed, each in its share. The shares
//! are worked out afresh and add up to 1, so the flow needs no scale, and none passes an entry of −∞.
//! From a total, the flow through a state is its marginals.

use cubecl::prelude::*;

use super::LogShape;
use super::factors::diagonal_vec4;
use super::numbers::{are_nan, log, never};
use super::panel::Panel;
use super::softmax;
use super::step::{are_unsafe, real_sums, sum_exactly};
use super::unit_map::{Seat, zeros};
use crate::device::ZERO;
use crate::kernels::common::{Runs, Source, StateArray, Vec4, near};

/// The real rows that go into a flow and come out of it. Any may have no buffer.
#[derive(CubeLaunch, CubeType)]
pub struct Adjoints<F: Float, M: Size> {
    /// For each run, the gradient by its last state.
    pub tails: StateArray<F, M>,
    /// For each step, what the gradient by the state before it takes in besides.
    pub biases: StateArray<F, M>,
    /// For each step, the gradient by the state after it, with zero where that state is −∞.
    pub steps: StateArray<F, M>,
    /// For each run, the gradient by its first state.
    pub heads: StateArray<F, M>,
}

/// Carries the gradient back through every run, given the `states` before each step.
///
/// If it is `contracting`, the states are in `terms` instead, and it replaces each with the gradient of
/// its step's factor, transposed or not. Otherwise, if `terms` has a buffer, it writes a level there for
/// each entry after a stored factor, and divides that entry of `adjoints.steps` to match, as
/// [`softmax::Terms`] takes them.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn log_backward<F: Float, S: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    states: &StateArray<F, M>,
    adjoints: &mut Adjoints<F, M>,
    terms: &mut StateArray<F, M>,
    runs: &Runs,
    #[comptime] shape: LogShape,
    #[comptime] contracting: Option<bool>,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (tile, lanes) = (shape.tile, comptime!(shape.size.min(4)));
    let (zero, one) = (Vec4::<F>::new(F::new(0.0)), Vec4::<F>::new(F::new(1.0)));
    let seat = Seat::new(runs, shape);
    let origin = source.origin(seat.chain);
    let levelled = comptime!(contracting.is_none()) && terms.content != ZERO;
    let mut panel = Panel::<F>::new(shape);
    // The gradient by each entry of the panel, over the sum of its terms.
    let mut rates = SharedMemory::<Vec4<F>>::new(comptime!(shape.jobs * shape.state_pitch()));
    // For each panel, one more than the last turn at which its real product was not safe.
    let alarms = SharedMemory::<Atomic<u32>>::new(shape.jobs);
    let alarm = near(seat.panel);
    if seat.lane == 0 {
        alarms[alarm].store(0u32);
    }
    let mut flow = zeros::<F>(tile);
    seat.add::<F, M>(&adjoints.tails, seat.run, &mut flow);

    for turn in 0..min(runs.length, runs.steps) {
        let inside = seat.start + turn < seat.end;
        let at = select(inside, seat.end - 1 - turn, seat.start);
        let factor = source.locate(runs, seat.chain, origin, at);
        let (stored, busy) = (source.is_stored(&factor), seat.owner && inside);
        panel.request::<S, N>(&seat, source, &factor);
        if busy {
            if comptime!(contracting.is_some()) {
                panel.resume::<M>(&seat, terms, at);
            } else {
                panel.resume::<M>(&seat, states, at);
            }
        }
        if comptime!(source.layout.scaled) {
            panel.absorb::<S, N>(&seat, source, &factor, busy);
        }
        if stored && inside {
            panel.share::<S, N>(&seat, source, &factor);
        }
        seat.sync();

        let (mut levels, mut sums) = (zeros::<F>(tile), zeros::<F>(tile));
        if busy && stored {
            let real = real_sums::<F, S, N>(&panel, &seat, source, &factor);
            let mut safe = true;
            #[unroll]
            for i in 0..tile {
                // A sum that is too small does no harm where nothing flows.
                let doubts = are_unsafe::<F>(real[i]);
                let harms = doubts.and(flow[i].not_equal(zero)).or(are_nan::<F>(real[i]));
                #[unroll]
                for lane in 0..lanes {
                    safe = safe && !harms[lane];
                }
                sums[i] = select_many(doubts, one, real[i]);
                rates[seat.at(i, seat.vec4)] = flow[i] / sums[i];
            }
            if !safe {
                alarms[alarm].fetch_max(turn as u32 + 1);
            }
        }
        // Ends the reads of `weights`, whose place the levels may take.
        seat.sync();

        let exact = alarms[alarm].load() == turn as u32 + 1;
        if busy && exact {
            sum_exactly::<F, S, N>(&panel, &seat, source, &factor, &mut levels, &mut sums);
            #[unroll]
            for i in 0..tile {
                let dead = sums[i].equal(zero);
                let kept = select_many(dead, zero, flow[i]);
                let rate = kept / select_many(dead, one, sums[i]);
                rates[seat.at(i, seat.vec4)] = rate;
                panel.weights[seat.at(i, seat.vec4)] = levels[i];
                flow[i] = select(levelled, rate, kept);
            }
        }
        seat.sync();

        if busy {
            if !stored {
                let weights = diagonal_vec4::<F, S, N>(source, &factor, seat.vec4);
                #[unroll]
                for i in 0..tile {
                    let dead = (panel.values[i] + weights).equal(Vec4::<F>::new(never::<F>()));
                    flow[i] = select_many(dead, zero, flow[i]);
                }
            }
            seat.put::<F, M>(&mut adjoints.steps, at, &flow);

            if comptime!(contracting.is_some()) {
                let mut cells = zeros::<F>(tile);
                if stored {
                    softmax::contract::<F, S, N>(
                        &panel, &seat, &rates, source, &factor, exact, &mut cells,
                    );
                }
                softmax::put::<F, M>(
                    &seat,
                    terms,
                    at,
                    &cells,
                    comptime!(contracting == Some(true)),
                );
            } else if levelled && stored {
                if !exact {
                    #[unroll]
                    for i in 0..tile {
                        levels[i] = Vec4::<F>::new(panel.level) + log::<F>(sums[i]);
                    }
                }
                seat.put::<F, M>(terms, at, &levels);
            }

            if stored {
                softmax::retreat::<F, S, N>(
                    &panel, &seat, &rates, source, &factor, exact, &mut flow,
                );
            }
            seat.add::<F, M>(&adjoints.biases, at, &mut flow);
        }
        // Ends the reads of all that the next turn overwrites.
        seat.sync();
    }

    if seat.owner {
        seat.put::<F, M>(&mut adjoints.heads, seat.run, &flow);
    }
}
