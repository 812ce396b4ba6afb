//! What a step adds, read where the caller has it.

use super::prelude::*;

/// A kernel's view of [`BiasRows`].
#[derive(CubeLaunch, CubeType)]
pub struct BiasArray<B: Float> {
    pub rows: Strided<B>,
    pub scales: Optional<ScaleArray>,
    pub steps_per_factor: usize,
    pub filled: usize,
    /// Nonzero if a step past its chain's length adds nothing.
    pub ragged: u32,
}

#[cube]
impl<B: Float> BiasArray<B> {
    /// An entry of what is added `at` a chain, a step and a row, where the step has this `code`.
    pub fn entry<F: Float>(&self, at: (usize, usize, usize), code: u32, column: usize) -> F {
        let (chain, step, row) = at;
        let unused = self.ragged != 0 && code == UNUSED;
        let mut value = F::new(0.0);
        if (step + 1) % self.steps_per_factor == 0 && step < self.filled && !unused {
            let start = self.rows.start(chain, step / self.steps_per_factor);
            let offset = row * self.rows.row + column * self.rows.column;
            value = F::cast_from(self.rows.values[start + offset]);
        }
        value
    }

    /// The exponent that multiplies such an entry.
    pub fn scale(&self, at: (usize, usize, usize), column: usize) -> Exponent {
        let (chain, step, row) = at;
        let mut scale = exponents::zero();
        #[comptime]
        if let Optional::Some(scales) = &self.scales {
            if step < self.filled {
                scale = scales.get_later(chain, step / self.steps_per_factor, row, column);
            }
        }
        scale
    }
}
