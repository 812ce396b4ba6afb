//! A GEMM of dense matrices. It is split-K: a later launch adds up the parts of each sum.

use super::axes::AxisList;
use crate::kernels::common::prelude::*;
use crate::kernels::tiled::{Columns, Tile, TiledShape};

/// `[items, rows, terms]` by `[terms, columns]`, giving `[items, rows, parts, columns]`.
#[derive(CubeLaunch, CubeType)]
pub struct Sizes {
    /// The axes that number the items.
    pub axes: AxisList,
    /// The number, in the whole batch, of the launch's item 0.
    pub first: usize,
    pub items: usize,
    pub rows: usize,
    pub terms: usize,
    pub columns: usize,
    pub parts: usize,
    /// The most terms in a part.
    pub depth: usize,
    /// Where the result starts.
    pub offset: usize,
}

#[cube]
impl Sizes {
    /// Where the right-hand matrix of one of the launch's items starts.
    fn origin(&self, item: usize) -> usize {
        let (_, _, row) = self.axes.offsets(self.first + item);
        row * self.columns
    }
}

/// One part of one entry to a unit, for results too narrow to fill a cube tile. The parts take the
/// terms in turn, so that the reads of both operands are coalesced.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn thin<F: Float>(
    left: &Array<F>,
    right: &Array<F>,
    out: &mut Array<F>,
    sizes: &Sizes,
    #[define(F)] _type: StorageType,
) {
    let line = ABSOLUTE_POS / sizes.columns;
    let row = line / sizes.parts;
    if row >= sizes.items * sizes.rows {
        terminate!();
    }
    let start = sizes.origin(row / sizes.rows) + ABSOLUTE_POS % sizes.columns;
    let mut sum = F::new(0.0);
    for term in range_stepped(line % sizes.parts, sizes.terms, sizes.parts) {
        sum = fma(left[row * sizes.terms + term], right[start + term * sizes.columns], sum);
    }
    out[sizes.offset + ABSOLUTE_POS] = sum;
}

/// A tiled GEMM, with one part of one square cube tile to a cube. Each part is a stretch of the terms.
///
/// Lane `n` of vec4 `q` is row or column `q + n × vec4s` of the cube tile, so that the units' reads and writes are
/// coalesced at any sizes.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn tiled<F: Float>(
    left: &Array<F>,
    right: &Array<F>,
    out: &mut Array<F>,
    sizes: &Sizes,
    first_cube: usize,
    #[comptime] shape: TiledShape,
    #[define(F)] _type: StorageType,
) {
    let (side, vec4s, k_tile) = (comptime!(shape.height()), comptime!(shape.width()), shape.k_tile);
    let (cube, unit) = (first_cube + CUBE_POS, near(UNIT_POS as usize));
    let across = (sizes.columns + comptime!(side - 1)) / side;
    let down = (sizes.rows + comptime!(side - 1)) / side;
    let job = cube / (across * down);
    let (item, part) = (job / sizes.parts, job % sizes.parts);
    if item >= sizes.items {
        terminate!();
    }
    let (first_row, first_column) = (cube / across % down * side, cube % across * side);
    let start = part * sizes.depth;
    let end = min(start + sizes.depth, sizes.terms);

    // There are two stages of each K-tile. The left-hand ones have an odd pitch, to spread their terms over banks.
    let mut lefts = Columns::<F, Const<4>>::new(2 * k_tile, side + 4);
    let mut rights = SharedMemory::<Vec4<F>>::new(comptime!(2 * k_tile * vec4s));
    let pieces = comptime!(k_tile * vec4s / shape.units);
    let mut fetched = Vec4s::<F>::new(2 * pieces);
    // Four neighbours form a 2×2 patch, as in any tile, but here a plane lies along the rows that it writes.
    let mut tile = Tile::<F>::new(shape);
    let pairs = comptime!(shape.column_groups / 2);
    tile.column_group = unit / 4 % pairs * 2 + unit % 2;
    tile.row_group = unit / 4 / pairs * 2 + unit / 2 % 2;

    let (row, column) = (first_row + unit / k_tile, first_column + unit % vec4s);
    let (left_at, right_at) =
        ((item * sizes.rows + row) * sizes.terms, sizes.origin(item) + column);
    let (rows_apart, terms_apart) =
        (comptime!(shape.units / k_tile), comptime!(shape.units / vec4s));
    // Each round fetches a K-tile while it multiplies the one before.
    for round in 0..(end - start + comptime!(2 * k_tile - 1)) / k_tile {
        let (first, stage) = (start + round * k_tile, round % 2 * k_tile);
        #[unroll]
        for piece in 0..pieces {
            let (left_term, right_term) =
                (first + unit % k_tile, first + unit / vec4s + piece * terms_apart);
            let mut left_vec4 = Vec4::<F>::new(F::new(0.0));
            let mut right_vec4 = Vec4::<F>::new(F::new(0.0));
            #[unroll]
            for lane in 0..4usize {
                let below = comptime!(piece * rows_apart + lane * vec4s);
                if left_term < end && row + below < sizes.rows {
                    left_vec4[lane] = left[left_at + left_term + below * sizes.terms];
                }
                if right_term < end && column + lane * vec4s < sizes.columns {
                    right_vec4[lane] = right[right_at + right_term * sizes.columns + lane * vec4s];
                }
            }
            fetched[piece] = left_vec4;
            fetched[pieces + piece] = right_vec4;
        }
        if round > 0 {
            tile.accumulate::<Const<4>>(&lefts, k_tile - stage, &rights, (k_tile - stage) * vec4s);
        }
        let corner = near((stage + unit % k_tile) * comptime!(vec4s + 1) + unit / k_tile);
        #[unroll]
        for piece in 0..pieces {
            lefts.vectors[corner + piece * rows_apart] = fetched[piece];
            rights[near(stage * vec4s + unit) + piece * shape.units] = fetched[pieces + piece];
        }
        // Publishes this stage, and frees the other.
        sync_cube();
    }

    #[unroll]
    for i in 0..shape.rows {
        let row = first_row + tile.row_group + comptime!(i / 4 * shape.row_groups + i % 4 * vec4s);
        let line = sizes.offset + ((item * sizes.rows + row) * sizes.parts + part) * sizes.columns;
        #[unroll]
        for own in 0..4 * shape.vec4s {
            let column = first_column + tile.vec4(comptime!(own / 4)) + comptime!(own % 4 * vec4s);
            if row < sizes.rows && column < sizes.columns {
                out[line + column] = tile.entry(i, own);
            }
        }
    }
}
