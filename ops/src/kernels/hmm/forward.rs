//! The forward (α) pass. Each round is tried in real arithmetic, and if that is unsafe it is done
//! again in logarithms, one step at a time.

use super::real::{RealRound, less_whole};
use super::transition::exact_sum;
use super::{Exchange, HmmMap, HmmShape, HmmStates, Markov, PairPrefetch, Transition};
use crate::device::marks::FAR;
use crate::kernels::common::prelude::*;
use crate::kernels::log::far;
use crate::kernels::log::numbers::{exp, log, neg_inf, plus_offset, to_offset, whole_part};
use crate::kernels::log::step::are_unsafe;

/// The state between rounds, and within one that falls back on logarithms. Every unit has the
/// offset, and each of the leader's units has its entry. A spare unit's is −∞.
#[derive(CubeType)]
struct Alpha<F: Float> {
    value: F,
    offset: Exponent,
    /// Whether this unit has seen an entry lose digits by lying too [`far`] behind the offset.
    has_far: bool,
    peaks: Exchange<F>,
    logs: Exchange<F>,
    exponentials: Exchange<F>,
}

#[cube]
impl<F: Float> Alpha<F> {
    /// Adds `addend`, and moves the whole part of the largest entry into the offset. A barrier must
    /// come between two calls.
    fn recentre(&mut self, map: &HmmMap, addend: F) {
        if map.is_leader {
            self.peaks.put(map, 0usize, select(map.exists, self.value + addend, neg_inf::<F>()));
        }
        // Publishes the sums, for their largest.
        sync_cube();
        let peak = self.peaks.largest(0usize);
        let whole = whole_part::<F>(peak);
        self.value = select(map.exists, less_whole::<F>(self.value, addend, whole), neg_inf::<F>());
        self.offset = exponents::add(self.offset, to_offset::<F>(whole));
        if far::is_leap::<F>(peak) && map.is_leader {
            let level = far::level_of::<F>(self.offset);
            self.has_far = self.has_far || far::is_stranded::<F>(self.value, level, peak);
        }
    }

    /// Takes the transition if the pair `moves`. A barrier must come between two calls.
    fn advance<S: Float>(
        &mut self,
        source: &Markov<S>,
        map: &HmmMap,
        transition: &Transition<F>,
        moves: bool,
    ) {
        if map.is_leader {
            self.logs.put(map, 0usize, self.value);
            self.exponentials.put(map, 0usize, exp::<F>(Vec4::<F>::new(self.value))[0]);
        }
        // Publishes the state and its exponentials.
        sync_cube();
        if map.is_leader && map.exists && moves {
            let mut pivot = transition.pivot;
            let mut sum = self.exponentials.dot(0usize, &transition.column);
            let vacant = transition.unreachable && sum == F::new(0.0);
            if are_unsafe::<F>(Vec4::<F>::new(sum))[0] && !vacant {
                let (peak, exact) = exact_sum::<F, S>(source, map, &self.logs, 0usize);
                pivot = peak;
                sum = exact;
                // Only here can the largest term come from an entry far behind the others.
                let level = far::level_of::<F>(self.offset);
                self.has_far = self.has_far || far::lingers::<F>(peak, level, transition.pivot);
            }
            self.value = pivot + log::<F>(Vec4::<F>::new(sum))[0];
        }
    }
}

/// Writes this unit's entry of a slot.
#[cube]
fn store<F: Float, O: Float>(
    slots: &mut HmmStates<O>,
    map: &HmmMap,
    slot: usize,
    value: F,
    offset: Exponent,
) {
    let row = slots.first_row(map.chain, slot);
    let kept = exponents::pick(slots.content == PLAIN, offset, exponents::zero());
    if map.exists {
        slots.write_one::<F>(row, map.unit, plus_offset::<F>(Vec4::<F>::new(value), kept)[0]);
    }
    if map.unit == 0 {
        slots.set_exponent(row, offset);
    }
}

/// Writes this unit's entry of the state before a step, if the chain has that step, with no offset.
#[cube]
fn emit<F: Float, O: Float>(slots: &mut HmmStates<O>, map: &HmmMap, step: (usize, bool), value: F) {
    let (slot, inside) = step;
    if inside && map.exists {
        slots.write_one::<F>(slots.first_row(map.chain, slot), map.unit, value);
    }
}

