//! A unit's row of logarithms, and its steps forward.

use super::tile::{entry, spoils};
use super::transition::entries;
use super::{Transition, TrellisMap, TrellisShape};
use crate::kernels::common::prelude::*;
use crate::kernels::log::far;
use crate::kernels::log::numbers::{exp, log, neg_inf, to_offset, whole_part};
use crate::kernels::log::step::are_unsafe;

/// A tag has a back-pointer in so many low bits, and above them the state in which its path began the run.
pub const TAG_BITS: u32 = 8;

#[derive(CubeType)]
pub struct Row<F: Float> {
    pub values: Vec4s<F>,
    offset: Exponent,
    /// Whether an entry has lost digits by lying too [`far`] behind the offset.
    pub has_far: bool,
    /// Whether it is to end as NaN, which a maximum would drop on the way.
    pub is_spoilt: bool,
    #[cube(comptime)]
    shape: TrellisShape,
}

#[cube]
impl<F: Float> Row<F> {
    /// The run's slot of the `starts`, or without them this unit's row of the identity.
    pub fn new<M: Size>(map: &TrellisMap, starts: &Optional<StateArray<F, M>>) -> Row<F> {
        let (shape, vec4s) = (comptime!(map.shape), comptime!(map.shape.vec4s()));
        let (values, offset) = (zeros::<F>(vec4s), exponents::zero());
        let mut row = Row::<F> { values, offset, has_far: false, is_spoilt: false, shape };
        #[comptime]
        match starts {
            Optional::Some(starts) => {
                let first = starts.first_row(map.chain, map.run);
                #[unroll]
                for vec4 in 0..vec4s {
                    row.values[vec4] = starts.get::<F>(first, vec4);
                }
                #[unroll]
                for state in 0..shape.size {
                    row.is_spoilt = row.is_spoilt || spoils::<F>(entry::<F>(&row.values, state));
                }
                row.offset = exponents::or_zero(starts.exponent(first));
                row.weigh(&zeros::<F>(vec4s));
            }
            Optional::None => {
                let (zero, never) = (Vec4::<F>::new(F::new(0.0)), Vec4::<F>::new(neg_inf::<F>()));
                #[unroll]
                for vec4 in 0..vec4s {
                    let own = states(vec4).equal(Vec4::<u32>::new(map.row as u32));
                    row.values[vec4] = select_many(own, zero, never);
                }
            }
        }
        row
    }

    /// Multiplies by the transition in log space.
    pub fn sum(&mut self, transition: &Transition<F>) {
        let (size, vec4s) = (comptime!(self.shape.size), comptime!(self.shape.vec4s()));
        let (mut exps, mut pivots) = (Vec4s::<F>::new(vec4s), Vec4s::<F>::new(vec4s));
        #[unroll]
        for vec4 in 0..vec4s {
            exps[vec4] = exp::<F>(self.values[vec4]);
            pivots[vec4] = transition.pivots[vec4];
        }
        let mut sums = transition.real_sums(&exps);
        let mut safe = true;
        #[unroll]
        for vec4 in 0..vec4s {
            let doubts = are_unsafe::<F>(sums[vec4]);
            #[unroll]
            for lane in 0..comptime!((size - 4 * vec4).min(4)) {
                safe = safe && !doubts[lane];
            }
        }
        if !safe {
            transition.sum_exactly(&entries::<F>(&self.values, size), &mut pivots, &mut sums);
        }
        #[unroll]
        for vec4 in 0..vec4s {
            self.values[vec4] = pivots[vec4] + log::<F>(sums[vec4]);
        }
    }

