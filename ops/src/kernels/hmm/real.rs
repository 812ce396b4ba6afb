//! One round of the forward pass in real arithmetic: the scaled forward algorithm.
//!
//! A pair sums the state's exponentials through the transition, divides by a power of two near
//! their total, and multiplies by a gain: the exponential of the weight and the column's pivot,
//! less the whole part of the largest of those. The scaled sum and the gain are both under 2, so a
//! gain that underflows is a term that cannot count in a safe sum. The state's logarithms come from
//! the sums and the gains' own logarithms, and lose nothing to that.

use super::{Exchange, HmmMap, Pairs, Transition};
use crate::kernels::common::prelude::*;
use crate::kernels::log::far;
use crate::kernels::log::numbers::{exp, log, log_of_power, neg_inf, to_offset, whole_part};
use crate::kernels::log::step::are_unsafe;

/// What a pair does: nothing, its weights alone, or a transition too.
const IDLE: u32 = 0;
const WEIGHS: u32 = 1;
const MOVES: u32 = 2;
/// A round's whole parts add up exactly if each is below 2^this.
const EXACT: i32 = 16;

/// `a + b − whole`. The whole part leaves the larger of the two first, so that it does not round the
/// other.
#[cube]
pub fn less_whole<F: Float>(a: F, b: F, whole: F) -> F {
    // naga refuses `abs` of an f64 constant, which either may be.
    select(a * a > b * b, (a - whole) + b, a + (b - whole))
}

#[derive(CubeType)]
pub struct RealRound<F: Float> {
    /// For each pair: what it does, its weights, its whole part and its gains.
    kinds: SharedMemory<u32>,
    pub weights: Exchange<F>,
    wholes: SharedMemory<F>,
    gains: Exchange<F>,
    /// The state before each pair and after the last is `bases + ln sums`, once the `taken` whole
    /// parts and `shifts` times ln 2 are added back.
    bases: Exchange<F>,
    sums: Exchange<F>,
    taken: SharedMemory<F>,
    shifts: SharedMemory<i32>,
    /// Two banks of the state's exponentials.
    exponentials: Exchange<F>,
    votes: Exchange<F>,
}

#[cube]
impl<F: Float> RealRound<F> {
    pub fn new(map: &HmmMap) -> RealRound<F> {
        let (shape, pairs) = (comptime!(map.shape), comptime!(map.shape.round_pairs()));
        let states = comptime!(pairs + 1);
        RealRound::<F> {
            kinds: SharedMemory::new(pairs),
            weights: Exchange::<F>::new(shape, pairs),
            wholes: SharedMemory::new(pairs),
            gains: Exchange::<F>::new(shape, pairs),
            bases: Exchange::<F>::new(shape, states),
            sums: Exchange::<F>::new(shape, states),
            taken: SharedMemory::new(states),
            shifts: SharedMemory::new(states),
            exponentials: Exchange::<F>::new(shape, 2usize),
            votes: Exchange::<F>::new(shape, 1usize),
        }
    }

    /// Whether a pair has a transition.
    pub fn moves(&self, row: usize) -> bool {
        self.kinds[row] == MOVES
    }

    /// Works out the plane group's gains. All units take part.
    pub fn prepare(&mut self, map: &HmmMap, transition: &Transition<F>, loaded: &Pairs<F>) {
        let (moves, zero) = (loaded.moves(), F::new(0.0));
        let pivot = select(transition.unreachable, neg_inf::<F>(), transition.pivot);
        let pivots = select_many(moves, Vec4::<F>::new(pivot), Vec4::<F>::new(zero));
        let mut weights = Vec4::<F>::empty();
        #[unroll]
        for k in 0..4usize {
            let code = loaded.diagonals[k];
            let weight = loaded.weights[k] + (nan_if::<F>(code == BAD) - F::new(1.0));
            weights[k] = select(map.exists, weight, neg_inf::<F>());
            if map.unit == 0 {
                let still = select(code < OMITTED || code == BAD, WEIGHS, IDLE);
                self.kinds[map.row + k] = select(moves[k], MOVES, still);
            }
        }
        self.weights.put_four(map, weights);
        self.sums.put_four(map, weights + pivots);
        // Publishes the sums, for their largest.
        sync_cube();

        let mut bases = Vec4::<F>::empty();
        #[unroll]
        for k in 0..4usize {
            let whole = whole_part::<F>(self.sums.largest(map.row + k));
            bases[k] = less_whole::<F>(pivots[k], weights[k], whole);
            self.bases.put(map, map.row + k + 1, bases[k]);
            if map.unit == 0 {
                self.wholes[map.row + k] = whole;
            }
        }
        self.gains.put_four(map, exp::<F>(bases));
    }

