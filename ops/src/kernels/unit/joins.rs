//! Measures the [`cancellation`] in the joins of one unit's rows.

use super::{UnitRows, UnitShape};
use crate::kernels::common::alarm::column_tally;
use crate::kernels::common::cancellation::*;
use crate::kernels::common::excuses::{excusing, fades, least_turned_term, renews, tempering};
use crate::kernels::common::prelude::*;

/// The rows on their way into a step. Levels are all taken at the scale of the aligned rows.
#[derive(CubeType)]
pub struct Join<F: Float> {
    old: UnitRows<F>,
    /// With the factor's exponents moved into them.
    aligned: UnitRows<F>,
    /// Whether every row of the factor [`fades()`], and the bias [`renews()`] the state.
    fading: bool,
    /// Whether a bias is added before the step's result is measured.
    #[cube(comptime)]
    adding: bool,
    #[cube(comptime)]
    shape: UnitShape,
}

#[cube]
impl<F: Float> Join<F> {
    pub fn new(#[comptime] shape: UnitShape, #[comptime] adding: bool) -> Join<F> {
        let (old, aligned) = (UnitRows::<F>::new(0usize, shape), UnitRows::<F>::new(0usize, shape));
        Join::<F> { old, aligned, fading: false, adding, shape }
    }

    /// Aligns `rows` to the exponents from `scales[at]` on.
    pub fn align(
        &mut self,
        rows: &mut UnitRows<F>,
        scales: &Array<Exponent>,
        #[comptime] at: usize,
    ) {
        self.old.copy(rows);
        rows.align_exponents(scales, at);
        self.aligned.copy(rows);
        self.fading = comptime!(self.adding).runtime();
        #[unroll]
        for k in 0..comptime!(if self.adding { self.shape.size } else { 0 }) {
            self.fading = self.fading && fades(scales[at + k]);
        }
    }

    /// Takes note of the bias whose rows have the exponents from `scales[at]` on.
    pub fn meet(&mut self, scales: &Array<Exponent>, #[comptime] at: usize) {
        let target = target_exponent::<F>();
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            let terms = exponents::offset(self.aligned.exponent(i), target.runtime());
            self.fading = self.fading && renews(scales[at + i], terms);
        }
    }

    /// What to add to the levels of row `i` of the `new` rows, and of the old ones. With no bias a
    /// row's scale means nothing, so the old row is taken to have grown as much as the new one.
    fn rises(&self, new: &UnitRows<F>, #[comptime] i: usize) -> (i32, i32) {
        if comptime!(self.adding) {
            let scale = self.aligned.exponent(i);
            let old = exponents::gap(self.old.exponent(i), scale);
            (rise(exponents::gap(new.exponent(i), scale)), rise(old))
        } else {
            let both = (new.drift[i] - self.aligned.drift[i]) * BIT;
            (both, both)
        }
    }

    /// The term that row `i`'s last entry gives, if the factor at `factors[at]` only carries that entry over.
    ///
    /// The last column is then a running sum, as a rigid motion's translation is. It passes through zero now and
    /// then, and keeps the error that it had, in the plain loop as here.
    fn carried(&self, factors: &Array<F>, #[comptime] at: usize, #[comptime] i: usize) -> F {
        let size = comptime!(self.shape.size);
        let last_row = comptime!(at + (size - 1) * size);
        let mut others = F::new(0.0);
        #[unroll]
        for column in 0..size - 1 {
            others = max(others, F::abs(factors[last_row + column]));
        }
        let carries = others == F::new(0.0) && factors[last_row + size - 1] == F::new(0.5);
        select(carries, self.aligned.entries[i * size + size - 1] * F::new(0.5), F::new(0.0))
    }

    /// The loss of row `i` in the step by that factor, the largest entry in each of whose rows is at least a half.
    pub fn row_loss(
        &self,
        new: &UnitRows<F>,
        factors: &Array<F>,
        #[comptime] at: usize,
        #[comptime] i: usize,
    ) -> i32 {
        let (rise, old_rise) = self.rises(new, i);
        let (terms, result) =
            (level::<F>(self.aligned.norm(i)) - BIT, level::<F>(new.norm(i)) + rise);
        if comptime!(self.adding) {
            let result = excusing(self.fading, terms, result);
            excused_loss::<F>(terms, result, level::<F>(self.old.norm(i)) + old_rise)
        } else {
            loss::<F>(terms, max(result, level::<F>(self.carried(factors, at, i))))
        }
    }

    /// The [`least_turned_term()`] of the step by the factor at `factors[at]`.
    fn turned(&self, factors: &Array<F>, #[comptime] at: usize) -> F {
        let shape = comptime!(self.shape);
        least_turned_term::<F>(&self.aligned.entries, factors, at, shape.rows, shape.size)
    }

    /// The level of the mean entry in the largest of the `new` rows.
    fn mean_level(&self, new: &UnitRows<F>) -> i32 {
        let mut highest = NOTHING.runtime();
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            let (rise, _) = self.rises(new, i);
            highest = max(highest, level::<F>(new.norm(i)) + rise);
        }
        highest - comptime!(self.shape.size.next_power_of_two().ilog2() as i32 * BIT)
    }

    /// The levels of a column's largest term, its result and its old entry, over all the rows, in that step.
    pub fn column_levels(
        &self,
        new: &UnitRows<F>,
        factors: &Array<F>,
        #[comptime] at: usize,
        #[comptime] column: usize,
    ) -> (i32, i32, i32) {
        let size = comptime!(self.shape.size);
        let mut term = F::new(0.0);
        let mut result = NOTHING.runtime();
        let mut old = NOTHING.runtime();
        #[unroll]
        for k in 0..size {
            term =
                max(term, self.aligned.peak_of_column(k) * F::abs(factors[at + k * size + column]));
        }
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            let (rise, old_rise) = self.rises(new, i);
            result = max(result, level::<F>(new.entries[i * size + column]) + rise);
            old = max(old, level::<F>(self.old.entries[i * size + column]) + old_rise);
        }
        (level::<F>(term), excusing(self.fading, level::<F>(term), result), old)
    }
}

