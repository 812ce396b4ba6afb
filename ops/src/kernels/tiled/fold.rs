//! The fold for larger factors: a cube keeps a panel of rows in shared memory, and each factor
//! streams past it in K-tiles.

use cubecl::prelude::*;

use super::TiledShape;
use super::columns::Columns;
use super::k_tile::KTile;
use super::panel::{
    AGAIN, BIAS, OUT, OWN, add_bias, contract, publish, recall, report, rescale, store, take_skews,
};
use super::row_owner::{RowOwner, Scales};
use super::tile::Tile;
use crate::kernels::common::scaling::{poison, resting_shift, sum_shifts};
use crate::kernels::common::{
    Exponent, RedoMask, Runs, Source, StateArray, UNUSED, Vec4, exponents,
};

/// A signal is raised by storing the number of the current round, so it is never lowered.
const RETRY: usize = 0;
const SKEWED: usize = 1;
const UNEVEN: usize = 2;

/// Folds every run, with the arguments of [`unit_fold`](super::unit_fold). Neighbouring cubes share a
/// run, one panel each. With `only`, the runs that tensor cores did not spoil are left as they are.
///
/// With a `contraction`, `states` holds the forward states and the fold carries their adjoints, in
/// one panel. Each state is replaced by its factor's gradient, transposed if the flag is set.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn tiled_fold<F: Float, S: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    heads: &ComptimeOption<StateArray<F, M>>,
    biases: &ComptimeOption<StateArray<F, M>>,
    states: &mut ComptimeOption<StateArray<P, M>>,
    ends: &mut StateArray<O, M>,
    runs: &Runs,
    only: &ComptimeOption<RedoMask>,
    #[comptime] shape: TiledShape,
    #[comptime] contraction: Option<bool>,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    let (size, rows) = (comptime!(source.layout.size), comptime!(ends.rows));
    let scaled = comptime!(source.layout.scaled);
    let height = comptime!(shape.height());
    let panels = comptime!(rows.div_ceil(height));
    let k_tiles = comptime!(size.div_ceil(shape.k_tile));
    let stage_len = comptime!(shape.k_tile * shape.width());
    let job = CUBE_POS / panels;
    if job >= runs.chains * runs.count {
        terminate!();
    }
    #[comptime]
    if let ComptimeOption::Some(spoiled) = only {
        if !spoiled.has(job) {
            terminate!();
        }
    }
    let (chain, run) = (job / runs.count, job % runs.count);
    let first = CUBE_POS % panels * height;
    let origin = source.origin(chain);
    let start = run * runs.length;
    let end = min(start + runs.length, runs.steps);
    let unit = UNIT_POS as usize;
    let keeps = unit < height;
    let row_exists = keeps && first + unit < rows;
    let kept = min(first + unit, rows - 1);

    // `TiledShape::fold_bytes` adds these up.
    let size!(K) = shape.vector_width;
    let mut panel = Columns::<F, K>::new(comptime!(4 * shape.width()), height);
    let mut stage = SharedMemory::<Vec4<F>>::new(comptime!(shape.staged_vec4s(size).max(1)));
    let mut scales = SharedMemory::<Exponent>::new(comptime!(if shape.staged { size } else { 1 }));
    let mut reports =
        SharedMemory::<F>::new_aligned(comptime!(shape.column_groups * height), 16usize);
    let mut shifts = SharedMemory::<i32>::new_aligned(4 * height, 16usize);
    let signals = SharedMemory::<Atomic<u32>>::new(3usize);
    if unit < 3 {
        signals[unit].store(0u32);
    }

    let mut tile = Tile::<F>::new(shape);
    let mut row_owner = RowOwner::new(exponents::zero(), size, shape);
    let mut current = source.locate(runs, chain, origin, start);
    let mut step = start;
    let mut bad = false;
    #[comptime]
    if let ComptimeOption::Some(heads) = heads {
        let top_row = heads.first_row(chain, run);
        #[unroll]
        for at in 0..shape.rows * shape.vec4s {
            let (i, j) = (comptime!(at / shape.vec4s), comptime!(at % shape.vec4s));
            let value = heads.get_any::<F>(top_row, first + tile.row(i), tile.vec4(j));
            tile.set(i, j, value);
        }
        row_owner.exponent = exponents::or_zero(heads.exponent(top_row + kept));
    } else {
        #[unroll]
        for at in 0..shape.rows * shape.vec4s {
            let (i, j) = (comptime!(at / shape.vec4s), comptime!(at % shape.vec4s));
            let value = source.vec4::<F>(&current, first + tile.row(i), tile.vec4(j));
            tile.set(i, j, value);
        }
        row_owner.exponent = source.exponent(&current, kept);
        bad = current.bad();
        step += 1;
    }
    let mut next = source.locate(runs, chain, origin, min(step, end - 1));
    let (layout, width) = (comptime!(source.layout), N::value());
    let mut k_tile =
        KTile::<F>::new(comptime!(shape.k_tile_shape()), layout, comptime!(width == 4));
    let mut next_scales = Scales::new(comptime!(if shape.staged { size } else { 1 }), shape.units);
    if comptime!(shape.staged) {
        k_tile.fetch::<S, N>(source, &next, 0usize, 0usize);
        next_scales.fetch::<S, N>(source, &next);
    }
    let scanning = states.is_some();
    let adding = biases.is_some();
    // A forward state is read a step before it is contracted, where there are registers for it.
    let recalls_early = comptime!(shape.rows * shape.vec4s <= 8);
    let mut forward = Tile::<F>::new(shape);
    let mut forward_exponent = exponents::zero();
    #[comptime]
    if let ComptimeOption::Some(states) = states {
        if comptime!(contraction.is_some()) {
            let top_row = states.first_row(chain, step);
            forward_exponent = states.exponents[top_row + kept];
            if recalls_early {
                recall::<F, P, M>(&mut forward, states, top_row);
            }
        }
    }
    let mut round = 0u32;
    let mut attempt = 0u32;
    let mut stage_at = 0usize;

    // Each round starts with the state before `step` in the tiles, and the first K-tile of that step's
    // factor, `next`, in `k_tile`. After the first, the tiles have just been multiplied by `current`.
    // Every branch round a barrier depends on values that the whole cube shares.
    loop {
        round += 1;
        let (slot, writes) = runs.state_slot(step, start, end);
        report::<F>(&tile, &mut reports, true);
        // Publishes the reports, and ends every read of the panel and the shifts.
        sync_cube();

        // What the kept row's exponent becomes if the step stands.
        let mut exponent = row_owner.exponent;
        if keeps {
            let norm = row_owner.gather::<F>(&reports, true);
            let shift = resting_shift::<F>(norm);
            shifts[OWN * height + unit] = shift;
            exponent = exponents::offset(row_owner.exponent, -shift);
            #[comptime]
            if let ComptimeOption::Some(biases) = biases {
                if round > 1 {
                    let theirs = biases.exponents[biases.first_row(chain, step - 1) + kept];
                    let (own, bias, sum) = sum_shifts::<F>(norm, row_owner.exponent, theirs);
                    shifts[OWN * height + unit] = own;
                    shifts[BIAS * height + unit] = bias;
                    exponent = sum;
                }
            }
            #[comptime]
            if let ComptimeOption::Some(states) = states {
                if writes {
                    let row = states.first_row(chain, slot) + kept;
                    if comptime!(contraction.is_some()) {
                        shifts[OUT * height + unit] =
                            exponents::narrow(exponents::add(exponent, forward_exponent));
                    } else {
                        shifts[OUT * height + unit] = states.noted_shift(exponent);
                        // A step that is done again writes its exponent again.
                        if row_exists {
                            states.note(row, exponent);
                        }
                    }
                }
            }
            shifts[AGAIN * height + unit] = 0i32;
            if row_exists && round > 1 {
                let again = row_owner.relevel::<F, K>(&panel, norm, attempt);
                if again != 0 {
                    shifts[AGAIN * height + unit] = again;
                    signals[RETRY].store(round);
                }
            }
        }
        if comptime!(scaled && shape.staged) {
            let (skewed, uneven) = next_scales.stash(&mut scales);
            if skewed {
                signals[SKEWED].store(round);
            }
            if uneven {
                signals[UNEVEN].store(round);
            }
        }
        // Publishes the shifts, the scales and the signals.
        sync_cube();

        if signals[RETRY].load() == round {
            attempt += 1;
            panel.shift(&shifts, comptime!(AGAIN * height).runtime(), shape.units);
            if comptime!(shape.staged) {
                k_tile.fetch::<S, N>(source, &current, 0usize, 0usize);
            }
        } else {
            // With nothing to add or write, the last state need not come to rest.
            if comptime!(!scanning && !adding) {
                if step == end {
                    break;
                }
            }
            row_owner.exponent = exponent;
            #[comptime]
            if let ComptimeOption::Some(biases) = biases {
                if round > 1 {
                    add_bias::<F, M>(
                        &mut tile,
                        &shifts,
                        biases,
                        biases.first_row(chain, step - 1),
                        first,
                    );
                } else {
                    rescale::<F>(&mut tile, &shifts);
                }
                // A bias brings a zero row back.
                row_owner.dead = false;
            } else {
                rescale::<F>(&mut tile, &shifts);
            }
            #[comptime]
            if let ComptimeOption::Some(states) = states {
                if writes {
                    let top_row = states.first_row(chain, slot);
                    if comptime!(contraction.is_some()) {
                        let transposed = comptime!(contraction == Some(true));
                        if !recalls_early {
                            recall::<F, P, M>(&mut forward, states, top_row);
                        }
                        contract::<F, K, P, M>(
                            &forward,
                            &tile,
                            &shifts,
                            states,
                            top_row,
                            next.code < UNUSED,
                            transposed,
                        );
                    } else {
                        store::<F, P, M>(&tile, &shifts, states, top_row, first, poison::<F>(bad));
                    }
                }
            }
            if comptime!(scanning || adding) {
                if step == end {
                    break;
                }
            }
            let uneven = scaled && (comptime!(!shape.staged) || signals[UNEVEN].load() == round);
            if comptime!(scaled && shape.staged) {
                if !uneven {
                    row_owner.exponent = exponents::add(row_owner.exponent, next_scales.first);
                    if signals[SKEWED].load() == round {
                        take_skews::<F>(&mut tile, &scales, next_scales.first, size);
                    }
                }
            }
            publish::<F, K>(&tile, &mut panel);
            if scaled {
                if uneven {
                    // Publishes the panel to the row owners, and ends every read of the shifts.
                    sync_cube();
                    if keeps {
                        let top = row_owner.absorb::<F, K, S, N>(&panel, &scales, source, &next);
                        shifts[unit] = top[0];
                        shifts[height + unit] = top[1];
                    }
                    // Publishes the tops, and ends the row owners' reads of the panel.
                    sync_cube();
                    panel.align::<S, N>(source, &next, &shifts, shape.units);
                }
            }
            bad = bad || next.bad();
            step += 1;
            attempt = 0u32;
            current.set(&next);
            next.set(&source.locate(runs, chain, origin, min(step, end - 1)));
            if comptime!(shape.staged) {
                next_scales.fetch::<S, N>(source, &next);
            }
            #[comptime]
            if let ComptimeOption::Some(states) = states {
                if comptime!(contraction.is_some()) {
                    // Past the end it is not used, and no other cube's slot is read.
                    let top_row = states.first_row(chain, min(step, end - 1));
                    forward_exponent = states.exponents[top_row + kept];
                    if recalls_early {
                        recall::<F, P, M>(&mut forward, states, top_row);
                    }
                }
            }
        }

        tile.clear();
        if comptime!(shape.staged) {
            for index in 0..k_tiles {
                if comptime!(k_tiles > 1 && shape.buffers == 1) {
                    // Ends every read of the last K-tile.
                    sync_cube();
                }
                // Of two stages, the other may still be in use; this one was free a barrier ago.
                k_tile.stash(&mut stage, stage_at);
                let more = index + 1 < k_tiles;
                let row = select(more, (index + 1) * shape.k_tile, 0usize);
                k_tile.fetch::<S, N>(source, &current.or(more, &next), row, 0usize);
                // Publishes the stage, and before the first K-tile the panel. It also keeps the
                // compiler from moving those reads up to their use.
                sync_cube();
                if tile.active {
                    tile.accumulate::<K>(&panel, index * shape.k_tile, &stage, stage_at);
                }
                if comptime!(k_tiles > 1 && shape.buffers > 1) {
                    stage_at = stage_len - stage_at;
                }
            }
        } else {
            // Publishes the panel.
            sync_cube();
            if tile.active {
                for index in 0..k_tiles {
                    tile.accumulate_direct::<K, S, N>(
                        &panel,
                        source,
                        &current,
                        index * shape.k_tile,
                    );
                }
            }
        }
    }

    if comptime!(!scanning) || end == runs.steps {
        let top_row = ends.first_row(chain, select(scanning, 0usize, run));
        report::<F>(&tile, &mut reports, false);
        // Publishes the reports, and ends every read of the shifts.
        sync_cube();
        if row_exists {
            let peak = row_owner.gather::<F>(&reports, false);
            shifts[OUT * height + unit] = ends.close::<F>(top_row + kept, peak, row_owner.exponent);
        }
        // Publishes the shifts.
        sync_cube();
        store::<F, O, M>(&tile, &shifts, ends, top_row, first, poison::<F>(bad));
    }
}