    /// Multiplies by the transition in max-plus. If it is `tagging`, each entry takes the tag of its largest
    /// term, of which the lowest wins a tie.
    pub fn maximise(
        &mut self,
        transition: &Transition<F>,
        tags: &mut Array<Vec4<u32>>,
        #[comptime] tagging: bool,
    ) {
        let (size, vec4s) = (comptime!(self.shape.size), comptime!(self.shape.vec4s()));
        let (before, mut winners) =
            (entries::<F>(&self.values, size), Array::<Vec4<u32>>::new(vec4s));
        #[unroll]
        for from in 0..size {
            let tag = Vec4::<u32>::new(entry::<u32>(tags, from));
            #[unroll]
            for vec4 in 0..vec4s {
                let terms = transition.terms(&before, from, vec4);
                if comptime!(from == 0) {
                    winners[vec4] = tag;
                    self.values[vec4] = terms;
                } else if tagging {
                    let wins = terms.greater_than(self.values[vec4]);
                    winners[vec4] = select_many(wins, tag, winners[vec4]);
                    self.values[vec4] = select_many(wins, terms, self.values[vec4]);
                } else {
                    self.values[vec4] = max(self.values[vec4], terms);
                }
            }
        }
        if tagging {
            #[unroll]
            for vec4 in 0..vec4s {
                tags[vec4] = winners[vec4];
            }
        }
    }

    /// Notes whether an entry that the transition has just made [lingers](far::lingers()). None does unless
    /// the offset is positive.
    pub fn watch(&mut self, transition: &Transition<F>) {
        if exponents::narrow(self.offset) > comptime!(far::HARMLESS as i32) {
            let level = far::level_of::<F>(self.offset);
            #[unroll]
            for state in 0..comptime!(self.shape.size) {
                let peak = transition.peaks[comptime!(state / 4)][comptime!(state % 4)];
                let value = entry::<F>(&self.values, state);
                self.has_far = self.has_far || far::lingers::<F>(value, level, peak);
            }
        }
    }

    /// Adds the `weights`, and moves the whole part of the largest entry into the offset. That part leaves the
    /// weights first, so large ones do not round the row.
    pub fn weigh(&mut self, weights: &Vec4s<F>) {
        let size = comptime!(self.shape.size);
        let mut peak = entry::<F>(&self.values, 0usize) + entry::<F>(weights, 0usize);
        #[unroll]
        for state in 1..size {
            peak = max(peak, entry::<F>(&self.values, state) + entry::<F>(weights, state));
        }
        let whole = whole_part::<F>(peak);
        #[unroll]
        for vec4 in 0..comptime!(self.shape.vec4s()) {
            self.values[vec4] += weights[vec4] - Vec4::<F>::new(whole);
        }
        self.offset = exponents::add(self.offset, to_offset::<F>(whole));
        if far::is_leap::<F>(peak) {
            let level = far::level_of::<F>(self.offset);
            #[unroll]
            for state in 0..size {
                let value = entry::<F>(&self.values, state);
                self.has_far = self.has_far || far::is_stranded::<F>(value, level, peak);
            }
        }
    }

    /// Writes it as a `row` of some states.
    pub fn store<M: Size>(&self, out: &mut StateArray<F, M>, row: usize) {
        let mut is_dead = !self.is_spoilt;
        #[unroll]
        for state in 0..comptime!(self.shape.size) {
            is_dead = is_dead && entry::<F>(&self.values, state) == neg_inf::<F>();
        }
        let factor = Vec4::<F>::new(nan_if::<F>(self.is_spoilt));
        #[unroll]
        for vec4 in 0..comptime!(self.shape.vec4s()) {
            out.write::<F>(row, vec4, self.values[vec4] * factor);
        }
        out.set_exponent(row, exponents::pick(is_dead, exponents::empty(), self.offset));
    }
}

/// The numbers of the states in a vec4.
#[cube]
pub fn states(#[comptime] vec4: usize) -> Vec4<u32> {
    let mut numbers = Vec4::<u32>::new(0u32);
    #[unroll]
    for lane in 0..4usize {
        numbers[lane] = comptime!((4 * vec4 + lane) as u32).runtime();
    }
    numbers
}