    /// Carries a state through `len` pairs, from this unit's `entry`, and says if that was safe.
    /// All units take part.
    pub fn run(&mut self, map: &HmmMap, transition: &Transition<F>, entry: F, len: usize) -> bool {
        let zero = F::new(0.0);
        let mut exponential = exp::<F>(Vec4::<F>::new(entry))[0];
        let (mut base, mut kept) = (entry, F::new(1.0));
        let (mut taken, mut shifts, mut doubt) = (F::new(0.0), 0i32, false);
        for row in 0..len {
            if map.is_leader {
                self.exponentials.put(map, row % 2, exponential);
            }
            // The first of these also ends the reads of `prepare`, and publishes the gains.
            sync_cube();
            if map.is_leader {
                let (kind, whole) = (self.kinds[row], self.wholes[row]);
                let (gain, own) = (self.gains.get(map, row), self.bases.get(map, row + 1));
                let moved = self.exponentials.dot(row % 2, &transition.column);
                let sum = select(kind == MOVES, moved, exponential);
                let shift =
                    select(kind == IDLE, 0i32, magnitude::<F>(self.exponentials.sum(row % 2)));
                let scaled = times::<F>(sum, power::<F>(-shift));
                exponential = scaled * gain;

                self.record(map, row, (base, kept), (taken, shifts));
                let vacant = kind == MOVES && transition.unreachable && sum == zero;
                let too_small = are_unsafe::<F>(Vec4::<F>::new(sum))[0] && !vacant;
                doubt = doubt || (kind != IDLE && too_small) || magnitude::<F>(whole) >= EXACT;
                base = select(kind == IDLE, base, own);
                kept = select(kind == IDLE, kept, scaled);
                taken += whole;
                shifts += shift;
            }
        }
        if map.is_leader {
            self.record(map, len, (base, kept), (taken, shifts));
        }
        !self.votes.any(map, doubt)
    }

    /// Keeps the state before pair `row`, as its base and sum, and its scale.
    fn record(&mut self, map: &HmmMap, row: usize, entry: (F, F), scale: (F, i32)) {
        let (base, sum) = entry;
        let (taken, shifts) = scale;
        self.bases.put(map, row, base);
        self.sums.put(map, row, sum);
        if map.unit == 0 {
            self.taken[row] = taken;
            self.shifts[row] = shifts;
        }
    }

    /// This unit's entry of the state before each of four pairs, less its scale.
    pub fn before(&self, map: &HmmMap, first: usize) -> Vec4<F> {
        self.bases.four(map, first) + log::<F>(self.sums.four(map, first))
    }

    /// This unit's entry after the transition of each of its pairs that `moves`, less its scale.
    pub fn midway(&self, map: &HmmMap, transition: &Transition<F>, moves: Vec4<bool>) -> Vec4<F> {
        let (own, next) = (self.sums.four(map, map.row), self.sums.four(map, map.row + 1));
        let pivot = Vec4::<F>::new(transition.pivot);
        select_many(moves, pivot, self.bases.four(map, map.row))
            + log::<F>(select_many(moves, next, own))
    }

    /// What an entry lacks, as a fraction and an offset, after the weights of `weighed` pairs and
    /// the sums of `summed`.
    pub fn scale(&self, weighed: usize, summed: usize) -> (F, Exponent) {
        let (whole, fraction) = log_of_power::<F>(self.shifts[summed]);
        (fraction, to_offset::<F>(self.taken[weighed] + whole))
    }

    /// Whether any of this unit's pairs, among the first `count`, left its entry
    /// [stranded](far::is_stranded()). None can linger in a safe round, since the largest term of a
    /// safe sum comes from near the top of the state. The round began at `offset`.
    pub fn strands(&self, map: &HmmMap, offset: Exponent, count: usize) -> bool {
        let mut stranded = false;
        let mut most = F::new(0.0);
        #[unroll]
        for k in 0..4usize {
            most = max(most, self.wholes[map.row + k]);
        }
        if far::is_leap::<F>(most) && map.exists {
            for row in map.row..min(map.row + 4, count) {
                let whole = self.wholes[row];
                let (value, gained) = self.after(map, row + 1);
                let level = far::level_of::<F>(exponents::add(offset, gained));
                let leaps = far::is_leap::<F>(whole);
                stranded = stranded || (leaps && far::is_stranded::<F>(value, level, whole));
            }
        }
        stranded
    }

    /// This unit's entry after `count` pairs, and the offset that it has gained.
    pub fn after(&self, map: &HmmMap, count: usize) -> (F, Exponent) {
        let (fraction, offset) = self.scale(count, count);
        let sum = log::<F>(Vec4::<F>::new(self.sums.get(map, count)))[0];
        (self.bases.get(map, count) + sum + fraction, offset)
    }
}
