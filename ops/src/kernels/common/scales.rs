//! The powers of two that come with a start, or with the gradient by a scaled result.

use super::prelude::*;

/// Stored exponents with no gaps, one for each row of a caller's states or one for each entry.
#[derive(Debug, Clone)]
pub struct Scales {
    pub exponents: Handle,
    /// The axes that find each chain's first exponent.
    pub axes: Axes,
    /// How far apart the exponents of neighbouring positions are, those of rows, and those of columns.
    pub strides: [usize; 3],
    /// The position that a launch takes first, and the direction in which the next lies.
    pub from: (usize, isize),
    /// Whether the states are divided by their powers, as a gradient is, and not multiplied.
    pub inverse: bool,
}

impl Scales {
    /// Sets the position whose exponents a launch takes first, and the direction in which it goes
    /// on.
    pub fn starting(&self, from: (usize, isize)) -> Self {
        Self { from, ..self.clone() }
    }
}

/// A kernel's view of [`Scales`].
#[derive(CubeLaunch, CubeType)]
pub struct ScaleArray {
    pub values: Array<Exponent>,
    pub batch: Batch,
    pub offset: usize,
    pub step: isize,
    pub row: usize,
    pub column: usize,
    pub inverse: u32,
}

#[cube]
impl ScaleArray {
    /// The exponent that multiplies an entry at the launch's first position. The empty one counts as 0.
    pub fn get(&self, chain: usize, row: usize, column: usize) -> Exponent {
        self.get_later(chain, 0usize, row, column)
    }

    /// The exponent that multiplies an entry so many positions `later` than the launch's first. The
    /// empty one counts as 0.
    pub fn get_later(&self, chain: usize, later: usize, row: usize, column: usize) -> Exponent {
        let first = self.offset + self.batch.offset(chain) + along(later, self.step);
        let at = first + row * self.row + column * self.column;
        let stored = exponents::or_zero(self.values[at]);
        exponents::pick(self.inverse == 0, stored, exponents::minus(stored))
    }
}

/// The exponent that multiplies one column of a chain's start, which is 0 if there are no `scales`.
#[cube]
pub fn column_scale(scales: &Optional<ScaleArray>, chain: usize, column: usize) -> Exponent {
    let mut scale = exponents::zero();
    #[comptime]
    if let Optional::Some(scales) = scales {
        scale = scales.get(chain, 0usize, column);
    }
    scale
}
