//! In the tiled fold, unit `r` is the row owner of row `r` of the panel: it holds the row's
//! exponent and takes every decision about its scale.

use super::panel::{BIAS, OUT};
use super::{Columns, TiledShape};
use crate::kernels::common::cancellation::{BIT, level, loss, target_level};
use crate::kernels::common::prelude::*;
use crate::kernels::common::swings::Swing;

/// The largest size whose rows are listed one by one when they swing. At size 100 the code for that takes CUDA
/// 13's compiler from 168 registers to 188, which leaves room for two cubes on a multiprocessor and not three.
const LISTED_SIZE: usize = 64;

#[derive(CubeType)]
pub struct RowOwner {
    /// The row is worth its entries times `2^exponent`.
    pub exponent: Exponent,
    /// The row is zero, NaN or infinite, and no rescaling will change that.
    pub dead: bool,
    /// The row went into its last step with a faint entry.
    pub faint: bool,
    /// It was then shifted, to do that step again. Lowering may flush a faint entry, and raising
    /// magnifies what aligning flushed.
    at_risk: bool,
    #[cube(comptime)]
    pub size: usize,
    #[cube(comptime)]
    pub shape: TiledShape,
}

#[cube]
impl RowOwner {
    pub fn new(#[comptime] size: usize, #[comptime] shape: TiledShape) -> RowOwner {
        RowOwner {
            exponent: exponents::zero(),
            dead: false,
            faint: false,
            at_risk: false,
            size,
            shape,
        }
    }

    /// Where a column group's report of the row is.
    fn at(&self, k: usize) -> usize {
        k * comptime!(self.shape.height()) + near(UNIT_POS as usize)
    }

    /// Combines what each column group reported of the row, by sum or by maximum.
    pub fn gather<F: Float>(&self, reports: &SharedMemory<F>, #[comptime] sum: bool) -> F {
        let mut total = reports[self.at(0usize)];
        #[unroll]
        for group in 1..comptime!(self.shape.column_groups) {
            if comptime!(sum) {
                total += reports[self.at(group)];
            } else {
                total = max(total, reports[self.at(group)]);
            }
        }
        total
    }

    /// The 1-norm of the row as it went into its last step.
    fn before<F: Float, K: Size>(&self, panel: &Columns<F, K>) -> F {
        let mut norm = F::new(0.0);
        for vec4 in 0..comptime!(self.size.div_ceil(4)) {
            #[unroll]
            for lane in 0..4usize {
                norm += F::abs(panel.entry(UNIT_POS as usize, vec4 * 4 + lane));
            }
        }
        norm
    }

    /// Takes in whether the row was `noted` as faint before this `attempt` at a step, which gave it
    /// this 1-norm. Returns whether the row is lost for having been shifted.
    pub fn review<F: Float>(&mut self, noted: bool, attempt: u32, norm: F) -> bool {
        self.faint = noted || (attempt > 0 && self.faint);
        self.at_risk = attempt > 0 && self.at_risk;
        self.at_risk && is_finite::<F>(norm)
    }

    /// The gauge of `2^exponent` that [`checks`](super::checks) describes, if the row is `watched`.
    pub fn gauge<F: Float>(&self, exponent: i32, watched: bool) -> F {
        let size = power::<F>(representable::<F>(exponent));
        select(watched, select(self.faint, -size, size), F::new(0.0))
    }

    /// The loss of a join whose result has this level. The row went into it on target unless it had
    /// been `moved`, and the largest entry in each of the factor's rows is at least a half.
    pub fn loss<F: Float, K: Size>(&self, panel: &Columns<F, K>, result: i32, moved: bool) -> i32 {
        let target = target_level::<F>();
        let mut terms = comptime!(target - BIT / 2).runtime();
        if moved {
            terms = level::<F>(self.before::<F, K>(panel)) - BIT;
        }
        // A word's zero rows may have an exponent far below the others', and so seem to give terms.
        let hollow = result < 0 && terms < comptime!(target - NEAR * BIT / 2);
        select(hollow, 0i32, loss::<F>(terms, result))
    }

    /// The row's swing. In registers it would cost the largest tiles a cube on each multiprocessor, so it lies
    /// in the two `shifts` that only biases and emitted states use until the fold ends.
    fn swing(&self, shifts: &SharedMemory<i32>) -> Swing {
        Swing::unpacked(shifts[self.at(BIAS.runtime())], shifts[self.at(OUT.runtime())])
    }

    /// Reports the swing of this `row` of a chain's fold from some step.
    pub fn report_swing(
        &self,
        shifts: &SharedMemory<i32>,
        row: usize,
        chain_start: (usize, usize),
        alarm: &mut Alarm,
    ) {
        let size = comptime!(self.size);
        let swing = self.swing(shifts);
        if comptime!(size <= LISTED_SIZE) {
            swing.report(row, chain_start, alarm);
        } else if swing.is_too_wide(alarm) {
            alarm.marks.enlist_all();
        }
    }

