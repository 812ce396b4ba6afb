//! One level of the pairwise tree, for factors too large to fold on the chip.
//!
//! [`measure`] finds the scale of each row of the right-hand factors, [`align`] moves those scales
//! into the left-hand ones, and [`multiply`] is then a plain blocked product that cannot leave the
//! type's range. Its rows are not normalised: [`normalise`] does that for a result, and carries an
//! odd factor to the next level.

use cubecl::prelude::*;

use super::columns::Columns;
use super::scaling::{
    aligned, aligned_exponent, magnitude, poison, power, raise_top, representable,
};
use super::slab::{Slab, place};
use super::slots::Slots;
use super::source::{Factor, Source};
use super::tile::{Tile, quad_peak};
use super::walk::Runs;
use super::wide::{self, Wide};
use super::{Quad, near};
use crate::plan::CubeShape;

/// The units that share a row in the kernels that work row by row, as `CUBE_DIM_X`.
pub const LANES: usize = 32;
/// The rows that a cube takes in those kernels, as `CUBE_DIM_Y`.
pub const ROWS: usize = 4;

/// This unit's row among `matrices` matrices: the matrix, the row within it, and whether it exists.
/// Spare units repeat the last row, so that they reach every barrier.
#[cube]
fn my_row(matrices: usize, #[comptime] size: usize) -> (usize, usize, bool) {
    let wanted = CUBE_POS * ROWS + UNIT_POS_Y as usize;
    let row = min(wanted, matrices * size - 1);
    (row / size, row % size, wanted == row)
}

/// The largest of the exponents that the lanes of a row offer.
#[cube]
fn largest_in_row(mine: Wide) -> Wide {
    let mut offers = SharedMemory::<Wide>::new(comptime!(LANES * ROWS));
    offers[UNIT_POS as usize] = mine;
    // Publishes the offers.
    sync_cube();
    let mut top = mine;
    #[unroll]
    for lane in 0..LANES {
        top = wide::larger(top, offers[UNIT_POS_Y as usize * LANES + lane]);
    }
    top
}

/// The largest magnitude in a row of a factor.
#[cube]
fn row_peak<F: Float, S: Float, N: Size>(source: &Source<S, N>, factor: &Factor, row: usize) -> F {
    let mut peak = F::new(0.0);
    #[unroll]
    for n in 0..comptime!(source.form.size.div_ceil(4 * LANES)) {
        let quad = n * LANES + UNIT_POS_X as usize;
        peak = max(peak, quad_peak::<F>(source.quad::<F>(factor, row, quad)));
    }
    let mut offers = SharedMemory::<F>::new(comptime!(LANES * ROWS));
    offers[UNIT_POS as usize] = peak;
    // Publishes the offers.
    sync_cube();
    #[unroll]
    for lane in 0..LANES {
        peak = max(peak, offers[UNIT_POS_Y as usize * LANES + lane]);
    }
    peak
}

/// For each row of each pair's right-hand factor: the multiplier that brings its largest entry
/// near 1, and its exponent after that.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn measure<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    multipliers: &mut Array<F>,
    scales: &mut Array<Wide>,
    runs: &Runs,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let size = comptime!(source.form.size);
    let (pair, row, exists) = my_row(runs.chains * runs.count, size);
    let chain = pair / runs.count;
    let factor = source.locate(runs, chain, source.origin(chain), pair % runs.count * 2 + 1);
    let peak = row_peak::<F, S, N>(source, &factor, row);
    if exists && UNIT_POS_X == 0 {
        let shift = representable::<F>(-magnitude::<F>(peak));
        let scale = wide::offset(source.exponent(&factor, row), -shift);
        multipliers[pair * size + row] = power::<F>(shift) * poison::<F>(factor.bad());
        scales[pair * size + row] = wide::pick(peak == F::new(0.0), wide::empty(), scale);
    }
}

/// Copies each pair's left-hand factor to `lefts`, in rows of whole quads, with the right-hand
/// factor's `scales` moved into it. Writes the exponents of the pair's product.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn align<F: Float, S: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    scales: &Array<Wide>,
    lefts: &mut Array<Quad<F>>,
    sink: &mut Slots<F, M>,
    runs: &Runs,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let size = comptime!(source.form.size);
    let quads = comptime!(size.div_ceil(4));
    let share = comptime!(quads.div_ceil(LANES));
    let (pair, row, exists) = my_row(runs.chains * runs.count, size);
    let (chain, run) = (pair / runs.count, pair % runs.count);
    let factor = source.locate(runs, chain, source.origin(chain), run * 2);

    let mut values = Array::<Quad<F>>::new(share);
    let mut mine = wide::empty();
    #[unroll]
    for n in 0..share {
        let quad = n * LANES + UNIT_POS_X as usize;
        let value = source.quad::<F>(&factor, row, quad);
        values[n] = value;
        #[unroll]
        for lane in 0..4usize {
            let scale = scales[pair * size + min(quad * 4 + lane, size - 1)];
            mine = raise_top::<F>(mine, value[lane], scale);
        }
    }
    let top = largest_in_row(mine);
    let taint = poison::<F>(factor.bad());
    #[unroll]
    for n in 0..share {
        let quad = n * LANES + UNIT_POS_X as usize;
        if exists && quad < quads {
            let mut value = values[n];
            #[unroll]
            for lane in 0..4usize {
                let scale = scales[pair * size + min(quad * 4 + lane, size - 1)];
                value[lane] = aligned::<F>(value[lane], scale, top, 3usize) * taint;
            }
            lefts[(pair * size + row) * quads + quad] = value;
        }
    }
    if exists && UNIT_POS_X == 0 {
        let at = sink.first_row(chain, run) + row;
        sink.exponents[at] = aligned_exponent::<F>(source.exponent(&factor, row), top);
    }
}

