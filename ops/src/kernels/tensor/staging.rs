//! A slab of a factor on its way to tensor cores: read into registers, then split into shared memory.

use cubecl::prelude::*;
use half::f16;

use super::split::split;
use crate::kernels::slab::place;
use crate::kernels::source::{Factor, Form, Source};
use crate::kernels::{Quad, near};
use crate::plan::TensorShape;

/// Nothing touches a quad between its read and its split, or the unit would wait for it there. So a
/// read past the factor's edge takes the edge instead, and the split discards it.
#[derive(CubeType)]
pub struct Staging<S: Float> {
    quads: Array<Quad<S>>,
    first_row: usize,
    first_quad: usize,
    /// If not, the factor is the identity.
    stored: bool,
    #[cube(comptime)]
    shape: TensorShape,
    #[cube(comptime)]
    by_column: bool,
    #[cube(comptime)]
    sparse: bool,
}

#[cube]
impl<S: Float> Staging<S> {
    pub fn new(#[comptime] shape: TensorShape, #[comptime] form: Form) -> Staging<S> {
        Staging::<S> {
            quads: Array::new(comptime!(shape.slab().share())),
            first_row: 0usize,
            first_quad: 0usize,
            stored: true,
            shape,
            by_column: form.by_column,
            sparse: form.sparse,
        }
    }

    /// Reads this unit's share of a factor's `stage`th slab.
    pub fn read<N: Size>(&mut self, source: &Source<S, N>, factor: &Factor, stage: usize) {
        let (slab, slabs) = (comptime!(self.shape.slab()), comptime!(self.shape.slabs()));
        self.first_row = stage % slabs * slab.rows;
        self.first_quad = stage / slabs * slab.width;
        self.stored = source.is_stored(factor);
        #[unroll]
        for n in 0..comptime!(slab.share()) {
            let (row, quad, _) = place(n, slab, comptime!(self.by_column));
            self.quads[n] =
                source.nearest_quad(factor, self.first_row + row, self.first_quad + quad);
        }
    }

    /// Splits it, times `scale`, into the stage at `at`. A row there holds its high parts and then
    /// its low ones.
    pub fn write(&self, stage: &mut SharedMemory<Quad<f16>>, at: usize, scale: f32) {
        let slab = comptime!(self.shape.slab());
        // One branch round them all, or the compiler makes one for each and cannot overlap them.
        let (_, _, any) = place(0usize, slab, comptime!(self.by_column));
        if any {
            #[unroll]
            for n in 0..comptime!(slab.share()) {
                let (row, quad, inside) = place(n, slab, comptime!(self.by_column));
                let (high, low) = self.parts(n, row, quad, scale);
                if inside {
                    let corner = near(at) + row * comptime!(self.shape.pitch()) + quad;
                    stage[corner] = high;
                    stage[corner + slab.width] = low;
                }
            }
        }
    }

    fn parts(
        &self,
        #[comptime] n: usize,
        row: usize,
        quad: usize,
        scale: f32,
    ) -> (Quad<f16>, Quad<f16>) {
        let shape = comptime!(self.shape);
        let (line, column) = (self.first_row + row, (self.first_quad + quad) * 4);
        let mut value = Quad::<f32>::cast_from(self.quads[n]);
        #[unroll]
        for lane in 0..4usize {
            if comptime!(self.sparse) {
                value[lane] =
                    select(self.stored, value[lane], f32::cast_from(line == column + lane));
            }
            if comptime!(shape.size % 4 != 0 && lane >= shape.size % 4) {
                // A row's padding may hold anything.
                value[lane] = select(column + lane < shape.size, value[lane], 0.0f32);
            }
        }
        // The edge is finite, or the run is spoiled anyway.
        let scale = select(line < shape.size && column < shape.size, scale, 0.0f32);

        let (mut high, mut low) = (Quad::<f16>::empty(), Quad::<f16>::empty());
        #[unroll]
        for half in 0..2usize {
            let (upper, lower) = split(value[2 * half], value[2 * half + 1], scale);
            #[unroll]
            for lane in 0..2usize {
                high[2 * half + lane] = upper[lane];
                low[2 * half + lane] = lower[lane];
            }
        }
        (high, low)
    }
}
