//! The transition in shared memory, and the sums of a row's terms through it.
//!
//! As in [`step`](crate::kernels::log::step), a sum is first tried as a real product, here with each column's peak as its
//! pivot. Only the lanes that are states mean anything, in any row of this family.

use super::TrellisShape;
use super::tile::{entry, spoils};
use crate::kernels::common::indexing::read;
use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers::{are_nan, exp, exp_weight, finite_or_zero, neg_inf};

#[derive(CubeType)]
pub struct Transition<F: Float> {
    pub logs: SharedMemory<Vec4<F>>,
    /// The exponentials of each column less its pivot, if a step sums any.
    pub exps: SharedMemory<Vec4<F>>,
    /// The largest entry of each column, and its pivot.
    pub peaks: SharedMemory<Vec4<F>>,
    pub pivots: SharedMemory<Vec4<F>>,
    /// Whether any entry [`spoils()`] the chains that take it.
    pub is_spoilt: bool,
    #[cube(comptime)]
    pub shape: TrellisShape,
}

#[cube]
impl<F: Float> Transition<F> {
    /// All units take part.
    pub fn new(given: &Strided<F>, #[comptime] shape: TrellisShape) -> Transition<F> {
        let (size, vec4s) = (shape.size, comptime!(shape.vec4s()));
        let (area, units) = (comptime!(size * vec4s), comptime!(shape.units()));
        let mut logs = SharedMemory::<Vec4<F>>::new(area);
        let mut exps = SharedMemory::<Vec4<F>>::new(comptime!(if shape.sums() { area } else { 1 }));
        let mut peaks = SharedMemory::<Vec4<F>>::new(vec4s);
        let mut pivots = SharedMemory::<Vec4<F>>::new(vec4s);
        for at in range_stepped(UNIT_POS as usize, area, units) {
            let start = given.start(0usize, 0usize) + at / vec4s * given.row;
            logs[at] = read::<F, F>(given, start, at % vec4s, true, size);
        }
        // Publishes the logarithms.
        sync_cube();
        for at in range_stepped(UNIT_POS as usize, area, units) {
            let mut peak = Vec4::<F>::new(neg_inf::<F>());
            for from in 0..size {
                let line = logs[from * vec4s + at % vec4s];
                peak = select_many(are_nan::<F>(line).or(line.greater_than(peak)), line, peak);
            }
            let pivot = finite_or_zero::<F>(peak);
            if at < vec4s {
                peaks[at] = peak;
                pivots[at] = pivot;
            }
            if comptime!(shape.sums()) {
                exps[at] = exp::<F>(logs[at] - pivot);
            }
        }
        // Publishes the rest.
        sync_cube();
        let mut is_spoilt = false;
        #[unroll]
        for to in 0..size {
            is_spoilt = is_spoilt || spoils::<F>(peaks[comptime!(to / 4)][comptime!(to % 4)]);
        }
        Transition::<F> { logs, exps, peaks, pivots, is_spoilt, shape }
    }

    /// The real product of a row's exponentials with the transition's.
    pub fn real_sums(&self, exps: &Vec4s<F>) -> Vec4s<F> {
        let (size, vec4s) = (comptime!(self.shape.size), comptime!(self.shape.vec4s()));
        let mut sums = zeros::<F>(vec4s);
        #[unroll]
        for from in 0..size {
            let left = Vec4::<F>::new(entry::<F>(exps, from));
            #[unroll]
            for vec4 in 0..vec4s {
                sums[vec4] = fma(left, self.exps[from * vec4s + vec4], sums[vec4]);
            }
        }
        sums
    }

    /// Finds each entry's largest term, or zero if that is not finite, and the sum of `exp(term − largest)`.
    pub fn sum_exactly(&self, row: &Array<F>, pivots: &mut Vec4s<F>, sums: &mut Vec4s<F>) {
        let (size, vec4s) = (comptime!(self.shape.size), comptime!(self.shape.vec4s()));
        #[unroll]
        for vec4 in 0..vec4s {
            pivots[vec4] = Vec4::<F>::new(neg_inf::<F>());
            sums[vec4] = Vec4::<F>::new(F::new(0.0));
        }
        #[unroll(comptime!(self.shape.unrolls()))]
        for from in 0..size {
            #[unroll]
            for vec4 in 0..vec4s {
                pivots[vec4] = max(pivots[vec4], self.terms(row, from, vec4));
            }
        }
        #[unroll]
        for vec4 in 0..vec4s {
            pivots[vec4] = finite_or_zero::<F>(pivots[vec4]);
        }
        #[unroll(comptime!(self.shape.unrolls()))]
        for from in 0..size {
            #[unroll]
            for vec4 in 0..vec4s {
                sums[vec4] += exp_weight::<F>(self.terms(row, from, vec4) - pivots[vec4]);
            }
        }
    }

    /// A vec4 of the terms that come `from` one entry of a row.
    pub fn terms(&self, row: &Array<F>, from: usize, vec4: usize) -> Vec4<F> {
        Vec4::<F>::new(row[from]) + self.logs[from * comptime!(self.shape.vec4s()) + vec4]
    }
}

/// A copy of a row, which a loop may index without moving the row itself out of the registers.
#[cube]
pub fn entries<F: Float>(row: &Vec4s<F>, #[comptime] size: usize) -> Array<F> {
    let mut copy = Array::<F>::new(size);
    #[unroll]
    for state in 0..size {
        copy[state] = entry::<F>(row, state);
    }
    copy
}
