//! The fold in log space and max-plus, at every size. Each step multiplies a panel of rows by a
//! factor, and then moves the whole part of each row's largest entry into its offset.

use super::step::{log_step, max_step, watch_step};
use super::{LogMap, LogShape, Panel, diagonal_vec4, slices};
use crate::device::marks::FAR;
use crate::kernels::common::prelude::*;

/// Folds every run from its slot of `carry_in` to its slot of `carry_out`. It emits `states` unless
/// their content is [`ZERO`], and then only a chain's last run has a carry-out, in slot 0.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn log_fold<F: Float, S: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    exponentials: &Optional<Vec4s<F>>,
    carry_in: &StateArray<F, M>,
    states: &mut StateArray<P, M>,
    carry_out: &mut StateArray<O, M>,
    marks: &mut MarkArray,
    runs: &RunLayout,
    #[comptime] shape: LogShape,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    let map = LogMap::new(runs, shape);
    let origin = source.origin(map.chain);
    let emitting = states.content != ZERO;
    let mut panel = Panel::<F>::new(shape);
    panel.load::<M>(&map, carry_in, map.run);
    panel.recentre(&map, Vec4::<F>::new(F::new(0.0)), map.has_tile, 0usize);

    let mut factor = source.locate(runs, map.chain, origin, map.start);
    panel.fetch::<S, N>(&map, source, &factor);

    // Few cubes with slices share a multiprocessor, so they read a diagonal's weights a step early.
    let mut weights = weights_of::<F, S, N>(&map, source, &factor);

    let turns = min(runs.length, runs.steps);
    for turn in 0..turns + 1 {
        let at = map.start + turn;
        let (slot, wanted) = runs.state_slot(at, map.start, map.end);
        if emitting && wanted && map.has_tile && at <= map.end {
            panel.store::<P, M>(&map, states, slot);
        }
        if turn < turns {
            let next = source.locate(runs, map.chain, origin, min(at + 1, runs.steps - 1));
            let (stored, busy) = (source.is_stored(&factor), map.has_tile && at < map.end);
            if comptime!(source.layout.scaled) {
                panel.align_exponents::<S, N>(&map, source, &factor, busy);
            }
            // The barrier in the last `recentre` ended every read of what this overwrites.
            if stored && at < map.end {
                panel.stage::<S, N>(&map, source, &factor);
            }
            if at + 1 < map.end {
                panel.fetch::<S, N>(&map, source, &next);
            }
            let coming = weights_of::<F, S, N>(&map, source, &next);
            // Publishes the rows and the factor.
            map.sync();
            if comptime!(shape.slices > 1) {
                if stored && at < map.end {
                    slices::forward::<F, S, N>(&mut panel, &map, source, &factor, exponentials);
                }
                // Publishes the parts.
                map.sync();
            }

            let mut addend = Vec4::<F>::new(nan_if::<F>(factor.bad()) - F::new(1.0));
            if busy {
                if stored {
                    if comptime!(shape.semiring == Semiring::Log) {
                        log_step::<F, S, N>(&mut panel, &map, source, &factor);
                    } else if comptime!(shape.slices > 1) {
                        panel.values[0] = slices::largest::<F>(&panel, &map);
                    } else {
                        max_step::<F, S, N>(&mut panel, &map, source, &factor);
                    }
                    watch_step::<F, S, N>(&mut panel, &map, source, &factor);
                } else if comptime!(shape.slices > 1) {
                    addend += weights;
                } else {
                    addend += diagonal_vec4::<F, S, N>(source, &factor, map.vec4);
                }
            }
            panel.recentre(&map, addend, busy, 0usize);
            factor.set(&next);
            weights = coming;
        }
    }

    if map.has_tile && (!emitting || map.end == runs.steps) {
        panel.store::<O, M>(&map, carry_out, select(emitting, 0usize, map.run));
    }
    marks.raise(map.chain, select(panel.has_far, FAR, 0u32));
}

/// This unit's weights of a factor, if it is a diagonal and the shape has slices.
#[cube]
fn weights_of<F: Float, S: Float, N: Size>(
    map: &LogMap,
    source: &Source<S, N>,
    factor: &Factor,
) -> Vec4<F> {
    let mut weights = Vec4::<F>::new(F::new(0.0));
    if comptime!(map.shape.slices > 1) {
        if map.has_tile && !source.is_stored(factor) {
            weights = diagonal_vec4::<F, S, N>(source, factor, map.vec4);
        }
    }
    weights
}
