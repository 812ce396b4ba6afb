//! The unit fold's kernel. Row `i` of `Y·M` needs only row `i` of `Y`, so units that hold different
//! rows of one run need no barrier and no shared memory.

use super::{Join, Prefetch, UnitRows, UnitScores, UnitShape};
use crate::kernels::common::prelude::*;

/// Folds every run. Neighbouring units share a run, some rows each.
///
/// A run starts from its slot of `carry_in`, or else from its first factor. After each step it adds
/// that step's slot of `biases`. It writes its last state to its slot of `carry_out`; but if it
/// emits `states` on the way, only a chain's last run does that, to slot 0. `before` says whether
/// it emits the state before each step.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn unit_fold<F: Float, S: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    carry_in: &Optional<StateArray<F, M>>,
    biases: &Optional<StateArray<F, M>>,
    states: &mut Optional<StateArray<P, M>>,
    carry_out: &mut StateArray<O, M>,
    runs: &RunLayout,
    alarm: &mut Alarm,
    #[comptime] shape: UnitShape,
    #[comptime] before: bool,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    let size = shape.size;
    let panels = comptime!(carry_out.rows.div_ceil(shape.rows));
    let (job, copy) = (ABSOLUTE_POS / panels / shape.copies, ABSOLUTE_POS / panels % shape.copies);
    if job >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, run) = (job / runs.count, job % runs.count);
    let origin = source.origin(chain);
    let start = run * runs.length;
    let end = min(start + runs.length, runs.steps);

    let first = ABSOLUTE_POS % panels * shape.rows;
    let mut rows = UnitRows::<F>::new(first, shape);
    let mut bad = false;
    let mut from = start;
    let from_identity = comptime!(!carry_in.is_some());
    #[comptime]
    if let Optional::Some(carry_in) = carry_in {
        rows.load::<M>(carry_in, carry_in.first_row(chain, run));
    } else {
        let factor = source.locate(runs, chain, origin, start);
        rows.load_factor::<S, N>(source, &factor);
        bad = factor.bad();
        from += 1;
    }

    // A first factor is read again and skipped, so that each prefetch is aligned.
    let vec4s = comptime!(shape.depth * shape.rows * size.div_ceil(4));
    let mut bias_vec4s = Vec4s::<F>::new(vec4s);
    let mut bias_scales = Array::<Exponent>::new(shape.depth * shape.rows);
    // The state that this copy is to write, and whether it is bad.
    let mut held = UnitRows::<F>::new(first, shape);
    let mut held_bad = false;
    let emitting = comptime!(states.is_some());
    let adding = comptime!(biases.is_some());
    let mut join = Join::<F>::new(shape, adding);
    let mut scores = UnitScores::new(first + 1 == carry_out.rows, shape, comptime!(source.layout));
    let watching = comptime!(from_identity && source.layout.swings());
    let mut swings = Swings::new(shape.rows);
    let mut at = start;
    while at < end {
        let factors = Prefetch::<F>::read::<S, N>(source, runs, (chain, origin), at, end, shape);
        #[comptime]
        if let Optional::Some(biases) = biases {
            #[unroll]
            for nth in 0..shape.depth {
                let base_row = biases.first_row(chain, min(at + nth, end - 1));
                rows.fetch::<M>(biases, base_row, &mut bias_vec4s, &mut bias_scales, nth);
            }
        }
        #[unroll]
        for nth in 0..shape.depth {
            let step = at + nth;
            if step >= from && step < end {
                let mine = emitting && copy == nth % shape.copies;
                if mine && before {
                    held.copy(&rows);
                    held_bad = bad;
                }
                bad = bad || factors.invalid[nth];
                factors.join(&mut rows, nth, &mut join);
                if adding {
                    if comptime!(source.layout.joins()) {
                        join.meet(&bias_scales, comptime!(nth * shape.rows));
                    }
                    rows.add(&bias_vec4s, &bias_scales, nth);
                }
                factors.score(&rows, nth, &join, &mut scores, alarm);
                if mine && !before {
                    held.copy(&rows);
                    held_bad = bad;
                }
            }
            if watching {
                if step < end {
                    factors.watch(&rows, nth, &mut swings);
                }
            }
            #[comptime]
            if let Optional::Some(states) = states {
                if comptime!((nth + 1) % shape.copies == 0) {
                    let own = at + comptime!(nth + 1 - shape.copies) + copy;
                    let (slot, wanted) = runs.state_slot(own + min(runs.moment, 1), start, end);
                    if wanted && own < end {
                        let base_row = states.first_row(chain, slot);
                        held.store::<P, M>(states, base_row, held_bad, false);
                    }
                }
            }
        }
        at += shape.depth;
    }

    if copy == 0 {
        alarm.lost(chain, rows.is_lost::<O>());
        scores.report(first, comptime!(carry_out.rows), (chain, run), alarm);
        if watching {
            rows.report_swings(&swings, comptime!(carry_out.rows), (chain, start), alarm);
        }
    }
    if comptime!(!emitting) || (end == runs.steps && copy == 0) {
        let base_row = carry_out.first_row(chain, select(emitting, 0usize, run));
        rows.store::<O, M>(carry_out, base_row, bad, true);
    }
}
