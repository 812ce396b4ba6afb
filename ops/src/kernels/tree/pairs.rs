//! One level of the pairwise tree, for factors too large to fold on the chip.
//!
//! Write a right-hand factor as `D·R`, where the diagonal `D` holds a power of two for each row.
//! [`measure()`] finds `D`, [`align()`] forms `L·D` with each row scaled to its largest term, and
//! [`multiply()`] is then a plain tiled GEMM that cannot leave the type's range. Its rows are not
//! normalised: [`normalise()`] does that for a result, and carries an odd factor to the next level.

use crate::kernels::common::prelude::*;
use crate::kernels::tiled::k_tile::piece_at;
use crate::kernels::tiled::{Columns, KTile, Tile, TiledShape};

/// The units that share a row in the kernels that work row by row, as `CUBE_DIM_X`.
pub const ROW_UNITS: usize = 32;
/// The rows that a cube takes in those kernels, as `CUBE_DIM_Y`.
pub const ROWS: usize = 4;

/// This unit's row among `matrices` matrices: the matrix, the row within it, and whether it exists.
/// Spare units repeat the last row, so that they reach every barrier.
#[cube]
pub fn my_row(matrices: usize, #[comptime] size: usize) -> (usize, usize, bool) {
    let wanted = CUBE_POS * ROWS + UNIT_POS_Y as usize;
    let row = min(wanted, matrices * size - 1);
    (row / size, row % size, wanted == row)
}

/// The largest of the exponents that the units of a row offer.
#[cube]
fn largest_in_row(mine: Exponent) -> Exponent {
    let mut offers = SharedMemory::<Exponent>::new(comptime!(ROW_UNITS * ROWS));
    offers[UNIT_POS as usize] = mine;
    // Publishes the offers.
    sync_cube();
    let mut max_exp = mine;
    #[unroll]
    for unit in 0..ROW_UNITS {
        max_exp = exponents::larger(max_exp, offers[UNIT_POS_Y as usize * ROW_UNITS + unit]);
    }
    max_exp
}

/// The largest magnitude in a row of a factor, and whether an entry in this unit's part of it is
/// too far below that for the row to be normalised, as `O`s.
#[cube]
fn row_peak<F: Float, S: Float, O: Float, N: Size>(
    source: &Source<S, N>,
    factor: &Factor,
    row: usize,
) -> (F, bool) {
    let mut peak = F::new(0.0);
    let mut key = u32::MAX.runtime();
    #[unroll]
    for n in 0..comptime!(source.layout.size.div_ceil(4 * ROW_UNITS)) {
        let vec4 = n * ROW_UNITS + UNIT_POS_X as usize;
        let value = source.vec4::<F>(factor, row, vec4);
        peak = max(peak, vec4_peak::<F>(value));
        key = min(key, underflow::vec4_key::<F>(value));
    }
    let mut offers = SharedMemory::<F>::new(comptime!(ROW_UNITS * ROWS));
    offers[UNIT_POS as usize] = peak;
    // Publishes the offers.
    sync_cube();
    #[unroll]
    for unit in 0..ROW_UNITS {
        peak = max(peak, offers[UNIT_POS_Y as usize * ROW_UNITS + unit]);
    }
    let (target, size) = (target_exponent::<F>(), magnitude::<F>(peak));
    let lost = underflow::is_lost::<F>(key, target - size)
        || underflow::is_lost_in::<F, O>(key, -size - 1);
    (peak, lost && is_finite::<F>(peak))
}

/// For each row of each pair's right-hand factor: the multiplier that brings its largest entry
/// near 1, and its exponent after that. It also clears `faint`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn measure<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    multipliers: &mut Array<F>,
    scales: &mut Array<Exponent>,
    faint: &mut Array<u32>,
    runs: &RunLayout,
    alarm: &mut Alarm,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let size = comptime!(source.layout.size);
    let (pair, row, exists) = my_row(runs.chains * runs.count, size);
    let chain = pair / runs.count;
    let factor = source.locate(runs, chain, source.origin(chain), pair % runs.count * 2 + 1);
    let (peak, lost) = row_peak::<F, S, F, N>(source, &factor, row);
    alarm.lost(chain, lost);
    if exists && UNIT_POS_X == 0 {
        faint[pair * size + row] = 0u32;
        let shift = representable::<F>(-magnitude::<F>(peak));
        let scale = exponents::offset(source.exponent(&factor, row), -shift);
        multipliers[pair * size + row] = power::<F>(shift) * nan_if::<F>(factor.bad());
        scales[pair * size + row] = exponents::pick(peak == F::new(0.0), exponents::empty(), scale);
    }
}

