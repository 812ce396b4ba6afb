//! The fold for middling factors: a cube keeps a strip of rows in shared memory, and each factor
//! streams past it in slabs.

use cubecl::prelude::*;

use super::Quad;
use super::keeper::{Keeper, Scales};
use super::scaling::{poison, power, resting_shift};
use super::sink::Sink;
use super::source::{Runs, Source};
use super::tile::{Slab, Tile};
use super::wide::{self, Wide};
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
            let at = tile.column_group * comptime!(shape.height()) + tile.row(i);
            if comptime!(sum) {
                reports[at] = tile.norm(i);
            } else {
                reports[at] = tile.peak(i);
            }
        }
    }
}

/// Scales the tile's rows by their keepers' `shifts`, and makes them the strip.
#[cube]
fn publish<F: Float>(tile: &mut Tile<F>, shifts: &SharedMemory<i32>, strip: &mut SharedMemory<F>) {
    let shape = comptime!(tile.shape);
    if tile.active {
        #[unroll]
        for i in 0..shape.rows {
            let scale = Quad::<F>::new(power::<F>(shifts[tile.row(i)]));
            #[unroll]
            for j in 0..shape.quads {
                let value = tile.get(i, j) * scale;
                tile.set(i, j, value);
            }
        }
        #[unroll]
        for j in 0..shape.quads {
            #[unroll]
            for lane in 0..4usize {
                let column = (tile.quad(j) * 4 + lane) * comptime!(shape.height());
                #[unroll]
                for i in 0..shape.rows {
                    strip[column + tile.row(i)] = tile.get(i, j)[lane];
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

    let (head, head_bad) = source.locate(runs, chain, origin, start);
    let mut base = head;
    let mut bad = head_bad;
    let mut tile = Tile::<F>::new(shape);
    let mut slab = Slab::<F>::new(shape, comptime!(source.form.by_column));
    let mut keeper = Keeper::new(source.exponent(head, min(first + unit, size - 1)), size, shape);
    let mut step = start;
    let mut round = 0u32;
    let mut attempt = 0u32;
    let mut stage_at = 0usize;

    // Every branch round a barrier depends only on values that the whole cube shares.
    while step < end {
        round += 1;
        let last = step + 1 == end;
        let (next, stray) = source.locate(runs, chain, origin, min(step + 1, end - 1));
        bad = bad || stray;
        let next_scales = Scales::fetch::<S, N>(source, next, shape.units);
        if step == start {
            #[unroll]
            for i in 0..shape.rows {
                #[unroll]
                for j in 0..shape.quads {
                    let value = source.quad::<F>(head, first + tile.row(i), tile.quad(j));
                    tile.set(i, j, value);
                }
            }
            slab.fetch::<S, N>(source, next, 0usize, 0usize);
        } else {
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
                    tile.accumulate(
                        &strip,
                        index * comptime!(shape.slab * height),
                        &stage,
                        stage_at,
                    );
                }
                if comptime!(slabs > 1) {
                    stage_at = stage_len - stage_at;
                }
            }
        }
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
            publish::<F>(&mut tile, &shifts, &mut strip);
            keeper.exponent = wide::offset(keeper.exponent, -shift);
            if comptime!(scaled) {
                if !last {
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
            }
            attempt = 0u32;
            base = next;
            step += 1;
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
