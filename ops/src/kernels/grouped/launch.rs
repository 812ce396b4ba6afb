//! Launches the copy of a table, and the steps.

use std::ops::Range;

use super::lanes::{LaneArrayLaunch, RunGridLaunch, StretchLaunch};
use super::schedule::read_as;
use super::small::{self, small_steps};
use super::stack::{stack_rescale, stack_steps, stack_sums};
use super::step::{TilesLaunch, grouped_rescale, grouped_step};
use super::table::{TableArrayLaunch, copy_table, measure_table, pieces};
use super::{Lanes, RunGrid, Schedule, SmallShape, StackShape, Steps, Table};
use crate::kernels::common::prelude::*;
use crate::kernels::indices;

pub(super) fn lane_array<F: Float, R: Runtime>(lanes: &Lanes) -> LaneArrayLaunch<F, R> {
    LaneArrayLaunch::new(array(&lanes.values, 4 * lanes.scalar.bytes()), array(&lanes.tags, 16))
}

pub(super) fn run_grid<R: Runtime>(grid: RunGrid) -> RunGridLaunch<R> {
    RunGridLaunch::new(grid.chains, grid.steps, grid.rows, grid.runs, grid.length)
}

/// The matrices of a `table` of `scalar`s, or their `magnitudes`.
fn table_array<F: Float, R: Runtime>(
    (table, magnitudes): (&Table, bool),
    scalar: Scalar,
) -> TableArrayLaunch<F, R> {
    let half = if magnitudes { table.symbols } else { 0 };
    TableArrayLaunch::new(array(&table.values, 4 * scalar.bytes()), array(&table.notes, 4), half)
}

/// Cuts some `steps` of the `lanes` into stretches that one launch may take, and makes room for each as it is asked for. A
/// stretch has at most the `longest` steps, in each of which a unit makes so many `loops`.
fn stretches<R: Runtime>(
    gpu: &Gpu<R>,
    &Lanes { count, size, scalar, .. }: &Lanes,
    steps: Range<usize>,
    [longest, loops]: [usize; 2],
) -> impl Iterator<Item = Range<usize>> {
    let step = Step::real([1, size, size], scalar);
    let most = (gpu.limits.launch_steps(step) / count).min(gpu.limits.launch_loops() / loops);
    let most = most.clamp(1, longest);
    steps.clone().step_by(most).map(move |first| {
        let stretch = first..steps.end.min(first.saturating_add(most));
        gpu.spend(count * stretch.len(), step, stretch.len() * loops);
        stretch
    })
}

/// Copies the table of a window's chain 0, for `steps` that compute in `scalar`. It may hold `logs`.
pub fn prepare<R: Runtime>(
    gpu: &Gpu<R>,
    table: &Window<Scalar>,
    steps: &Steps,
    (scalar, logs): (Scalar, bool),
) -> Table {
    let (symbols, size) = (table.view.axis(3).0 + 1, table.view.axis(1).0);
    let values = gpu.floats(2 * symbols * size.next_multiple_of(4).pow(2), scalar);
    let (notes, cubes) = (gpu.empty(8 * symbols), symbols * pieces(size));
    let (peaks, types) = (gpu.floats(cubes, scalar), [scalar, table.view.elem].map(args::storage));
    let grid = || args::cubes(gpu, [cubes, FLAT_UNITS], [table.view.items(), (&values, 16)]);
    // SAFETY: Spare cubes leave at once. Each other reads a piece of one of the table's matrices. It writes its own
    // peak, that matrix's note, and that piece in each half of the buffer allocated above.
    unsafe {
        launch!(measure_table(
            grid(),
            args::strided(table),
            array(&peaks, scalar.bytes()),
            array(&notes, 4),
            symbols,
            size,
            logs,
            types
        ));
        launch!(copy_table(
            grid(),
            args::strided(table),
            array(&peaks, scalar.bytes()),
            array(&values, 4 * scalar.bytes()),
            array(&notes, 4),
            symbols,
            u32::from(matches!(steps, Steps::Markov { .. })),
            size,
            logs,
            types,
        ));
    }
    Table { values, notes, symbols }
}

