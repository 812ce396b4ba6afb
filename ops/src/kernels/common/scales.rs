//! The powers of two that come with a start, or with the gradient by a scaled result.

use super::prelude::*;

/// Stored exponents with no gaps, one for each row of a caller's states or one for each entry.
#[derive(Debug, Clone)]
pub struct Scales {
    pub exponents: Handle,
    /// The axes that find each chain's first exponent.
    pub axes: Axes,
    /// How far apart the exponents of two neighbouring rows are, and those of two columns.
    pub strides: [usize; 2],
    /// Whether the states are divided by their powers, as a gradient is, and not multiplied.
    pub inverse: bool,
}

/// A kernel's view of [`Scales`].
#[derive(CubeLaunch, CubeType)]
pub struct ScaleArray {
    pub values: Array<Exponent>,
    pub batch: Batch,
    pub row: usize,
    pub column: usize,
    pub inverse: u32,
}

#[cube]
impl ScaleArray {
    /// The exponent that multiplies an entry. The empty one counts as 0.
    pub fn get(&self, chain: usize, row: usize, column: usize) -> Exponent {
        let at = self.batch.offset(chain) + row * self.row + column * self.column;
        let stored = exponents::or_zero(self.values[at]);
        exponents::pick(self.inverse == 0, stored, exponents::minus(stored))
    }
}
