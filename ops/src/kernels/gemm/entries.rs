//! Reads an operand's entries, each with its exponent, along any axes.

use super::axes::AxisList;
use crate::kernels::common::prelude::*;

/// Exponents that are not read.
pub const ABSENT: u32 = 0;
/// Those of a product, as they are stored.
pub const STORED: u32 = 1;
/// Those of a gradient by mantissas: the stored ones negated, and 0 for a zero row.
pub const INVERSE: u32 = 2;

/// A [`Reading`](super::Reading) of three arrays.
#[derive(CubeLaunch, CubeType)]
pub struct Entries<S: Float> {
    pub values: Array<S>,
    pub exponents: Array<Exponent>,
    pub scales: Array<Exponent>,
    pub rows: AxisList,
    pub columns: AxisList,
    /// [`ABSENT`], [`STORED`] or [`INVERSE`].
    pub exponent_kind: u32,
    /// [`ABSENT`] or [`STORED`].
    pub scale_kind: u32,
}

#[cube]
impl<S: Float> Entries<S> {
    /// The offsets of a row.
    pub fn row(&self, number: usize) -> (usize, usize, usize) {
        self.rows.offsets(number)
    }

    /// An entry of the row at some offsets, and its exponent.
    pub fn get(&self, row: (usize, usize, usize), column: usize) -> (S, Exponent) {
        let (row_value, row_exponent, row_scale) = row;
        let (value, exponent, scale) = self.columns.offsets(column);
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
