//! The fold for logarithms, at every size.

use cubecl::prelude::*;

use super::factors::diagonal_quad;
use super::seat::Seat;
use super::step;
use super::strip::Strip;
use crate::kernels::Quad;
use crate::kernels::scaling::poison;
use crate::kernels::slots::{Slots, ZERO};
use crate::kernels::source::Source;
use crate::kernels::walk::Runs;
use crate::plan::LogShape;

/// Folds every run from its slot of `heads`, as [`unit_fold`](crate::kernels::unit_fold::unit_fold())
/// does. It writes no states if their content is [`ZERO`].
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn log_fold<F: Float, S: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    heads: &Slots<F, M>,
    states: &mut Slots<P, M>,
    ends: &mut Slots<O, M>,
    runs: &Runs,
    #[comptime] shape: LogShape,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    let seat = Seat::new(runs, shape);
    let origin = source.origin(seat.chain);
    let scanning = states.content != ZERO;
    let mut strip = Strip::<F>::new(shape);
    strip.load::<M>(&seat, heads, seat.run);
    strip.settle(&seat, Quad::<F>::new(F::new(0.0)), seat.owner, 0usize);

    let mut factor = source.locate(runs, seat.chain, origin, seat.start);
    strip.request::<S, N>(&seat, source, &factor);

    let turns = min(runs.length, runs.steps);
    for turn in 0..turns + 1 {
        let at = seat.start + turn;
        let (slot, wanted) = runs.state_slot(at, seat.start, seat.end);
        if scanning && wanted && seat.owner && at <= seat.end {
            strip.store::<P, M>(&seat, states, slot);
        }
        if turn < turns {
            let next = source.locate(runs, seat.chain, origin, min(at + 1, runs.steps - 1));
            let (stored, busy) = (source.is_stored(&factor), seat.owner && at < seat.end);
            if comptime!(source.form.scaled) {
                strip.absorb::<S, N>(&seat, source, &factor, busy);
            }
            // The barrier in the last `settle` ended every read of what this overwrites.
            if stored && at < seat.end {
                strip.share::<S, N>(&seat, source, &factor);
            }
            if at + 1 < seat.end {
                strip.request::<S, N>(&seat, source, &next);
            }
            seat.sync();

            let mut addend = Quad::<F>::new(poison::<F>(factor.bad()) - F::new(1.0));
            if busy {
                if stored {
                    step::step::<F, S, N>(&mut strip, &seat, source, &factor);
                } else {
                    addend += diagonal_quad::<F, S, N>(source, &factor, seat.quad);
                }
            }
            strip.settle(&seat, addend, busy, 0usize);
            factor.set(&next);
        }
    }

    if seat.owner && (!scanning || seat.end == runs.steps) {
        strip.store::<O, M>(&seat, ends, select(scanning, 0usize, seat.run));
    }
}
