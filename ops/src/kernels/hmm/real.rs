//! A block of pairs, forwards, in real arithmetic.
//!
//! A pair sums the state's exponentials through the transition, divides by a power of two near their
//! total, and multiplies by a gain: the exponential of the weight and the column's level, less the
//! whole part of the largest of those. The scaled sum and the gain are both under 2, so a gain that
//! underflows is a term that cannot count in a safe sum. The state's logarithms come from the sums and
//! the gains' own logarithms, and lose nothing to that.

use cubecl::prelude::*;

use super::exchange::Board;
use super::positions::Visit;
use super::transition::Transition;
use super::unit_map::Place;
use crate::kernels::common::scaling::{magnitude, poison, power};
use crate::kernels::common::{BAD, Exponent, OMITTED, Vec4};
use crate::kernels::log::numbers::{exp, log, log_of_power, never, to_offset, whole_part};
use crate::kernels::log::step::are_unsafe;

/// What a pair does: nothing, its weights alone, or a transition too.
const IDLE: u32 = 0;
const WEIGHS: u32 = 1;
const MOVES: u32 = 2;
/// A block's whole parts add up exactly if each is below 2^this.
const EXACT: i32 = 16;

/// `a + b − whole`. The whole part leaves the larger of the two first, so that it does not round the other.
#[cube]
pub fn less_whole<F: Float>(a: F, b: F, whole: F) -> F {
    // naga refuses `abs` of an f64 constant, which either may be.
    select(a * a > b * b, (a - whole) + b, a + (b - whole))
}

#[derive(CubeType)]
pub struct Block<F: Float> {
    /// For each pair: what it does, its weights, its whole part and its gains.
    kinds: SharedMemory<u32>,
    pub weights: Board<F>,
    wholes: SharedMemory<F>,
    gains: Board<F>,
    /// The state before each pair and after the last is `bases + ln sums`, once the `taken` whole
    /// parts and `shifts` times ln 2 are added back.
    bases: Board<F>,
    sums: Board<F>,
    taken: SharedMemory<F>,
    shifts: SharedMemory<i32>,
    /// Two banks of the state's exponentials.
    exponentials: Board<F>,
    votes: Board<F>,
}

#[cube]
impl<F: Float> Block<F> {
    pub fn new(place: &Place) -> Block<F> {
        let (shape, pairs) = (comptime!(place.shape), comptime!(place.shape.block()));
        let states = comptime!(pairs + 1);
        Block::<F> {
            kinds: SharedMemory::new(pairs),
            weights: Board::<F>::new(shape, pairs),
            wholes: SharedMemory::new(pairs),
            gains: Board::<F>::new(shape, pairs),
            bases: Board::<F>::new(shape, states),
            sums: Board::<F>::new(shape, states),
            taken: SharedMemory::new(states),
            shifts: SharedMemory::new(states),
            exponentials: Board::<F>::new(shape, 2usize),
            votes: Board::<F>::new(shape, 1usize),
        }
    }

    /// Whether a pair has a transition.
    pub fn moves(&self, row: usize) -> bool {
        self.kinds[row] == MOVES
    }

    /// Works out the plane group's gains. All units take part.
    pub fn prepare(&mut self, place: &Place, transition: &Transition<F>, visit: &Visit<F>) {
        let (moves, zero) = (visit.moves(), F::new(0.0));
        let level = select(transition.barred, never::<F>(), transition.level);
        let levels = select_many(moves, Vec4::<F>::new(level), Vec4::<F>::new(zero));
        let mut weights = Vec4::<F>::empty();
        #[unroll]
        for k in 0..4usize {
            let code = visit.diagonals[k];
            let weight = visit.weights[k] + (poison::<F>(code == BAD) - F::new(1.0));
            weights[k] = select(place.exists, weight, never::<F>());
            if place.lane == 0 {
                let still = select(code < OMITTED || code == BAD, WEIGHS, IDLE);
                self.kinds[place.row + k] = select(moves[k], MOVES, still);
            }
        }
        self.weights.post_four(place, weights);
        self.sums.post_four(place, weights + levels);
        sync_cube();

        let mut bases = Vec4::<F>::empty();
        #[unroll]
        for k in 0..4usize {
            let whole = whole_part::<F>(self.sums.largest(place.row + k));
            bases[k] = less_whole::<F>(levels[k], weights[k], whole);
            self.bases.post(place, place.row + k + 1, bases[k]);
            if place.lane == 0 {
                self.wholes[place.row + k] = whole;
            }
        }
        self.gains.post_four(place, exp::<F>(bases));
    }

