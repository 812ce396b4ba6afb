//! Takes each lane through its own stretch of a stack, in one launch for many steps.
//!
//! No two lanes share a factor, so nothing is gained by grouping them, and the time goes on reading. A cube takes one
//! lane. Its units form *slices*, each with a unit for every vec4, and the factor's rows are dealt out to the slices in
//! bands of four. The factors are taken as they are stored, so a lane that overflows is marked.
//!
//! One cube reads a large factor too slowly. So its step is spread over strips of columns, and has two launches.

use super::StackShape;
use super::lanes::{FAINT, LaneArray, RUN, RunGrid, Stretch, exponent_of, tag};
use super::rescale::{rescale, review};
use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;

/// One slice's part of one vec4 of the `row` times the `scale` times a `factor`.
#[cube]
fn slice_sum<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    factor: &Factor,
    row: &SharedMemory<Vec4<F>>,
    scale: F,
    slice_vec4: (usize, usize),
    stretch: &Stretch,
    #[comptime] shape: StackShape,
) -> Vec4<F> {
    let (slice, vec4) = slice_vec4;
    let (width, slices) = (comptime!(shape.width()), shape.slices);
    let mut sum = Vec4::<F>::new(F::new(0.0));
    let (turns, batch) = (comptime!(width.div_ceil(slices)), comptime!(shape.batch()));
    for first in range_stepped(0usize, turns, batch) {
        // A band or a row past the factor's end reads its last row again, times zero.
        let mut lines = Sequence::<Vec4<S>>::new();
        #[unroll]
        for nth in 0..comptime!(4 * batch) {
            let band = (first + nth / 4) * slices + slice;
            lines.push(source.nearest_vec4(factor, 4 * band + nth % 4, vec4));
        }
        #[unroll]
        for turn in 0..batch {
            let band = (first + turn) * slices + slice;
            let left = times_vec4::<F>(
                row[min(band, width - 1)],
                select(band < width, scale, F::new(0.0)),
            );
            #[unroll]
            for k in 0..4usize {
                let line = Vec4::<F>::cast_from(lines[comptime!(4 * turn + k)]);
                let line = select(stretch.magnitudes == 0, line, Vec4::<F>::abs(line));
                sum = fma(Vec4::<F>::new(left[k]), line, sum);
            }
        }
    }
    sum
}

/// Adds up the slices' `parts` of this unit's `vec4`.
#[cube]
fn whole_sum<F: Float>(
    parts: &SharedMemory<Vec4<F>>,
    vec4: usize,
    #[comptime] shape: StackShape,
) -> Vec4<F> {
    let unit = near(UNIT_POS as usize);
    let mut sum = parts[unit];
    for other in 1..shape.slices {
        sum += parts[other * shape.strip + unit];
    }
    #[unroll]
    for lane in 0..4usize {
        // A row's padding may hold anything.
        sum[lane] = select(4 * vec4 + lane < shape.size, sum[lane], F::new(0.0));
    }
    sum
}

