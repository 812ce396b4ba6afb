//! How a launch finds its chains, runs and steps.

use cubecl::prelude::*;

use super::along;

/// Maps a chain's number to an offset, over any batch axes, innermost first.
#[derive(CubeLaunch, CubeType)]
pub struct Batch {
    /// The number, in the whole batch, of the launch's chain 0.
    pub first: usize,
    pub sizes: Sequence<usize>,
    pub strides: Sequence<usize>,
}

#[cube]
impl Batch {
    pub fn offset(&self, chain: usize) -> usize {
        let inner = comptime!(self.sizes.len() - 1);
        let mut rest = self.first + chain;
        let mut offset = 0usize;
        #[unroll]
        for axis in 0..inner {
            offset += rest % self.sizes[axis] * self.strides[axis];
            rest /= self.sizes[axis];
        }
        offset + rest * self.strides[inner]
    }
}

/// How a pass cuts each chain into runs.
#[derive(CubeLaunch, CubeType)]
pub struct Runs {
    pub chains: usize,
    /// The steps in a chain.
    pub steps: usize,
    /// The steps in every run but the last.
    pub length: usize,
    /// The runs in a chain.
    pub count: usize,
    /// Which states a fold writes: 0 for the one before each step; 1 or 2 for the one after each
    /// step, or each second step.
    pub cadence: usize,
}

#[cube]
impl Runs {
    /// The slot of the state that comes before `step`, and whether the run `start..end` writes it.
    pub fn state_slot(&self, step: usize, start: usize, end: usize) -> (usize, bool) {
        let halve = self.cadence / 2;
        let after = step > start && (step & halve) == 0;
        (
            select(self.cadence == 0, step, (step - 1) >> halve),
            select(self.cadence == 0, step < end, after),
        )
    }
}

/// `[..b, steps, rows, size]` scalars, at any strides.
#[derive(CubeLaunch, CubeType)]
pub struct Strided<S: Float> {
    pub values: Array<S>,
    pub batch: Batch,
    pub offset: usize,
    pub step: isize,
    pub row: usize,
    pub column: usize,
}

#[cube]
impl<S: Float> Strided<S> {
    /// Where a step of a chain starts.
    pub fn place(&self, chain: usize, step: usize) -> usize {
        self.offset + self.batch.offset(chain) + along(step, self.step)
    }
}
