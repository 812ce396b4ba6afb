//! The block scan: Blelloch's scan of one small vector through a chain, reading each factor once.
//!
//! In a round, each unit holds a few neighbouring steps and multiplies them out as an affine map,
//! `x·P + o`. The up-sweep composes the maps in a pairwise tree. The down-sweep sends the vector
//! through that tree to the start of each unit's steps, and the units then take their steps again.

use super::level_scores::LevelScores;
use super::send::Sent;
use super::{Biases, BlockShape, SharedRows};
use crate::device::marks::{CANCELLATION, RANGE};
use crate::kernels::common::cancellation::{column_allowance, reasons_of_row};
use crate::kernels::common::indexing::read;
use crate::kernels::common::places::places;
use crate::kernels::common::prelude::*;
use crate::kernels::unit::{Prefetch, UnitRows};

/// Where the row of a round's step is. Neither a unit's steps nor neighbouring steps share a bank.
#[cube]
fn step_row(unit: usize, nth: usize, #[comptime] shape: BlockShape) -> usize {
    nth * comptime!(shape.chunks + 2) + unit
}

/// Carries a vector of size up to 4 from `carry_in` to `carry_out`, one chain to a cube, adding any
/// `biases` and emitting any `states`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn block_scan<F: Float, S: Float, T: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    carry_in: &StateArray<F, M>,
    biases: &Optional<Biases<T>>,
    states: &mut Optional<StateArray<P, M>>,
    carry_out: &mut StateArray<O, M>,
    runs: &RunLayout,
    alarm: &mut Alarm,
    #[comptime] shape: BlockShape,
    #[define(F, S, T, O, P)] _types: [StorageType; 5],
) {
    let (size, chunks, depth) = (shape.size, shape.chunks, shape.depth);
    let (chain, unit) = (CUBE_POS, near(UNIT_POS as usize));
    if chain >= runs.chains {
        terminate!();
    }
    let origin = source.origin(chain);
    let unit_shape = comptime!(shape.unit(shape.rows));
    let adding = comptime!(biases.is_some());

    // `BlockShape::scan_bytes` adds these up. A step's row is first its bias, then its state.
    let mut steps = SharedRows::<F>::new(comptime!(depth * (chunks + 2)), size);
    // The maps as a heap, `size + 1` rows each, and then the vector that each unit starts from.
    let starts = comptime!(2 * chunks * (size + 1));
    let mut maps = SharedRows::<F>::new(comptime!(starts + chunks), size);
    let mut row = UnitRows::<F>::new(0usize, comptime!(shape.unit(1)));
    // The vector's scores: as a whole, and then by column.
    let mut scores = LevelScores::new(chunks, 1 + size);
    let mut reasons = 0u32;
    if unit == 0 {
        row.load::<M>(carry_in, carry_in.first_row(chain, 0usize));
        maps.put(starts.runtime(), &row, 0usize, F::new(1.0), true);
    }

    for round in range_stepped(0usize, runs.steps, comptime!(chunks * depth)) {
        let first = round + unit * depth;
        let end = runs.steps;
        let factors =
            Prefetch::<F>::read::<S, N>(source, runs, (chain, origin), first, end, unit_shape);
        #[comptime]
        if let Optional::Some(biases) = biases {
            reasons |= stage_biases::<F, S, T, N>(&mut steps, source, biases, runs, round, shape);
        }
        // Publishes the biases and the cleared scores, and ends every read of the last round's states.
        sync_cube();

        // No map is needed of the last unit with steps to take, or of any after it.
        let busy = min((runs.steps - round + comptime!(depth - 1)) / depth, chunks);
        if unit + 1 < busy {
            let mut swings = Swings::new(size);
            reasons |= own_map::<F>(&factors, &steps, &mut maps, &mut swings, adding, shape);
            if comptime!(source.layout.swings()) {
                #[unroll]
                for i in 0..size {
                    swings.report(i, i.runtime(), (chain, first), alarm);
                }
            }
        }
        reasons |=
            sweep::<F>(&mut maps, &mut scores, (round, runs.steps), busy, alarm, adding, shape);
        if unit <= size {
            let allowance = select(unit == 0, 0i32, comptime!(column_allowance(size)));
            reasons |= select(scores.take(unit, busy, 1i32, allowance, alarm), CANCELLATION, 0u32);
        }

        if unit < busy {
            maps.take(starts + unit, &mut row);
            let mut bad = false;
            #[unroll]
            for nth in 0..depth {
                if first + nth < runs.steps {
                    let at = step_row(unit, nth.runtime(), shape);
                    let mut kept = UnitRows::<F>::new(0usize, comptime!(shape.unit(1)));
                    kept.copy(&row);
                    let kept_mask = nan_if::<F>(bad);
                    bad = bad || factors.invalid[nth];
                    factors.multiply(&mut row, nth);
                    if adding {
                        steps.add(at, &mut row);
                    }
                    // Moment 0 is before the step.
                    if runs.moment == 0 {
                        steps.put(at, &kept, 0usize, kept_mask, false);
                    } else {
                        steps.put(at, &row, 0usize, nan_if::<F>(bad), false);
                    }
                }
            }
            if first + depth >= runs.steps {
                let base_row = carry_out.first_row(chain, 0usize);
                row.store::<O, M>(carry_out, base_row, bad, true);
            } else if unit + 1 == chunks {
                // The heap leaves row 0 free.
                maps.put(0usize, &row, 0usize, nan_if::<F>(bad), true);
            }
        }
        // Publishes the states and the next round's start.
        sync_cube();
        if unit == 0 {
            maps.vec4s[starts] = maps.vec4s[0];
            maps.exponents[starts] = maps.exponents[0];
        }
        #[comptime]
        if let Optional::Some(states) = states {
            write_states::<F, P, M>(&steps, states, runs, round, shape);
        }
    }
    alarm.marks.raise(chain, reasons | select(row.is_lost::<F>(), RANGE, 0u32));
}

