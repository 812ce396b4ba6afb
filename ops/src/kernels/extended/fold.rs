//! The fold of marked chains, and the walk that joins their runs with a check at every join.

use super::row::Row;
use super::{Entries, ExtendedShape};
use crate::device::marks::CANCELLATION;
use crate::kernels::common::prelude::*;

/// Folds every run of each marked chain, a row to a cube. The carries and the emitted `states` mean
/// what they do in the unit fold, and a carry-in may have no buffer.
///
/// A wider type has only so many bits to spare. So a row of a run's product is spoiled if one step cancels
/// by more, or if its chain cancels and it [swings](crate::kernels::common::swings) by more.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn extended_fold<W: Float, S: Float, B: Float, O: Float, P: Float>(
    source: &Source<S, Const<1>>,
    marks: &Marked,
    carry_in: &StateArray<W, Const<1>>,
    biases: &Optional<BiasArray<B>>,
    states: &mut Optional<StateArray<P, Const<1>>>,
    carry_out: &mut StateArray<O, Const<1>>,
    runs: &RunLayout,
    #[comptime] shape: ExtendedShape,
    #[define(W, S, B, O, P)] _types: [StorageType; 5],
) {
    let rows = comptime!(carry_out.rows);
    let (job, row) = (CUBE_POS / rows, CUBE_POS % rows);
    if job >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, run) = (job / runs.count, job % runs.count);
    if !marks.is_raised(chain) {
        terminate!();
    }
    let (origin, start) = (source.origin(chain), run * runs.length);
    let end = min(start + runs.length, runs.steps);
    let emitting = comptime!(states.is_some());

    let mut state = Row::<W>::new(shape);
    state.load(carry_in, carry_in.first_row(chain, run), row);
    state.partial = comptime!(!emitting) && carry_in.content == IDENTITY;
    let mut cancels = false;
    let mut peak = 0i32;
    for step in start..end + 1 {
        #[comptime]
        if let Optional::Some(states) = states {
            let (slot, writes) = runs.state_slot(step, start, end);
            if writes {
                let base_row = states.first_row(chain, slot);
                state.store::<P>(states, base_row + row);
            }
        }
        if step < end {
            let factor = source.locate(runs, chain, origin, step);
            cancels = state.step::<S, B>(source, biases, &factor, (chain, step, row)) || cancels;
            peak = max(peak, state.height());
        }
    }
    if comptime!(shape.is_real() && shape.widened && !emitting) {
        let spare = comptime!(shape.cancellation().log2() as i32);
        let swings = peak - max(state.height(), 0i32) > spare;
        let suspect = marks.reasons(chain) & CANCELLATION != 0;
        state.spoil(state.partial && (cancels || (swings && suspect)));
    }
    if comptime!(!emitting) || end == runs.steps {
        let base_row = carry_out.first_row(chain, select(emitting, 0usize, run));
        state.store::<O>(carry_out, base_row + row);
    }
}

/// A kernel's view of [`Jumps`](super::Jumps). Each may have no buffer.
#[derive(CubeLaunch, CubeType)]
pub struct JumpArrays<W: Float> {
    pub products: Entries<W>,
    pub intercepts: Entries<W>,
    pub starts: Entries<W>,
}

/// Carries the true state of each marked real chain through its runs in order, a row to a cube. It
/// jumps through a run's product where that cancels little, and takes the run's steps otherwise.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn extended_walk<W: Float, S: Float, B: Float, O: Float>(
    source: &Source<S, Const<1>>,
    marks: &Marked,
    carry_in: &StateArray<W, Const<1>>,
    biases: &Optional<BiasArray<B>>,
    jumps: &mut JumpArrays<W>,
    carry_out: &mut StateArray<O, Const<1>>,
    runs: &RunLayout,
    #[comptime] shape: ExtendedShape,
    #[define(W, S, B, O)] _types: [StorageType; 4],
) {
    let rows = comptime!(carry_out.rows);
    let (chain, row) = (CUBE_POS / rows, CUBE_POS % rows);
    if chain >= runs.chains {
        terminate!();
    }
    if !marks.is_raised(chain) {
        terminate!();
    }
    let origin = source.origin(chain);
    // With no wider type, the products of a chain that cancels may be wrong though no jump shows it.
    let distrusted = comptime!(!shape.widened) && marks.reasons(chain) & CANCELLATION != 0;
    let may_jump = jumps.products.content == EXTENDED && !distrusted;
    // One more than the last run whose jump cancelled.
    let alarm = SharedMemory::<Atomic<u32>>::new(1usize);
    if UNIT_POS == 0 {
        alarm[0].store(0u32);
    }
    let mut state = Row::<W>::new(shape);
    state.load(carry_in, carry_in.first_row(chain, 0usize), row);

    for run in 0..runs.count {
        if jumps.starts.content == EXTENDED {
            let base_row = jumps.starts.first_row(chain, run);
            state.store::<W>(&mut jumps.starts, base_row + row);
        }
        let product_row = jumps.products.first_row(chain, run);
        let intercept_row = jumps.intercepts.first_row(chain, run) + row;
        if may_jump {
            let cancels =
                state.jump(&jumps.products, product_row, &jumps.intercepts, intercept_row);
            if cancels {
                alarm[0].store(run as u32 + 1);
            }
        }
        // Publishes the alarm, so that the whole cube takes one branch.
        sync_cube();
        if !may_jump || alarm[0].load() == run as u32 + 1 {
            for step in run * runs.length..min((run + 1) * runs.length, runs.steps) {
                let factor = source.locate(runs, chain, origin, step);
                state.step::<S, B>(source, biases, &factor, (chain, step, row));
            }
        } else if comptime!(shape.widened) {
            state.publish_held();
        } else {
            state.publish();
        }
    }
    let base_row = carry_out.first_row(chain, 0usize);
    state.store::<O>(carry_out, base_row + row);
}
