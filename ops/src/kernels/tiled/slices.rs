//! Shares a vector's step among a whole cube, whose time would otherwise go on waiting for one row after another.
//!
//! The units form *slices*, each with a unit for every vec4, and the factor's rows are dealt out to the slices a K-tile at
//! a time. Each slice reads its first K-tile a step early. The first slice's units have the tiles, and add up the parts.

use super::{Columns, Tile, TiledShape};
use crate::kernels::common::prelude::*;

#[derive(CubeType)]
pub struct Slices<F: Float> {
    /// This unit's vec4 of each row of a K-tile.
    lines: Vec4s<F>,
    parts: SharedMemory<Vec4<F>>,
    slice: usize,
    vec4: usize,
    #[cube(comptime)]
    shape: TiledShape,
}

#[cube]
impl<F: Float> Slices<F> {
    /// Unless the shape has slices, it takes no room worth counting.
    pub fn new(#[comptime] shape: TiledShape) -> Slices<F> {
        let (unit, width) = (near(UNIT_POS as usize), comptime!(shape.width()));
        Slices::<F> {
            lines: Vec4s::<F>::new(comptime!(if shape.slices > 1 { shape.k_tile } else { 1 })),
            parts: SharedMemory::<Vec4<F>>::new(comptime!(shape.parts().max(1))),
            slice: unit / width,
            vec4: unit % width,
            shape,
        }
    }

    /// The first row of this slice's K-tile in a `turn`.
    fn first_row(&self, turn: usize) -> usize {
        (turn * comptime!(self.shape.slices) + self.slice) * comptime!(self.shape.k_tile)
    }

    /// Reads this slice's K-tile of a `turn`, if the factor is stored. Past the factor's edges it reads other entries.
    pub fn fetch<S: Float, N: Size>(
        &mut self,
        source: &Source<S, N>,
        factor: &Factor,
        turn: usize,
    ) {
        let first = self.first_row(turn);
        if source.is_stored(factor) {
            #[unroll]
            for k in 0..comptime!(self.shape.k_tile) {
                if comptime!(source.layout.conjugated.is_some()) {
                    self.lines[k] = source.vec4::<F>(factor, first + k, self.vec4);
                } else {
                    self.lines[k] =
                        Vec4::<F>::cast_from(source.nearest_vec4(factor, first + k, self.vec4));
                }
            }
        }
    }

    /// Makes the tiles the `panel`'s one row times the `current` factor, whose first K-tiles have been fetched, and fetches
    /// those of the `next`. The whole cube must call it.
    pub fn multiply<K: Size, S: Float, N: Size>(
        &mut self,
        tile: &mut Tile<F>,
        panel: &Columns<F, K>,
        source: &Source<S, N>,
        current: &Factor,
        next: &Factor,
    ) {
        let (shape, size) = (comptime!(self.shape), comptime!(source.layout.size));
        let (width, zero) = (comptime!(shape.width()), F::new(0.0));
        let mut sum = Vec4::<F>::new(zero);
        if source.is_stored(current) {
            for turn in 0..comptime!(size.div_ceil(shape.slices * shape.k_tile)) {
                if turn > 0 {
                    self.fetch::<S, N>(source, current, turn);
                }
                let first = self.first_row(turn);
                #[unroll]
                for k in 0..shape.k_tile {
                    let left = panel.entry(0usize, min(first + k, size - 1));
                    sum = fma(
                        Vec4::<F>::new(select(first + k < size, left, zero)),
                        self.lines[k],
                        sum,
                    );
                }
            }
        } else if self.slice == 0 {
            // A diagonal gives these columns terms from only their own four rows.
            #[unroll]
            for k in 0..4usize {
                let row = 4 * self.vec4 + k;
                let line = source.vec4::<F>(current, row, self.vec4);
                sum = fma(Vec4::<F>::new(panel.entry(0usize, row)), line, sum);
            }
        }
        self.fetch::<S, N>(source, next, 0usize);
        if self.slice < shape.slices {
            self.parts[self.slice * width + self.vec4] = sum;
        }
        // Publishes the parts. The fold's other barriers end the reads of them.
        sync_cube();
        if tile.active {
            #[unroll]
            for other in 1..shape.slices {
                sum += self.parts[other * width + self.vec4];
            }
            #[unroll]
            for lane in 0..4usize {
                // A row's padding may hold anything.
                sum[lane] = select(4 * self.vec4 + lane < size, sum[lane], zero);
            }
            tile.set(0usize, 0usize, sum);
        }
    }
}
