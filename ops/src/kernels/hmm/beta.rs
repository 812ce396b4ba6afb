//! One round of the backward pass.
//!
//! With `e` the exponentials of the state before a transition `T`, and `s = e·T` their sums, the
//! gradient `g` after it goes back as `e[i] × Σ_j T[i][j] × g[j] / s[j]`. The whole cube finds `e`
//! and `1 / s` for all the round's pairs at once, and the leader then takes the pairs in order. If
//! a sum that matters is unsafe, the round is done again with exact sums where they are needed.

use super::exchange::total;
use super::transition::{exact_sum, line_vec4};
use super::{Exchange, HmmMap, Markov, Pairs, Transition};
use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers::{exp, exp_weight, is_nan, log, neg_inf};
use crate::kernels::log::step::are_unsafe;

/// A pivot of 2^this or more, such as a mask's, rounds away too much of a sum's logarithm for the
/// softmax weights that are worked out from the two to add up to 1.
const COARSE: i32 = 8;

/// The marks of one entry of one pair. It is −∞ after the weights, or before a missing transition.
const DEAD_AFTER: u32 = 1;
const DEAD_BEFORE: u32 = 2;
/// There is a transition; its real sum is good only where the gradient is zero; that sum is NaN.
const MOVES: u32 = 4;
const DOUBTFUL: u32 = 8;
const NAN_SUM: u32 = 16;

#[cube]
fn mark(set: bool, bit: u32) -> u32 {
    select(set, bit, 0u32)
}

#[cube]
fn has(marks: u32, bit: u32) -> bool {
    (marks & bit) != 0
}

#[derive(CubeType)]
pub struct BetaRound<F: Float> {
    transition: Transition<F>,
    /// The exponentials of this unit's row of the transition, each less its column's pivot.
    line: Vec4s<F>,
    /// For each pair: the state before it, its exponentials, and one over each of its real sums.
    logs: Exchange<F>,
    exponentials: Exchange<F>,
    inverses: Exchange<F>,
    marks: Exchange<u32>,
    /// For each half of each pair: what the gradient by the state before it takes in besides, if
    /// the pass is `biased`, and the gradient by the state after it. Those of the weights follow
    /// those of all the transitions.
    pub biases: Exchange<F>,
    pub grads: Exchange<F>,
    /// The normaliser of each entry after a transition, or its pivot if its sum was taken exactly.
    /// If the pass is `normalising`, the entry's gradient matches that.
    pub pivots: Exchange<F>,
    /// The gradient by each entry after a transition over the sum of its terms: two banks from real
    /// sums, and one from exact ones.
    ratios: Exchange<F>,
    votes: Exchange<F>,
    #[cube(comptime)]
    biased: bool,
    #[cube(comptime)]
    normalising: bool,
}

#[cube]
impl<F: Float> BetaRound<F> {
    pub fn new<S: Float>(
        source: &Markov<S>,
        map: &HmmMap,
        #[comptime] biased: bool,
        #[comptime] normalising: bool,
    ) -> BetaRound<F> {
        let (shape, pairs) = (comptime!(map.shape), comptime!(map.shape.round_pairs()));
        let transition = Transition::<F>::new::<S>(source, map);
        let mut pivots = Exchange::<F>::new(shape, pairs);
        if map.is_leader {
            pivots.put(map, 0usize, transition.pivot);
        }
        // Publishes the pivots.
        sync_cube();
        let mut line = Vec4s::<F>::new(comptime!(shape.vec4s()));
        #[unroll]
        for vec4 in 0..comptime!(shape.vec4s()) {
            let entries = line_vec4::<F, S>(source, map, vec4, false);
            line[vec4] = exp::<F>(entries - pivots.vec4(0usize, vec4));
        }
        BetaRound::<F> {
            transition,
            line,
            logs: Exchange::<F>::new(shape, pairs),
            exponentials: Exchange::<F>::new(shape, pairs),
            inverses: Exchange::<F>::new(shape, pairs),
            marks: Exchange::<u32>::new(shape, pairs),
            biases: Exchange::<F>::new(shape, comptime!(if biased { 2 * pairs } else { 1 })),
            grads: Exchange::<F>::new(shape, comptime!(2 * pairs)),
            pivots,
            ratios: Exchange::<F>::new(shape, 3usize),
            votes: Exchange::<F>::new(shape, 1usize),
            biased,
            normalising,
        }
    }

