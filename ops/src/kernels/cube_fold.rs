//! The fold for middling factors: a cube keeps a strip of rows in shared memory, and each factor
//! streams past it in slabs.

use cubecl::prelude::*;

use super::keeper::{Keeper, Scales};
use super::scaling::{poison, power, resting_shift};
use super::sink::Sink;
use super::source::{Runs, Source};
use super::tile::{Slab, Tile};
use super::wide::{self, Wide};
use super::{Quad, near};
use crate::plan::CubeShape;

/// A signal is raised by storing the number of the current round, so it is never lowered.
const RETRY: usize = 0;
const UNEVEN: usize = 1;

/// Tells the keepers the 1-norm, or the largest magnitude, of this unit's part of each of its rows.
#[cube]
fn report<F: Float>(tile: &Tile<F>, reports: &mut SharedMemory<F>, #[comptime] sum: bool) {
    let shape = comptime!(tile.shape);
    if tile.active {
        #[unroll]
        for i in 0..shape.rows {
            let corner = near(tile.column_group * comptime!(shape.height()) + tile.row(0usize));
            let at = corner + comptime!(shape.row_offset(i));
            if comptime!(sum) {
                reports[at] = tile.norm(i);
            } else {
                reports[at] = tile.peak(i);
            }
        }
    }
}

/// Makes the tile's rows the strip, scaled by their keepers' `shifts`.
#[cube]
fn publish<F: Float>(tile: &Tile<F>, shifts: &SharedMemory<i32>, strip: &mut SharedMemory<F>) {
    let shape = comptime!(tile.shape);
    if tile.active {
        let mut scales = Array::<F>::new(shape.rows);
        #[unroll]
        for i in 0..shape.rows {
            scales[i] = power::<F>(shifts[tile.row(i)]);
        }
        let corner = near(tile.quad(0usize) * comptime!(4 * shape.height()) + tile.row(0usize));
        #[unroll]
        for j in 0..shape.quads {
            #[unroll]
            for lane in 0..4usize {
                #[unroll]
                for i in 0..shape.rows {
                    let column = comptime!(shape.quad_offset(j) * 4 + lane);
                    let at = comptime!(column * shape.height() + shape.row_offset(i));
                    strip[corner + at] = tile.get(i, j)[lane] * scales[i];
                }
            }
        }
    }
}

