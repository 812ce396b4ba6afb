//! Rows of logarithms that carry their own offsets, and their products.
//!
//! Autodiff sees only the normalised values, to which the offsets are constants.

use burn::tensor::backend::Backend;
use burn::tensor::{BasicOps, DType, Int, Tensor};
use burn_chain_ops::Semiring;

use super::offset::Offset;
use super::sum::{peak, sealed, sum};
use crate::fallback::state::{Arrangement, TensorRows};
use crate::fallback::{ENTRIES, ROWS, SCRATCH, TERMS};
use crate::types::tensor::{fixed, halve};

/// `values + offset`. A row's largest value is within 0.5 of zero, unless it is not finite.
#[derive(Clone)]
pub struct LogRows<B: Backend> {
    pub values: Tensor<B, 5>,
    offset: Offset<B>,
    semiring: Semiring,
}

impl<B: Backend> LogRows<B> {
    /// For each entry of `self · later`, the lowest number of a largest term.
    pub fn choices(&self, later: &Self) -> Tensor<B, 5, Int> {
        let size = self.dims()[ENTRIES] as i64;
        let numbers = Tensor::<B, 1, Int>::arange(0..size, (&self.values.device(), DType::I32));
        let numbers = numbers.reshape([1, 1, 1, size as usize, 1]);
        Self::contract(self.aligned(later).0, later, |terms| {
            let shape = terms.shape();
            let beaten = terms.clone().lower(peak(terms, TERMS).expand(shape.clone()));
            let best = numbers.clone().expand(shape).mask_fill(beaten, size);
            halve(best, TERMS, size, Tensor::min_pair)
        })
    }

    /// Normalises `values + offset`.
    fn offset_by(&self, values: Tensor<B, 5>, offset: Offset<B>) -> Self {
        let rows = Self::of(values, self.semiring);
        Self { offset: rows.offset.plus(offset), ..rows }
    }

    /// Moves the offset of each of `later`'s rows into the entry of `self` that it is added to, less
    /// that of the largest term. Returns those entries, and the offset of the product's rows.
    fn aligned(&self, later: &Self) -> (Tensor<B, 5>, Offset<B>) {
        let offsets = later.offset.map(|half| half.swap_dims(ROWS, ENTRIES));
        let (base, gaps) = offsets.rebased(fixed(self.values.clone()));
        (self.values.clone() + gaps, self.offset.clone().plus(base))
    }

    /// What `reduce` makes of the terms of `left · later`, a tile of columns at a time.
    fn contract<K: BasicOps<B>>(
        left: Tensor<B, 5>,
        later: &Self,
        reduce: impl Fn(Tensor<B, 5>) -> Tensor<B, 5, K>,
    ) -> Tensor<B, 5, K> {
        let tile = (SCRATCH / left.shape().num_elements()).max(1);
        let size = later.dims()[ENTRIES];
        let left = left.swap_dims(TERMS, ENTRIES);
        let right = later.values.clone().swap_dims(ROWS, TERMS);
        let tiles = (0..size).step_by(tile).map(|first| {
            reduce(left.clone() + right.clone().narrow(ENTRIES, first, tile.min(size - first)))
        });
        Tensor::cat(tiles.collect(), ENTRIES)
    }
}

impl<B: Backend> TensorRows for LogRows<B> {
    type Backend = B;

    fn of(values: Tensor<B, 5>, semiring: Semiring) -> Self {
        let (offset, whole) = Offset::of(peak(fixed(values.clone()), ENTRIES));
        Self { values: values - whole, offset, semiring }
    }

    fn times(&self, later: &Self) -> Self {
        let (left, offset) = self.aligned(later);
        self.offset_by(
            Self::contract(left, later, |terms| sum(terms, TERMS, self.semiring)),
            offset,
        )
    }

    fn times_diagonal(&self, weights: &Self) -> Self {
        let (left, offset) = self.aligned(weights);
        self.offset_by(left + weights.values.clone().swap_dims(ROWS, ENTRIES), offset)
    }

    fn weighted(self, weights: Self) -> Self {
        let offset = self.offset.clone().plus(weights.offset);
        self.offset_by(self.values.clone() + weights.values, offset)
    }

    fn plus(self, _: Self) -> Self {
        unreachable!("only real chains have a bias")
    }

    fn plain(self) -> Tensor<B, 5> {
        sealed(self.offset.added_to(self.values))
    }

    fn dims(&self) -> [usize; 5] {
        self.values.dims()
    }

    fn arranged(&self, how: Arrangement) -> Self {
        let offset = self.offset.map(|half| how.apply(half));
        Self { values: how.apply(self.values.clone()), offset, semiring: self.semiring }
    }

    fn cat(parts: &[Self], axis: usize) -> Self {
        let cat = |tensor: fn(&Self) -> &Tensor<B, 5>| {
            Tensor::cat(parts.iter().map(tensor).cloned().collect(), axis)
        };
        let offset =
            Offset { high: cat(|part| &part.offset.high), low: cat(|part| &part.offset.low) };
        Self { values: cat(|part| &part.values), offset, semiring: parts[0].semiring }
    }
}
