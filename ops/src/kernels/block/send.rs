//! The block scan's join: it sends one row through one affine map, all in shared memory.

use super::SharedRows;
use super::level_scores::LevelScores;
use crate::kernels::common::cancellation::*;
use crate::kernels::common::excuses::{excusing, fades, least_turned_term, renews};
use crate::kernels::common::prelude::*;

/// The exponent of a zero row among small ones: no gap between two others makes up for it.
const NOWHERE: i32 = -(1 << 30);
/// The sum of four terms and a bias is under this power of two of the target.
const HEADROOM: i32 = 4;

/// A row times a matrix, plus a bias. All are single vec4s, normalised, so the product need not be
/// guarded and done again. The matrix is of a few hundred factors, so its exponents are small.
#[derive(CubeType)]
pub struct Sent<F: Float> {
    row: Vec4<F>,
    /// The row, with the matrix's exponents moved into it.
    aligned: Array<F>,
    matrix: Vec4s<F>,
    bias: Vec4<F>,
    /// The powers of two that bring the row and the bias to the sum's scale.
    lift: i32,
    bias_scale: F,
    /// Whether a bias [`renews()`] the state, and every row of the matrix [`fades()`].
    fading: bool,
    pub sum: Vec4s<F>,
    pub exponent: Exponent,
    #[cube(comptime)]
    size: usize,
    #[cube(comptime)]
    ever_biased: bool,
}

/// The 1-norm of a row of `size` entries.
#[cube]
fn norm<F: Float>(row: Vec4<F>, #[comptime] size: usize) -> F {
    let mut sum = F::abs(row[0]);
    #[unroll]
    for k in 1..size {
        sum += F::abs(row[k]);
    }
    sum
}

#[cube]
impl<F: Float> Sent<F> {
    /// Row `from` times the matrix at `through`, plus the row after that if `biased`.
    pub fn new(
        maps: &SharedRows<F>,
        from: usize,
        through: usize,
        biased: bool,
        #[comptime] ever_biased: bool,
    ) -> Sent<F> {
        let (size, target) = (comptime!(maps.size), target_exponent::<F>());
        let (row, own, through) = (maps.vec4s[from], maps.exponents[from], near(through));
        let mut exponents = Array::<i32>::new(size);
        let mut largest = NOWHERE.runtime();
        let mut fading = biased;
        #[unroll]
        for k in 0..size {
            let exponent = maps.exponents[through + k];
            exponents[k] = select(exponents::is_empty(exponent), NOWHERE, exponent[1]);
            fading = fading && fades(exponent);
            let term = magnitude::<F>(row[k]) + exponents[k];
            largest = max(largest, select(row[k] != F::new(0.0), term, NOWHERE));
        }
        let any = largest > NOWHERE / 2;
        let mut max_exp = exponents::pick(any, exponents::offset(own, largest), exponents::empty());
        let mut sum = zeros::<F>(1usize);
        let mut bias = Vec4::<F>::new(F::new(0.0));
        let mut bias_scale = F::new(0.0);
        if ever_biased {
            if biased {
                let exponent = maps.exponents[through + size];
                fading = fading && renews(exponent, max_exp);
                max_exp = exponents::larger(max_exp, exponent);
                let shift = exponents::gap(exponent, max_exp) + target;
                bias_scale = shifted::<F>(F::new(1.0), shift, 2usize);
                bias = maps.vec4s[through + size];
                sum[0] = bias * Vec4::<F>::new(bias_scale);
            }
        }
        let lift = exponents::gap(own, max_exp) + target;
        let mut aligned = Array::<F>::new(size);
        let mut matrix = Vec4s::<F>::new(size);
        #[unroll]
        for k in 0..size {
            aligned[k] = shifted::<F>(row[k], exponents[k] + lift, 2usize);
            matrix[k] = maps.vec4s[through + k];
            sum[0] = fma(Vec4::<F>::new(aligned[k]), matrix[k], sum[0]);
        }
        let exponent = exponents::offset(exponents::or_zero(max_exp), comptime!(-target));
        Sent::<F> {
            row,
            aligned,
            matrix,
            bias,
            lift,
            bias_scale,
            fading,
            sum,
            exponent,
            size,
            ever_biased,
        }
    }