/// Folds every run into one matrix. Neighbouring cubes share a run, one strip each.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn cube_fold<F: Float, S: Float, O: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    sink: &mut Sink<O, M>,
    runs: &Runs,
    #[comptime] shape: CubeShape,
    #[define(F, S, O)] _types: [StorageType; 3],
) {
    let size = comptime!(source.form.size);
    let scaled = comptime!(source.form.scaled);
    let height = comptime!(shape.height());
    let strips = comptime!(size.div_ceil(height));
    let slabs = comptime!(size.div_ceil(shape.slab));
    let stage_len = comptime!(shape.slab * shape.width());
    let job = CUBE_POS / strips;
    if job >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, run) = (job / runs.count, job % runs.count);
    let first = CUBE_POS % strips * height;
    let origin = source.origin(chain);
    let start = run * runs.length;
    let end = min(start + runs.length, runs.steps);
    let unit = UNIT_POS as usize;
    let keeps = unit < height;
    let row_exists = keeps && first + unit < size;

    // `CubeShape::fold_bytes` adds these up.
    let mut strip = SharedMemory::<F>::new_aligned(comptime!(shape.width() * 4 * height), 16usize);
    let mut stage = SharedMemory::<Quad<F>>::new(comptime!(stage_len * slabs.min(2)));
    let mut reports =
        SharedMemory::<F>::new_aligned(comptime!(shape.column_groups * height), 16usize);
    let mut shifts = SharedMemory::<i32>::new_aligned(height, 16usize);
    let mut scales = SharedMemory::<Wide>::new(size);
    let signals = SharedMemory::<Atomic<u32>>::new(2usize);
    if unit < 2 {
        signals[unit].store(0u32);
    }

    // The run's first factor is its first product.
    let (head, head_bad) = source.locate(runs, chain, origin, start);
    let (second, second_bad) = source.locate(runs, chain, origin, min(start + 1, end - 1));
    let mut tile = Tile::<F>::new(shape);
    #[unroll]
    for i in 0..shape.rows {
        #[unroll]
        for j in 0..shape.quads {
            let value = source.quad::<F>(head, first + tile.row(i), tile.quad(j));
            tile.set(i, j, value);
        }
    }
    let mut keeper = Keeper::new(source.exponent(head, min(first + unit, size - 1)), size, shape);
    let mut slab = Slab::<F>::new(shape, comptime!(source.form.by_column));
    let mut next_scales = Scales::new(size, shape.units);
    slab.fetch::<S, N>(source, second, 0usize, 0usize);
    next_scales.fetch::<S, N>(source, second);

    let mut base = head;
    let mut next = second;
    let mut bad = head_bad || second_bad;
    let mut step = start;
    let mut round = 0u32;
    let mut attempt = 0u32;
    let mut stage_at = 0usize;

    // Each round starts with the product up to `step` in the tiles, and the first slab of the next
    // factor in `slab`. Every branch round a barrier depends on values that the whole cube shares.
    loop {
        round += 1;
        report::<F>(&tile, &mut reports, true);
        // Publishes the reports, and ends every read of the strip before a keeper may change it.
        sync_cube();

        let mut shift = 0i32;
        if keeps {
            let norm = keeper.gather::<F>(&reports, true);
            shift = resting_shift::<F>(norm);
            shifts[unit] = shift;
            if row_exists && step > start {
                if keeper.relevel::<F>(&mut strip, norm, attempt) {
                    signals[RETRY].fetch_max(round);
                }
            }
        }
        if comptime!(scaled) {
            if next_scales.stash(&mut scales) {
                signals[UNEVEN].fetch_max(round);
            }
        }
        // Publishes the shifts, the scales and the signals.
        sync_cube();

        if signals[RETRY].load() == round {
            attempt += 1;
            slab.fetch::<S, N>(source, base, 0usize, 0usize);
        } else {
            step += 1;
            if step == end {
                break;
            }
            publish::<F>(&tile, &shifts, &mut strip);
            keeper.exponent = wide::offset(keeper.exponent, -shift);
            if comptime!(scaled) {
                if signals[UNEVEN].load() == round {
                    // Publishes the strip to the keepers.
                    sync_cube();
                    if row_exists {
                        keeper.absorb::<F>(&mut strip, &scales);
                    }
                } else {
                    keeper.exponent = wide::add(keeper.exponent, next_scales.first);
                }
            }
            let (following, stray) = source.locate(runs, chain, origin, min(step + 1, end - 1));
            next_scales.fetch::<S, N>(source, following);
            base = next;
            next = following;
            bad = bad || stray;
            attempt = 0u32;
        }

        tile.clear();
        for index in 0..slabs {
            // The other stage may still be in use; this one was free a barrier ago.
            slab.stash(&mut stage, stage_at);
            // Publishes the stage, and before the first slab the strip.
            sync_cube();
            let more = index + 1 < slabs;
            let row = select(more, (index + 1) * shape.slab, 0usize);
            slab.fetch::<S, N>(source, select(more, base, next), row, 0usize);
            if tile.active {
                tile.accumulate(&strip, index * comptime!(shape.slab * height), &stage, stage_at);
            }
            if comptime!(slabs > 1) {
                stage_at = stage_len - stage_at;
            }
        }
    }

    let top_row = sink.first_row(chain, run) + first;
    report::<F>(&tile, &mut reports, false);
    // Publishes the reports, and ends every read of the shifts.
    sync_cube();
    if row_exists {
        let peak = keeper.gather::<F>(&reports, false);
        shifts[unit] = sink.close::<F>(top_row + unit, peak, keeper.exponent);
    }
    // Publishes the shifts.
    sync_cube();
    let taint = Quad::<F>::new(poison::<F>(bad));
    #[unroll]
    for i in 0..shape.rows {
        let row = tile.row(i);
        if tile.active && first + row < size {
            let shift = shifts[row];
            #[unroll]
            for j in 0..shape.quads {
                sink.put::<F>(top_row + row, tile.quad(j), tile.get(i, j) * taint, shift);
            }
        }
    }
}
