//! A real row's *jump*: its product with a whole run's partial product, in place of the run's steps.

use super::real::{self, RunningSum};
use super::row::{Row, RowExpand, column};
use super::{Entries, get};
use crate::kernels::common::prelude::*;

/// Stands for an entry of a partial product that cancelled too far on its way. No mantissa is so large.
const SPOILED: f32 = 2.0;
/// What a jump in f64 may err by, as a share of its terms: 512 roundings, for a product of up to some thousands of factors.
const JUMP_ERROR: f32 = 1.0 / (1u64 << 44) as f32;
/// What the quotients of equal fractions may differ by in f64, where a device's division is not correctly rounded.
const DIVISION_ERROR: f32 = 1.0 / (1u64 << 50) as f32;

#[cube]
impl<W: Float> Row<W> {
    /// Marks a real row as one that no [`jump`](Self::jump) may use, if it is `spoiled`. It can then only
    /// be stored.
    pub fn spoil(&mut self, spoiled: bool) {
        self.own[0] = select(spoiled, W::new(SPOILED), self.own[0]);
    }

    /// Computes the real row times the matrix at `product_row`, plus the row at `intercept_row` if the
    /// `intercepts` have a buffer, and does not publish it. Returns whether the terms of one of this
    /// unit's entries cancel too far, or one of them comes from a spoiled row.
    pub fn jump(
        &mut self,
        products: &Entries<W>,
        product_row: usize,
        intercepts: &Entries<W>,
        intercept_row: usize,
    ) -> bool {
        let shape = comptime!(self.shape);
        let mut cancels = false;
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = column(nth, shape);
            if column < shape.size {
                let mut sum = RunningSum::<W>::new();
                for k in 0..shape.size {
                    let (entry, exponent) = get::<W>(products, product_row + k, column);
                    sum.add(self.values[k] * entry, exponents::add(self.exponents[k], exponent));
                    cancels =
                        cancels || (entry == W::new(SPOILED) && self.values[k] != W::new(0.0));
                }
                if intercepts.content == EXTENDED {
                    let (term, exponent) = get::<W>(intercepts, intercept_row, column);
                    sum.add(term, exponent);
                }
                cancels = cancels || sum.cancels(W::new(comptime!(shape.cancellation())));
                self.cancellations[nth] = sum.cancellation();
                let (value, exponent) = sum.finish();
                self.set(nth, value, exponent);
            }
        }
        cancels
    }

    /// Publishes the row after a jump, and keeps the ratios that the jump kept but for its rounding. An entry that grew
    /// by as much as an earlier one, or not at all, is made to do so exactly. Otherwise later jumps could multiply an
    /// error that the loop never makes.
    pub fn publish_held(&mut self) {
        let (shape, columns) = (comptime!(self.shape), comptime!(self.shape.columns()));
        let mut ends = Array::<W>::new(comptime!(2 * columns));
        let mut end_exponents = Array::<Exponent>::new(comptime!(2 * columns));
        // The entries before and after are put aside, and their quotients are published in their place.
        #[unroll]
        for nth in 0..columns {
            let column = min(column(nth, shape), comptime!(shape.size - 1));
            let (old, new) = (self.values[column], self.own[nth]);
            let (from, to) = (self.exponents[column], self.own_exponents[nth]);
            ends[2 * nth] = old;
            ends[2 * nth + 1] = new;
            end_exponents[2 * nth] = from;
            end_exponents[2 * nth + 1] = to;
            let lives = alive::<W>(old) && alive::<W>(new);
            self.own[nth] = select(lives, new / old, W::new(0.0));
            self.own_exponents[nth] = exponents::pick(
                lives,
                exponents::add(to, exponents::minus(from)),
                exponents::zero(),
            );
        }
        self.publish();
        #[unroll]
        for nth in 0..columns {
            let (own, scale) = (self.own[nth], self.own_exponents[nth]);
            let error = W::abs(own) * self.cancellations[nth] * W::new(JUMP_ERROR);
            let mut growth = own;
            if column(nth, shape) < shape.size {
                // The last candidate that fits is taken: the first entry's growth, or after that 1.
                for back in 0..comptime!(shape.size + 1) {
                    let k = comptime!(shape.size - 1) - min(back, comptime!(shape.size - 1));
                    let is_one = back == shape.size;
                    let gap = exponents::gap(
                        exponents::pick(is_one, exponents::zero(), self.exponents[k]),
                        scale,
                    );
                    let other = select(is_one, W::new(1.0), self.values[k])
                        * power::<W>(clamp(gap, -8i32, 8i32));
                    growth = select(W::abs(other - own) < error, other, growth);
                }
            }
            if W::abs(growth - own) > W::abs(own) * W::new(DIVISION_ERROR) {
                let exponent = exponents::add(end_exponents[2 * nth], scale);
                let (value, moved) = real::normalised::<W>(ends[2 * nth] * growth, exponent);
                self.set(nth, value, moved);
            } else {
                self.set(nth, ends[2 * nth + 1], end_exponents[2 * nth + 1]);
            }
        }
        self.publish();
    }
}
