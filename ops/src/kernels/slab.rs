//! The slab of a factor that is on its way to shared memory.

use cubecl::prelude::*;

use super::source::{Factor, Source};
use super::{Quad, near};
use crate::plan::SlabShape;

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
        Slab::<F> { quads: Array::new(comptime!(shape.share())), shape, by_column }
    }

    /// The row and quad of this unit's `n`th piece, and whether there is one. Neighbouring units
    /// take neighbouring addresses.
    pub fn place(&self, #[comptime] n: usize) -> (usize, usize, bool) {
        let shape = comptime!(self.shape);
        let width = comptime!(shape.width);
        let at = near(UNIT_POS as usize) + n * shape.units;
        let inside =
            comptime!((n + 1) * shape.units <= shape.rows * width) || at < shape.rows * width;
        if comptime!(self.by_column) {
            (at % shape.rows, at / shape.rows, inside)
        } else {
            (at / width, at % width, inside)
        }
    }

    /// Reads the slab at `first_row` and `first_quad` of a factor.
    pub fn fetch<S: Float, N: Size>(
        &mut self,
        source: &Source<S, N>,
        factor: &Factor,
        first_row: usize,
        first_quad: usize,
    ) {
        #[unroll]
        for n in 0..comptime!(self.shape.share()) {
            self.fetch_one::<S, N>(n, source, factor, first_row, first_quad);
        }
    }

    /// Reads this unit's `n`th piece of it.
    pub fn fetch_one<S: Float, N: Size>(
        &mut self,
        #[comptime] n: usize,
        source: &Source<S, N>,
        factor: &Factor,
        first_row: usize,
        first_quad: usize,
    ) {
        let (row, quad, inside) = self.place(n);
        if inside {
            self.quads[n] = source.quad::<F>(factor, first_row + row, first_quad + quad);
        }
    }

    /// Writes the slab to `stage`, from `at`.
    pub fn stash(&self, stage: &mut SharedMemory<Quad<F>>, at: usize) {
        #[unroll]
        for n in 0..comptime!(self.shape.share()) {
            let (row, quad, inside) = self.place(n);
            let mut place = near(at + UNIT_POS as usize) + comptime!(n * self.shape.units);
            if comptime!(self.by_column) {
                place = at + row * comptime!(self.shape.width) + quad;
            }
            if inside {
                stage[place] = self.quads[n];
            }
        }
    }
}