/// Folds each chain as one run, from `carry_in` to `carry_out`. The weights are step `diagonal` of
/// each factor.
///
/// It emits the `states` after each factor, or `for_backward` those before each step, with no offsets.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn hmm_forward<F: Float, S: Float, O: Float, P: Float>(
    source: &Markov<S>,
    carry_in: &HmmStates<F>,
    states: &mut Optional<HmmStates<P>>,
    carry_out: &mut HmmStates<O>,
    marks: &mut MarkArray,
    runs: &RunLayout,
    #[comptime] shape: HmmShape,
    #[comptime] diagonal: usize,
    #[comptime] for_backward: bool,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    if CUBE_POS >= runs.chains {
        terminate!();
    }
    let map = HmmMap::new(runs, shape, diagonal);
    let mut prefetch = PairPrefetch::<F>::new::<S>(source, &map, 0usize, 1usize);
    let transition = Transition::<F>::new::<S>(source, &map);
    let mut real = RealRound::<F>::new(&map);
    let row_in = carry_in.first_row(map.chain, 0usize);
    let mut state = Alpha::<F> {
        value: F::new(0.0),
        offset: exponents::zero(),
        has_far: false,
        peaks: Exchange::<F>::new(shape, 1usize),
        logs: Exchange::<F>::new(shape, 1usize),
        exponentials: Exchange::<F>::new(shape, 1usize),
    };
    state.value = carry_in.get_one::<F>(row_in, map.state);
    state.offset = exponents::or_zero(carry_in.exponent(row_in));
    state.recentre(&map, F::new(0.0));

    // A round ends by recentring, whose barrier ends the reads of all that the next one overwrites.
    for round in 0..map.rounds() {
        let (loaded, count) =
            (prefetch.take::<S>(source, &map, round + 1, round + 2), map.count(round));
        real.prepare(&map, &transition, &loaded);
        if real.run(&map, &transition, state.value, count) {
            #[comptime]
            if let Optional::Some(states) = states {
                let moves = loaded.moves();
                if for_backward {
                    let before = real.before(&map, map.row);
                    let midway = real.midway(&map, &transition, moves);
                    #[unroll]
                    for k in 0..4usize {
                        let step = map.step(round, map.row + k, 0usize);
                        emit::<F, P>(states, &map, step, before[k]);
                        let step = map.step(round, map.row + k, 1usize);
                        emit::<F, P>(states, &map, step, midway[k]);
                    }
                } else {
                    let values = if comptime!(diagonal == 1) {
                        real.before(&map, map.row + 1)
                    } else {
                        real.midway(&map, &transition, moves)
                    };
                    #[unroll]
                    for k in 0..4usize {
                        let row = map.row + k;
                        let (step, inside) = map.step(round, row, diagonal);
                        if inside {
                            let summed =
                                row + usize::cast_from(comptime!(diagonal == 1) || moves[k]);
                            let (fraction, gained) = real.scale(row + diagonal, summed);
                            let offset = exponents::add(state.offset, gained);
                            store::<F, P>(states, &map, step / 2, values[k] + fraction, offset);
                        }
                    }
                }
            }
            state.has_far = state.has_far || real.strands(&map, state.offset, count);
            let (value, gained) = real.after(&map, count);
            state.value = value;
            state.offset = exponents::add(state.offset, gained);
            state.recentre(&map, F::new(0.0));
        } else {
            for row in 0..count {
                #[unroll]
                for half in 0..2usize {
                    let (step, inside) = map.step(round, row, half);
                    #[comptime]
                    if let Optional::Some(states) = states {
                        if for_backward {
                            let step = (step, inside && map.is_leader);
                            emit::<F, P>(states, &map, step, state.value);
                        }
                    }
                    if comptime!(half == 0) {
                        state.advance::<S>(source, &map, &transition, real.moves(row));
                    } else {
                        state.recentre(&map, real.weights.get(&map, row));
                    }
                    #[comptime]
                    if let Optional::Some(states) = states {
                        if comptime!(!for_backward && half == diagonal) {
                            if inside && map.is_leader {
                                store::<F, P>(states, &map, step / 2, state.value, state.offset);
                            }
                        }
                    }
                }
            }
        }
    }
    if map.is_leader {
        store::<F, O>(carry_out, &map, 0usize, state.value, state.offset);
    }
    marks.raise(map.chain, select(state.has_far, FAR, 0u32));
}