/// Takes one lane to a cube, as far as its chain goes.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn stack_steps<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    lanes: &mut LaneArray<F>,
    marks: &mut MarkArray,
    grid: &RunGrid,
    stretch: &Stretch,
    #[comptime] shape: StackShape,
    #[define(F, S)] _types: [StorageType; 2],
) {
    if CUBE_POS >= stretch.lanes {
        terminate!();
    }
    let (size, width, slices) = (shape.size, comptime!(shape.width()), shape.slices);
    let (unit, own) = (near(UNIT_POS as usize), lanes.tags[CUBE_POS]);
    let (slice, vec4, run) = (unit / width, unit % width, usize::cast_from(own[RUN]));
    let (chain, set_out) = (run / grid.runs, run % grid.runs * grid.length);
    let origin = source.origin(chain);

    // The lane is this row times the scale. `StackShape::choose` adds these up.
    let mut row = SharedMemory::<Vec4<F>>::new(width);
    let mut scale = SharedMemory::<F>::new(1usize);
    let mut parts = SharedMemory::<Vec4<F>>::new(slices * width);
    if unit < width {
        row[unit] = lanes.values[CUBE_POS * width + unit];
    }
    if unit == 0 {
        scale[0] = F::new(1.0);
    }
    // Only unit 0 keeps these up to date.
    let mut exponent = exponent_of(own);
    let mut is_faint = own[FAINT] != 0;
    let mut is_lost = false;
    // Publishes the row and the scale.
    sync_cube();

    for position in set_out + stretch.first..min(set_out + stretch.end, grid.steps) {
        let factor = Factor { base: origin + along(position, source.step), code: 0u32 };
        if slice < slices {
            parts[unit] = slice_sum::<F, S, N>(
                source,
                &factor,
                &row,
                scale[0],
                (slice, vec4),
                stretch,
                shape,
            );
        }
        // Publishes the parts, and ends the reads of the row and the scale.
        sync_cube();
        if unit < width {
            row[unit] = whole_sum::<F>(&parts, unit, shape);
        }
        // Publishes the row.
        sync_cube();
        if unit == 0 {
            let (norm, shift, faint, lost) = review::<F>(&row, 0usize, is_faint, size);
            scale[0] = power::<F>(shift);
            exponent = exponents::offset(exponent, -shift);
            is_faint = faint;
            is_lost = is_lost || lost || !is_finite::<F>(norm);
        }
        // Publishes the scale.
        sync_cube();
    }

    if unit < width {
        lanes.values[CUBE_POS * width + unit] = row[unit] * Vec4::<F>::new(scale[0]);
    }
    if unit == 0 {
        lanes.tags[CUBE_POS] = tag(exponent, i32::cast_from(is_faint), own[RUN]);
        marks.raise(chain, select(is_lost, RANGE, 0u32));
    }
}

/// The run of a `lane`, and the position of the stretch's one step in its chain. Past the last lane, that is past the chain's end.
#[cube]
fn place<F: Float>(
    lanes: &LaneArray<F>,
    grid: &RunGrid,
    stretch: &Stretch,
    lane: usize,
) -> (usize, usize) {
    let run = usize::cast_from(lanes.tags[min(lane, stretch.lanes - 1)][RUN]);
    (run, select(lane < stretch.lanes, run % grid.runs * grid.length + stretch.first, grid.steps))
}

/// Begins a spread step, with a cube for each strip of each lane. The `sums` have a row for each lane.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn stack_sums<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    lanes: &mut LaneArray<F>,
    sums: &mut Vec4s<F>,
    grid: &RunGrid,
    stretch: &Stretch,
    #[comptime] shape: StackShape,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (width, strips) = (comptime!(shape.width()), comptime!(shape.strips()));
    let (unit, lane) = (near(UNIT_POS as usize), CUBE_POS / strips);
    let (run, position) = place::<F>(lanes, grid, stretch, lane);
    if position >= grid.steps {
        terminate!();
    }
    let (slice, vec4) = (unit / shape.strip, CUBE_POS % strips * shape.strip + unit % shape.strip);
    let mut row = SharedMemory::<Vec4<F>>::new(width);
    let mut parts = SharedMemory::<Vec4<F>>::new(comptime!(shape.slices * shape.strip));
    for at in range_stepped(unit, width, comptime!(shape.units())) {
        row[at] = lanes.values[lane * width + at];
    }
    // Publishes the row.
    sync_cube();
    let base = source.origin(run / grid.runs) + along(position, source.step);
    let factor = Factor { base, code: 0u32 };
    if slice < shape.slices {
        let own = (slice, min(vec4, width - 1));
        parts[unit] = slice_sum::<F, S, N>(source, &factor, &row, F::new(1.0), own, stretch, shape);
    }
    // Publishes the parts.
    sync_cube();
    if slice == 0 && vec4 < width {
        sums[lane * width + vec4] = whole_sum::<F>(&parts, vec4, shape);
    }
}

/// Ends a spread step, with a cube for each lane.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn stack_rescale<F: Float>(
    lanes: &mut LaneArray<F>,
    sums: &Vec4s<F>,
    marks: &mut MarkArray,
    grid: &RunGrid,
    stretch: &Stretch,
    #[comptime] size: usize,
    #[define(F)] _type: StorageType,
) {
    let (run, position) = place::<F>(lanes, grid, stretch, CUBE_POS);
    if position >= grid.steps {
        terminate!();
    }
    let (_, is_lost, norm) = rescale::<F>(lanes, sums, CUBE_POS, 0i32, size);
    if UNIT_POS == 0 && (is_lost || !is_finite::<F>(norm)) {
        marks.raise(run / grid.runs, RANGE);
    }
}
