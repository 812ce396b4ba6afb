//! Launches the copy of a table, and the step.

use super::lanes::{LaneArrayLaunch, RunGridLaunch};
use super::step::{TableArrayLaunch, TilesLaunch, grouped_step};
use super::table::copy_table;
use super::{Lanes, RunGrid, Schedule, Steps, Table};
use crate::kernels::common::prelude::*;

pub(super) fn lane_array<F: Float, R: Runtime>(lanes: &Lanes) -> LaneArrayLaunch<F, R> {
    LaneArrayLaunch::new(array(&lanes.values, 4 * lanes.scalar.bytes()), array(&lanes.tags, 16))
}

pub(super) fn run_grid<R: Runtime>(grid: RunGrid) -> RunGridLaunch<R> {
    RunGridLaunch::new(grid.chains, grid.steps, grid.rows, grid.runs, grid.length)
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
    let notes = gpu.empty(8 * symbols);
    // SAFETY: Each cube below `symbols` reads one of the table's matrices, and writes its own note and
    // its own matrix in each half of the buffer allocated above.
    unsafe {
        launch!(copy_table(
            args::cubes(gpu, [symbols, FLAT_UNITS], [table.view.items(), (&values, 16)]),
            args::strided(table),
            array(&values, 4 * scalar.bytes()),
            array(&notes, 4),
            symbols,
            u32::from(matches!(steps, Steps::Markov { .. })),
            size,
            logs,
            [scalar, table.view.elem].map(args::storage),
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
    let half = if magnitudes { table.symbols } else { 0 };
    let buffers = [(&lanes.values, vec4), (&table.values, vec4), (order, 4)];
    // SAFETY: Cubes past the last tile leave at once. A header names one of the table's symbols, and
    // counts only places that the sort has filled, each with a different lane.
    unsafe {
        launch!(grouped_step(
            args::cubes(gpu, [tiles, shape.units()], buffers),
            lane_array(lanes),
            TableArrayLaunch::new(array(&table.values, vec4), array(&table.notes, 4), half),
            schedule.weight_array(at, magnitudes),
            TilesLaunch::new(array(order, 4), array(headers, 4), at * tiles, tiles),
            args::marks(marks, grid.chains),
            grid.runs,
            shape,
            args::storage(lanes.scalar),
        ));
    }
}
