//! Reads an operand's entries, each with its exponent, along any axes.

use crate::kernels::common::prelude::*;

/// Exponents that are not read.
pub const ABSENT: u32 = 0;
/// Those of a product, as they are stored.
pub const STORED: u32 = 1;
/// Those of a gradient by mantissas: the stored ones negated, and 0 for a zero row.
pub const INVERSE: u32 = 2;

/// A [`Reading`](super::Reading): three tensors of one shape.
#[derive(CubeLaunch, CubeType)]
pub struct Entries<S: Float> {
    pub values: Tensor<S>,
    pub exponents: Tensor<Exponent>,
    pub scales: Tensor<Exponent>,
    /// How many of the axes number the rows.
    pub split: usize,
    /// [`ABSENT`], [`STORED`] or [`INVERSE`].
    pub exponent_kind: u32,
    /// [`ABSENT`] or [`STORED`].
    pub scale_kind: u32,
}

#[cube]
impl<S: Float> Entries<S> {
    /// The offsets, in the three tensors, of item `number` of the axes `from..to`.
    fn offsets(&self, number: usize, from: usize, to: usize) -> (usize, usize, usize) {
        let mut remaining = number;
        let mut value = 0usize;
        let mut exponent = 0usize;
        let mut scale = 0usize;
        for back in 1..to - from {
            let axis = to - back;
            let at = remaining % self.values.shape(axis);
            value += at * self.values.stride(axis);
            exponent += at * self.exponents.stride(axis);
            scale += at * self.scales.stride(axis);
            remaining /= self.values.shape(axis);
        }
        (
            value + remaining * self.values.stride(from),
            exponent + remaining * self.exponents.stride(from),
            scale + remaining * self.scales.stride(from),
        )
    }

    /// The offsets of a row.
    pub fn row(&self, number: usize) -> (usize, usize, usize) {
        self.offsets(number, 0usize, self.split)
    }

    /// An entry of the row at some offsets, and its exponent.
    pub fn get(&self, row: (usize, usize, usize), column: usize) -> (S, Exponent) {
        let (row_value, row_exponent, row_scale) = row;
        let (value, exponent, scale) = self.offsets(column, self.split, self.values.rank());
        let mut sum = exponents::zero();
        if self.exponent_kind != ABSENT {
            sum = self.exponents[row_exponent + exponent];
        }
        if self.exponent_kind == INVERSE {
            sum = exponents::minus(exponents::or_zero(sum));
        }
        if self.scale_kind != ABSENT {
            sum = exponents::add(sum, self.scales[row_scale + scale]);
        }
        (self.values[row_value + value], sum)
    }
}