/// Fills `steps` with a round's biases. A unit takes the rows that it takes in [`write_states()`],
/// so no barrier is needed between the two. Returns any reasons to mark the chain, as the others
/// below do.
#[cube]
fn stage_biases<F: Float, S: Float, T: Float, N: Size>(
    steps: &mut SharedRows<F>,
    source: &Source<S, N>,
    biases: &Biases<T>,
    runs: &RunLayout,
    round: usize,
    #[comptime] shape: BlockShape,
) -> u32 {
    let mut rows = Vec4s::<F>::new(shape.depth);
    #[unroll]
    for n in 0..shape.depth {
        let step = round + n * shape.chunks + UNIT_POS as usize;
        let mut code = 0u32;
        if comptime!(source.layout.coded) {
            code = source.codes[CUBE_POS * runs.steps + min(step, runs.steps - 1)];
        }
        let (start, wanted) = biases.locate(CUBE_POS, step, code);
        rows[n] = read::<F, T>(&biases.rows, start, 0usize, wanted, shape.size);
    }
    let target = target_exponent::<F>();
    let mut lost = false;
    #[unroll]
    for n in 0..shape.depth {
        let step = n * shape.chunks + near(UNIT_POS as usize);
        let mut row = Vec4s::<F>::new(1usize);
        row[0] = rows[n];
        let at = step_row(step / shape.depth, step % shape.depth, shape);
        steps.put_normalised(at, &row, exponents::zero());
        if comptime!(shape.size > 1) {
            let peak = vec4_peak::<F>(rows[n]);
            let least = peak * power::<F>(comptime!(-2 * target).runtime());
            #[unroll]
            for k in 0..shape.size {
                let entry = F::abs(rows[n][k]);
                lost = lost || (entry < least && entry != F::new(0.0) && is_finite::<F>(peak));
            }
        }
    }
    select(lost, RANGE, 0u32)
}

/// Writes a round's states. Neighbouring units take neighbouring addresses, to coalesce the writes.
#[cube]
fn write_states<F: Float, P: Float, M: Size>(
    steps: &SharedRows<F>,
    states: &mut StateArray<P, M>,
    runs: &RunLayout,
    round: usize,
    #[comptime] shape: BlockShape,
) {
    #[unroll]
    for n in 0..shape.depth {
        let step = n * shape.chunks + near(UNIT_POS as usize);
        let (slot, wanted) =
            runs.state_slot(round + step + min(runs.moment, 1), 0usize, runs.steps);
        if wanted && round + step < runs.steps {
            let at = step_row(step / shape.depth, step % shape.depth, shape);
            let (row, exponent) = (states.first_row(CUBE_POS, slot), steps.exponents[at]);
            states.set_exponent(row, exponent);
            let shift = states.output_shift(exponent);
            states.put::<F>(row, 0usize, steps.vec4s[at], shift);
        }
    }
}

