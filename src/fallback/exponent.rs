//! Exponents as pairs of `i32` tensors, and the exact exponents of floats. All are constants to
//! autodiff.

use burn::tensor::backend::Backend;
use burn::tensor::{Bool, DType, Int, Tensor};
use burn_chain_ops::exponent::{EMPTY, HALF, LOW_BITS};

use crate::types::tensor::{halve, most, reach};

/// A shift that takes any float out of range.
pub const FAR: i32 = 1 << 12;

/// `high × 2^30 + low`, with `low` in `[-2^29, 2^29)`.
#[derive(Clone)]
pub struct ExponentPair<B: Backend> {
    pub high: Tensor<B, 5, Int>,
    pub low: Tensor<B, 5, Int>,
}

impl<B: Backend> ExponentPair<B> {
    pub fn small(low: Tensor<B, 5, Int>) -> Self {
        Self { high: zeros(&low), low }
    }

    /// The sum, broadcast.
    pub fn plus(self, other: Self) -> Self {
        let low = self.low + other.low;
        let carry = (low.clone() - (HALF - 1)).clamp(0, 1) + (low.clone() + HALF).clamp(-1, 0);
        Self { high: self.high + other.high + carry.clone(), low: low - carry * (1 << LOW_BITS) }
    }

    /// The difference, broadcast. It is exact within [`FAR`], and otherwise at least that large.
    pub fn above(self, base: Self) -> Tensor<B, 5, Int> {
        let high = self.high - base.high;
        // Exponents whose `high`s differ by one may still be close.
        let near = high.clone().clamp(-1, 1);
        let low = self.low - base.low + near.clone() * (1 << LOW_BITS);
        low.clamp(-FAR, FAR) + (high - near).clamp(-1, 1) * FAR
    }

    /// The largest along `axis`, of those whose `rank` is the highest there.
    pub fn largest(self, axis: usize, rank: Tensor<B, 5, Int>) -> Self {
        let top = |key: &Tensor<B, 5, Int>| halve(key.clone(), axis, EMPTY, Tensor::max_pair);
        let beaten = |key: Tensor<B, 5, Int>, top: Tensor<B, 5, Int>| {
            let top = top.expand(key.shape());
            key.lower(top)
        };
        let highs = self.high.mask_fill(beaten(rank.clone(), top(&rank)), EMPTY);
        let high = top(&highs);
        let lows = self.low.mask_fill(beaten(highs, high.clone()), -HALF);
        Self { high, low: top(&lows) }
    }
}

/// Not `zeros_like`: on `Dispatch` an integer's device forgets the checkpointing strategy.
pub fn zeros<B: Backend>(like: &Tensor<B, 5, Int>) -> Tensor<B, 5, Int> {
    like.clone().mul_scalar(0)
}

/// `|x|`, with 1 in place of what is not finite, so that it has an exponent and is not zero.
pub fn sizes<B: Backend>(x: Tensor<B, 5>) -> Tensor<B, 5> {
    let most = most(x.dtype());
    let sizes = x.detach().abs();
    let finite = sizes.clone().lower_equal_elem(most);
    sizes.mask_fill(finite.bool_not(), 1.0)
}

/// The `k` that puts each of [`sizes`] in `[0.5, 1) × 2^k`, and which of them are zero, with
/// `k = 0`. It is found by comparisons: no logarithm is exact, and Vulkan has none for f64.
pub fn magnitudes<B: Backend>(mut sizes: Tensor<B, 5>) -> (Tensor<B, 5, Int>, Tensor<B, 5, Bool>) {
    let reach = reach(sizes.dtype());
    let zero = sizes.clone().equal_elem(0.0);
    let mut twos = Tensor::<B, 5, Int>::ones(sizes.shape(), (&sizes.device(), DType::I32));
    // Two lifts bring even a subnormal to 1 or more. Halving steps then bring it into [1, 2).
    let halvings = (0..=reach.ilog2()).rev().map(|bit| 1 << bit);
    for shift in [-reach, -reach].into_iter().chain(halvings) {
        let far = match shift {
            ..0 => sizes.clone().lower_elem(1.0),
            _ => sizes.clone().greater_equal_elem(libm::scalbn(1.0, shift)),
        };
        sizes = sizes.clone().mask_where(far.clone(), sizes * libm::scalbn(1.0, -shift));
        twos = twos.clone().mask_where(far, twos + shift);
    }
    (twos.mask_fill(zero.clone(), 0), zero)
}