/// Takes the `lanes` through step `at` of a schedule: through the table's matrices, or their `magnitudes`.
/// It marks the chains that lose an entry.
pub fn step<R: Runtime>(
    gpu: &Gpu<R>,
    lanes: &Lanes,
    (table, magnitudes): (&Table, bool),
    (schedule, at): (&Schedule, usize),
    marks: &Marks,
) {
    let &Schedule { ref order, ref headers, shape, tiles, grid, .. } = schedule;
    assert!(at < schedule.steps && lanes.count == schedule.lanes && lanes.size == shape.size);
    let (size, vec4) = (lanes.size, 4 * lanes.scalar.bytes());
    gpu.spend(tiles, Step::real([shape.height(), size, size], lanes.scalar), shape.loops());
    let buffers = [(&lanes.values, vec4), (&table.values, vec4), (order, 4)];
    let spread =
        shape.is_spread().then(|| gpu.floats(lanes.count * 4 * shape.width(), lanes.scalar));
    let sorted = || TilesLaunch::new(array(order, 4), array(headers, 4), at * tiles, tiles);
    // SAFETY: Cubes past the last tile or its last lane leave at once. A header names one of the table's symbols, and
    // counts only places that the sort has filled, each with a different lane.
    unsafe {
        launch!(grouped_step(
            args::cubes(gpu, [tiles * shape.strips(), shape.units()], buffers),
            lane_array(lanes),
            spread.as_ref().map(|sums| array(sums, vec4)),
            table_array((table, magnitudes), lanes.scalar),
            schedule.weight_array(at, magnitudes),
            sorted(),
            args::marks(marks, grid.chains),
            grid.runs,
            shape,
            args::storage(lanes.scalar),
        ));
        if let Some(sums) = &spread {
            launch!(grouped_rescale(
                args::cubes(gpu, [tiles * shape.height(), FLAT_UNITS], buffers),
                lane_array(lanes),
                array(sums, vec4),
                table_array((table, magnitudes), lanes.scalar),
                schedule.weight_array(at, magnitudes),
                sorted(),
                args::marks(marks, grid.chains),
                grid.runs,
                size,
                shape.height(),
                args::storage(lanes.scalar),
            ));
        }
    }
}

/// Takes the `lanes` of a `grid` through some `steps` of a small Markov chain, or of its entries' `magnitudes`. It marks the
/// chains that lose an entry.
pub fn through_small<R: Runtime>(
    gpu: &Gpu<R>,
    (lanes, grid): (&Lanes, RunGrid),
    (table, source, magnitudes): (&Table, &Steps, bool),
    (shape, steps): (SmallShape, Range<usize>),
    marks: &Marks,
) {
    let Steps::Markov { weights, symbols, logs, transitions } = source else {
        panic!("only a Markov chain's lanes share every matrix")
    };
    let (&Lanes { count, size, scalar, .. }, view) =
        (lanes, symbols.as_ref().map(|all| &all.0.view));
    assert_eq!(size, shape.0);
    let cubes = [count.div_ceil(small::UNITS), small::UNITS];
    for Range { start, end } in stretches(gpu, lanes, steps, [usize::MAX, shape.loops()]) {
        let own = [weights.view.items(), (&lanes.values, 4 * scalar.bytes())];
        // SAFETY: Units past the last lane leave once they have copied their share of the table's first matrix. Each other
        // writes only its own lane, and reads the weights of one of the grid's chains, at a position or a symbol that it has.
        unsafe {
            launch!(small_steps(
                args::cubes(gpu, cubes, view.map(View::items).into_iter().chain(own)),
                table_array((table, magnitudes), scalar),
                args::strided(weights),
                symbols.as_ref().map(indices::integers),
                lane_array(lanes),
                args::marks(marks, grid.chains),
                run_grid(grid),
                StretchLaunch::new(count, start, end, magnitudes.into()),
                transitions.start,
                transitions.end,
                size,
                *logs,
                [args::storage(scalar), args::storage(weights.view.elem), read_as(view)],
            ));
        }
    }
}

/// Takes the `lanes` of a `grid` through some `steps` of a `stack`, or of its entries' `magnitudes`. It marks the
/// chains that lose an entry or overflow.
pub fn through_stack<R: Runtime>(
    gpu: &Gpu<R>,
    (lanes, grid): (&Lanes, RunGrid),
    (stack, magnitudes): (&Operand, bool),
    (shape, steps): (StackShape, Range<usize>),
    marks: &Marks,
) {
    let (&Lanes { count, size, scalar, .. }, access) = (lanes, stack.by_row());
    assert!(size == shape.size && !access.layout.coded && stack.imaginary.is_none());
    let spread = shape.is_spread().then(|| gpu.floats(count * size.next_multiple_of(4), scalar));
    let longest = if spread.is_some() { 1 } else { usize::MAX };
    let (vec4, types) = (4 * scalar.bytes(), [scalar, stack.scalar()].map(args::storage));
    for Range { start, end } in stretches(gpu, lanes, steps, [longest, shape.loops()]) {
        let stretch = || StretchLaunch::new(count, start, end, magnitudes.into());
        let cubes = args::cubes(gpu, [count * shape.strips(), shape.units()], stack.items());
        // SAFETY: Cubes past the last lane leave at once. A tag names one of the grid's runs, and a cube reads only
        // the factors of that run's chain, up to its last. It writes only its own lane, or its strip of that lane's sums.
        unsafe {
            let Some(sums) = &spread else {
                launch!(stack_steps(
                    cubes,
                    access.width,
                    args::source(gpu, stack, access),
                    lane_array(lanes),
                    args::marks(marks, grid.chains),
                    run_grid(grid),
                    stretch(),
                    shape,
                    types,
                ));
                continue;
            };
            launch!(stack_sums(
                cubes,
                access.width,
                args::source(gpu, stack, access),
                lane_array(lanes),
                array(sums, vec4),
                run_grid(grid),
                stretch(),
                shape,
                types,
            ));
            launch!(stack_rescale(
                args::cubes(gpu, [count, FLAT_UNITS], [(sums, vec4)]),
                lane_array(lanes),
                array(sums, vec4),
                args::marks(marks, grid.chains),
                run_grid(grid),
                stretch(),
                size,
                args::storage(scalar),
            ));
        }
    }
}
