//! The fold for small factors: a unit keeps whole rows in its registers and shares nothing.

use cubecl::prelude::*;

use super::UnitShape;
use super::prefetch::Prefetch;
use super::rows::Rows;
use crate::kernels::common::{Exponent, Runs, Source, StateArray, Vec4};

/// Folds every run. Neighbouring units share a run, some rows each.
///
/// A run starts from its slot of `heads`, or else from its first factor. After each step it adds
/// that step's slot of `biases`. It writes its last state to its slot of `ends`; but if it writes
/// `states` on the way, only a chain's last run does that, to slot 0. `before` says whether
/// it takes the state before each step.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn unit_fold<F: Float, S: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    heads: &ComptimeOption<StateArray<F, M>>,
    biases: &ComptimeOption<StateArray<F, M>>,
    states: &mut ComptimeOption<StateArray<P, M>>,
    ends: &mut StateArray<O, M>,
    runs: &Runs,
    #[comptime] shape: UnitShape,
    #[comptime] before: bool,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    let size = shape.size;
    let panels = comptime!(ends.rows.div_ceil(shape.rows));
    let (job, copy) = (ABSOLUTE_POS / panels / shape.copies, ABSOLUTE_POS / panels % shape.copies);
    if job >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, run) = (job / runs.count, job % runs.count);
    let origin = source.origin(chain);
    let start = run * runs.length;
    let end = min(start + runs.length, runs.steps);

    let mut rows = Rows::<F>::new(ABSOLUTE_POS % panels * shape.rows, shape);
    let mut bad = false;
    let mut from = start;
    #[comptime]
    if let ComptimeOption::Some(heads) = heads {
        rows.load::<M>(heads, heads.first_row(chain, run));
    } else {
        let head = source.locate(runs, chain, origin, start);
        rows.load_factor::<S, N>(source, &head);
        bad = head.bad();
        from += 1;
    }

    // A first factor is read again and skipped, so that each batch of loads is aligned.
    let mut bias_vec4s =
        Array::<Vec4<F>>::new(comptime!(shape.depth * shape.rows * size.div_ceil(4)));
    let mut bias_scales = Array::<Exponent>::new(shape.depth * shape.rows);
    // The state that this copy is to write, and whether it is bad.
    let mut held = Rows::<F>::new(ABSOLUTE_POS % panels * shape.rows, shape);
    let mut held_bad = false;
    let scanning = states.is_some();
    let adding = biases.is_some();
    let mut batch = start;
    while batch < end {
        let factors = Prefetch::<F>::read::<S, N>(source, runs, (chain, origin), batch, end, shape);
        #[comptime]
        if let ComptimeOption::Some(biases) = biases {
            #[unroll]
            for ahead in 0..shape.depth {
                let top_row = biases.first_row(chain, min(batch + ahead, end - 1));
                rows.fetch::<M>(biases, top_row, &mut bias_vec4s, &mut bias_scales, ahead);
            }
        }
        #[unroll]
        for ahead in 0..shape.depth {
            let step = batch + ahead;
            if step >= from && step < end {
                let mine = scanning && copy == ahead % shape.copies;
                if mine && before {
                    held.copy(&rows);
                    held_bad = bad;
                }
                bad = bad || factors.strays[ahead];
                factors.multiply(&mut rows, ahead);
                if adding {
                    rows.add(&bias_vec4s, &bias_scales, ahead);
                }
                if mine && !before {
                    held.copy(&rows);
                    held_bad = bad;
                }
            }
            #[comptime]
            if let ComptimeOption::Some(states) = states {
                if comptime!((ahead + 1) % shape.copies == 0) {
                    let own = batch + comptime!(ahead + 1 - shape.copies) + copy;
                    let (slot, wanted) = runs.state_slot(own + min(runs.moment, 1), start, end);
                    if wanted && own < end {
                        let top_row = states.first_row(chain, slot);
                        held.store::<P, M>(states, top_row, held_bad, false);
                    }
                }
            }
        }
        batch += shape.depth;
    }

    if comptime!(!scanning) || (end == runs.steps && copy == 0) {
        let top_row = ends.first_row(chain, select(scanning, 0usize, run));
        rows.store::<O, M>(ends, top_row, bad, true);
    }
}
