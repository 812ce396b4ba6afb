//! Launches the copy of a table, the sort and the step.

use cubecl::ir::ElemType;

use super::lanes::{LaneArrayLaunch, RunGridLaunch};
use super::sort::{SortingLaunch, sort_lanes};
use super::step::{TableArrayLaunch, TilesLaunch, grouped_step};
use super::table::copy_table;
use super::{GroupedShape, Lanes, MOST_SYMBOLS, RunGrid, Table};
use crate::kernels::common::prelude::*;
use crate::kernels::indices;

/// The units that sort one step's lanes, where a cube may have so many.
const SORT_UNITS: usize = 1024;

/// The tiles of some steps of some lanes.
pub struct Schedule {
    order: Handle,
    headers: Handle,
    shape: GroupedShape,
    lanes: usize,
    steps: usize,
    /// The tiles of each step.
    tiles: usize,
    grid: RunGrid,
}

impl Schedule {
    /// The memory of one step of so many lanes, among so many symbols.
    pub fn bytes(shape: GroupedShape, lanes: usize, symbols: usize) -> usize {
        4 * shape.tiles(lanes, symbols) * (shape.height() + 1)
    }

    /// What sorting one step of one lane counts as, in a device's budget.
    pub fn sorting() -> Step {
        Step::real([1, 1, 1], Scalar::F32)
    }

    /// The most loop iterations that a unit makes in sorting them.
    pub fn loops(shape: GroupedShape, lanes: usize, symbols: usize) -> usize {
        2 * lanes.div_ceil(FLAT_UNITS) + 3 * symbols + shape.tiles(lanes, symbols)
    }
}

pub(super) fn lane_array<F: Float, R: Runtime>(lanes: &Lanes) -> LaneArrayLaunch<F, R> {
    LaneArrayLaunch::new(array(&lanes.values, 4 * lanes.scalar.bytes()), array(&lanes.tags, 16))
}

pub(super) fn run_grid<R: Runtime>(grid: RunGrid) -> RunGridLaunch<R> {
    RunGridLaunch::new(grid.chains, grid.steps, grid.rows, grid.runs, grid.length)
}

/// Copies the table of a window's chain 0, for steps that compute in `scalar`.
pub fn prepare<R: Runtime>(gpu: &Gpu<R>, table: &Window<Scalar>, scalar: Scalar) -> Table {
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
            size,
            [scalar, table.view.elem].map(args::storage),
        ));
    }
    Table { values, notes, symbols }
}

/// Sorts the `lanes` for so many `steps` from the `first` on. The `indices` have the `grid`'s chains and
/// steps, and come with the entries of their table.
pub fn sort<R: Runtime>(
    gpu: &Gpu<R>,
    indices: &(Window<ElemType>, usize),
    (lanes, grid): (&Lanes, RunGrid),
    [first, steps]: [usize; 2],
    shape: GroupedShape,
) -> Schedule {
    assert!(indices.1 <= MOST_SYMBOLS);
    let (symbols, height) = (indices.1 + 1, shape.height());
    let tiles = shape.tiles(lanes.count, symbols);
    let (order, headers) = (gpu.empty(4 * steps * tiles * height), gpu.empty(4 * steps * tiles));
    let (view, units) = (&indices.0.view, SORT_UNITS.min(gpu.limits.units));
    gpu.spend(
        steps * lanes.count,
        Schedule::sorting(),
        Schedule::loops(shape, lanes.count, symbols),
    );
    // SAFETY: Each cube below `steps` writes its own step's tiles, of which there are enough however
    // the lanes fall. A tag names one of the grid's runs, and positions are clamped to a chain's last.
    unsafe {
        launch!(sort_lanes(
            args::cubes(gpu, [steps, units], [view.items(), (&order, 4)]),
            indices::integers(gpu, indices),
            array(&lanes.tags, 16),
            array(&order, 4),
            array(&headers, 4),
            run_grid(grid),
            SortingLaunch::new(lanes.count, first, steps, symbols, tiles, height),
            indices::stored_type(gpu, view).into(),
        ));
    }
    Schedule { order, headers, shape, lanes: lanes.count, steps, tiles, grid }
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
            TilesLaunch::new(array(order, 4), array(headers, 4), at * tiles, tiles),
            args::marks(marks, grid.chains),
            grid.runs,
            shape,
            args::storage(lanes.scalar),
        ));
    }
}
