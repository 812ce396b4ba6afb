//! Logarithms that each have an offset of their own. The offset is a whole number, and the rest is
//! within a half of zero, unless the number is not finite or is too large for an offset. Only
//! differences between nearby numbers are ever rounded, so an entry loses nothing by lying far behind
//! another.

use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers::{
    exp, is_nan, is_possible, log, neg_inf, plus_offset, to_offset, whole_part,
};

/// `x + offset` in that form.
#[cube]
pub fn recentred<W: Float>(x: W, offset: Exponent) -> (W, Exponent) {
    let whole = whole_part::<W>(x);
    (x - whole, exponents::add(offset, to_offset::<W>(whole)))
}

/// The true value.
#[cube]
pub fn plain<W: Float>(rest: W, offset: Exponent) -> W {
    plus_offset::<W>(Vec4::<W>::new(rest), offset)[0]
}

/// An entry of a factor. Off the diagonal of one that is not stored, nothing may ask for it.
#[cube]
pub fn entry<W: Float, S: Float>(
    source: &Source<S, Const<1>>,
    factor: &Factor,
    row: usize,
    column: usize,
) -> W {
    let mut value = W::new(0.0);
    if source.is_stored(factor) {
        value = source.entry::<W>(factor, row, column);
    } else {
        value = source.weight::<W>(factor, row, value);
    }
    value
}

/// The largest of some terms, which the others are measured against.
#[derive(CubeType)]
pub struct Pivot<W: Float> {
    pub rest: W,
    pub offset: Exponent,
    /// Its number among the terms. The lowest wins a tie.
    pub at: usize,
    pub has_nan: bool,
}

#[cube]
impl<W: Float> Pivot<W> {
    /// The pivot of no terms.
    pub fn new() -> Pivot<W> {
        Pivot::<W>::of(neg_inf::<W>(), exponents::zero(), 0usize)
    }

    pub fn of(rest: W, offset: Exponent, at: usize) -> Pivot<W> {
        Pivot::<W> { rest, offset, at, has_nan: false }
    }

    /// Whether the sum is anything but −∞.
    pub fn is_possible(&self) -> bool {
        is_possible::<W>(self.rest) || self.has_nan
    }

    /// How far a finite term lies above a finite pivot.
    fn lead(&self, rest: W, offset: Exponent) -> W {
        plain::<W>(rest - self.rest, exponents::add(offset, exponents::minus(self.offset)))
    }

    /// Takes term number `at` into account.
    pub fn meet(&mut self, rest: W, offset: Exponent, at: usize) {
        let leads = !is_possible::<W>(self.rest) || self.lead(rest, offset) > W::new(0.0);
        self.has_nan = self.has_nan || is_nan::<W>(rest);
        if is_possible::<W>(rest) && leads {
            self.rest = rest;
            self.offset = offset;
            self.at = at;
        }
    }

    /// What term number `at` counts for beside the pivot: `exp(term − pivot)`, or in max-plus 1 for
    /// the pivot alone. Over the sum of these, the mass, it is the term's softmax weight.
    pub fn weight(&self, rest: W, offset: Exponent, at: usize, #[comptime] max_plus: bool) -> W {
        if comptime!(max_plus) {
            W::cast_from(at == self.at)
        } else {
            let behind = min(self.lead(rest, offset), W::new(0.0));
            select(is_possible::<W>(rest), exp::<W>(Vec4::<W>::new(behind))[0], W::new(0.0))
        }
    }

    /// The mass to divide by, given the sum of the terms' weights: 1 for −∞, and NaN for NaN.
    pub fn mass(&self, weights: W) -> W {
        select(is_possible::<W>(self.rest), weights, W::new(1.0)) * nan_if::<W>(self.has_nan)
    }

    /// The semiring's sum of the terms, given their [`mass`](Self::mass).
    pub fn sum(&self, mass: W, #[comptime] max_plus: bool) -> (W, Exponent) {
        if comptime!(max_plus) {
            recentred::<W>(self.rest * mass, self.offset)
        } else {
            recentred::<W>(self.rest + log::<W>(Vec4::<W>::new(mass))[0], self.offset)
        }
    }
}