/// Multiplies out this unit's steps, as its leaf of the heap.
#[cube]
fn own_map<F: Float>(
    factors: &Prefetch<F>,
    steps: &SharedRows<F>,
    maps: &mut SharedRows<F>,
    swings: &mut Swings,
    #[comptime] adding: bool,
    #[comptime] shape: BlockShape,
) -> u32 {
    let unit = near(UNIT_POS as usize);
    let leaf = (shape.chunks + unit) * comptime!(shape.size + 1);
    let mut product = UnitRows::<F>::new(0usize, comptime!(shape.unit(shape.size)));
    let mut intercept = UnitRows::<F>::new(0usize, comptime!(shape.unit(1)));
    let mut bad = factors.invalid[0];
    factors.start(&mut product);
    factors.watch(&product, 0usize, swings);
    if adding {
        steps.take(step_row(unit, 0usize, shape), &mut intercept);
    }
    #[unroll]
    for nth in 1..shape.depth {
        bad = bad || factors.invalid[nth];
        factors.multiply(&mut product, nth);
        factors.watch(&product, nth, swings);
        if adding {
            factors.multiply(&mut intercept, nth);
            steps.add(step_row(unit, nth.runtime(), shape), &mut intercept);
        }
    }
    #[unroll]
    for i in 0..shape.size {
        maps.put(leaf + i, &product, i, nan_if::<F>(bad), true);
    }
    if adding {
        maps.put(leaf + shape.size, &intercept, 0usize, F::new(1.0), true);
    }
    select(product.is_lost::<F>() || intercept.is_lost::<F>(), RANGE, 0u32)
}

/// Goes up the heap, composing pairs of maps, then down it with the vector, to the start of each of
/// the first `busy` units of a round. Either way, a task is to send one row through one map. A map that
/// cancels steadily does so on the vector too, so only the way down is scored.
#[cube]
fn sweep<F: Float>(
    maps: &mut SharedRows<F>,
    scores: &mut LevelScores,
    round_steps: (usize, usize),
    busy: usize,
    alarm: &mut Alarm,
    #[comptime] adding: bool,
    #[comptime] shape: BlockShape,
) -> u32 {
    let (chunks, pitch) = (shape.chunks, comptime!(shape.size + 1));
    let rows = comptime!(shape.size + usize::from(adding));
    let (levels, starts) = (comptime!(chunks.ilog2() as usize), comptime!(2 * chunks * pitch));
    let (round, steps) = round_steps;
    let mut reasons = 0u32;
    let mut lossy = 0u32;
    for stage in 1..comptime!(2 * levels) {
        // Publishes the last stage.
        sync_cube();
        let up = stage < levels;
        // The nodes that are made, or passed through, each cover `2^level` units. Only those that
        // end before the last busy unit count.
        let level = select(up, stage, comptime!(2 * levels - 1) - stage);
        let nodes = (busy - 1) >> level;
        let tasks = select(up, nodes * rows, nodes - nodes / 2);
        for task in range_stepped(near(UNIT_POS as usize), tasks, chunks) {
            let mut from = starts + (task << (level + 1));
            let mut through = ((chunks >> level) + 2 * task) * pitch;
            let mut to = from + (1usize << level);
            // The join comes before the steps of this unit.
            let mut joint = task << (level + 1);
            if up {
                let node = (chunks >> level) + task / rows;
                from = 2 * node * pitch + task % rows;
                through = (2 * node + 1) * pitch;
                to = node * pitch + task % rows;
                joint = (2 * (task / rows) + 1) << (level - 1);
            }
            let biased = adding && (!up || task % rows == shape.size);
            let sent = Sent::<F>::new(maps, from, through, biased, adding);
            maps.put_normalised(to, &sent.sum, sent.exponent);

            let loss = sent.row_loss();
            let of_row = reasons_of_row(loss, alarm);
            reasons |= of_row | select(sent.is_lost(), RANGE, 0u32);
            lossy |= places(of_row, round + joint * shape.depth, steps);
            if !up {
                scores.add(level, 0usize, loss);
                let allowance = comptime!(column_allowance(shape.size));
                let cancelled = sent.score_columns(scores, level) > alarm.limit + allowance;
                reasons |= select(cancelled, CANCELLATION, 0u32);
            }
        }
    }
    alarm.marks.add_places(CUBE_POS, lossy);
    // Publishes the starts and the scores.
    sync_cube();
    reasons
}
