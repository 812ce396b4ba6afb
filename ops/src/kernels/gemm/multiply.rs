//! A GEMM of dense matrices. It is split-K: a later launch adds up the parts of each sum.

use super::axes::AxisList;
use crate::kernels::common::prelude::*;

/// The rows, and the columns, of the result that one cube of [`tiled()`] computes.
pub const CUBE_TILE: usize = 64;
/// The terms that it stages at a time.
pub const K_TILE: usize = 16;
/// Its units, each of which holds two vec4s of rows by one of columns.
pub const UNITS: usize = 128;
/// The vec4s across a cube tile. Lane `n` of vec4 `q` is row or column `q + n × VEC4S`, so that the
/// units' reads and writes are coalesced.
const VEC4S: usize = CUBE_TILE / 4;
/// The vec4s from one term of the left-hand K-tile to the next. It is odd, to spread them over banks.
const PITCH: usize = VEC4S + 1;
/// How far apart a unit's two vec4s are: of the rows, and of each K-tile that it stages.
const HALF: usize = UNITS / VEC4S;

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

/// A tiled GEMM, with one part of one cube tile to a cube. Each part is a stretch of the terms.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn tiled<F: Float>(
    left: &Array<F>,
    right: &Array<F>,
    out: &mut Array<F>,
    sizes: &Sizes,
    first_cube: usize,
    #[define(F)] _type: StorageType,
) {
    let cube = first_cube + CUBE_POS;
    let across = (sizes.columns + comptime!(CUBE_TILE - 1)) / CUBE_TILE;
    let down = (sizes.rows + comptime!(CUBE_TILE - 1)) / CUBE_TILE;
    let job = cube / (across * down);
    let (item, part) = (job / sizes.parts, job % sizes.parts);
    if item >= sizes.items {
        terminate!();
    }
    let (x, y) = (UNIT_POS as usize % VEC4S, UNIT_POS as usize / VEC4S);
    let (row, column) = (cube / across % down * CUBE_TILE + y, cube % across * CUBE_TILE + x);
    let right_at = sizes.origin(item);
    let start = part * sizes.depth;
    let end = min(start + sizes.depth, sizes.terms);

    let mut lefts = SharedMemory::<Vec4<F>>::new(comptime!(K_TILE * PITCH));
    let mut rights = SharedMemory::<Vec4<F>>::new(comptime!(K_TILE * VEC4S));
    let mut fetched = Vec4s::<F>::new(4usize);
    let mut sums = zeros::<F>(8usize);

    // Each round fetches a K-tile while it multiplies the one before.
    for round in 0..(end - start + comptime!(2 * K_TILE - 1)) / K_TILE {
        let first = start + round * K_TILE;
        #[unroll]
        for half in 0..2usize {
            // Terms past the end are zero. Rows and columns past the edge repeat the last.
            let (left_term, right_term) = (first + x, first + y + half * HALF);
            let mut left_vec4 = Vec4::<F>::new(F::new(0.0));
            let mut right_vec4 = Vec4::<F>::new(F::new(0.0));
            if left_term < end {
                #[unroll]
                for lane in 0..4usize {
                    let at = min(row + half * HALF + lane * VEC4S, sizes.rows - 1);
                    left_vec4[lane] = left[(item * sizes.rows + at) * sizes.terms + left_term];
                }
            }
            if right_term < end {
                #[unroll]
                for lane in 0..4usize {
                    let at = min(column + lane * VEC4S, sizes.columns - 1);
                    right_vec4[lane] = right[right_at + right_term * sizes.columns + at];
                }
            }
            fetched[half] = left_vec4;
            fetched[half + 2] = right_vec4;
        }
        if round > 0 {
            accumulate::<F>(&mut sums, &lefts, &rights, x, y);
        }
        // Frees the last K-tile.
        sync_cube();
        #[unroll]
        for half in 0..2usize {
            lefts[x * PITCH + y + half * HALF] = fetched[half];
            rights[(y + half * HALF) * VEC4S + x] = fetched[half + 2];
        }
        // Publishes this one.
        sync_cube();
    }

    #[unroll]
    for n in 0..8usize {
        let at = row + comptime!(n / 4 * HALF + n % 4 * VEC4S);
        let line = sizes.offset + ((item * sizes.rows + at) * sizes.parts + part) * sizes.columns;
        let sum = sums[n];
        #[unroll]
        for lane in 0..4usize {
            if at < sizes.rows && column + lane * VEC4S < sizes.columns {
                out[line + column + lane * VEC4S] = sum[lane];
            }
        }
    }
}

/// Adds the staged terms to the sums of the unit at `(x, y)`.
#[cube]
fn accumulate<F: Float>(
    sums: &mut Vec4s<F>,
    lefts: &SharedMemory<Vec4<F>>,
    rights: &SharedMemory<Vec4<F>>,
    x: usize,
    y: usize,
) {
    #[unroll]
    for term in 0..K_TILE {
        let line = rights[term * VEC4S + x];
        #[unroll]
        for half in 0..2usize {
            let entries = lefts[term * PITCH + y + half * HALF];
            #[unroll]
            for lane in 0..4usize {
                let n = comptime!(half * 4 + lane);
                sums[n] = fma(Vec4::<F>::new(entries[lane]), line, sums[n]);
            }
        }
    }
}