    pub fn keep_swing(&self, swing: &Swing, shifts: &mut SharedMemory<i32>) {
        let (heights, rises) = swing.packed();
        shifts[self.at(BIAS.runtime())] = heights;
        shifts[self.at(OUT.runtime())] = rises;
    }

    /// Adds a step to the swing, after which the row has this `exponent`. The `step` says whether it was the
    /// fold's first, whether it was done again, and whether its factor is stored.
    pub fn add_rise<F: Float>(
        &self,
        exponent: Exponent,
        step: (bool, bool, bool),
        shifts: &mut SharedMemory<i32>,
    ) {
        let (is_first, retried, stored) = step;
        let (target, bias) = (target_exponent::<F>(), bias::<F>());
        let rise = exponent[1] - self.exponent[1] + select(is_first, target, 0i32);
        let mut swing = self.swing(shifts);
        // A step that left the range rose or fell by more than any limit.
        swing.add(select(retried, bias, rise), stored);
        self.keep_swing(&swing, shifts);
    }

    /// The shift to retry a step with, if the 1-norm `after` it is out of range, or else 0.
    pub fn retry<F: Float, K: Size>(&mut self, panel: &Columns<F, K>, after: F, tries: u32) -> i32 {
        let mut shift = 0i32;
        if !in_range::<F>(after) && !self.dead {
            let before = self.before::<F, K>(panel);
            self.dead = !alive::<F>(before);
            shift = retry_shift::<F>(before, after, tries);
            self.exponent = exponents::offset(self.exponent, -shift);
            self.at_risk = self.at_risk || (self.faint && tries == 0 && shift != 0);
        }
        shift
    }

    /// The exponent of the row's largest term with `factor`, which its entries are to be aligned
    /// to. A staged fold has the factor's row exponents in `scales`, and slices have that of each tile's largest term.
    pub fn align_exponents<F: Float, K: Size, S: Float, N: Size>(
        &mut self,
        panel: &Columns<F, K>,
        scales: &SharedMemory<Exponent>,
        source: &Source<S, N>,
        factor: &Factor,
    ) -> Exponent {
        let mut max_exp = exponents::empty();
        for vec4 in 0..comptime!(self.size.div_ceil(4)) {
            if comptime!(self.shape.slices > 1) {
                max_exp = exponents::larger(max_exp, scales[vec4]);
            } else {
                #[unroll]
                for lane in 0..4usize {
                    let row = min(vec4 * 4 + lane, comptime!(self.size - 1));
                    let scale = if comptime!(self.shape.staged) {
                        scales[row]
                    } else {
                        source.exponent(factor, row)
                    };
                    max_exp = raise_max::<F>(
                        max_exp,
                        panel.entry(UNIT_POS as usize, vec4 * 4 + lane),
                        scale,
                    );
                }
            }
        }
        self.exponent = aligned_exponent::<F>(self.exponent, max_exp);
        max_exp
    }
}

/// This unit's part of a factor's row exponents, on their way to shared memory.
#[derive(CubeType)]
pub struct ExponentPrefetch {
    pub first: Exponent,
    mine: Array<Exponent>,
    #[cube(comptime)]
    size: usize,
    #[cube(comptime)]
    units: usize,
}

#[cube]
impl ExponentPrefetch {
    pub fn new(#[comptime] size: usize, #[comptime] units: usize) -> ExponentPrefetch {
        let first = exponents::zero();
        ExponentPrefetch { first, mine: Array::new(comptime!(size.div_ceil(units))), size, units }
    }

    /// Reads them for a factor.
    pub fn fetch<S: Float, N: Size>(&mut self, source: &Source<S, N>, factor: &Factor) {
        let (size, units) = (comptime!(self.size), comptime!(self.units));
        self.first = source.exponent(factor, 0usize);
        #[unroll]
        for n in 0..comptime!(self.size.div_ceil(self.units)) {
            self.mine[n] = source.exponent(factor, min(n * units + UNIT_POS as usize, size - 1));
        }
    }

    /// Writes them to `scales`. Returns whether any differs from the first, and whether any is far
    /// from it.
    pub fn store_shared(&self, scales: &mut SharedMemory<Exponent>) -> (bool, bool) {
        let (size, units) = (comptime!(self.size), comptime!(self.units));
        let mut unequal = false;
        let mut far_apart = exponents::is_empty(self.first);
        #[unroll]
        for n in 0..comptime!(self.size.div_ceil(self.units)) {
            let row = n * units + UNIT_POS as usize;
            if row < size {
                scales[row] = self.mine[n];
            }
            unequal = unequal || exponents::differ(self.mine[n], self.first);
            far_apart = far_apart || !is_near(self.mine[n], self.first);
        }
        (unequal, far_apart)
    }
}
