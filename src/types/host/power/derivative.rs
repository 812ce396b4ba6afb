//! The gradient of a power, as a block of another power.

use super::operand::Precision;
use super::{Twins, agree, raise, side_by_side, tolerance};
use crate::types::host::extended::Extended;
use crate::types::host::number::{Number, extent};

/// Take a loss whose gradient by `M^n` is `G`. Its gradient by `M` is the sum over `i` of `Mᵀ^i · G · Mᵀ^(n − 1 − i)`, which is the
/// upper right block of the `n`th power of `[[Mᵀ, G], [0, Mᵀ]]` (Mathias, 1996).
pub struct Derivative {
    /// That matrix, with `G` times `2^shift`. Products are quickest where the blocks have one scale.
    pub blocks: Extended<f64>,
    shift: i64,
}

fn cells(side: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..side * side).map(move |at| (at / side, at % side))
}

impl Derivative {
    pub fn new(matrix: &Extended<f64>, upstream: &Extended<f64>) -> Self {
        let top =
            |block: &Extended<f64>| extent(block.numbers()).map_or(0, |(_, greatest)| greatest);
        let (size, shift) = (matrix.size, top(matrix) - top(upstream));
        let entry = |(row, column): (usize, usize)| match (row / size, column / size) {
            (0, 1) => upstream.at(row * size + column % size) * Number::new(1.0, shift),
            (1, 0) => Number::new(0.0, 0),
            _ => matrix.at(column % size * size + row % size),
        };
        Self { blocks: Extended::from_numbers(cells(2 * size).map(entry), 2 * size), shift }
    }

    /// The gradient, where [`power`](super::power) has given the `n`th power. A device may have made the `first` try.
    pub fn gradient(&self, first: Option<Twins>, n: u64, unit: f64) -> Extended<f64> {
        let find = |shaken| self.find(n, Precision::Single, shaken);
        let [found, twin] = match first {
            Some(twins) => twins.map(|whole| self.corner(&whole)),
            None => side_by_side(&self.blocks, || find(false), || find(true)).into(),
        };
        let passes = agree(&found, &twin, tolerance(found.size, n, unit));
        if passes { found } else { self.find(n, Precision::Pairs, false) }
    }

    pub(super) fn find(&self, n: u64, precision: Precision, shaken: bool) -> Extended<f64> {
        self.corner(&raise(&self.blocks, n, precision, shaken).entries)
    }

    fn corner(&self, whole: &Extended<f64>) -> Extended<f64> {
        let (size, scale) = (whole.size / 2, Number::new(1.0, -self.shift));
        let entry = |(row, column)| whole.at((2 * row + 1) * size + column) * scale;
        Extended::from_numbers(cells(size).map(entry), size)
    }
}
