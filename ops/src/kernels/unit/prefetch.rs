//! The factors of a few neighbouring steps, in one unit's registers. They are all read before the
//! first is used, to keep that many loads in flight.

use super::{Join, UnitRows, UnitScores, UnitShape};
use crate::kernels::common::prelude::*;

#[derive(CubeType)]
pub struct Prefetch<F: Float> {
    entries: Array<F>,
    exponents: Array<Exponent>,
    /// Whether each step's index or length was out of range.
    pub invalid: Array<bool>,
    /// Whether each step's factor is a stored matrix.
    stored: Array<bool>,
    #[cube(comptime)]
    shape: UnitShape,
    #[cube(comptime)]
    scaled: bool,
}

#[cube]
impl<F: Float> Prefetch<F> {
    /// Reads the `shape.depth` steps from `first` on. The step before `end` stands in for later ones.
    pub fn read<S: Float, N: Size>(
        source: &Source<S, N>,
        runs: &RunLayout,
        chain_origin: (usize, usize),
        first: usize,
        end: usize,
        #[comptime] shape: UnitShape,
    ) -> Prefetch<F> {
        let (chain, origin) = chain_origin;
        let (size, scaled) = (shape.size, comptime!(source.layout.scaled));
        let mut entries = Array::<F>::new(shape.depth * size * size);
        let mut exponents = Array::<Exponent>::new(shape.depth * size);
        let mut invalid = Array::<bool>::new(shape.depth);
        let mut stored = Array::<bool>::new(shape.depth);
        if comptime!(source.layout.packed) {
            let area = size * size;
            let (from, to) = (origin + first * area, origin + end * area);
            source.packed::<F>(from, to, &mut entries, shape.depth);
        }
        #[unroll]
        for nth in 0..shape.depth {
            let factor = source.locate(runs, chain, origin, min(first + nth, end - 1));
            invalid[nth] = factor.bad();
            stored[nth] = source.is_stored(&factor);
            if comptime!(!source.layout.packed) {
                source.whole::<F>(&factor, &mut entries, comptime!(nth * size * size));
            }
            if scaled {
                #[unroll]
                for row in 0..size {
                    exponents[nth * size + row] = source.exponent(&factor, row);
                }
            }
        }
        Prefetch::<F> { entries, exponents, invalid, stored, shape, scaled }
    }

    /// Starts `rows` from the first factor.
    pub fn start(&self, rows: &mut UnitRows<F>) {
        let mut exponents = Array::<Exponent>::new(comptime!(self.shape.size));
        #[unroll]
        for row in 0..comptime!(self.shape.size) {
            exponents[row] =
                if comptime!(self.scaled) { self.exponents[row] } else { Exponent::new(0i32) };
        }
        rows.restart(&self.entries, &exponents);
    }

    /// Multiplies `rows` by the `nth` of the factors.
    pub fn multiply(&self, rows: &mut UnitRows<F>, #[comptime] nth: usize) {
        let size = comptime!(self.shape.size);
        if comptime!(self.scaled) {
            rows.align_exponents(&self.exponents, comptime!(nth * size));
        }
        rows.step(&self.entries, comptime!(nth * size * size));
    }

    /// Does the same, and keeps in `join` what measuring it will need.
    pub fn join(&self, rows: &mut UnitRows<F>, #[comptime] nth: usize, join: &mut Join<F>) {
        let size = comptime!(self.shape.size);
        if comptime!(self.scaled) {
            join.align(rows, &self.exponents, comptime!(nth * size));
        }
        rows.step(&self.entries, comptime!(nth * size * size));
    }

    /// Adds the heights of `rows` to their `swings`, if they started as the identity and the `nth` of the
    /// factors was their last.
    pub fn watch(&self, rows: &UnitRows<F>, #[comptime] nth: usize, swings: &mut Swings) {
        let target = target_exponent::<F>();
        #[unroll]
        for i in 0..comptime!(rows.shape.rows) {
            swings.add(i, rows.drift[i] + target, self.stored[nth]);
        }
    }

    /// Adds that join, which gave `rows`, to the `scores`.
    pub fn score(
        &self,
        rows: &UnitRows<F>,
        #[comptime] nth: usize,
        join: &Join<F>,
        scores: &mut UnitScores,
        alarm: &Alarm,
    ) {
        let size = comptime!(self.shape.size);
        scores.add::<F>(join, rows, &self.entries, comptime!(nth * size * size), alarm);
    }
}
