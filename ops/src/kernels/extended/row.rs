//! One row of a state, in a cube, and its step through a factor.

use super::anchored::AnchoredSum;
use super::logs::{self, Pivot};
use super::real::{self, RunningSum};
use super::{Entries, ExtendedShape, get, put};
use crate::device::RELATIVE;
use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers::{is_possible, neg_inf};

/// Every unit reads the whole row from shared memory, and computes some columns of the next. Each of
/// the methods that changes the row has barriers, so the whole cube must call it.
#[derive(CubeType)]
pub struct Row<W: Float> {
    pub values: SharedMemory<W>,
    pub exponents: SharedMemory<Exponent>,
    /// This unit's columns: of the row, or of the next one until that is published.
    pub(super) own: Array<W>,
    pub(super) own_exponents: Array<Exponent>,
    /// The exponent that each of those had when it was last not zero.
    anchors: Array<i32>,
    /// The factor by which the terms of each cancelled in the last jump.
    pub(super) cancellations: Array<W>,
    /// Whether the row is part of a run's product.
    pub partial: bool,
    #[cube(comptime)]
    pub(super) shape: ExtendedShape,
}

/// The `nth` column of this unit, which may be past the row's end.
#[cube]
pub fn column(#[comptime] nth: usize, #[comptime] shape: ExtendedShape) -> usize {
    comptime!(nth * shape.units) + UNIT_POS as usize
}

/// The rows of a factor that have an entry in one `column`: all, or for a diagonal just one.
#[cube]
pub fn span<S: Float>(
    source: &Source<S, Const<1>>,
    factor: &Factor,
    column: usize,
) -> (usize, usize) {
    let (size, stored) = (comptime!(source.layout.size), source.is_stored(factor));
    (select(stored, 0usize, column), select(stored, size, column + 1))
}