/// The scores of a unit's fold. It does nothing unless the steps are joins.
#[derive(CubeType)]
pub struct UnitScores {
    rows: Scores,
    columns: Scores,
    /// Whether the unit has only one row of its state.
    alone: bool,
    #[cube(comptime)]
    shape: UnitShape,
    #[cube(comptime)]
    layout: SourceLayout,
}

#[cube]
impl UnitScores {
    pub fn new(
        alone: bool,
        #[comptime] shape: UnitShape,
        #[comptime] layout: SourceLayout,
    ) -> UnitScores {
        let rows = Scores::new(shape.rows, 0i32);
        let columns = Scores::new(shape.size, comptime!(column_allowance(shape.size)));
        UnitScores { rows, columns, alone, shape, layout }
    }

    /// Takes in a `join` by the factor at `factors[at]`, which gave the `new` rows.
    pub fn add<F: Float>(
        &mut self,
        join: &Join<F>,
        new: &UnitRows<F>,
        factors: &Array<F>,
        #[comptime] at: usize,
        alarm: &Alarm,
    ) {
        if comptime!(self.layout.joins()) {
            #[unroll]
            for i in 0..comptime!(self.shape.rows) {
                self.rows.add_row(i, join.row_loss(new, factors, at, i), alarm);
            }
        }
        if comptime!(self.layout.joins_columns()) {
            let (turned, mean) = (level::<F>(join.turned(factors, at)), join.mean_level(new));
            // Different rows do not cancel in one column by chance.
            let by_chance = comptime!(!join.adding) && (self.alone || alarm.parallel != 0);
            #[unroll]
            for column in 0..comptime!(self.shape.size) {
                let (term, result, old) = join.column_levels(new, factors, at, column);
                let result = excusing(by_chance && term > turned, term, result);
                let result = tempering(alarm.parallel != 0, term, result, mean);
                self.columns.add_column::<F>(column, (term, result, old), alarm);
            }
        }
    }

    /// Reports on the rows from `first` on, of a state that has `rows`, once a fold has ended.
    pub fn report(
        &self,
        first: usize,
        #[comptime] rows: usize,
        chain_fold: (usize, usize),
        alarm: &mut Alarm,
    ) {
        let size = comptime!(self.shape.size);
        if comptime!(self.layout.joins()) {
            #[unroll]
            for i in 0..comptime!(self.shape.rows) {
                if first + i < rows {
                    self.rows.report(i, first + i, chain_fold, alarm);
                }
            }
        }
        if comptime!(self.layout.joins_columns()) {
            #[unroll]
            for column in 0..size {
                self.columns.report(column, column_tally(first, column, size), chain_fold, alarm);
            }
        }
    }
}
