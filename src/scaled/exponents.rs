//! Arithmetic on a result's exponents, in ordinary burn ops, so that one version serves every backend.

use core::f64::consts::LN_2;

use burn::tensor::backend::Backend;
use burn::tensor::{Bool, DType, Int, Tensor, TensorData};
use burn_chain_ops::exponent::{EMPTY, HALF, HIGH_LIMIT, LOW_BITS};

use super::halving::halve;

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

    /// `rows × 2^self`, exactly. `powf` promises no exact powers of two, so they come from a table.
    pub fn apply(self, mut rows: Tensor<B, D>) -> Tensor<B, D> {
        let dtype = rows.dtype();
        let reach = if dtype == DType::F64 { f64::MAX_EXP } else { f32::MAX_EXP } - 2;
        let powers: Vec<_> = (-reach..=reach).map(|shift| libm::scalbn(1.0, shift)).collect();
        let powers =
            Tensor::<B, 1>::from_data(TensorData::from(&powers[..]), (&rows.device(), dtype));

        // Three factors take any mantissa out of range, either way.
        let far = self.high.clamp(-1, 1) * (6 * reach);
        let mut rest = self.low.clamp(-3 * reach, 3 * reach) + far;
        for _ in 0..3 {
            let shift = rest.clone().clamp(-reach, reach);
            let power = powers.clone().select(0, (shift.clone() + reach).reshape([-1]));
            rows = rows * power.reshape(shift.shape());
            rest = rest - shift;
        }
        rows
    }

    /// `logs + self × ln 2`.
    pub fn add_to_log(self, logs: Tensor<B, D>) -> Tensor<B, D> {
        let dtype = burn::tensor::FloatDType::from(logs.dtype());
        let exponent = self.high.cast(dtype) * f64::from(1 << LOW_BITS) + self.low.cast(dtype);
        logs + exponent * LN_2
    }
}
