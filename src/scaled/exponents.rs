//! Arithmetic on a result's exponents, in ordinary burn ops, so that one version serves every backend.

use core::f64::consts::LN_2;

use burn::tensor::backend::Backend;
use burn::tensor::{DType, Int, Tensor, TensorData};
use burn_chain_ops::exponent::{EMPTY, HALF, LOW_BITS};

use super::halving::halve;

/// `high × 2^30 + low` for each row, both of shape `[..b, d, 1]`.
pub struct Exponents<B: Backend, const D: usize> {
    high: Tensor<B, D, Int>,
    low: Tensor<B, D, Int>,
}

impl<B: Backend, const D: usize> Exponents<B, D> {
    pub fn new(stored: Tensor<B, D, Int>) -> Self {
        Self { high: stored.clone().narrow(D - 1, 0, 1), low: stored.narrow(D - 1, 1, 1) }
    }

    /// Each exponent less the largest in its matrix. Exact wherever it could leave a mantissa.
    pub fn below_largest(self) -> Self {
        let shape = self.high.shape();
        let largest = |halves| halve(halves, D - 2, EMPTY, Tensor::max_pair).expand(shape.clone());
        let behind = self.high.clone() - largest(self.high);
        let contenders = self.low.clone().mask_fill(behind.clone().lower_elem(0), -HALF);
        // A row whose `high` is one less may still be close, with the `low`s at opposite ends.
        let near = behind.clone().clamp_min(-1);
        Self {
            low: self.low - largest(contenders) + near.clone() * (1 << LOW_BITS),
            high: behind - near,
        }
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
