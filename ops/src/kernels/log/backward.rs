//! The backward (β) pass of the forward-backward algorithm, as the gradient of a fold in log space.
//!
//! An entry after a step is the logsumexp of its terms, so its gradient goes back to each term in
//! proportion to that term's softmax weight. The weights are worked out afresh and add up to 1, so
//! the gradient needs no scale, and none passes an entry of −∞. The gradient of a total by a state
//! is that state's marginals.

use super::numbers::{are_nan, log, neg_inf};
use super::softmax::{self, factor_gradient, state_gradient};
use super::step::{are_unsafe, real_sums, sum_exactly};
use super::{LogMap, LogShape, Panel, diagonal_vec4, slices};
use crate::kernels::common::prelude::*;

/// A kernel's view of [`Adjoints`](super::Adjoints). Any may have no buffer.
#[derive(CubeLaunch, CubeType)]
pub struct AdjointArrays<F: Float, M: Size> {
    pub carry_in: StateArray<F, M>,
    pub biases: StateArray<F, M>,
    pub steps: StateArray<F, M>,
    pub carry_out: StateArray<F, M>,
}

/// Carries the gradient back through every run, given the `states` before each step.
///
/// If it is `contracting`, the states are in `terms` instead, and it replaces each with the
/// gradient of its step's factor, transposed or not. Otherwise, if `terms` has a buffer, it writes
/// a normaliser there for each entry after a stored factor, and divides that entry of
/// `adjoints.steps` to match, as [`softmax::SoftmaxTerms`] takes them.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn log_backward<F: Float, S: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    exponentials: &Optional<Vec4s<F>>,
    states: &StateArray<F, M>,
    adjoints: &mut AdjointArrays<F, M>,
    terms: &mut StateArray<F, M>,
    runs: &RunLayout,
    #[comptime] shape: LogShape,
    #[comptime] contracting: Option<bool>,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (tile, lanes) = (shape.tile, comptime!(shape.size.min(4)));
    let (zero, one) = (Vec4::<F>::new(F::new(0.0)), Vec4::<F>::new(F::new(1.0)));
    let map = LogMap::new(runs, shape);
    let origin = source.origin(map.chain);
    let normalising = comptime!(contracting.is_none()) && terms.content != ZERO;
    let mut panel = Panel::<F>::new(shape);
    // The gradient by each entry of the panel, over the sum of its terms.
    let mut ratios = SharedMemory::<Vec4<F>>::new(comptime!(shape.jobs * shape.state_pitch()));
    // For each panel, one more than the last turn at which its real product was not safe.
    let alarms = SharedMemory::<Atomic<u32>>::new(shape.jobs);
    let alarm = near(map.panel);
    if map.unit == 0 {
        alarms[alarm].store(0u32);
    }
    let mut grad = zeros::<F>(tile);
    map.add::<F, M>(&adjoints.carry_in, map.run, &mut grad);

    for turn in 0..min(runs.length, runs.steps) {
        let inside = map.start + turn < map.end;
        let at = select(inside, map.end - 1 - turn, map.start);
        let factor = source.locate(runs, map.chain, origin, at);
        let (stored, busy) = (source.is_stored(&factor), map.has_tile && inside);
        panel.fetch::<S, N>(&map, source, &factor);
        if busy {
            if comptime!(contracting.is_some()) {
                panel.resume::<M>(&map, terms, at);
            } else {
                panel.resume::<M>(&map, states, at);
            }
        }
        if comptime!(source.layout.scaled) {
            panel.align_exponents::<S, N>(&map, source, &factor, busy);
        }
        if stored && inside {
            panel.stage::<S, N>(&map, source, &factor);
        }
        // Publishes the rows and the factor.
        map.sync();
        if comptime!(shape.slices > 1) {
            if stored && inside {
                slices::forward::<F, S, N>(&mut panel, &map, source, &factor, exponentials);
            }
            // Publishes the parts.
            map.sync();
        }

        let (mut pivots, mut sums) = (zeros::<F>(tile), zeros::<F>(tile));
        if busy && stored {
            let real = real_sums::<F, S, N>(&panel, &map, source, &factor);
            let mut safe = true;
            #[unroll]
            for i in 0..tile {
                // A sum that is too small does no harm where the gradient is zero.
                let doubts = are_unsafe::<F>(real[i]);
                let harms = doubts.and(grad[i].not_equal(zero)).or(are_nan::<F>(real[i]));
                #[unroll]
                for lane in 0..lanes {
                    safe = safe && !harms[lane];
                }
                sums[i] = select_many(doubts, one, real[i]);
                ratios[map.at(i, map.vec4)] = grad[i] / sums[i];
            }
            if !safe {
                alarms[alarm].fetch_max(turn as u32 + 1);
            }
        }
        // Ends the reads of `exps`, which the pivots may overwrite, and publishes the alarms.
        map.sync();

        let exact = alarms[alarm].load() == turn as u32 + 1;
        if busy && exact {
            sum_exactly::<F, S, N>(&panel, &map, source, &factor, &mut pivots, &mut sums);
            #[unroll]
            for i in 0..tile {
                let dead = sums[i].equal(zero);
                let kept = select_many(dead, zero, grad[i]);
                let ratio = kept / select_many(dead, one, sums[i]);
                ratios[map.at(i, map.vec4)] = ratio;
                panel.exps[map.at(i, map.vec4)] = pivots[i];
                grad[i] = select(normalising, ratio, kept);
            }
        }
        // Publishes the ratios and the pivots of the exact sums.
        map.sync();
        if comptime!(shape.slices > 1) {
            if stored && inside && !exact {
                slices::backward::<F, S, N>(
                    &mut panel,
                    &map,
                    &ratios,
                    source,
                    &factor,
                    exponentials,
                );
            }
            // Publishes the parts.
            map.sync();
        }

        if busy {
            if !stored {
                let weights = diagonal_vec4::<F, S, N>(source, &factor, map.vec4);
                #[unroll]
                for i in 0..tile {
                    let dead = (panel.values[i] + weights).equal(Vec4::<F>::new(neg_inf::<F>()));
                    grad[i] = select_many(dead, zero, grad[i]);
                }
            }
            map.put::<F, M>(&mut adjoints.steps, at, &grad);

            if comptime!(contracting.is_some()) {
                let mut out = zeros::<F>(tile);
                if stored {
                    factor_gradient::<F, S, N>(
                        &panel, &map, &ratios, source, &factor, exact, &mut out,
                    );
                }
                let transposed = comptime!(contracting == Some(true));
                softmax::put::<F, M>(&map, terms, at, &out, transposed);
            } else if normalising && stored {
                if !exact {
                    #[unroll]
                    for i in 0..tile {
                        pivots[i] = Vec4::<F>::new(panel.pivot) + log::<F>(sums[i]);
                    }
                }
                map.put::<F, M>(terms, at, &pivots);
            }

            if stored {
                state_gradient::<F, S, N>(&panel, &map, &ratios, source, &factor, exact, &mut grad);
            }
            map.add::<F, M>(&adjoints.biases, at, &mut grad);
        }
        // Ends the reads of all that the next turn overwrites.
        map.sync();
    }

    if map.has_tile {
        map.put::<F, M>(&mut adjoints.carry_out, map.run, &grad);
    }
}
