//! The slab of a factor that is on its way to shared memory.

use cubecl::prelude::*;

use super::source::{Factor, Source};
use super::{Quad, near};
use crate::plan::SlabShape;

/// The row and quad of this unit's `n`th piece of a slab, and whether there is one. Neighbouring units
/// take neighbouring addresses, and a unit keeps to one column if it can, to keep its addresses cheap.
#[cube]
pub fn place(
    #[comptime] n: usize,
    #[comptime] shape: SlabShape,
    #[comptime] by_column: bool,
) -> (usize, usize, bool) {
    let unit = near(UNIT_POS as usize);
    let lines = comptime!(shape.units / shape.width);
    if comptime!(by_column || lines == 0) {
        let (at, area) = (unit + n * shape.units, comptime!(shape.rows * shape.width));
        let inside = comptime!((n + 1) * shape.units <= area) || at < area;
        if by_column {
            (at % shape.rows, at / shape.rows, inside)
        } else {
            (at / shape.width, at % shape.width, inside)
        }
    } else {
        let takers = comptime!(lines.min(shape.rows - n * lines) * shape.width);
        let inside = comptime!(takers == shape.units) || unit < takers;
        (unit / shape.width + n * lines, unit % shape.width, inside)
    }
}

/// This unit's share of `shape.rows` rows by `shape.width` quads of a factor. It waits in
/// registers while the slab before it is multiplied, which hides the latency of the read.
#[derive(CubeType)]
pub struct Slab<F: Float> {
    pub quads: Array<Quad<F>>,
    #[cube(comptime)]
    pub shape: SlabShape,
    #[cube(comptime)]
    pub by_column: bool,
}

#[cube]
impl<F: Float> Slab<F> {
    pub fn new(#[comptime] shape: SlabShape, #[comptime] by_column: bool) -> Slab<F> {
        let mut quads = Array::<Quad<F>>::new(comptime!(shape.share()));
        #[unroll]
        for n in 0..comptime!(shape.share()) {
            quads[n] = Quad::<F>::new(F::new(0.0));
        }
        Slab::<F> { quads, shape, by_column }
    }

    /// Reads the slab at `first_row` and `first_quad` of a factor. `first_quad` never changes.
    pub fn fetch<S: Float, N: Size>(
        &mut self,
        source: &Source<S, N>,
        factor: &Factor,
        first_row: usize,
        first_quad: usize,
    ) {
        let (shape, form, width) = (comptime!(self.shape), comptime!(source.form), N::value());
        let lines = comptime!(shape.units / shape.width);
        let plain = comptime!(!form.sparse && form.conjugated.is_none());
        if comptime!(width == 4 && form.size % 4 == 0 && plain && lines > 0) {
            // Whole vectors, evenly spaced. A piece past the last column stays the zero that it began as.
            let (row, quad, _) = place(0usize, shape, false);
            let (row, quad) = (first_row + row, first_quad + quad);
            let (start, apart) =
                ((factor.base + row * source.row) / 4 + quad, lines * source.row / 4);
            #[unroll]
            for n in 0..comptime!(shape.share()) {
                let (_, _, inside) = place(n, shape, false);
                let mut wanted = inside && quad < comptime!(form.size / 4);
                if comptime!(form.size % shape.rows != 0) {
                    self.quads[n] = Quad::<F>::new(F::new(0.0));
                    wanted = wanted && row + n * lines < form.size;
                }
                if wanted {
                    self.quads[n] = Quad::<F>::cast_from(source.values[start + n * apart]);
                }
            }
        } else {
            #[unroll]
            for n in 0..comptime!(shape.share()) {
                let (row, quad, inside) = place(n, shape, comptime!(self.by_column));
                if inside {
                    self.quads[n] = source.quad::<F>(factor, first_row + row, first_quad + quad);
                }
            }
        }
    }

    /// Writes the slab to `stage`, from `at`.
    pub fn stash(&self, stage: &mut SharedMemory<Quad<F>>, at: usize) {
        #[unroll]
        for n in 0..comptime!(self.shape.share()) {
            let (row, quad, inside) = place(n, comptime!(self.shape), comptime!(self.by_column));
            if inside {
                stage[near(at) + row * comptime!(self.shape.width) + quad] = self.quads[n];
            }
        }
    }
}
