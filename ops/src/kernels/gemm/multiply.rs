//! Multiplies dense matrices. A sum's terms may be dealt into parts, which a later launch adds up.

use cubecl::prelude::*;

use crate::kernels::common::Vec4;

/// The side of the block of the result that one cube of [`tiled`] computes.
pub const BLOCK: usize = 64;
/// The terms that it stages at a time.
pub const SLAB: usize = 16;
/// Its units, each of which holds two vec4s of rows by one of columns.
pub const UNITS: usize = 128;
/// The vec4s along a block's side. Lane `n` of vec4 `q` is row or column `q + n × QUADS`, so that
/// neighbouring units touch neighbouring addresses.
const QUADS: usize = BLOCK / 4;
/// The vec4s from one term of the left-hand K-tile to the next. It is odd, to spread them over banks.
const PITCH: usize = QUADS + 1;
/// How far apart a unit's two vec4s are: of the rows, and of each K-tile that it stages.
const HALF: usize = UNITS / QUADS;

/// `[items, rows, terms]` by `[terms, columns]`, giving `[items, rows, parts, columns]`.
#[derive(CubeLaunch, CubeType)]
pub struct Sizes {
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

/// Where an item's matrix starts in `right`, whose axes are those that number the items.
#[cube]
fn origin<F: Float>(right: &Tensor<F>, item: usize) -> usize {
    let mut rest = item;
    let mut offset = 0usize;
    for back in 1..right.rank() {
        let axis = right.rank() - back;
        offset += rest % right.shape(axis) * right.stride(axis);
        rest /= right.shape(axis);
    }
    offset + rest * right.stride(0)
}

/// One part of one entry to a unit, for results too narrow to fill a block. The parts take the terms
/// in turn, so that neighbouring units read neighbouring addresses of both operands.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn thin<F: Float>(
    left: &Array<F>,
    right: &Tensor<F>,
    out: &mut Array<F>,
    sizes: &Sizes,
    #[define(F)] _type: StorageType,
) {
    let line = ABSOLUTE_POS / sizes.columns;
    let row = line / sizes.parts;
    if row >= sizes.items * sizes.rows {
        terminate!();
    }
    let top = origin::<F>(right, sizes.first + row / sizes.rows) + ABSOLUTE_POS % sizes.columns;
    let mut sum = F::new(0.0);
    for term in range_stepped(line % sizes.parts, sizes.terms, sizes.parts) {
        sum = fma(left[row * sizes.terms + term], right[top + term * sizes.columns], sum);
    }
    out[sizes.offset + ABSOLUTE_POS] = sum;
}

/// One part of one block to a cube. Each part is a stretch of the terms.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn tiled<F: Float>(
    left: &Array<F>,
    right: &Tensor<F>,
    out: &mut Array<F>,
    sizes: &Sizes,
    #[define(F)] _type: StorageType,
) {
    let across = (sizes.columns + comptime!(BLOCK - 1)) / BLOCK;
    let down = (sizes.rows + comptime!(BLOCK - 1)) / BLOCK;
    let job = CUBE_POS / (across * down);
    let (item, part) = (job / sizes.parts, job % sizes.parts);
    if item >= sizes.items {
        terminate!();
    }
    let (x, y) = (UNIT_POS as usize % QUADS, UNIT_POS as usize / QUADS);
    let (row, column) = (CUBE_POS / across % down * BLOCK + y, CUBE_POS % across * BLOCK + x);
    let top = origin::<F>(right, sizes.first + item);
    let start = part * sizes.depth;
    let end = min(start + sizes.depth, sizes.terms);

    let mut lefts = SharedMemory::<Vec4<F>>::new(comptime!(SLAB * PITCH));
    let mut rights = SharedMemory::<Vec4<F>>::new(comptime!(SLAB * QUADS));
    let mut fetched = Array::<Vec4<F>>::new(4usize);
    let mut sums = Array::<Vec4<F>>::new(8usize);
    #[unroll]
    for n in 0..8usize {
        sums[n] = Vec4::<F>::new(F::new(0.0));
    }

    // Each round fetches a K-tile while it multiplies the one before.
    for round in 0..(end - start + comptime!(2 * SLAB - 1)) / SLAB {
        let first = start + round * SLAB;
        #[unroll]
        for half in 0..2usize {
            // Terms past the end are zero. Rows and columns past the edge repeat the last.
            let (left_term, right_term) = (first + x, first + y + half * HALF);
            let mut left_vec4 = Vec4::<F>::new(F::new(0.0));
            let mut right_vec4 = Vec4::<F>::new(F::new(0.0));
            if left_term < end {
                #[unroll]
                for lane in 0..4usize {
                    let at = min(row + half * HALF + lane * QUADS, sizes.rows - 1);
                    left_vec4[lane] = left[(item * sizes.rows + at) * sizes.terms + left_term];
                }
            }
            if right_term < end {
                #[unroll]
                for lane in 0..4usize {
                    let at = min(column + lane * QUADS, sizes.columns - 1);
                    right_vec4[lane] = right[top + right_term * sizes.columns + at];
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
            rights[(y + half * HALF) * QUADS + x] = fetched[half + 2];
        }
        // Publishes this one.
        sync_cube();
    }

    #[unroll]
    for n in 0..8usize {
        let at = row + comptime!(n / 4 * HALF + n % 4 * QUADS);
        let line = sizes.offset + ((item * sizes.rows + at) * sizes.parts + part) * sizes.columns;
        let sum = sums[n];
        #[unroll]
        for lane in 0..4usize {
            if at < sizes.rows && column + lane * QUADS < sizes.columns {
                out[line + column + lane * QUADS] = sum[lane];
            }
        }
    }
}

/// Adds the staged terms to the sums of the unit at `(x, y)`.
#[cube]
fn accumulate<F: Float>(
    sums: &mut Array<Vec4<F>>,
    lefts: &SharedMemory<Vec4<F>>,
    rights: &SharedMemory<Vec4<F>>,
    x: usize,
    y: usize,
) {
    #[unroll]
    for term in 0..SLAB {
        let line = rights[term * QUADS + x];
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
