//! A block of pairs, backwards.

use cubecl::prelude::*;

use super::exchange::{Board, total};
use super::positions::Visit;
use super::transition::{Transition, exact_sum, line_vec4};
use super::unit_map::Place;
use crate::kernels::common::scaling::{magnitude, poison};
use crate::kernels::common::{Source, Vec4};
use crate::kernels::log::numbers::{exp, exp_share, is_nan, log, never};
use crate::kernels::log::step::are_unsafe;

/// A level of 2^this or more, such as a mask's, rounds away too much of a sum's logarithm for the
/// shares that are worked out from the two to add up to 1.
const COARSE: i32 = 8;

/// The marks of one entry of one pair. It is −∞ after the weights, or before a missing transition.
const DEAD_AFTER: u32 = 1;
const DEAD_BEFORE: u32 = 2;
/// There is a transition; its real sum is good only where nothing flows; that sum is NaN.
const MOVES: u32 = 4;
const DOUBTFUL: u32 = 8;
const SPOILT: u32 = 16;

#[cube]
fn mark(set: bool, bit: u32) -> u32 {
    select(set, bit, 0u32)
}

#[cube]
fn has(marks: u32, bit: u32) -> bool {
    (marks & bit) != 0
}

#[derive(CubeType)]
pub struct Retreat<F: Float> {
    transition: Transition<F>,
    /// The exponentials of this unit's row of the transition, each less its column's level.
    line: Array<Vec4<F>>,
    /// For each pair: the state before it, its exponentials, and one over each of its real sums.
    logs: Board<F>,
    exponentials: Board<F>,
    inverses: Board<F>,
    marks: Board<u32>,
    /// For each half of each pair: what the gradient by the state before it takes in besides, if the
    /// flow is `biased`, and the gradient by the state after it. Those of the weights follow those of
    /// all the transitions.
    pub biases: Board<F>,
    pub flows: Board<F>,
    /// The level of each entry after a transition. If the flow is `levelled`, its gradient matches that.
    pub levels: Board<F>,
    /// The gradient by each entry after a transition over the sum of its terms: two banks from real
    /// sums, and one from exact ones.
    rates: Board<F>,
    votes: Board<F>,
    #[cube(comptime)]
    biased: bool,
    #[cube(comptime)]
    levelled: bool,
}

#[cube]
impl<F: Float> Retreat<F> {
    pub fn new<S: Float>(
        source: &Source<S, Const<1>>,
        place: &Place,
        #[comptime] biased: bool,
        #[comptime] levelled: bool,
    ) -> Retreat<F> {
        let (shape, pairs) = (comptime!(place.shape), comptime!(place.shape.block()));
        let transition = Transition::<F>::new::<S>(source, place);
        let mut levels = Board::<F>::new(shape, pairs);
        if place.leads {
            levels.post(place, 0usize, transition.level);
        }
        sync_cube();
        let mut line = Array::<Vec4<F>>::new(comptime!(shape.vec4s()));
        #[unroll]
        for vec4 in 0..comptime!(shape.vec4s()) {
            let entries = line_vec4::<F, S>(source, place, vec4, false);
            line[vec4] = exp::<F>(entries - levels.vec4(0usize, vec4));
        }
        Retreat::<F> {
            transition,
            line,
            logs: Board::<F>::new(shape, pairs),
            exponentials: Board::<F>::new(shape, pairs),
            inverses: Board::<F>::new(shape, pairs),
            marks: Board::<u32>::new(shape, pairs),
            biases: Board::<F>::new(shape, comptime!(if biased { 2 * pairs } else { 1 })),
            flows: Board::<F>::new(shape, comptime!(2 * pairs)),
            levels,
            rates: Board::<F>::new(shape, 3usize),
            votes: Board::<F>::new(shape, 1usize),
            biased,
            levelled,
        }
    }

