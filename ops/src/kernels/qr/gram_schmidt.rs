//! One row of a form `T·D·Q`, and the modified Gram-Schmidt process that makes its `Q` orthogonal again.
//!
//! Each step takes the longest row that remains, scale included, and takes its direction out of the others. That multiplies
//! `T` by a triangle whose entries are at most about 1, so no small scale is ever added to a large one. The rows stay with their
//! units, so the triangle is permuted alike on both sides, and its determinant is 1.

use super::config::QrShape;
use crate::kernels::common::cancellation::{BIT, level};
use crate::kernels::common::prelude::*;

/// A unit's row. Its scale is `mantissa × 2^exponent`, and floats count the exponent exactly.
#[derive(CubeType)]
pub struct Row<F: Float> {
    pub mixer: Array<F>,
    pub basis: Array<F>,
    pub mantissa: F,
    pub exponent: F,
    #[cube(comptime)]
    pub shape: QrShape,
}

#[cube]
impl<F: Float> Row<F> {
    /// The identity's.
    pub fn new(#[comptime] shape: QrShape) -> Row<F> {
        let mut mixer = Array::<F>::new(shape.size);
        let mut basis = Array::<F>::new(shape.size);
        let unrolls = comptime!(shape.unrolls());
        #[unroll(unrolls)]
        for k in 0..shape.size {
            mixer[k] = F::cast_from(k == UNIT_POS as usize);
            basis[k] = mixer[k];
        }
        Row::<F> { mixer, basis, mantissa: F::new(1.0), exponent: F::new(0.0), shape }
    }

    /// Reads this unit's row of the form at `base`. A spare unit has none.
    pub fn load(&mut self, forms: &Array<F>, base: usize) {
        let (size, unrolls) = (comptime!(self.shape.size), comptime!(self.shape.unrolls()));
        let at = base + UNIT_POS as usize;
        if (UNIT_POS as usize) < size {
            #[unroll(unrolls)]
            for k in 0..size {
                self.mixer[k] = forms[at + k * size];
                self.basis[k] = forms[at + (size + k) * size];
            }
            self.mantissa = forms[at + comptime!(2 * size * size)];
            self.exponent = forms[at + comptime!(2 * size * size + size)];
        }
    }

    /// Writes it there.
    pub fn store(&self, forms: &mut Array<F>, base: usize) {
        let (size, unrolls) = (comptime!(self.shape.size), comptime!(self.shape.unrolls()));
        let at = base + UNIT_POS as usize;
        if (UNIT_POS as usize) < size {
            #[unroll(unrolls)]
            for k in 0..size {
                forms[at + k * size] = self.mixer[k];
                forms[at + (size + k) * size] = self.basis[k];
            }
            forms[at + comptime!(2 * size * size)] = self.mantissa;
            forms[at + comptime!(2 * size * size + size)] = self.exponent;
        }
    }

    /// Makes the cube's rows orthonormal. Returns the least length that a row had beyond those before it.
    pub fn orthogonalise(&mut self) -> F {
        let (size, unrolls) = (comptime!(self.shape.size), comptime!(self.shape.unrolls()));
        let (unit, units) = (UNIT_POS as usize, comptime!(self.shape.units()));
        let mut heights = SharedMemory::<F>::new(units);
        let mut shares = SharedMemory::<F>::new(units);
        // The pivot's row, and after it its length and its scale.
        let mut pivot = SharedMemory::<F>::new(comptime!(size + 3));
        let mut pending = unit < size;
        let mut least = F::new(4.0);
        for _ in 0..size {
            let mut square = F::new(0.0);
            #[unroll(unrolls)]
            for k in 0..size {
                square += self.basis[k] * self.basis[k];
            }
            let own = F::cast_from(level::<F>(square * self.mantissa * self.mantissa));
            heights[unit] =
                select(pending, own + self.exponent * F::cast_from(2 * BIT), F::new(-1e30));
            // Publishes the heights, and ends the reads of the last pivot.
            sync_cube();
            let mut chosen = 0usize;
            for other in 1..size {
                chosen = select(heights[other] > heights[chosen], other, chosen);
            }
            if unit == chosen {
                // A row of zeros gets a length that no block is allowed.
                let length = max(F::sqrt(square), F::new(1e-30));
                let inverse = F::new(1.0) / length;
                #[unroll(unrolls)]
                for k in 0..size {
                    self.basis[k] *= inverse;
                    pivot[k] = self.basis[k];
                }
                let by = magnitude::<F>(self.mantissa * length);
                self.mantissa = shifted::<F>(self.mantissa * length, -by, 1usize);
                self.exponent += F::cast_from(by);
                pivot[size] = length;
                pivot[size + 1] = self.mantissa;
                pivot[size + 2] = self.exponent;
                pending = false;
            }
            // Publishes the pivot, and ends the reads of the heights and of the last shares.
            sync_cube();
            least = min(least, pivot[size]);
            let mut along = F::new(0.0);
            if pending {
                #[unroll(unrolls)]
                for k in 0..size {
                    along += self.basis[k] * pivot[k];
                }
                #[unroll(unrolls)]
                for k in 0..size {
                    self.basis[k] -= along * pivot[k];
                }
            }
            let gap = clamp(self.exponent - pivot[size + 2], F::new(-2000.0), F::new(2000.0));
            shares[unit] =
                shifted::<F>(along * self.mantissa / pivot[size + 1], i32::cast_from(gap), 2usize);
            // Publishes the pivot's column of the triangle.
            sync_cube();
            let mut sum = F::new(0.0);
            #[unroll(unrolls)]
            for k in 0..size {
                sum += self.mixer[k] * shares[k];
            }
            self.mixer[chosen] += sum;
        }
        least
    }
}
