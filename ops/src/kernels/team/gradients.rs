//! Turns the adjoints of a team's scan into gradients while they are still on the chip.

use cubecl::prelude::*;

use super::scan::place;
use super::shelf::Shelf;
use crate::kernels::codes::{DIAGONAL, UNUSED};
use crate::kernels::scaling::{product_scales, shifted};
use crate::kernels::slots::Slots;
use crate::kernels::source::Source;
use crate::kernels::walk::{Runs, Strided};
use crate::kernels::{Quad, near, wide};
use crate::plan::UnitShape;

/// For a stack that no two chains share. Each has a slot, or a row, for each of the adjoint's steps.
#[derive(CubeLaunch, CubeType)]
pub struct Gradients<F: Float, M: Size> {
    /// The state that each factor was applied to.
    pub forward: Slots<F, M>,
    pub factors: Slots<F, M>,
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
        adjoints: &Shelf<F>,
        source: &Source<S, N>,
        runs: &Runs,
        round: usize,
        #[comptime] shape: UnitShape,
    ) {
        let size = shape.size;
        for part in 0..size {
            // All are read before any is written, since a write might be to what the next read reads.
            let mut states = Array::<Quad<F>>::new(shape.depth);
            let mut exponents = Array::<wide::Wide>::new(shape.depth);
            #[unroll]
            for n in 0..shape.depth {
                let step = ((part * shape.depth + n) * shape.team + near(UNIT_POS as usize)) / size;
                let at = self.forward.first_row(CUBE_POS, min(round + step, runs.steps - 1));
                states[n] = self.forward.get::<F>(at, 0usize);
                exponents[n] = self.forward.exponents[at];
            }
            #[unroll]
            for n in 0..shape.depth {
                let task = (part * shape.depth + n) * shape.team + near(UNIT_POS as usize);
                let (step, row) = (round + task / size, task % size);
                if step < runs.steps {
                    let at = place(task / size / shape.depth, task / size % shape.depth, shape);
                    let (adjoint, exponent) = (adjoints.quads[at], adjoints.exponents[at]);
                    let mut code = 0u32;
                    if comptime!(source.form.coded) {
                        code = source.codes[CUBE_POS * runs.steps + step];
                    }
                    let (scale, other) =
                        product_scales::<F>(wide::narrow(wide::add(exponents[n], exponent)));
                    let mut line = Quad::<F>::new(F::new(0.0));
                    if code < DIAGONAL {
                        if comptime!(self.transposed) {
                            line = Quad::<F>::new(lane::<F>(adjoint, row) * other)
                                * (states[n] * Quad::<F>::new(scale));
                        } else {
                            line = Quad::<F>::new(lane::<F>(states[n], row) * scale)
                                * (adjoint * Quad::<F>::new(other));
                        }
                    }
                    let top_row = self.factors.first_row(CUBE_POS, step);
                    self.factors.write::<F>(top_row + row, 0usize, line);
                    #[comptime]
                    if let ComptimeOption::Some(biases) = &mut self.biases {
                        let value =
                            shifted::<F>(lane::<F>(adjoint, row), wide::narrow(exponent), 3usize);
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
fn lane<F: Float>(quad: Quad<F>, at: usize) -> F {
    select(at < 2, select(at == 0, quad[0], quad[1]), select(at == 2, quad[2], quad[3]))
}