    /// Carries a state through `count` pairs, from this unit's `entry`, and says whether that was safe.
    /// All units take part.
    pub fn run(
        &mut self,
        place: &Place,
        transition: &Transition<F>,
        entry: F,
        count: usize,
    ) -> bool {
        let zero = F::new(0.0);
        let mut exponential = exp::<F>(Vec4::<F>::new(entry))[0];
        let (mut base, mut kept) = (entry, F::new(1.0));
        let (mut taken, mut shifts, mut doubt) = (F::new(0.0), 0i32, false);
        for row in 0..count {
            if place.leads {
                self.exponentials.post(place, row % 2, exponential);
            }
            // The first of these also ends the reads of `prepare`, and publishes the gains.
            sync_cube();
            if place.leads {
                let (kind, whole) = (self.kinds[row], self.wholes[row]);
                let (gain, own) = (self.gains.get(place, row), self.bases.get(place, row + 1));
                let moved = self.exponentials.dot(row % 2, &transition.column);
                let sum = select(kind == MOVES, moved, exponential);
                let shift =
                    select(kind == IDLE, 0i32, magnitude::<F>(self.exponentials.sum(row % 2)));
                let scaled = sum * power::<F>(-shift);
                exponential = scaled * gain;

                self.record(place, row, (base, kept), (taken, shifts));
                let vacant = kind == MOVES && transition.barred && sum == zero;
                let faint = are_unsafe::<F>(Vec4::<F>::new(sum))[0] && !vacant;
                doubt = doubt || (kind != IDLE && faint) || magnitude::<F>(whole) >= EXACT;
                base = select(kind == IDLE, base, own);
                kept = select(kind == IDLE, kept, scaled);
                taken += whole;
                shifts += shift;
            }
        }
        if place.leads {
            self.record(place, count, (base, kept), (taken, shifts));
        }
        !self.votes.any(place, doubt)
    }

    fn record(&mut self, place: &Place, row: usize, entry: (F, F), scale: (F, i32)) {
        let (base, sum) = entry;
        let (taken, shifts) = scale;
        self.bases.post(place, row, base);
        self.sums.post(place, row, sum);
        if place.lane == 0 {
            self.taken[row] = taken;
            self.shifts[row] = shifts;
        }
    }

    /// This unit's entry of the state before each of four pairs, less its scale.
    pub fn before(&self, place: &Place, first: usize) -> Vec4<F> {
        self.bases.four(place, first) + log::<F>(self.sums.four(place, first))
    }

    /// Likewise, after the transition of each of the plane group's pairs, if it `moves`.
    pub fn midway(&self, place: &Place, transition: &Transition<F>, moves: Vec4<bool>) -> Vec4<F> {
        let (own, next) = (self.sums.four(place, place.row), self.sums.four(place, place.row + 1));
        let level = Vec4::<F>::new(transition.level);
        select_many(moves, level, self.bases.four(place, place.row))
            + log::<F>(select_many(moves, next, own))
    }

    /// What an entry lacks, as a fraction and an offset, after the weights of `weighed` pairs and the
    /// sums of `summed`.
    pub fn scale(&self, weighed: usize, summed: usize) -> (F, Exponent) {
        let (whole, fraction) = log_of_power::<F>(self.shifts[summed]);
        (fraction, to_offset::<F>(self.taken[weighed] + whole))
    }

    /// This unit's entry after `count` pairs, and the offset that it has gained.
    pub fn last(&self, place: &Place, count: usize) -> (F, Exponent) {
        let (fraction, offset) = self.scale(count, count);
        let sum = log::<F>(Vec4::<F>::new(self.sums.get(place, count)))[0];
        (self.bases.get(place, count) + sum + fraction, offset)
    }
}
