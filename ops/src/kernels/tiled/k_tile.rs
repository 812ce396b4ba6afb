//! Prefetches a K-tile, which is a few whole rows of a factor, from global memory into registers,
//! and later stores it to shared memory.

use super::KTileShape;
use crate::kernels::common::prelude::*;

/// The row and vec4 of this unit's `n`th piece of a K-tile, and whether there is one. The reads are
/// coalesced, and a unit keeps to one column if it can, to keep its addresses cheap.
#[cube]
pub fn piece_at(
    #[comptime] n: usize,
    #[comptime] shape: KTileShape,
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

/// This unit's pieces of `shape.rows` rows by `shape.width` vec4s of a factor. They wait in
/// registers while the K-tile before is multiplied, which hides the latency of the read.
#[derive(CubeType)]
pub struct KTile<F: Float> {
    /// The pieces. Those of a complex factor do not have their signs yet.
    pub vec4s: Vec4s<F>,
    first_row: usize,
    first_vec4: usize,
    #[cube(comptime)]
    shape: KTileShape,
    #[cube(comptime)]
    layout: SourceLayout,
    /// Whether its pieces are those of half the width, each a vec4 of both parts of a complex
    /// factor. Then no unit has to choose which part to read.
    #[cube(comptime)]
    paired: bool,
}

#[cube]
impl<F: Float> KTile<F> {
    /// With `vectors`, the source has vectors of four, and `vec4s` may have any order.
    pub fn new(
        #[comptime] shape: KTileShape,
        #[comptime] layout: SourceLayout,
        #[comptime] vectors: bool,
    ) -> KTile<F> {
        let whole = comptime!(vectors && !layout.sparse && 4 * shape.width == layout.size);
        let whole = comptime!(whole && layout.size.is_multiple_of(shape.rows));
        let paired = comptime!(whole && layout.conjugated.is_some());
        let per_unit =
            comptime!(if paired { 2 * shape.half().per_unit() } else { shape.per_unit() });
        let vec4s = zeros::<F>(per_unit);
        KTile::<F> { vec4s, first_row: 0usize, first_vec4: 0usize, shape, layout, paired }
    }

    /// Reads the K-tile at `first_row` and `first_vec4` of a factor. `first_vec4` never changes.
    pub fn fetch<S: Float, N: Size>(
        &mut self,
        source: &Source<S, N>,
        factor: &Factor,
        first_row: usize,
        first_vec4: usize,
    ) {
        let (shape, layout, width) = (comptime!(self.shape), comptime!(source.layout), N::value());
        self.first_row = first_row;
        self.first_vec4 = first_vec4;
        let lines = comptime!(shape.units / shape.width);
        let plain = comptime!(!layout.sparse && layout.conjugated.is_none());
        if comptime!(self.paired) {
            self.fetch_pairs::<S, N>(source, factor);
        } else if comptime!(width == 4 && layout.size % 4 == 0 && plain && lines > 0) {
            // Whole vectors, evenly spaced. A piece past the last column stays the zero that it began
            // as.
            let (row, vec4, _) = piece_at(0usize, shape, false);
            let (row, vec4) = (first_row + row, first_vec4 + vec4);
            let start = (factor.base + row * source.row) / 4 + vec4;
            let apart = lines * source.row / 4;
            #[unroll]
            for n in 0..comptime!(shape.per_unit()) {
                let (_, _, inside) = piece_at(n, shape, false);
                let mut wanted = inside && vec4 < comptime!(layout.size / 4);
                if comptime!(layout.size % shape.rows != 0) {
                    self.vec4s[n] = Vec4::<F>::new(F::new(0.0));
                    wanted = wanted && row + n * lines < layout.size;
                }
                if wanted {
                    self.vec4s[n] = Vec4::<F>::cast_from(source.values[start + n * apart]);
                }
            }
        } else {
            #[unroll]
            for n in 0..comptime!(shape.per_unit()) {
                let (row, vec4, inside) = piece_at(n, shape, layout.by_column);
                if inside {
                    self.vec4s[n] =
                        source.unsigned_vec4::<F>(factor, first_row + row, first_vec4 + vec4);
                }
            }
        }
    }

    fn fetch_pairs<S: Float, N: Size>(&mut self, source: &Source<S, N>, factor: &Factor) {
        let (half, size) = (comptime!(self.shape.half()), comptime!(self.layout.size));
        let imaginary = source.imaginary.given();
        #[unroll]
        for n in 0..comptime!(half.per_unit()) {
            let (row, vec4, inside) = piece_at(n, half, false);
            let row = (self.first_row + row) % comptime!(size / 2);
            let at = (factor.base + row * source.row) / 4 + vec4;
            if inside {
                self.vec4s[2 * n] = Vec4::<F>::cast_from(source.values[at]);
                self.vec4s[2 * n + 1] = Vec4::<F>::cast_from(imaginary[at]);
            }
        }
    }

    /// Writes the K-tile to `stage`, from `at`.
    pub fn store_shared(&self, stage: &mut SharedMemory<Vec4<F>>, at: usize) {
        let (shape, layout) = (comptime!(self.shape), comptime!(self.layout));
        if comptime!(self.paired) {
            self.store_pairs(stage, at);
        } else {
            #[unroll]
            for n in 0..comptime!(shape.per_unit()) {
                let (row, vec4, inside) = piece_at(n, shape, layout.by_column);
                if inside {
                    let (down, across) = (self.first_row + row, self.first_vec4 + vec4);
                    stage[near(at) + row * shape.width + vec4] =
                        complex::signed::<F>(self.vec4s[n], down, across, layout);
                }
            }
        }
    }

    fn store_pairs(&self, stage: &mut SharedMemory<Vec4<F>>, at: usize) {
        let (half, layout) = (comptime!(self.shape.half()), comptime!(self.layout));
        #[unroll]
        for n in 0..comptime!(half.per_unit()) {
            let (row, vec4, inside) = piece_at(n, half, false);
            let (start, down) = (near(at) + 2 * row * half.width + vec4, self.first_row + row);
            let real = select(down < comptime!(layout.size / 2), 0usize, half.width);
            let imaginary = half.width - real;
            if inside {
                stage[start + real] = self.vec4s[2 * n];
                stage[start + imaginary] =
                    complex::signed::<F>(self.vec4s[2 * n + 1], down, imaginary, layout);
            }
        }
    }
}
