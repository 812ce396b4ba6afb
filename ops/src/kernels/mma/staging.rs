//! A K-tile of a factor on its way to tensor cores: read into registers, then split into shared memory.

use half::f16;

use super::MmaShape;
use super::split::split;
use crate::kernels::common::prelude::*;
use crate::kernels::tiled::k_tile::piece_at;

/// Nothing touches a vec4 between its read and its split, or the unit would wait for it there. So a
/// read past the factor's edge takes the edge, which the split discards.
#[derive(CubeType)]
pub struct Staging<S: Float> {
    vec4s: Vec4s<S>,
    first_row: usize,
    first_vec4: usize,
    /// If not, the factor is the identity.
    stored: bool,
    #[cube(comptime)]
    pub shape: MmaShape,
    #[cube(comptime)]
    layout: SourceLayout,
}

#[cube]
impl<S: Float> Staging<S> {
    pub fn new(#[comptime] shape: MmaShape, #[comptime] layout: SourceLayout) -> Staging<S> {
        let vec4s = Vec4s::<S>::new(comptime!(shape.k_tile().per_unit()));
        Staging::<S> { vec4s, first_row: 0usize, first_vec4: 0usize, stored: true, shape, layout }
    }

    /// Reads this unit's pieces of a factor's `stage`th K-tile.
    pub fn read<N: Size>(&mut self, source: &Source<S, N>, factor: &Factor, stage: usize) {
        let (k_tile, k_tiles) = (comptime!(self.shape.k_tile()), comptime!(self.shape.k_tiles()));
        self.first_row = stage % k_tiles * k_tile.rows;
        self.first_vec4 = stage / k_tiles * k_tile.width;
        self.stored = source.is_stored(factor);
        #[unroll]
        for n in 0..comptime!(k_tile.per_unit()) {
            let (row, vec4, _) = piece_at(n, k_tile, comptime!(self.layout.by_column));
            self.vec4s[n] =
                source.nearest_vec4(factor, self.first_row + row, self.first_vec4 + vec4);
        }
    }

    /// Splits it, times `scale`, into the stage at `at`. A row there holds its high parts and then
    /// its low ones.
    pub fn write(&self, stage: &mut SharedMemory<Vec4<f16>>, at: usize, scale: f32) {
        let k_tile = comptime!(self.shape.k_tile());
        // One branch round them all, or the compiler makes one for each and cannot overlap them.
        let (_, _, any) = piece_at(0usize, k_tile, comptime!(self.layout.by_column));
        if any {
            #[unroll]
            for n in 0..comptime!(k_tile.per_unit()) {
                let (row, vec4, inside) = piece_at(n, k_tile, comptime!(self.layout.by_column));
                let (high, low) = self.parts(n, row, vec4, scale);
                if inside {
                    let corner = near(at) + row * comptime!(self.shape.pitch()) + vec4;
                    stage[corner] = high;
                    stage[corner + k_tile.width] = low;
                }
            }
        }
    }

    /// The high and low parts of the `n`th piece, which is at `row` and `vec4` of the K-tile.
    fn parts(
        &self,
        #[comptime] n: usize,
        row: usize,
        vec4: usize,
        scale: f32,
    ) -> (Vec4<f16>, Vec4<f16>) {
        let shape = comptime!(self.shape);
        let (line, column) = (self.first_row + row, (self.first_vec4 + vec4) * 4);
        let mut value = Vec4::<f32>::cast_from(self.vec4s[n]);
        #[unroll]
        for lane in 0..4usize {
            if comptime!(self.layout.sparse) {
                value[lane] =
                    select(self.stored, value[lane], f32::cast_from(line == column + lane));
            }
            if comptime!(shape.size % 4 != 0 && lane >= shape.size % 4) {
                // A row's padding may hold anything.
                value[lane] = select(column + lane < shape.size, value[lane], 0.0f32);
            }
        }
        // The edge is finite, or the run is flagged anyway.
        let scale = select(line < shape.size && column < shape.size, scale, 0.0f32);

        let (mut high, mut low) = (Vec4::<f16>::empty(), Vec4::<f16>::empty());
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
