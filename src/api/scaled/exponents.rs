//! Arithmetic on a result's exponents, in ordinary burn ops, so that one version serves every
//! backend.

use core::f64::consts::LN_2;

use burn::tensor::backend::Backend;
use burn::tensor::{Bool, FloatDType, Int, Tensor};
use burn_chain_ops::exponent::{EMPTY, HALF, HIGH_LIMIT, LOW_BITS};

use crate::types::tensor::{halve, look_up, reach, shifted, table};

/// `high × 2^30 + low` for each row, both with a last axis of 1.
pub struct Exponents<B: Backend, const D: usize> {
    high: Tensor<B, D, Int>,
    low: Tensor<B, D, Int>,
    /// The rows of zeros. They count as having exponent 0, so that a gradient passes through them.
    zero: Tensor<B, D, Bool>,
}

impl<B: Backend, const D: usize> Exponents<B, D> {
    pub fn new(stored: Tensor<B, D, Int>) -> Self {
        let (high, low) = (stored.clone().narrow(D - 1, 0, 1), stored.narrow(D - 1, 1, 1));
        let zero = high.clone().lower_elem(-HIGH_LIMIT);
        Self { high: high.mask_fill(zero.clone(), 0), low: low.mask_fill(zero.clone(), 0), zero }
    }

    /// Each exponent less the largest in its matrix. Exact wherever it could leave a mantissa.
    pub fn below_largest(self) -> Self {
        let Self { high, low, zero } = self;
        let largest = |halves| halve(halves, D - 2, EMPTY, Tensor::max_pair).expand(high.shape());
        let ranked = high.clone().mask_fill(zero.clone(), EMPTY);
        let top_high = largest(ranked.clone());
        let top_low = largest(low.clone().mask_fill(ranked.lower(top_high.clone()), -HALF));
        let behind = high - top_high.clone().mask_fill(top_high.equal_elem(EMPTY), 0);
        // A row whose `high` is one less may still be close, with the `low`s at opposite ends.
        let near = behind.clone().clamp(-1, 1);
        Self { low: low - top_low + near.clone() * (1 << LOW_BITS), high: behind - near, zero }
    }

    /// `rows × 2^self`, exactly.
    pub fn apply(self, rows: Tensor<B, D>) -> Tensor<B, D> {
        let most = 3 * reach(rows.dtype());
        shifted(rows, self.low.clamp(-most, most) + self.high.clamp(-1, 1) * (2 * most))
    }

    /// `logs + self × ln 2`.
    pub fn add_to_log(self, logs: Tensor<B, D>) -> Tensor<B, D> {
        let [high, low] = [self.high, self.low].map(|half| float_like(half, &logs));
        logs + (high * f64::from(1 << LOW_BITS) + low) * LN_2
    }
}

/// Integers in `[-2^29, 2^29)`, rounded once to floats that can be added to `like`.
fn float_like<B: Backend, const D: usize>(
    integers: Tensor<B, D, Int>,
    like: &Tensor<B, D>,
) -> Tensor<B, D> {
    if !B::ad_enabled(&like.device()) {
        return integers.cast(FloatDType::from(like.dtype()));
    }
    // On `Dispatch` a cast gives a float without autodiff, which panics when it meets one with.
    // So the floats are put together from three digits.
    const BASE: i32 = 1 << (LOW_BITS / 3);
    let digits = table((0..BASE).map(f64::from), like);
    let whole = integers + HALF;
    let (upper, top) = (whole.clone() / BASE, whole.clone() / (BASE * BASE));
    let lower = [upper.clone() - top.clone() * BASE, whole - upper * BASE];
    let top = look_up(&digits, top) - BASE / 2;
    lower.into_iter().fold(top, |sum, digit| sum * BASE + look_up(&digits, digit))
}