/// Copies each pair's left-hand factor to `lefts`, in rows of whole vec4s, with the right-hand
/// factor's `scales` moved into it. Writes the exponents of the pair's product, and sets `faint` for
/// each row that is left with a faint entry.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn align<F: Float, S: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    scales: &Array<Exponent>,
    lefts: &mut Vec4s<F>,
    faint: &mut Array<u32>,
    products: &mut StateArray<F, M>,
    runs: &RunLayout,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let size = comptime!(source.layout.size);
    let vec4s = comptime!(size.div_ceil(4));
    let per_unit = comptime!(vec4s.div_ceil(ROW_UNITS));
    let (pair, row, exists) = my_row(runs.chains * runs.count, size);
    let (chain, run) = (pair / runs.count, pair % runs.count);
    let factor = source.locate(runs, chain, source.origin(chain), run * 2);

    let mut values = Vec4s::<F>::new(per_unit);
    let mut mine = exponents::empty();
    #[unroll]
    for n in 0..per_unit {
        let vec4 = n * ROW_UNITS + UNIT_POS_X as usize;
        let value = source.vec4::<F>(&factor, row, vec4);
        values[n] = value;
        #[unroll]
        for lane in 0..4usize {
            let scale = scales[pair * size + min(vec4 * 4 + lane, size - 1)];
            mine = raise_max::<F>(mine, value[lane], scale);
        }
    }
    let max_exp = largest_in_row(mine);
    let nan_mask = nan_if::<F>(factor.bad());
    let mut sunk = false;
    #[unroll]
    for n in 0..per_unit {
        let vec4 = n * ROW_UNITS + UNIT_POS_X as usize;
        if exists && vec4 < vec4s {
            let mut value = values[n];
            #[unroll]
            for lane in 0..4usize {
                let scale = scales[pair * size + min(vec4 * 4 + lane, size - 1)];
                let moved = aligned::<F>(value[lane], scale, max_exp, 3usize);
                sunk = sunk || underflow::is_sunk::<F>(value[lane], moved, scale);
                value[lane] = moved * nan_mask;
            }
            lefts[(pair * size + row) * vec4s + vec4] = value;
        }
    }
    if sunk {
        faint[pair * size + row] = 1u32;
    }
    if exists && UNIT_POS_X == 0 {
        let at = products.first_row(chain, run) + row;
        products.exponents[at] = aligned_exponent::<F>(source.exponent(&factor, row), max_exp);
    }
}

/// Writes the last factor of each chain, normalised, to its last slot of `products`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn normalise<F: Float, S: Float, O: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    products: &mut StateArray<O, M>,
    runs: &RunLayout,
    alarm: &mut Alarm,
    #[define(F, S, O)] _types: [StorageType; 3],
) {
    let size = comptime!(source.layout.size);
    let (chain, row, exists) = my_row(runs.chains, size);
    let factor = source.locate(runs, chain, source.origin(chain), runs.steps - 1);
    let (peak, lost) = row_peak::<F, S, O, N>(source, &factor, row);
    alarm.lost(chain, lost);
    let at = products.first_row(chain, runs.steps / 2) + row;
    let mut shifts = SharedMemory::<i32>::new(ROWS);
    if exists && UNIT_POS_X == 0 {
        shifts[UNIT_POS_Y as usize] =
            products.normalise_row::<F>(at, peak, source.exponent(&factor, row));
    }
    // Publishes the shifts.
    sync_cube();
    if exists {
        let nan_mask = Vec4::<F>::new(nan_if::<F>(factor.bad()));
        for n in 0..comptime!(size.div_ceil(4 * ROW_UNITS)) {
            let vec4 = n * ROW_UNITS + UNIT_POS_X as usize;
            let value = source.vec4::<F>(&factor, row, vec4) * nan_mask;
            products.put::<F>(at, vec4, value, shifts[UNIT_POS_Y as usize]);
        }
    }
}

