//! The biases of a scan of one small vector, read where the caller has them.

use crate::kernels::common::prelude::*;

/// A caller's biases: every `steps_per_factor`th of the first `filled` steps takes the next row.
#[derive(CubeLaunch, CubeType)]
pub struct Biases<S: Float> {
    pub rows: Strided<S>,
    steps_per_factor: usize,
    filled: usize,
    /// Nonzero if a step past its chain's length takes none.
    ragged: u32,
}

impl<S: Float> Biases<S> {
    /// Biases that have no scales, as a kernel's argument.
    pub fn argument<R: Runtime>(biases: &BiasRows) -> BiasesLaunch<S, R> {
        let BiasRows { rows, scales, steps_per_factor, filled, ragged } = biases;
        assert!(scales.is_none());
        BiasesLaunch::new(args::strided(rows), *steps_per_factor, *filled, u32::from(*ragged))
    }
}

#[cube]
impl<S: Float> Biases<S> {
    /// Where the row of a step with this `code` starts, and whether the step has one.
    pub fn locate(&self, chain: usize, step: usize, code: u32) -> (usize, bool) {
        let halve = self.steps_per_factor - 1;
        let is_used = self.ragged == 0 || code != UNUSED;
        (
            self.rows.start(chain, step >> halve),
            (step & halve) == halve && step < self.filled && is_used,
        )
    }
}
