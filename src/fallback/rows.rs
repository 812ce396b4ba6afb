//! Rows that carry their own exponents, and their products and sums.
//!
//! Autodiff sees only mantissas times exact constants, so a derivative is right whatever exponent a
//! zero row is given, as long as it stays in range. A zero row therefore keeps the exponent that it
//! would have if one zero on its way had been a one, which is the scale of its derivative.

use burn::tensor::backend::Backend;
use burn::tensor::{Bool, Int, Tensor};
use burn_chain_ops::exponent::EMPTY;
use burn_chain_ops::{Outputs, Semiring};

use super::exponent::{ExponentPair, FAR, magnitudes, sizes, zeros};
use super::state::{Arrangement, TensorRows};
use super::{ENTRIES, ROWS, SCRATCH, TERMS, Unshaped};
use crate::types::tensor::{halve, reach, shifted};

/// `values × 2^scale`. A finite row is zero, or its largest magnitude is in `[0.5, 1)`.
#[derive(Clone)]
pub struct RealRows<B: Backend> {
    values: Tensor<B, 5>,
    scale: ExponentPair<B>,
    zero: Tensor<B, 5, Bool>,
}

impl<B: Backend> RealRows<B> {
    /// The values of [settled](TensorRows::settled) rows, and their scales as stored exponents.
    pub fn stored(self) -> Unshaped<B> {
        let ExponentPair { high, low } = self.scale;
        let exponents = Some(Tensor::cat(vec![high.mask_fill(self.zero, EMPTY), low], ENTRIES));
        Outputs { exponents, ..Outputs::plain(self.values) }
    }

    fn scaled(values: Tensor<B, 5>, scale: ExponentPair<B>) -> Self {
        let rows = Self::of(values, Semiring::Real);
        Self { scale: rows.scale.plus(scale), ..rows }
    }

    /// Moves the exponent of each of `later`'s rows into the entry of `self` that multiplies it,
    /// less that of the largest term. Returns those entries, and the scale of the product's rows.
    fn aligned(&self, later: &Self) -> (Tensor<B, 5>, ExponentPair<B>) {
        let shape = self.values.dims();
        let later = later.arranged(Arrangement::Transposed);
        let (twos, zero) = magnitudes(sizes(self.values.clone()));
        // Terms with a zero in them have a say only if there are no others.
        let penalty = |zero| zeros(&twos).mask_fill(zero, -1);
        let rank = penalty(zero) + penalty(later.zero.clone().expand(shape));
        let base = ExponentPair::small(twos).plus(later.scale.clone()).largest(ENTRIES, rank);
        (shifted(self.values.clone(), later.above(base.clone())), self.scale.clone().plus(base))
    }

    /// The shifts that bring the rows to the scale `base`. A zero row that is out of range above it
    /// is shifted away instead: its derivative has overflowed, and ∞ × 0 would spoil the others.
    fn above(&self, base: ExponentPair<B>) -> Tensor<B, 5, Int> {
        let shifts = self.scale.clone().above(base);
        let beyond = shifts.clone().greater_elem(reach(self.values.dtype()));
        let zero = self.zero.clone().expand(shifts.shape());
        shifts.mask_fill(beyond.bool_and(zero), -FAR)
    }
}

impl<B: Backend> TensorRows for RealRows<B> {
    type Backend = B;

    fn of(values: Tensor<B, 5>, _: Semiring) -> Self {
        let (excess, zero) = magnitudes(halve(sizes(values.clone()), ENTRIES, 0, Tensor::max_pair));
        Self { values: shifted(values, -excess.clone()), scale: ExponentPair::small(excess), zero }
    }

    fn times(&self, later: &Self) -> Self {
        let (left, scale) = self.aligned(later);
        let size = left.dims()[ENTRIES];
        let entries = left.shape().num_elements() / size * later.dims()[ENTRIES];
        let tile = 1 << (SCRATCH / entries).max(1).ilog2();
        let left = left.swap_dims(TERMS, ENTRIES);
        let right = later.values.clone().swap_dims(ROWS, TERMS);
        // Not `matmul`, which rounds to TF32 on CUDA and sums in an order that autotuning picks.
        let sums = (0..size).step_by(tile).map(|first| {
            let part =
                |all: &Tensor<B, 5>| all.clone().narrow(TERMS, first, tile.min(size - first));
            halve(part(&left) * part(&right), TERMS, 0, |a, b| a + b)
        });
        Self::scaled(sums.reduce(|a, b| a + b).expect("a row has an entry"), scale)
    }

    fn times_diagonal(&self, weights: &Self) -> Self {
        let (left, scale) = self.aligned(weights);
        Self::scaled(left * weights.values.clone().swap_dims(ROWS, ENTRIES), scale)
    }

    fn weighted(self, weights: Self) -> Self {
        Self::scaled(self.values * weights.values, self.scale.plus(weights.scale))
    }

    fn plus(self, other: Self) -> Self {
        let both = Self::cat(&[self, other], TERMS);
        let rank = zeros(&both.scale.low).mask_fill(both.zero.clone(), -1);
        let base = both.scale.clone().largest(TERMS, rank);
        let terms = shifted(both.values.clone(), both.above(base.clone()));
        Self::scaled(halve(terms, TERMS, 0, |a, b| a + b), base)
    }

    /// Moves the zero rows to exponent 0. Their exponents are estimates that gain a
    /// few bits of error with each product, which a tree can afford and a carry cannot.
    fn settled(self) -> Self {
        let ExponentPair { high, low } = self.scale.clone();
        let zero = self.zero.clone();
        let scale = ExponentPair {
            high: high.mask_fill(zero.clone(), 0),
            low: low.mask_fill(zero.clone(), 0),
        };
        let shifts = self.above(scale.clone());
        Self { values: shifted(self.values, shifts), scale, zero }
    }

    fn plain(self) -> Tensor<B, 5> {
        let shifts = self.above(ExponentPair::small(zeros(&self.scale.low)));
        shifted(self.values, shifts)
    }

    fn dims(&self) -> [usize; 5] {
        self.values.dims()
    }

    fn arranged(&self, how: Arrangement) -> Self {
        let Self { values, scale: ExponentPair { high, low }, zero } = self.clone();
        Self {
            values: how.apply(values),
            scale: ExponentPair { high: how.apply(high), low: how.apply(low) },
            zero: how.apply(zero),
        }
    }

    fn cat(parts: &[Self], axis: usize) -> Self {
        let parts = || parts.iter().cloned();
        Self {
            values: Tensor::cat(parts().map(|part| part.values).collect(), axis),
            scale: ExponentPair {
                high: Tensor::cat(parts().map(|part| part.scale.high).collect(), axis),
                low: Tensor::cat(parts().map(|part| part.scale.low).collect(), axis),
            },
            zero: Tensor::cat(parts().map(|part| part.zero).collect(), axis),
        }
    }
}
