//! What a walk asks of rows that carry their own scale, whatever their semiring.

use burn::tensor::backend::Backend;
use burn::tensor::{BasicOps, Tensor};
use burn_chain_ops::Semiring;

use super::{ENTRIES, POSITIONS, ROWS, TERMS};

/// Some rows at each of some positions.
pub trait TensorRows: Clone {
    type Backend: Backend;

    /// Normalises plain rows.
    fn of(values: Tensor<Self::Backend, 5>, semiring: Semiring) -> Self;

    /// `self · later`, at each position.
    fn times(&self, later: &Self) -> Self;

    /// `self · diag(weights)`, where each weight is a row of one entry.
    fn times_diagonal(&self, weights: &Self) -> Self;

    /// `diag(weights) · self`, where each weight is a row of one entry.
    fn weighted(self, weights: Self) -> Self;

    /// Row by row, `self + other`.
    fn plus(self, other: Self) -> Self;

    /// Makes the rows fit to be carried through any number of products.
    fn settled(self) -> Self {
        self
    }

    /// The plain values, which may overflow or underflow.
    fn plain(self) -> Tensor<Self::Backend, 5>;

    fn dims(&self) -> [usize; 5];

    fn arranged(&self, how: Arrangement) -> Self;

    fn cat(parts: &[Self], axis: usize) -> Self;

    /// The rows at `len` positions from `first`.
    fn narrow(&self, first: usize, len: usize) -> Self {
        self.arranged(Arrangement::Narrow { first, len })
    }

    /// The rows at the last position.
    fn last(&self) -> Self {
        self.narrow(self.dims()[POSITIONS] - 1, 1)
    }

    /// The rows one position later, with `first` at the first.
    fn delayed(&self, first: &Self) -> Self {
        Self::cat(&[first.clone(), self.clone()], POSITIONS).narrow(0, self.dims()[POSITIONS])
    }

    /// The first (0) or the second (1) of each whole pair of positions.
    fn of_pairs(&self, which: usize) -> Self {
        self.narrow(0, self.dims()[POSITIONS] / 2 * 2).arranged(Arrangement::OfPairs(which))
    }

    /// Undoes [`of_pairs`](Self::of_pairs).
    fn interleave(firsts: Self, seconds: Self) -> Self {
        Self::cat(&[firsts, seconds], TERMS).arranged(Arrangement::Interleaved)
    }
}

/// A way to move rows about. It is not a closure, since it meets tensors of any kind.
#[derive(Clone, Copy)]
pub enum Arrangement {
    Narrow { first: usize, len: usize },
    OfPairs(usize),
    Interleaved,
    Transposed,
}

impl Arrangement {
    pub fn apply<B: Backend, K: BasicOps<B>>(self, tensor: Tensor<B, 5, K>) -> Tensor<B, 5, K> {
        let [chains, positions, rows, _, entries] = tensor.dims();
        match self {
            Self::Narrow { first, len } => tensor.narrow(POSITIONS, first, len),
            Self::OfPairs(which) => {
                let pairs = tensor.reshape([chains, positions / 2, 2, rows, entries]);
                pairs.narrow(ROWS, which, 1).swap_dims(ROWS, TERMS)
            }
            Self::Transposed => tensor.swap_dims(ROWS, ENTRIES),
            Self::Interleaved => {
                tensor.swap_dims(ROWS, TERMS).reshape([chains, 2 * positions, rows, 1, entries])
            }
        }
    }
}