    /// The magnitude of a column's largest term, besides the bias.
    fn term(&self, #[comptime] column: usize) -> F {
        let mut term = F::new(0.0);
        #[unroll]
        for k in 0..comptime!(self.size) {
            term = max(term, F::abs(self.aligned[k] * self.matrix[k][column]));
        }
        term
    }

    /// Whether an entry of the sum is too small to be stored normalised, or is zero because its
    /// terms were.
    pub fn is_lost(&self) -> bool {
        let (size, target, sum) = (comptime!(self.size), target_exponent::<F>(), self.sum[0]);
        let mut dense = true;
        #[unroll]
        for column in 0..size {
            dense = dense && F::abs(sum[column]) >= F::new(1.0);
        }
        let mut lost = false;
        if !dense {
            let (zero, least) = (F::new(0.0), comptime!(HEADROOM - 1 - target));
            #[unroll]
            for column in 0..size {
                let mut has_terms = self.bias[column] != zero;
                #[unroll]
                for k in 0..size {
                    has_terms =
                        has_terms || (self.row[k] != zero && self.matrix[k][column] != zero);
                }
                let term = self.term(column) + F::abs(self.bias[column]) * self.bias_scale;
                let entry = select(sum[column] == zero, term, sum[column]);
                lost = lost || (has_terms && magnitude::<F>(entry) < least);
            }
            lost = lost && is_finite::<F>(norm::<F>(sum, size));
        }
        lost
    }

    /// The loss of the whole row. The largest entry in each of the matrix's rows is at least a half.
    pub fn row_loss(&self) -> i32 {
        let size = comptime!(self.size);
        let mut terms = F::abs(self.aligned[0]);
        #[unroll]
        for k in 1..size {
            terms += F::abs(self.aligned[k]);
        }
        let (terms, result) = (level::<F>(terms) - BIT, level::<F>(norm::<F>(self.sum[0], size)));
        let mut old = NOTHING.runtime();
        if comptime!(self.ever_biased) {
            if self.bias_scale != F::new(0.0) {
                old = level::<F>(norm::<F>(self.row, size)) + rise(self.lift);
            }
        }
        excused_loss::<F>(terms, excusing(self.fading, terms, result), old)
    }

    /// The [`least_turned_term()`] of the row times the matrix.
    fn turned(&self) -> F {
        let size = comptime!(self.size);
        let mut entries = Array::<F>::new(size * size);
        #[unroll]
        for at in 0..size * size {
            entries[at] = self.matrix[at / size][comptime!(at % size)];
        }
        least_turned_term::<F>(&self.aligned, &entries, 0usize, 1usize, size)
    }

    /// Adds the loss of each column to the cells from 1 on, and returns the largest. With no bias a
    /// row's scale means nothing, so the old row is taken to have grown as much as the new one.
    pub fn score_columns(&self, scores: &mut LevelScores, tree_level: usize) -> i32 {
        let (size, sum) = (comptime!(self.size), self.sum[0]);
        let growth = level::<F>(norm::<F>(sum, size)) - level::<F>(norm::<F>(self.row, size));
        let old_rise = select(self.bias_scale == F::new(0.0), growth, rise(self.lift));
        let turned = self.turned();
        let mut largest = 0i32;
        #[unroll]
        for column in 0..size {
            let is_turned = comptime!(!self.ever_biased) && self.term(column) > turned;
            let term = level::<F>(self.term(column));
            let result = excusing(self.fading || is_turned, term, level::<F>(sum[column]));
            let loss = excused_loss::<F>(term, result, level::<F>(self.row[column]) + old_rise);
            scores.add(tree_level, comptime!(1 + column).runtime(), loss);
            largest = max(largest, loss);
        }
        largest
    }
}