/// Writes the last factor of each chain to the sink.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn normalise<F: Float, S: Float, O: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    sink: &mut Slots<O, M>,
    runs: &Runs,
    #[define(F, S, O)] _types: [StorageType; 3],
) {
    let size = comptime!(source.form.size);
    let (chain, row, exists) = my_row(runs.chains, size);
    let factor = source.locate(runs, chain, source.origin(chain), runs.steps - 1);
    let peak = row_peak::<F, S, N>(source, &factor, row);
    let at = sink.first_row(chain, runs.steps / 2) + row;
    let mut shifts = SharedMemory::<i32>::new(ROWS);
    if exists && UNIT_POS_X == 0 {
        shifts[UNIT_POS_Y as usize] = sink.close::<F>(at, peak, source.exponent(&factor, row));
    }
    // Publishes the shifts.
    sync_cube();
    if exists {
        let taint = Quad::<F>::new(poison::<F>(factor.bad()));
        for n in 0..comptime!(size.div_ceil(4 * LANES)) {
            let quad = n * LANES + UNIT_POS_X as usize;
            let value = source.quad::<F>(&factor, row, quad) * taint;
            sink.put::<F>(at, quad, value, shifts[UNIT_POS_Y as usize]);
        }
    }
}

/// Multiplies each of `lefts` by its pair's right-hand factor, one block to a cube.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn multiply<F: Float, S: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    multipliers: &Array<F>,
    lefts: &Array<Quad<F>>,
    sink: &mut Slots<F, M>,
    runs: &Runs,
    #[comptime] shape: CubeShape,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let size = comptime!(source.form.size);
    let quads = comptime!(size.div_ceil(4));
    let (height, width) = (comptime!(shape.height()), comptime!(shape.width()));
    let across = comptime!(quads.div_ceil(shape.width()));
    let blocks = comptime!(shape.blocks(size));
    let pair = CUBE_POS / blocks;
    if pair >= runs.chains * runs.count {
        terminate!();
    }
    let first_row = CUBE_POS % blocks / across * height;
    let first_quad = CUBE_POS % across * width;
    let (chain, run) = (pair / runs.count, pair % runs.count);
    let factor = source.locate(runs, chain, source.origin(chain), run * 2 + 1);

    // `CubeShape::block_bytes` adds these up.
    let size!(K) = shape.bundle;
    let right_len = comptime!(shape.slab * shape.width());
    let mut left = Columns::<F, K>::new(2 * shape.slab, height);
    let mut right = SharedMemory::<Quad<F>>::new(comptime!(2 * right_len));

    let mut tile = Tile::<F>::new(shape);
    let mut slab = Slab::<F>::new(comptime!(shape.slab_shape()), comptime!(source.form), false);
    let share = comptime!(shape.share());
    let deep = comptime!(shape.slab / 4);
    // A piece of the left-hand slab is one quad of each row of a bundle.
    let pitch = comptime!(height / shape.bundle);
    let pieces = comptime!((pitch * deep).div_ceil(shape.units));
    let mut left_quads = Array::<Quad<F>>::new(pieces * shape.bundle);
    let mut scales = Array::<F>::new(share);
    tile.clear();

    // Round `index` reads slab `index` and multiplies slab `index - 1`, from the other stage.
    let slabs = comptime!(size.div_ceil(shape.slab));
    for index in 0..comptime!(slabs + 1) {
        let depth = index * shape.slab;
        slab.fetch::<S, N>(
            source,
            &factor,
            min(depth, comptime!((slabs - 1) * shape.slab)),
            first_quad,
        );
        #[unroll]
        for n in 0..share {
            let (row, _, _) =
                place(n, comptime!(shape.slab_shape()), comptime!(source.form.by_column));
            scales[n] = multipliers[pair * size + min(depth + row, size - 1)];
        }
        #[unroll]
        for n in 0..pieces * shape.bundle {
            let at = n / shape.bundle * shape.units + near(UNIT_POS as usize);
            let row = first_row + at / deep * shape.bundle + n % shape.bundle;
            let quad = index * deep + at % deep;
            left_quads[n] = Quad::<F>::new(F::new(0.0));
            if at < pitch * deep && row < size && quad < quads {
                left_quads[n] = lefts[(pair * size + row) * quads + quad];
            }
        }
        let stage = index % 2;
        if index > 0 {
            tile.accumulate::<K>(&left, (1 - stage) * shape.slab, &right, (1 - stage) * right_len);
        }
        #[unroll]
        for n in 0..share {
            slab.quads[n] *= Quad::<F>::new(scales[n]);
        }
        slab.stash(&mut right, stage * right_len);
        #[unroll]
        for n in 0..pieces {
            let at = n * shape.units + near(UNIT_POS as usize);
            if at < pitch * deep {
                let corner = near((stage * shape.slab + at % deep * 4) * pitch + at / deep);
                #[unroll]
                for column in 0..4usize {
                    let mut bundle = Vector::<F, K>::empty();
                    #[unroll]
                    for lane in 0..shape.bundle {
                        bundle[lane] = left_quads[n * shape.bundle + lane][column];
                    }
                    left.bundles[corner + column * pitch] = bundle;
                }
            }
        }
        // Publishes this stage, and frees the other.
        sync_cube();
    }

    let top_row = sink.first_row(chain, run);
    #[unroll]
    for i in 0..shape.rows {
        let row = first_row + tile.row(i);
        if row < size {
            #[unroll]
            for j in 0..shape.quads {
                sink.write::<F>(top_row + row, first_quad + tile.quad(j), tile.get(i, j));
            }
        }
    }
}