    /// Works out the plane group's real sums, from the states `before` each pair and `midway`
    /// through it. All units take part.
    pub fn prepare(&mut self, map: &HmmMap, loaded: &Pairs<F>, before: Vec4<F>, midway: Vec4<F>) {
        let logs = select(map.exists, before, Vec4::<F>::new(neg_inf::<F>()));
        self.logs.put_four(map, logs);
        self.exponentials.put_four(map, exp::<F>(logs));
        // Publishes the exponentials.
        sync_cube();

        let (moves, pivot) = (loaded.moves(), self.transition.pivot);
        let mut sums = Vec4::<F>::empty();
        #[unroll]
        for k in 0..4usize {
            let real = self.exponentials.dot(map.row + k, &self.transition.column);
            let doubtful =
                magnitude::<F>(pivot) >= COARSE || are_unsafe::<F>(Vec4::<F>::new(real))[0];
            sums[k] = select(doubtful, F::new(1.0), real);
            let moving = MOVES | mark(doubtful, DOUBTFUL) | mark(is_nan::<F>(real), NAN_SUM);
            let marks = select(moves[k], moving, mark(logs[k] == neg_inf::<F>(), DEAD_BEFORE));
            let after = mark(midway[k] + loaded.weights[k] == neg_inf::<F>(), DEAD_AFTER);
            self.marks.put(map, map.row + k, marks | after);
        }
        self.inverses.put_four(map, Vec4::<F>::new(F::new(1.0)) / sums);
        if comptime!(self.normalising) {
            self.pivots.put_four(map, Vec4::<F>::new(pivot) + log::<F>(sums));
        }
        // Publishes the marks, the inverses and the normalisers.
        sync_cube();
    }

    /// Carries the leader's entry of the gradient back through `count` pairs, and publishes the
    /// gradients and the normalisers. All units take part.
    pub fn run<S: Float>(&mut self, source: &Markov<S>, map: &HmmMap, after: F, count: usize) -> F {
        let (fast, harmed) = self.pass::<S>(source, map, after, count, false);
        let mut before = fast;
        if self.votes.any(map, harmed) {
            let (fallback, _) = self.pass::<S>(source, map, after, count, true);
            before = fallback;
            // Publishes what the second pass wrote.
            sync_cube();
        }
        before
    }

    /// Takes the pairs in order, and also says whether an unsafe real sum did harm. In the
    /// `fallback` pass that makes its ratio NaN, which sends every unit the exact way.
    fn pass<S: Float>(
        &mut self,
        source: &Markov<S>,
        map: &HmmMap,
        after: F,
        count: usize,
        #[comptime] fallback: bool,
    ) -> (F, bool) {
        let (zero, pairs) = (F::new(0.0), comptime!(map.shape.round_pairs()));
        let (mut grad, mut harmed) = (after, false);
        for turn in 0..count {
            let (row, bank) = (count - 1 - turn, turn % 2);
            let marks = self.marks.get(map, row);
            if map.is_leader {
                grad = select(has(marks, DEAD_AFTER), zero, grad);
                self.grads.put(map, pairs + row, grad);
                if comptime!(self.biased) {
                    grad += self.biases.get(map, pairs + row);
                }
                grad = select(has(marks, DEAD_BEFORE), zero, grad);
                self.grads.put(map, row, grad);
                let harm = has(marks, NAN_SUM) || (has(marks, DOUBTFUL) && grad != zero);
                let mut ratio = grad * self.inverses.get(map, row);
                if fallback {
                    ratio *= nan_if::<F>(harm);
                }
                self.ratios.put(map, bank, ratio);
                harmed = harmed || harm;
            }
            // Publishes the ratios. The banks take turns, so their reads need no other barrier.
            sync_cube();

            let mut back = F::new(0.0);
            if map.is_leader {
                back = self.exponentials.get(map, row) * self.ratios.dot(bank, &self.line);
            }
            if fallback {
                if has(marks, MOVES) && is_nan::<F>(self.ratios.sum(bank)) {
                    back = self.exactly::<S>(source, map, row, grad);
                }
            }
            grad = select(has(marks, MOVES), select(map.exists, back, zero), grad);
            if comptime!(self.biased) {
                grad += self.biases.get(map, row);
            }
        }
        (grad, harmed)
    }

    /// Takes the gradient back through a transition, a pivot to each entry. All units take part.
    fn exactly<S: Float>(&mut self, source: &Markov<S>, map: &HmmMap, row: usize, grad: F) -> F {
        let zero = F::new(0.0);
        if map.is_leader {
            let (peak, sum) = exact_sum::<F, S>(source, map, &self.logs, row);
            let kept = select(sum == zero, zero, grad);
            let ratio = kept / select(sum == zero, F::new(1.0), sum);
            self.grads.put(map, row, if comptime!(self.normalising) { ratio } else { kept });
            self.ratios.put(map, 2usize, ratio);
            self.pivots.put(map, row, peak);
        }
        // Publishes the ratios and the pivots.
        sync_cube();
        let mut sums = Vec4::<F>::new(zero);
        if map.is_leader {
            let before = Vec4::<F>::new(self.logs.get(map, row));
            for vec4 in 0..comptime!(map.shape.vec4s()) {
                let terms = before + line_vec4::<F, S>(source, map, vec4, false);
                let weights = exp_weight::<F>(terms - self.pivots.vec4(row, vec4));
                sums = fma(self.ratios.vec4(2usize, vec4), weights, sums);
            }
        }
        total::<F>(sums)
    }
}
