//! The block reduce: the product of a long run of small factors. The chunks are neighbours, so a
//! cube reads one stretch of memory. Their products are then multiplied in pairs, level by level.

use super::level_scores::LevelScores;
use super::subtrees::Subtrees;
use super::top_columns::TopColumns;
use super::{BlockShape, SharedRows};
use crate::device::marks::CANCELLATION;
use crate::kernels::common::alarm::{run_stride, tree_tally};
use crate::kernels::common::cancellation::{column_allowance, excused_loss, reasons_of_row};
use crate::kernels::common::prelude::*;
use crate::kernels::unit::{Join, Prefetch, UnitRows, UnitScores};

/// Writes each run's product to its slot of `carry_out`, one run to a cube. A run's length is a
/// multiple of the chunks, and neighbouring units share a chunk, some rows each.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn block_reduce<F: Float, S: Float, O: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    carry_out: &mut StateArray<O, M>,
    runs: &RunLayout,
    alarm: &mut Alarm,
    #[comptime] shape: BlockShape,
    #[define(F, S, O)] _types: [StorageType; 3],
) {
    let (size, panels) = (shape.size, comptime!(shape.panels()));
    // An odd pitch spreads the chunks over the banks of shared memory.
    let pitch = comptime!(size | 1);
    if CUBE_POS >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, run) = (CUBE_POS / runs.count, CUBE_POS % runs.count);
    let origin = source.origin(chain);
    let unit_shape = comptime!(shape.unit(shape.rows));
    let unit = near(UNIT_POS as usize);
    let (chunk, first) = (unit / panels, unit % panels * shape.rows);
    let chunk_len = runs.length / shape.chunks;
    let steps = min(runs.length, runs.steps - run * runs.length);
    let start = run * runs.length + chunk * chunk_len;
    let end = min(start + chunk_len, runs.steps);

    let mut shared = SharedRows::<F>::new(shape.chunks * pitch, size);
    let mut scores = LevelScores::new(shape.chunks, 2 * size);
    let mut top_columns = TopColumns::new(size);
    let mut subtrees = Subtrees::new(comptime!(shape.chunks * size));
    if start < end {
        let mut rows = UnitRows::<F>::new(first, unit_shape);
        let whole = comptime!(panels == 1 && !source.layout.scaled);
        if !whole {
            rows.load_factor::<S, N>(source, &source.locate(runs, chain, origin, start));
        }
        let mut join = Join::<F>::new(unit_shape, false);
        let mut own_scores =
            UnitScores::new(first + 1 == shape.size, unit_shape, comptime!(source.layout));
        let mut swings = Swings::new(shape.rows);
        let mut bad = false;
        let mut at = start;
        while at < end {
            let factors =
                Prefetch::<F>::read::<S, N>(source, runs, (chain, origin), at, end, unit_shape);
            #[unroll]
            for nth in 0..shape.depth {
                bad = bad || factors.invalid[nth];
                if (nth > 0 || at > start) && at + nth < end {
                    factors.join(&mut rows, nth, &mut join);
                    factors.score(&rows, nth, &join, &mut own_scores, alarm);
                } else if comptime!(whole && nth == 0) {
                    factors.start(&mut rows);
                }
                if at + nth < end {
                    factors.watch(&rows, nth, &mut swings);
                }
            }
            at += shape.depth;
        }
        #[unroll]
        for i in 0..shape.rows {
            if first + i < size {
                shared.put(chunk * pitch + first + i, &rows, i, nan_if::<F>(bad), true);
                subtrees.start(chunk * size + first + i);
            }
        }
        alarm.lost(chain, rows.is_lost::<F>());
        own_scores.report(first, size, (chain, run * shape.chunks + chunk), alarm);
        if comptime!(source.layout.swings()) {
            rows.report_swings(&swings, size, (chain, start), alarm);
        }
    }

    // A pair's product replaces its earlier matrix, each row of which only one unit reads.
    let mut row = UnitRows::<F>::new(unit, comptime!(shape.unit(1)));
    let chunks = (steps - 1) / chunk_len + 1;
    // The leaves of the smallest whole tree that has room for them.
    let whole = 1usize << (32 - ((chunks - 1) as u32).leading_zeros()) as usize;
    let units = comptime!(shape.chunks * panels);
    let by_column = run.is_multiple_of(run_stride(runs.count));
    let mut reasons = 0u32;
    let mut places = 0u32;
    let mut level = 0usize;
    while (1usize << level) < chunks {
        // Publishes the last level, and before the first the cleared scores.
        sync_cube();
        let span = 1usize << level;
        let pairs = (chunks + span - 1) >> (level + 1);
        for task in range_stepped(unit, pairs * size, units) {
            let earlier = (task / size) << (level + 1);
            shared.take(earlier * pitch + task % size, &mut row);
            let mut entries = Array::<F>::new(size * size);
            let mut exponents = Array::<Exponent>::new(size);
            shared.read((earlier + span) * pitch, &mut entries, &mut exponents, size);
            let mut join = Join::<F>::new(comptime!(shape.unit(1)), false);
            join.align(&mut row, &exponents, 0usize);
            row.step(&entries, 0usize);
            shared.put(earlier * pitch + task % size, &row, 0usize, F::new(1.0), true);

            let loss = join.row_loss(&row, &entries, 0usize, 0usize);
            let of_row = reasons_of_row(loss, alarm);
            reasons |= of_row;
            places |= alarm.places(of_row, run * shape.chunks + earlier + span);
            scores.add(level, task % size, loss);
            let own = earlier * size + task % size;
            let sounds = subtrees.join(own, own + span * size, loss, alarm);
            reasons |= select(sounds, CANCELLATION, 0u32);
            if by_column {
                #[unroll]
                for column in 0..size {
                    let (term, result, old) = join.column_levels(&row, &entries, 0usize, column);
                    let loss = excused_loss::<F>(term, result, old);
                    scores.add(level, comptime!(size + column).runtime(), loss);
                    let node = (whole >> (level + 1)) + task / size;
                    top_columns.add(node, column.runtime(), term, result);
                }
            }
        }
        level += 1;
    }
    // Publishes the product and the scores.
    sync_cube();
    if unit < 2 * size {
        // All the rows vote on a column, so that one entry that happens to be near zero is outvoted.
        let votes = select(unit < size, 1i32, comptime!(size as i32));
        let allowance = select(unit < size, 0i32, comptime!(column_allowance(size)));
        let top =
            if unit < size { scores.top(unit, chunks) } else { top_columns.sum::<F>(unit - size) };
        let sum = alarm.add_up_runs(chain, run, runs.count, tree_tally(unit, size), top);
        reasons |= select(sum > alarm.patience + allowance, CANCELLATION, 0u32);
        reasons |= select(scores.take(unit, chunks, votes, allowance, alarm), CANCELLATION, 0u32);
    }
    alarm.marks.raise(chain, reasons);
    alarm.marks.add_places(chain, places);
    let mut lost = row.is_lost::<F>();
    if unit < size {
        shared.take(unit, &mut row);
        let base_row = carry_out.first_row(chain, run);
        row.store::<O, M>(carry_out, base_row, false, true);
        lost = row.is_lost::<O>();
    }
    alarm.lost(chain, lost);
}
