//! The fold for logarithms, at every size.

use cubecl::prelude::*;

use super::LogShape;
use super::factors::diagonal_vec4;
use super::panel::Panel;
use super::step;
use super::unit_map::Seat;
use crate::device::ZERO;
use crate::kernels::common::scaling::poison;
use crate::kernels::common::{Runs, Source, StateArray, Vec4};

/// Folds every run from its slot of `heads`, as [`unit_fold`](crate::kernels::unit_fold::unit_fold())
/// does. It writes no states if their content is [`ZERO`].
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn log_fold<F: Float, S: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    heads: &StateArray<F, M>,
    states: &mut StateArray<P, M>,
    ends: &mut StateArray<O, M>,
    runs: &Runs,
    #[comptime] shape: LogShape,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    let seat = Seat::new(runs, shape);
    let origin = source.origin(seat.chain);
    let scanning = states.content != ZERO;
    let mut panel = Panel::<F>::new(shape);
    panel.load::<M>(&seat, heads, seat.run);
    panel.settle(&seat, Vec4::<F>::new(F::new(0.0)), seat.owner, 0usize);

    let mut factor = source.locate(runs, seat.chain, origin, seat.start);
    panel.request::<S, N>(&seat, source, &factor);

    let turns = min(runs.length, runs.steps);
    for turn in 0..turns + 1 {
        let at = seat.start + turn;
        let (slot, wanted) = runs.state_slot(at, seat.start, seat.end);
        if scanning && wanted && seat.owner && at <= seat.end {
            panel.store::<P, M>(&seat, states, slot);
        }
        if turn < turns {
            let next = source.locate(runs, seat.chain, origin, min(at + 1, runs.steps - 1));
            let (stored, busy) = (source.is_stored(&factor), seat.owner && at < seat.end);
            if comptime!(source.layout.scaled) {
                panel.absorb::<S, N>(&seat, source, &factor, busy);
            }
            // The barrier in the last `settle` ended every read of what this overwrites.
            if stored && at < seat.end {
                panel.share::<S, N>(&seat, source, &factor);
            }
            if at + 1 < seat.end {
                panel.request::<S, N>(&seat, source, &next);
            }
            seat.sync();

            let mut addend = Vec4::<F>::new(poison::<F>(factor.bad()) - F::new(1.0));
            if busy {
                if stored {
                    step::step::<F, S, N>(&mut panel, &seat, source, &factor);
                } else {
                    addend += diagonal_vec4::<F, S, N>(source, &factor, seat.vec4);
                }
            }
            panel.settle(&seat, addend, busy, 0usize);
            factor.set(&next);
        }
    }

    if seat.owner && (!scanning || seat.end == runs.steps) {
        panel.store::<O, M>(&seat, ends, select(scanning, 0usize, seat.run));
    }
}
