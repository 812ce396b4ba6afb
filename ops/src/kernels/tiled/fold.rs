//! The tiled fold's kernel. Each round of its loop checks the last product's norms, then either
//! rescales the panel and retries that step, or puts the rows on target and takes the next. Either
//! way the round ends with one tiled GEMM of the panel by a factor.

use super::checks::{ColumnScores, check_result};
use super::panel::{
    AGAIN, BIAS, OUT, OWN, add_bias, apply_ratios, contract, is_lost_in, reload, report, rescale,
    store, store_panel,
};
use super::row_owner::{ExponentPrefetch, RowOwner};
use super::slices::{Slices, report_exponents};
use super::{Columns, KTile, Tile, TiledShape};
use crate::kernels::common::cancellation::{BIT, Scores, level, rise};
use crate::kernels::common::prelude::*;
use crate::kernels::common::swings::Swing;

/// A signal is raised by storing the number of the current round, so it is never lowered. They say
/// that a row left the range, that the next row exponents differ, and that they are far apart.
const RETRY: usize = 0;
const UNEQUAL: usize = 1;
const FAR: usize = 2;

/// Folds every run from `carry_in` to `carry_out`, with `biases` and emitted `states` that mean
/// what they do in the unit fold. Neighbouring cubes share a run, one panel each. With a `mask`,
/// only the runs that it flags are folded. If `mirrored`, a chain's short run is its first and not its last.
///
/// With a `contraction`, `states` holds the forward states and the fold carries their adjoints, in
/// one panel. Each state is replaced by its factor's gradient, transposed if the flag is set.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn tiled_fold<F: Float, S: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    carry_in: &Optional<StateArray<F, M>>,
    biases: &Optional<StateArray<F, M>>,
    states: &mut Optional<StateArray<P, M>>,
    carry_out: &mut StateArray<O, M>,
    runs: &RunLayout,
    mask: &Optional<RedoMask>,
    alarm: &mut Alarm,
    #[comptime] shape: TiledShape,
    #[comptime] mirrored: bool,
    #[comptime] contraction: Option<bool>,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    let (size, rows) = (comptime!(source.layout.size), comptime!(carry_out.rows));
    let scaled = comptime!(source.layout.scaled);
    let (joins, by_column) =
        (comptime!(source.layout.joins()), comptime!(source.layout.joins_columns()));
    let height = comptime!(shape.height());
    let panels = comptime!(rows.div_ceil(height));
    let k_tiles = comptime!(size.div_ceil(shape.k_tile));
    let stage_len = comptime!(shape.k_tile * shape.width());
    let job = CUBE_POS / panels;
    if job >= runs.chains * runs.count {
        terminate!();
    }
    #[comptime]
    if let Optional::Some(mask) = mask {
        if !mask.has(job) {
            terminate!();
        }
    }
    let (chain, run) = (job / runs.count, job % runs.count);
    let first = CUBE_POS % panels * height;
    let origin = source.origin(chain);
    let mut start = run * runs.length;
    let mut end = min(start + runs.length, runs.steps);
    // Done in every fold, this would cost some shapes enough registers to lose a resident cube.
    if mirrored {
        let lacking = runs.count * runs.length - runs.steps;
        end = start + runs.length - lacking;
        start = max(start, lacking) - lacking;
    }
    let unit = UNIT_POS as usize;
    let owns_row = unit < height;
    let row_exists = owns_row && first + unit < rows;
    let owned = min(first + unit, rows - 1);

    // `TiledShape::fold_bytes` adds these up.
    let size!(K) = shape.vector_width;
    let mut panel = Columns::<F, K>::new(comptime!(4 * shape.width()), height);
    let mut stage = SharedMemory::<Vec4<F>>::new(comptime!(shape.staged_vec4s(size).max(1)));
    let mut scales = SharedMemory::<Exponent>::new(comptime!(shape.scales(size).max(1)));
    let report_len = comptime!(shape.column_groups * height);
    let mut reports = SharedMemory::<F>::new_aligned(report_len, 16usize);
    let mut shifts = SharedMemory::<i32>::new_aligned(4 * height, 16usize);
    let signals = SharedMemory::<Atomic<u32>>::new(3usize);
    if unit < 3 {
        signals[unit].store(0u32);
    }

    let mut tile = Tile::<F>::keeping_terms(shape, by_column);
    let mut row_owner = RowOwner::new(size, shape);
    let mut current = source.locate(runs, chain, origin, start);
    let mut step = start;
    let mut bad = false;
    let from_identity = comptime!(!carry_in.is_some());
    #[comptime]
    if let Optional::Some(carry_in) = carry_in {
        let base_row = carry_in.first_row(chain, run);
        #[unroll]
        for at in 0..shape.rows * shape.vec4s {
            let (i, j) = (comptime!(at / shape.vec4s), comptime!(at % shape.vec4s));
            let value = carry_in.get_any::<F>(base_row, first + tile.row(i), tile.vec4(j));
            tile.set(i, j, value);
        }
        row_owner.exponent = exponents::or_zero(carry_in.exponent(base_row + owned));
    } else {
        #[unroll]
        for at in 0..shape.rows * shape.vec4s {
            let (i, j) = (comptime!(at / shape.vec4s), comptime!(at % shape.vec4s));
            let value = source.vec4::<F>(&current, first + tile.row(i), tile.vec4(j));
            tile.set(i, j, value);
        }
        row_owner.exponent = source.exponent(&current, owned);
        bad = current.bad();
        step += 1;
    }
    let mut next = source.locate(runs, chain, origin, min(step, end - 1));
    let (layout, width) = (comptime!(source.layout), N::value());
    let mut k_tile =
        KTile::<F>::new(comptime!(shape.k_tile_shape()), layout, comptime!(width == 4));
    let mut next_scales =
        ExponentPrefetch::new(comptime!(if shape.staged { size } else { 1 }), shape.units);
    if comptime!(shape.staged) {
        k_tile.fetch::<S, N>(source, &next, 0usize, 0usize);
        next_scales.fetch::<S, N>(source, &next);
    }
    let is_sliced = comptime!(shape.slices > 1);
    let mut slices = Slices::<F>::new(shape, layout);
    if is_sliced {
        slices.fetch::<S, N>(source, &next);
    }
    let emitting = comptime!(states.is_some());
    let bias = bias::<F>();
    let level_of_one = comptime!(bias * BIT);
    let adding = comptime!(biases.is_some());
    // A forward state is read a step before it is contracted, where there are registers for it.
    let reloads_early = comptime!(shape.rows * shape.vec4s <= 8);
    let mut forward = Tile::<F>::new(shape);
    let mut forward_exponent = exponents::zero();
    #[comptime]
    if let Optional::Some(states) = states {
        if comptime!(contraction.is_some()) {
            let base_row = states.first_row(chain, step);
            forward_exponent = states.exponents[base_row + owned];
            if reloads_early {
                reload::<F, P, M>(&mut forward, states, base_row);
            }
        }
    }
    let mut lost = false;
    let mut row_scores = Scores::new(1usize, 0i32);
    let mut column_scores = ColumnScores::new(shape, size);
    let watching = comptime!(from_identity && !emitting && !adding && source.layout.swings());
    if watching && owns_row {
        row_owner.keep_swing(&Swing::new(), &mut shifts);
    }
    // Whether the last factor's exponents differed, and the owned row's before they moved it.
    let mut uneven = false;
    let mut unmoved = exponents::zero();
    let mut round = 0u32;
    let mut attempt = 0u32;
    let mut stage_at = 0usize;

    // Each round starts with the state before `step` in the tiles, and the first K-tile of that
    // step's factor, `next`, in `k_tile`. After the first, the tiles have just been multiplied by
    // `current`. Every branch round a barrier depends on values that the whole cube shares.
    loop {
        round += 1;
        let (slot, writes) = runs.state_slot(step, start, end);
        report::<F>(&tile, &mut reports, true);
        // Publishes the reports, and ends every read of the panel and the shifts.
        sync_cube();

        // What the owned row's exponent becomes if the step stands.
        let mut exponent = row_owner.exponent;
        let mut loss = 0i32;
        if owns_row {
            let norm = row_owner.gather::<F>(&reports, true);
            let shift = target_shift::<F>(norm);
            shifts[OWN * height + unit] = shift;
            exponent = exponents::offset(row_owner.exponent, -shift);
            let noted = round > 1 && shifts[AGAIN * height + unit] < 0;
            lost = row_owner.review::<F>(noted, attempt, norm) || lost;
            let mut gauge = -shift;
            let mut result = level::<F>(norm);
            #[comptime]
            if let Optional::Some(biases) = biases {
                if round > 1 {
                    let theirs = biases.exponents[biases.first_row(chain, step - 1) + owned];
                    let (own, bias, sum) = sum_shifts::<F>(norm, row_owner.exponent, theirs);
                    shifts[OWN * height + unit] = own;
                    shifts[BIAS * height + unit] = bias;
                    exponent = sum;
                    gauge = exponents::gap(unmoved, row_owner.exponent);
                    // The columns are measured once the bias is added. Here it only excuses.
                    if !exponents::is_empty(theirs) {
                        result = max(result, level_of_one + rise(bias - own));
                    }
                }
            }
            #[comptime]
            if let Optional::Some(states) = states {
                if writes {
                    let row = states.first_row(chain, slot) + owned;
                    if comptime!(contraction.is_some()) {
                        shifts[OUT * height + unit] =
                            exponents::narrow(exponents::add(exponent, forward_exponent));
                    } else {
                        shifts[OUT * height + unit] = states.output_shift(exponent);
                        // A step that is done again writes its exponent again.
                        if row_exists {
                            states.set_exponent(row, exponent);
                        }
                    }
                }
            }
            reports[unit] = row_owner.gauge::<F>(gauge, row_exists && is_finite::<F>(norm));
            shifts[AGAIN * height + unit] = 0i32;
            if row_exists && round > 1 {
                if joins {
                    loss =
                        row_owner.loss::<F, K>(&panel, result, by_column || uneven || attempt > 0);
                }
                let again = row_owner.retry::<F, K>(&panel, norm, attempt);
                if again != 0 {
                    shifts[AGAIN * height + unit] = again;
                    signals[RETRY].store(round);
                }
            }
        }
        if comptime!(scaled && shape.staged) {
            let (unequal, far_apart) = next_scales.store_shared(&mut scales);
            if unequal {
                signals[UNEQUAL].store(round);
            }
            if far_apart {
                signals[FAR].store(round);
            }
        }
        // Publishes the shifts, the gauges, the scales and the signals.
        sync_cube();

        if signals[RETRY].load() == round {
            attempt += 1;
            panel.shift(&shifts, comptime!(AGAIN * height).runtime(), shape.units);
            if comptime!(shape.staged) {
                k_tile.fetch::<S, N>(source, &current, 0usize, 0usize);
            }
            if is_sliced {
                slices.fetch::<S, N>(source, &current);
            }
        } else {
            if !adding || round == 1 {
                lost = check_result::<F>(&tile, &reports, &mut shifts, size) || lost;
            }
            if joins {
                row_scores.add_row(0usize, loss, alarm);
            }
            if watching && owns_row {
                let step = (round == 1, attempt > 0, source.is_stored(&current));
                row_owner.add_rise::<F>(exponent, step, &mut shifts);
            }
            if comptime!(by_column && !adding) {
                if round > 1 {
                    column_scores.add::<F>(&tile, &reports, &shifts, alarm, false);
                }
            }
            // With nothing to add or emit, the last state need not be put on target.
            if comptime!(!emitting && !adding) {
                if step == end {
                    break;
                }
            }
            row_owner.exponent = exponent;
            #[comptime]
            if let Optional::Some(biases) = biases {
                if round > 1 {
                    let base_row = biases.first_row(chain, step - 1);
                    lost =
                        add_bias::<F, M>(&mut tile, &reports, &mut shifts, biases, base_row, first)
                            || lost;
                    if by_column {
                        column_scores.add::<F>(&tile, &reports, &shifts, alarm, true);
                    }
                } else {
                    rescale::<F>(&mut tile, &shifts);
                }
                // A bias brings a zero row back.
                row_owner.dead = false;
                unmoved = exponent;
            } else {
                rescale::<F>(&mut tile, &shifts);
            }
            #[comptime]
            if let Optional::Some(states) = states {
                if writes {
                    let base_row = states.first_row(chain, slot);
                    if comptime!(contraction.is_some()) {
                        let transposed = comptime!(contraction == Some(true));
                        if !reloads_early {
                            reload::<F, P, M>(&mut forward, states, base_row);
                        }
                        let used = next.code < UNUSED;
                        lost = contract::<F, K, P, M>(
                            &forward, &tile, &shifts, states, base_row, used, transposed,
                        ) || lost;
                    } else {
                        store::<F, P, M>(&tile, &shifts, states, base_row, first, nan_if::<F>(bad));
                    }
                }
            }
            if comptime!(emitting || adding) {
                if step == end {
                    break;
                }
            }
            if by_column {
                column_scores.begin::<F>(&tile);
            }
            let far_apart = scaled && (comptime!(!shape.staged) || signals[FAR].load() == round);
            uneven = far_apart;
            if comptime!(scaled && shape.staged) {
                if !far_apart {
                    row_owner.exponent = exponents::add(row_owner.exponent, next_scales.first);
                    if signals[UNEQUAL].load() == round {
                        apply_ratios::<F>(&mut tile, &scales, &mut shifts, next_scales.first, size);
                        uneven = true;
                    }
                }
            }
            store_panel::<F, K>(&tile, &mut panel);
            if scaled {
                if far_apart {
                    if is_sliced {
                        report_exponents::<F, S, N>(&tile, &mut scales, source, &next);
                    }
                    // Publishes the panel to the row owners, and ends every read of the shifts.
                    sync_cube();
                    if owns_row {
                        let max_exp =
                            row_owner.align_exponents::<F, K, S, N>(&panel, &scales, source, &next);
                        shifts[unit] = max_exp[0];
                        shifts[height + unit] = max_exp[1];
                    }
                    // Publishes the largest exponents, and ends the row owners' reads of the panel.
                    sync_cube();
                    panel.align::<S, N>(source, &next, &mut shifts, shape.units);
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
            if let Optional::Some(states) = states {
                if comptime!(contraction.is_some()) {
                    // Past the end it is not used, and no other cube's slot is read.
                    let base_row = states.first_row(chain, min(step, end - 1));
                    forward_exponent = states.exponents[base_row + owned];
                    if reloads_early {
                        reload::<F, P, M>(&mut forward, states, base_row);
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
                k_tile.store_shared(&mut stage, stage_at);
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
            if is_sliced {
                slices.multiply::<K, S, N>(&mut tile, &panel, source, &current, &next);
            } else if tile.active {
                for index in 0..k_tiles {
                    let row = index * shape.k_tile;
                    tile.accumulate_direct::<K, S, N>(&panel, source, &current, row);
                }
            }
        }
    }

    if watching && row_exists {
        row_owner.report_swing(&shifts, owned, (chain, start), alarm);
    }
    if comptime!(!emitting) || end == runs.steps {
        let base_row = carry_out.first_row(chain, select(emitting, 0usize, run));
        // Ends every read of the gauges.
        sync_cube();
        report::<F>(&tile, &mut reports, false);
        // Publishes the reports, and ends every read of the shifts.
        sync_cube();
        if row_exists {
            let peak = row_owner.gather::<F>(&reports, false);
            shifts[OUT * height + unit] =
                carry_out.normalise_row::<F>(base_row + owned, peak, row_owner.exponent);
        }
        // Publishes the shifts.
        sync_cube();
        store::<F, O, M>(&tile, &shifts, carry_out, base_row, first, nan_if::<F>(bad));
        lost = is_lost_in::<F, O>(&tile, &shifts, rows - first) || lost;
    }
    alarm.lost(chain, lost);
    if joins && row_exists {
        row_scores.report(0usize, owned, (chain, run), alarm);
    }
    if by_column {
        column_scores.report::<F>(&tile, first, rows, (chain, run), alarm);
    }
}
