//! The whole number that is added to a row of logarithms. It is a constant to autodiff.

use burn::tensor::Tensor;
use burn::tensor::backend::Backend;

use super::sum::{finite, impossible, peak};
use crate::fallback::ENTRIES;
use crate::types::tensor::most;

const UNIT_BITS: i32 = 22;
const UNIT: f64 = (1 << UNIT_BITS) as f64;

/// `high × 2^22 + low`, with `|low|` up to 2^21. Both are floats, since a mask such as −1e30 can be
/// a row's largest entry. In f32 the pair is exact up to 2^46, and is then rounded as a float is.
/// A row of −∞ has a `high` of −∞, and so no say in the offset of a sum.
#[derive(Clone)]
pub struct Offset<B: Backend> {
    pub high: Tensor<B, 5>,
    pub low: Tensor<B, 5>,
}

impl<B: Backend> Offset<B> {
    /// The offset of rows whose largest entries are `peaks`, and what to take from their values.
    pub fn of(peaks: Tensor<B, 5>) -> (Self, Tensor<B, 5>) {
        let whole = finite(peaks.clone()).round();
        let Self { high, low } = Self::split(whole.clone());
        (Self { high: high.mask_fill(impossible(&peaks), f64::NEG_INFINITY), low }, whole)
    }

    /// The sum, broadcast.
    pub fn plus(self, other: Self) -> Self {
        let Self { high: carry, low } = Self::split(self.low + other.low);
        Self { high: self.high + other.high + carry, low }
    }

    /// `values + self`.
    pub fn added_to(self, values: Tensor<B, 5>) -> Tensor<B, 5> {
        values + self.low + self.high * UNIT
    }

    /// For offsets along the entries, which are to be added to some rows: a base for each row that
    /// is near its largest sum, and the offsets less that base.
    pub fn rebased(self, rows: Tensor<B, 5>) -> (Self, Tensor<B, 5>) {
        // An offset that is far above the base meets an entry of −∞, and must not make NaN of it.
        let most = most(rows.dtype());
        let capped = |gaps: Tensor<B, 5>| gaps.clone().mask_fill(gaps.greater_elem(most), most);
        let high = finite(peak(rows.clone() * (1.0 / UNIT) + self.high.clone(), ENTRIES)).round();
        let gaps = capped((self.high - high.clone()) * UNIT + self.low);
        let rest = finite(peak(rows + gaps.clone(), ENTRIES)).round();
        let Self { high: carry, low } = Self::split(rest.clone());
        (Self { high: high + carry, low }, capped(gaps - rest))
    }

    pub fn map(&self, arrange: impl Fn(Tensor<B, 5>) -> Tensor<B, 5>) -> Self {
        Self { high: arrange(self.high.clone()), low: arrange(self.low.clone()) }
    }

    fn split(whole: Tensor<B, 5>) -> Self {
        let high = (whole.clone() * (1.0 / UNIT)).round();
        Self { low: whole - high.clone() * UNIT, high }
    }
}