/// Multiplies each of `lefts` by its pair's right-hand factor, one cube tile to a cube.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn multiply<F: Float, S: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    multipliers: &Array<F>,
    lefts: &Vec4s<F>,
    products: &mut StateArray<F, M>,
    runs: &RunLayout,
    first_cube: usize,
    #[comptime] shape: TiledShape,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let size = comptime!(source.layout.size);
    let vec4s = comptime!(size.div_ceil(4));
    let (height, width) = (comptime!(shape.height()), comptime!(shape.width()));
    let across = comptime!(vec4s.div_ceil(shape.width()));
    let cube_tiles = comptime!(shape.cube_tiles(size));
    let cube = first_cube + CUBE_POS;
    let pair = cube / cube_tiles;
    if pair >= runs.chains * runs.count {
        terminate!();
    }
    let first_row = cube % cube_tiles / across * height;
    let first_vec4 = cube % across * width;
    let (chain, run) = (pair / runs.count, pair % runs.count);
    let factor = source.locate(runs, chain, source.origin(chain), run * 2 + 1);

    // `TiledShape::gemm_bytes` adds these up.
    let size!(K) = shape.vector_width;
    let right_len = comptime!(shape.k_tile * shape.width());
    let mut left = Columns::<F, K>::new(2 * shape.k_tile, height);
    let mut right = SharedMemory::<Vec4<F>>::new(comptime!(2 * right_len));

    let mut tile = Tile::<F>::new(shape);
    let (k_shape, layout) = (comptime!(shape.k_tile_shape()), comptime!(source.layout));
    let mut k_tile = KTile::<F>::new(k_shape, layout, false);
    let per_unit = comptime!(k_shape.per_unit());
    let deep = comptime!(shape.k_tile / 4);
    // A piece of the left-hand K-tile is one vec4 of each of the rows that share a vector.
    let pitch = comptime!(height / shape.vector_width);
    let pieces = comptime!((pitch * deep).div_ceil(shape.units));
    let mut left_vec4s = Vec4s::<F>::new(pieces * shape.vector_width);
    let mut scales = Array::<F>::new(per_unit);
    tile.clear();

    // Round `index` reads K-tile `index` and multiplies K-tile `index - 1`, from the other stage.
    let k_tiles = comptime!(size.div_ceil(shape.k_tile));
    for index in 0..comptime!(k_tiles + 1) {
        let depth = index * shape.k_tile;
        let row = min(depth, comptime!((k_tiles - 1) * shape.k_tile));
        k_tile.fetch::<S, N>(source, &factor, row, first_vec4);
        #[unroll]
        for n in 0..per_unit {
            let (row, _, _) = piece_at(n, k_shape, layout.by_column);
            scales[n] = multipliers[pair * size + min(depth + row, size - 1)];
        }
        #[unroll]
        for n in 0..pieces * shape.vector_width {
            let at = n / shape.vector_width * shape.units + near(UNIT_POS as usize);
            let row = first_row + at / deep * shape.vector_width + n % shape.vector_width;
            let vec4 = index * deep + at % deep;
            left_vec4s[n] = Vec4::<F>::new(F::new(0.0));
            if at < pitch * deep && row < size && vec4 < vec4s {
                left_vec4s[n] = lefts[(pair * size + row) * vec4s + vec4];
            }
        }
        let stage = index % 2;
        if index > 0 {
            let (first, right_at) = ((1 - stage) * shape.k_tile, (1 - stage) * right_len);
            tile.accumulate::<K>(&left, first, &right, right_at);
        }
        #[unroll]
        for n in 0..per_unit {
            k_tile.vec4s[n] *= Vec4::<F>::new(scales[n]);
        }
        k_tile.store_shared(&mut right, stage * right_len);
        #[unroll]
        for n in 0..pieces {
            let at = n * shape.units + near(UNIT_POS as usize);
            if at < pitch * deep {
                let corner = near((stage * shape.k_tile + at % deep * 4) * pitch + at / deep);
                #[unroll]
                for column in 0..4usize {
                    let mut vector = Vector::<F, K>::empty();
                    #[unroll]
                    for lane in 0..shape.vector_width {
                        vector[lane] = left_vec4s[n * shape.vector_width + lane][column];
                    }
                    left.vectors[corner + column * pitch] = vector;
                }
            }
        }
        // Publishes this stage, and frees the other.
        sync_cube();
    }

    let base_row = products.first_row(chain, run);
    #[unroll]
    for i in 0..shape.rows {
        let row = first_row + tile.row(i);
        if row < size {
            #[unroll]
            for j in 0..shape.vec4s {
                products.write::<F>(base_row + row, first_vec4 + tile.vec4(j), tile.get(i, j));
            }
        }
    }
}
