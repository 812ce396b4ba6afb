//! Turns the adjoints of a team's scan into gradients while they are still on the chip.

use cubecl::prelude::*;

use super::BlockShape;
use super::scan::place;
use super::shared_rows::SharedRows;
use crate::kernels::common::scaling::{product_scales, shifted};
use crate::kernels::common::{
    DIAGONAL, Runs, Source, StateArray, Strided, UNUSED, Vec4, exponents, near,
};

/// For a stack that no two chains share. Each has a slot, or a row, for each of the adjoint's steps.
#[derive(CubeLaunch, CubeType)]
pub struct Gradients<F: Float, M: Size> {
    /// The state that each factor was applied to.
    pub forward: StateArray<F, M>,
    pub factors: StateArray<F, M>,
    pub biases: ComptimeOption<Strided<F>>,
    /// Whether the forward pass took the factors transposed.
    #[cube(comptime)]
    pub transposed: bool,
}

#[cube]
impl<F: Float, M: Size> Gradients<F, M> {
    /// Writes those of a round, one row of a factor's to a unit, and one entry of a bias's.
    pub fn write<S: Float, N: Size>(
        &mut self,
        adjoints: &SharedRows<F>,
        source: &Source<S, N>,
        runs: &Runs,
        round: usize,
        #[comptime] shape: BlockShape,
    ) {
        let size = shape.size;
        for part in 0..size {
            // All are read before any is written, since a write might be to what the next read reads.
            let mut states = Array::<Vec4<F>>::new(shape.depth);
            let mut exponents = Array::<exponents::Exponent>::new(shape.depth);
            #[unroll]
            for n in 0..shape.depth {
                let step =
                    ((part * shape.depth + n) * shape.chunks + near(UNIT_POS as usize)) / size;
                let at = self.forward.first_row(CUBE_POS, min(round + step, runs.steps - 1));
                states[n] = self.forward.get::<F>(at, 0usize);
                exponents[n] = self.forward.exponents[at];
            }
            #[unroll]
            for n in 0..shape.depth {
                let task = (part * shape.depth + n) * shape.chunks + near(UNIT_POS as usize);
                let (step, row) = (round + task / size, task % size);
                if step < runs.steps {
                    let at = place(task / size / shape.depth, task / size % shape.depth, shape);
                    let (adjoint, exponent) = (adjoints.vec4s[at], adjoints.exponents[at]);
                    let mut code = 0u32;
                    if comptime!(source.layout.coded) {
                        code = source.codes[CUBE_POS * runs.steps + step];
                    }
                    let (scale, other) = product_scales::<F>(exponents::narrow(exponents::add(
                        exponents[n],
                        exponent,
                    )));
                    let mut line = Vec4::<F>::new(F::new(0.0));
                    if code < DIAGONAL {
                        if comptime!(self.transposed) {
                            line = Vec4::<F>::new(lane::<F>(adjoint, row) * other)
                                * (states[n] * Vec4::<F>::new(scale));
                        } else {
                            line = Vec4::<F>::new(lane::<F>(states[n], row) * scale)
                                * (adjoint * Vec4::<F>::new(other));
                        }
                    }
                    let top_row = self.factors.first_row(CUBE_POS, step);
                    self.factors.write::<F>(top_row + row, 0usize, line);
                    #[comptime]
                    if let ComptimeOption::Some(biases) = &mut self.biases {
                        let value = shifted::<F>(
                            lane::<F>(adjoint, row),
                            exponents::narrow(exponent),
                            3usize,
                        );
                        let start = biases.place(CUBE_POS, step);
                        biases.values[start + row] = select(code == UNUSED, F::new(0.0), value);
                    }
                }
            }
        }
    }
}

/// Indexing a vector at run time would move it out of the registers.
#[cube]
fn lane<F: Float>(vec4: Vec4<F>, at: usize) -> F {
    select(at < 2, select(at == 0, vec4[0], vec4[1]), select(at == 2, vec4[2], vec4[3]))
}
