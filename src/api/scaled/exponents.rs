//! Arithmetic on a result's exponents, in ordinary burn ops, so that one version serves every
//! backend.

use core::f64::consts::LN_2;
use core::ops::Range;

use burn::tensor::backend::Backend;
use burn::tensor::ops::IntTensor;
use burn::tensor::{Bool, FloatDType, Int, Shape, Tensor, TensorMetadata};
use burn_chain_ops::exponent::{EMPTY, HALF, HIGH_LIMIT, LOW_BITS};

use crate::types::tensor::{halve, look_up, narrowing, reach, shifted, table};

/// `high × 2^30 + low` for each entry; or for each row, with a last axis of 1.
#[derive(Clone)]
pub struct Exponents<B: Backend, const D: usize> {
    high: Tensor<B, D, Int>,
    low: Tensor<B, D, Int>,
    /// The zeros, or the rows of zeros. They count as having exponent 0, so that a gradient passes through them.
    zero: Tensor<B, D, Bool>,
}

impl<B: Backend, const D: usize> Exponents<B, D> {
    /// From a pair in place of each row.
    pub fn of_rows(stored: Tensor<B, D, Int>) -> Self {
        Self::of_halves([0, 1].map(|half| stored.clone().narrow(D - 1, half, 1)))
    }

    /// From a pair in place of each entry, which takes one axis more than `D`.
    pub fn of_entries(stored: IntTensor<B>) -> Self {
        let shape = stored.shape();
        Self::of_halves([0, 1].map(|half| {
            let halves = B::int_slice(stored.clone(), &narrowing(&shape, D, half..half + 1));
            Tensor::from_primitive(B::int_reshape(halves, shape[..D].into()))
        }))
    }

    fn of_halves([high, low]: [Tensor<B, D, Int>; 2]) -> Self {
        let zero = high.clone().lower_elem(-HIGH_LIMIT);
        Self { high: high.mask_fill(zero.clone(), 0), low: low.mask_fill(zero.clone(), 0), zero }
    }

    /// Which are those of zeros.
    pub fn into_zeros(self) -> Tensor<B, D, Bool> {
        self.zero
    }

    /// Gives each entry of `shape` the exponent of its row.
    pub fn expand(self, shape: Shape) -> Self {
        let [high, low] = [self.high, self.low].map(|half| half.expand(shape.clone()));
        Self { high, low, zero: self.zero.expand(shape) }
    }

    /// The exponents of the entries at `range` of each row.
    pub fn narrow(self, range: Range<usize>) -> Self {
        let (first, len) = (range.start, range.len());
        let [high, low] = [self.high, self.low].map(|half| half.narrow(D - 1, first, len));
        Self { high, low, zero: self.zero.narrow(D - 1, first, len) }
    }

    /// The larger of each two. A zero's has no say.
    pub fn max(self, other: Self) -> Self {
        let ahead = other.clone().less(&self).low.greater_elem(0);
        let beaten = ahead.bool_and(other.zero.clone().bool_not()).bool_or(self.zero.clone());
        Self {
            high: self.high.mask_where(beaten.clone(), other.high),
            low: self.low.mask_where(beaten, other.low),
            zero: self.zero.bool_and(other.zero),
        }
    }

    /// Each exponent less that of `base`, whose sign is that of its `low`. Exact wherever it could
    /// leave a mantissa.
    pub fn less(self, base: &Self) -> Self {
        let behind = self.high - base.high.clone();
        // Exponents whose `high`s differ by one may still be close, with the `low`s at opposite ends.
        let near = behind.clone().clamp(-1, 1);
        let low = self.low - base.low.clone() + near.clone() * (1 << LOW_BITS);
        Self { high: behind - near, low, zero: self.zero }
    }

    /// Each row's exponent less the largest in its matrix.
    pub fn below_largest(self) -> Self {
        let Self { high, low, zero } = &self;
        let largest = |halves| halve(halves, D - 2, EMPTY, Tensor::max_pair).expand(high.shape());
        let ranked = high.clone().mask_fill(zero.clone(), EMPTY);
        let top_high = largest(ranked.clone());
        let top_low = largest(low.clone().mask_fill(ranked.lower(top_high.clone()), -HALF));
        let zero = top_high.clone().equal_elem(EMPTY);
        self.less(&Self { high: top_high.mask_fill(zero.clone(), 0), low: top_low, zero })
    }

    /// `values × 2^self`, exactly.
    pub fn apply(self, values: Tensor<B, D>) -> Tensor<B, D> {
        let most = 3 * reach(values.dtype());
        shifted(values, self.low.clamp(-most, most) + self.high.clamp(-1, 1) * (2 * most))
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
