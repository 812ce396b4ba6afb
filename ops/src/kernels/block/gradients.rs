//! Turns the adjoints of a block scan into gradients on the chip. For a step `y·M + b`, with
//! adjoint `a` after it, the gradient by `M` is the outer product `yᵀ·a`; by `b` it is `a`.

use super::scan::step_row;
use super::{BlockShape, SharedRows};
use crate::kernels::common::prelude::*;

/// A kernel's view of [`FusedGradients`](super::FusedGradients), for a stack that no two chains share.
#[derive(CubeLaunch, CubeType)]
pub struct GradientArrays<F: Float, M: Size> {
    pub forward: StateArray<F, M>,
    pub factors: StateArray<F, M>,
    pub biases: Optional<Strided<F>>,
    #[cube(comptime)]
    pub transposed: bool,
}

#[cube]
impl<F: Float, M: Size> GradientArrays<F, M> {
    /// Writes a round's gradients. A unit takes one row of a factor's and one entry of a bias's.
    /// Returns whether an entry was lost.
    pub fn write<S: Float, N: Size>(
        &mut self,
        adjoints: &SharedRows<F>,
        source: &Source<S, N>,
        runs: &RunLayout,
        round: usize,
        #[comptime] shape: BlockShape,
    ) -> bool {
        let size = shape.size;
        let mut lost = false;
        for part in 0..size {
            // All are read before any is written, since a write might be to what the next read reads.
            let mut states = Vec4s::<F>::new(shape.depth);
            let mut exponents = Array::<exponents::Exponent>::new(shape.depth);
            #[unroll]
            for n in 0..shape.depth {
                let task = (part * shape.depth + n) * shape.chunks + near(UNIT_POS as usize);
                let step = task / size;
                let at = self.forward.first_row(CUBE_POS, min(round + step, runs.steps - 1));
                states[n] = self.forward.get::<F>(at, 0usize);
                exponents[n] = self.forward.exponents[at];
            }
            #[unroll]
            for n in 0..shape.depth {
                let task = (part * shape.depth + n) * shape.chunks + near(UNIT_POS as usize);
                let (step, row) = (round + task / size, task % size);
                if step < runs.steps {
                    let at = step_row(task / size / shape.depth, task / size % shape.depth, shape);
                    let (adjoint, exponent) = (adjoints.vec4s[at], adjoints.exponents[at]);
                    let mut code = 0u32;
                    if comptime!(source.layout.coded) {
                        code = source.codes[CUBE_POS * runs.steps + step];
                    }
                    let sum = exponents::narrow(exponents::add(exponents[n], exponent));
                    let (scale, other) = product_scales::<F>(sum);
                    let mut line = Vec4::<F>::new(F::new(0.0));
                    if code < DIAGONAL {
                        lost = lost || underflow::loses_product::<F>(states[n], adjoint, sum);
                        if comptime!(self.transposed) {
                            line = Vec4::<F>::new(times::<F>(lane::<F>(adjoint, row), other))
                                * times_vec4::<F>(states[n], scale);
                        } else {
                            line = Vec4::<F>::new(times::<F>(lane::<F>(states[n], row), scale))
                                * times_vec4::<F>(adjoint, other);
                        }
                    }
                    let base_row = self.factors.first_row(CUBE_POS, step);
                    self.factors.write::<F>(base_row + row, 0usize, line);
                    #[comptime]
                    if let Optional::Some(biases) = &mut self.biases {
                        let entry = lane::<F>(adjoint, row);
                        let value = shifted::<F>(entry, exponents::narrow(exponent), 3usize);
                        let start = biases.start(CUBE_POS, step);
                        biases.values[start + row] = select(code == UNUSED, F::new(0.0), value);
                    }
                }
            }
        }
        lost
    }
}

/// Lane `at` of a vec4. Indexing a vector at run time would move it out of the registers.
#[cube]
fn lane<F: Float>(vec4: Vec4<F>, at: usize) -> F {
    select(at < 2, select(at == 0, vec4[0], vec4[1]), select(at == 2, vec4[2], vec4[3]))
}