    /// Works out the plane group's real sums, from the states `before` each pair and `midway` through it. All
    /// units take part.
    pub fn prepare(&mut self, place: &Place, visit: &Visit<F>, before: Vec4<F>, midway: Vec4<F>) {
        let logs = select(place.exists, before, Vec4::<F>::new(never::<F>()));
        self.logs.post_four(place, logs);
        self.exponentials.post_four(place, exp::<F>(logs));
        sync_cube();

        let (moves, level) = (visit.moves(), self.transition.level);
        let mut sums = Vec4::<F>::empty();
        #[unroll]
        for k in 0..4usize {
            let real = self.exponentials.dot(place.row + k, &self.transition.column);
            let doubtful =
                magnitude::<F>(level) >= COARSE || are_unsafe::<F>(Vec4::<F>::new(real))[0];
            sums[k] = select(doubtful, F::new(1.0), real);
            let moving = MOVES | mark(doubtful, DOUBTFUL) | mark(is_nan::<F>(real), SPOILT);
            let marks = select(moves[k], moving, mark(logs[k] == never::<F>(), DEAD_BEFORE));
            let after = mark(midway[k] + visit.weights[k] == never::<F>(), DEAD_AFTER);
            self.marks.post(place, place.row + k, marks | after);
        }
        self.inverses.post_four(place, Vec4::<F>::new(F::new(1.0)) / sums);
        if comptime!(self.levelled) {
            self.levels.post_four(place, Vec4::<F>::new(level) + log::<F>(sums));
        }
        sync_cube();
    }

    /// Carries a leader's entry of the gradient back through `count` pairs, and publishes the flows and
    /// the levels. All units take part.
    pub fn run<S: Float>(
        &mut self,
        source: &Source<S, Const<1>>,
        place: &Place,
        tail: F,
        count: usize,
    ) -> F {
        let (hasty, harmed) = self.pass::<S>(source, place, tail, count, false);
        let mut head = hasty;
        if self.votes.any(place, harmed) {
            let (careful, _) = self.pass::<S>(source, place, tail, count, true);
            head = careful;
            sync_cube();
        }
        head
    }

    /// Also says whether a real sum did harm. If the pass is `careful`, that makes its rate NaN, which
    /// sends every unit the exact way.
    fn pass<S: Float>(
        &mut self,
        source: &Source<S, Const<1>>,
        place: &Place,
        tail: F,
        count: usize,
        #[comptime] careful: bool,
    ) -> (F, bool) {
        let (zero, pairs) = (F::new(0.0), comptime!(place.shape.block()));
        let (mut flow, mut harmed) = (tail, false);
        for turn in 0..count {
            let (row, bank) = (count - 1 - turn, turn % 2);
            let marks = self.marks.get(place, row);
            if place.leads {
                flow = select(has(marks, DEAD_AFTER), zero, flow);
                self.flows.post(place, pairs + row, flow);
                if comptime!(self.biased) {
                    flow += self.biases.get(place, pairs + row);
                }
                flow = select(has(marks, DEAD_BEFORE), zero, flow);
                self.flows.post(place, row, flow);
                let harm = has(marks, SPOILT) || (has(marks, DOUBTFUL) && flow != zero);
                let mut rate = flow * self.inverses.get(place, row);
                if careful {
                    rate *= poison::<F>(harm);
                }
                self.rates.post(place, bank, rate);
                harmed = harmed || harm;
            }
            sync_cube();

            let mut back = F::new(0.0);
            if place.leads {
                back = self.exponentials.get(place, row) * self.rates.dot(bank, &self.line);
            }
            if careful {
                if has(marks, MOVES) && is_nan::<F>(self.rates.sum(bank)) {
                    back = self.exactly::<S>(source, place, row, flow);
                }
            }
            flow = select(has(marks, MOVES), select(place.exists, back, zero), flow);
            if comptime!(self.biased) {
                flow += self.biases.get(place, row);
            }
        }
        (flow, harmed)
    }

    /// The flow before a transition from that after it, with a level for each entry. All units take part.
    fn exactly<S: Float>(
        &mut self,
        source: &Source<S, Const<1>>,
        place: &Place,
        row: usize,
        flow: F,
    ) -> F {
        let zero = F::new(0.0);
        if place.leads {
            let (peak, sum) = exact_sum::<F, S>(source, place, &self.logs, row);
            let kept = select(sum == zero, zero, flow);
            let rate = kept / select(sum == zero, F::new(1.0), sum);
            self.flows.post(place, row, if comptime!(self.levelled) { rate } else { kept });
            self.rates.post(place, 2usize, rate);
            self.levels.post(place, row, peak);
        }
        sync_cube();
        let mut sums = Vec4::<F>::new(zero);
        if place.leads {
            let before = Vec4::<F>::new(self.logs.get(place, row));
            for vec4 in 0..comptime!(place.shape.vec4s()) {
                let terms = before + line_vec4::<F, S>(source, place, vec4, false);
                let shares = exp_share::<F>(terms - self.levels.vec4(row, vec4));
                sums = fma(self.rates.vec4(2usize, vec4), shares, sums);
            }
        }
        total::<F>(sums)
    }
}