#[cube]
impl<W: Float> Row<W> {
    pub fn new(#[comptime] shape: ExtendedShape) -> Row<W> {
        let mut anchors = Array::<i32>::new(comptime!(shape.columns()));
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            anchors[nth] = 0i32;
        }
        Row::<W> {
            values: SharedMemory::<W>::new(shape.size),
            exponents: SharedMemory::<Exponent>::new(shape.size),
            own: Array::<W>::new(comptime!(shape.columns())),
            own_exponents: Array::<Exponent>::new(comptime!(shape.columns())),
            anchors,
            cancellations: Array::<W>::new(comptime!(shape.columns())),
            partial: false,
            shape,
        }
    }

    /// Becomes row `row` of the state at `base_row`. With no buffer, that is the identity's or zero.
    pub fn load(&mut self, states: &Entries<W>, base_row: usize, row: usize) {
        let shape = comptime!(self.shape);
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = min(column(nth, shape), comptime!(shape.size - 1));
            let one = states.content == IDENTITY && column == row;
            if states.content == EXTENDED {
                let (value, exponent) = get::<W>(states, base_row + row, column);
                self.set(nth, value, exponent);
            } else if comptime!(shape.is_real()) {
                let (value, exponent) = real::normalised::<W>(W::cast_from(one), exponents::zero());
                self.set(nth, value, exponent);
            } else {
                self.set(nth, select(one, W::new(0.0), neg_inf::<W>()), exponents::zero());
            }
        }
        self.publish();
    }

    pub(super) fn set(&mut self, #[comptime] nth: usize, value: W, exponent: Exponent) {
        self.own[nth] = value;
        self.own_exponents[nth] = exponent;
        let anchor = self.anchors[nth];
        self.anchors[nth] =
            select(exponents::is_empty(exponent), anchor, exponents::narrow(exponent));
    }

    /// Makes the units' own columns the row.
    pub fn publish(&mut self) {
        let shape = comptime!(self.shape);
        // Ends every read of the old row.
        sync_cube();
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = column(nth, shape);
            if column < shape.size {
                self.values[column] = self.own[nth];
                self.exponents[column] = self.own_exponents[nth];
            }
        }
        // Publishes the new one.
        sync_cube();
    }

    /// Writes the row to row number `row` of some states, which are extended, plain or relative.
    pub fn store<O: Float>(&self, states: &mut Entries<O>, row: usize) {
        let (shape, wide, narrow) = (comptime!(self.shape), W::type_size(), O::type_size());
        let base = self.base(states.content);
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let (column, value) = (column(nth, shape), self.own[nth]);
            let exponent = self.own_exponents[nth];
            if column < shape.size {
                if states.content != EXTENDED {
                    if comptime!(shape.is_real()) {
                        states.write_one::<W>(row, column, real::plain::<W>(value, exponent));
                    } else {
                        let offset = exponents::add(exponent, exponents::minus(base));
                        states.write_one::<W>(row, column, logs::plain::<W>(value, offset));
                    }
                } else if comptime!(shape.is_real() && narrow < wide) {
                    // Rounding may carry a mantissa up to 1.
                    let rounded = W::cast_from(O::cast_from(value));
                    let (mantissa, moved) = real::normalised::<W>(rounded, exponent);
                    put::<O>(states, row, column, O::cast_from(mantissa), moved);
                } else {
                    put::<O>(states, row, column, O::cast_from(value), exponent);
                }
            }
        }
    }

    /// What a row of logarithms leaves out of states with this `content`: for relative ones, the largest
    /// offset of a possible entry.
    fn base(&self, content: u32) -> Exponent {
        let (shape, mut top) = (comptime!(self.shape), exponents::empty());
        if comptime!(!shape.is_real()) {
            if content == RELATIVE {
                for k in 0..shape.size {
                    let larger = exponents::larger(top, self.exponents[k]);
                    top = exponents::pick(is_possible::<W>(self.values[k]), larger, top);
                }
            }
        }
        exponents::or_zero(top)
    }

    /// The largest exponent among this unit's entries of a real row.
    pub fn height(&self) -> i32 {
        let mut height = exponents::narrow(self.own_exponents[0]);
        #[unroll]
        for nth in 1..comptime!(self.shape.columns()) {
            height = max(height, exponents::narrow(self.own_exponents[nth]));
        }
        height
    }

    /// Multiplies by the factor of a step, and adds row `row` of that step's bias. Returns whether the
    /// terms of one of this unit's real entries cancel too far.
    pub fn step<S: Float, B: Float>(
        &mut self,
        source: &Source<S, Const<1>>,
        biases: &Optional<BiasArray<B>>,
        factor: &Factor,
        at: (usize, usize, usize),
    ) -> bool {
        let shape = comptime!(self.shape);
        let mut cancels = false;
        let poison = nan_if::<W>(factor.bad());
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = column(nth, shape);
            if column < shape.size {
                if comptime!(shape.is_real()) {
                    let mut sum = RunningSum::<W>::new();
                    let exact = self.sum_column::<S>(&mut sum, source, factor, nth);
                    #[comptime]
                    if let Optional::Some(biases) = biases {
                        let bias = biases.entry::<W>(at, factor.code, column);
                        let (term, exponent) = real::moderate::<W, B>(bias);
                        sum.add(term, exponents::add(exponent, biases.scale(at, column)));
                    }
                    sum.add(poison - W::new(1.0), exponents::zero());
                    cancels =
                        cancels || (!exact && sum.cancels(W::new(comptime!(shape.cancellation()))));
                    let (value, exponent) = sum.finish();
                    self.set(nth, value, exponent);
                } else {
                    let pivot = self.pivot::<S>(source, factor, column);
                    let mass = self.mass::<S>(&pivot, source, factor, column) * poison;
                    let (value, offset) = pivot.sum(mass, comptime!(shape.is_max_plus()));
                    self.set(nth, value, offset);
                }
            }
        }
        self.publish();
        cancels
    }

    /// Gives an empty `sum` the terms of this unit's `nth` column of the real row times a factor. Returns whether
    /// the sum is known to be exact. Whole numbers often cancel exactly, which costs no accuracy.
    ///
    /// In a run's product, every entry that is [short](real::is_short) is exact: a sum that may have been rounded is
    /// blurred, or if it is zero, counts as having cancelled.
    fn sum_column<S: Float>(
        &self,
        sum: &mut RunningSum<W>,
        source: &Source<S, Const<1>>,
        factor: &Factor,
        #[comptime] nth: usize,
    ) -> bool {
        let column = column(nth, comptime!(self.shape));
        let mut exact = false;
        if comptime!(self.shape.widened && !source.layout.scaled) {
            let mut anchored = AnchoredSum::<W>::new(self.anchors[nth]);
            let (first, end) = span::<S>(source, factor, column);
            for k in first..end {
                let entry = source.entry::<W>(factor, k, column);
                let term = anchored.term(self.values[k], self.exponents[k], entry);
                anchored.add(term);
            }
            if anchored.holds() {
                anchored.hand_on(sum);
                if self.partial && anchored.looks_exact() {
                    exact = true;
                    for k in first..end {
                        let (mantissa, entry) =
                            (self.values[k], source.entry::<W>(factor, k, column));
                        let term = anchored.term(mantissa, self.exponents[k], entry);
                        let is_exact = entry == W::new(0.0) || real::is_short::<W>(mantissa);
                        exact = exact && is_exact && anchored.keeps(term);
                    }
                }
            } else {
                self.add_terms::<S>(sum, source, factor, column);
            }
            if self.partial && !exact {
                sum.blur();
            }
        } else {
            self.add_terms::<S>(sum, source, factor, column);
        }
        exact
    }

    /// Adds the terms of one column, whatever their exponents.
    fn add_terms<S: Float>(
        &self,
        sum: &mut RunningSum<W>,
        source: &Source<S, Const<1>>,
        factor: &Factor,
        column: usize,
    ) {
        let (first, end) = span::<S>(source, factor, column);
        for k in first..end {
            let (entry, own) = real::moderate::<W, S>(source.entry::<W>(factor, k, column));
            let scale = exponents::add(own, exponents::or_zero(source.exponent(factor, k)));
            sum.add(self.values[k] * entry, exponents::add(self.exponents[k], scale));
        }
    }

    /// Term `k` of one column of the row of logarithms times a factor, less the offset of entry `k`.
    pub fn term<S: Float>(
        &self,
        source: &Source<S, Const<1>>,
        factor: &Factor,
        k: usize,
        column: usize,
    ) -> W {
        self.values[k] + logs::entry::<W, S>(source, factor, k, column)
    }

    /// The largest of that column's terms.
    pub fn pivot<S: Float>(
        &self,
        source: &Source<S, Const<1>>,
        factor: &Factor,
        column: usize,
    ) -> Pivot<W> {
        let (first, end) = span::<S>(source, factor, column);
        let mut pivot = Pivot::<W>::new();
        for k in first..end {
            pivot.meet(self.term::<S>(source, factor, k, column), self.exponents[k], k);
        }
        pivot
    }

    /// The mass of that column's terms, given their `pivot`.
    pub fn mass<S: Float>(
        &self,
        pivot: &Pivot<W>,
        source: &Source<S, Const<1>>,
        factor: &Factor,
        column: usize,
    ) -> W {
        if comptime!(self.shape.is_max_plus()) {
            pivot.mass(W::new(1.0))
        } else {
            let (first, end) = span::<S>(source, factor, column);
            let mut weights = W::new(0.0);
            for k in first..end {
                let term = self.term::<S>(source, factor, k, column);
                weights += pivot.weight(term, self.exponents[k], k, false);
            }
            pivot.mass(weights)
        }
    }
}
