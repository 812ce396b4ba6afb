//! Launches the kernels that get some steps ready: the sort, and for a Markov chain the weights.

use std::ops::Range;

use cubecl::ir::{ElemType, UIntKind};

use super::launch::run_grid;
use super::sort::{SortingLaunch, sort_lanes};
use super::weights::{TEAM, WeightArrayLaunch, gather_weights};
use super::{GroupedShape, Lanes, MOST_SYMBOLS, RunGrid};
use crate::kernels::common::prelude::*;
use crate::kernels::indices;

/// The units that sort one step's lanes, where a cube may have so many.
const SORT_UNITS: usize = 1024;

/// What the steps of a grid's chains are.
#[derive(Clone)]
pub enum Steps {
    /// An index for each step, and the entries of their table.
    Indexed((Window<ElemType>, usize)),
    /// Weights for each step but the last, or else symbols that choose among so many rows of them; whether they are
    /// logarithms; and the steps that begin with the transition.
    Markov {
        weights: Window<Scalar>,
        symbols: Option<(Window<ElemType>, usize)>,
        logs: bool,
        transitions: Range<usize>,
    },
}

/// The type that a kernel reads any indices as.
pub(super) fn read_as(view: Option<&View<ElemType>>) -> StorageType {
    view.map_or(ElemType::UInt(UIntKind::U32), indices::stored_type).into()
}

/// The tiles of some steps of some lanes.
pub struct Schedule {
    pub(super) order: Handle,
    pub(super) headers: Handle,
    /// The values and the exponents of any weights.
    weights: Option<[Handle; 2]>,
    pub(super) shape: GroupedShape,
    pub(super) lanes: usize,
    pub(super) steps: usize,
    /// The tiles of each step.
    pub(super) tiles: usize,
    pub(super) grid: RunGrid,
    scalar: Scalar,
}

impl Schedule {
    /// The memory of one step of so many lanes, among so many symbols, with any `weights` in that type.
    pub fn bytes(
        shape: GroupedShape,
        [lanes, symbols]: [usize; 2],
        weights: Option<Scalar>,
    ) -> usize {
        let row = weights.map_or(0, |scalar| 4 * (shape.width() * scalar.bytes() + 1));
        4 * shape.tiles(lanes, symbols) * (shape.height() + 1) + lanes * row
    }

    /// What getting one step of one lane ready counts as in a device's budget, if it has so many weights.
    pub fn sorting(weights: usize) -> Step {
        Step::real([1, 1, weights], Scalar::F32)
    }

    /// The most loop iterations that a unit makes in sorting so many lanes.
    pub fn loops(shape: GroupedShape, lanes: usize, symbols: usize) -> usize {
        2 * lanes.div_ceil(FLAT_UNITS) + 3 * symbols + shape.tiles(lanes, symbols)
    }

    /// Sorts the `lanes` of a `grid` for some of its `steps`. It marks the chains that lose a weight.
    pub fn new<R: Runtime>(
        gpu: &Gpu<R>,
        (source, steps): (&Steps, Range<usize>),
        (lanes, grid): (&Lanes, RunGrid),
        shape: GroupedShape,
        marks: &Marks,
    ) -> Self {
        let (indices, Range { start, end }) = match source {
            Steps::Indexed(indices) => (Some(indices), 0..0),
            Steps::Markov { transitions, .. } => (None, transitions.clone()),
        };
        let (symbols, height) = (indices.map_or(1, |indices| indices.1) + 1, shape.height());
        assert!(symbols <= MOST_SYMBOLS + 1);
        let (first, steps, &Lanes { count, size, scalar, .. }) = (steps.start, steps.len(), lanes);
        let tiles = shape.tiles(count, symbols);
        let sorting =
            || SortingLaunch::new(count, first, steps, symbols, tiles, height, start, end);
        let (order, headers) =
            (gpu.empty(4 * steps * tiles * height), gpu.empty(4 * steps * tiles));
        let (view, units) = (indices.map(|all| &all.0.view), SORT_UNITS.min(gpu.limits.units));
        let each = Self::sorting(if view.is_some() { 0 } else { size });
        gpu.spend(steps * count, each, Self::loops(shape, count, symbols));
        // SAFETY: Each cube below `steps` writes its own step's tiles, of which there are enough however
        // the lanes fall. A tag names one of the grid's runs, and positions are clamped to a chain's last.
        unsafe {
            launch!(sort_lanes(
                args::cubes(
                    gpu,
                    [steps, units],
                    view.map(View::items).into_iter().chain([(&order, 4)])
                ),
                indices.map(indices::integers),
                array(&lanes.tags, 16),
                array(&order, 4),
                array(&headers, 4),
                run_grid(grid),
                sorting(),
                read_as(view),
            ));
        }
        let mut schedule =
            Self { order, headers, weights: None, shape, lanes: count, steps, tiles, grid, scalar };
        if let Steps::Markov { weights, symbols, logs, .. } = source {
            let view = symbols.as_ref().map(|all| &all.0.view);
            let buffers = view.map(View::items).into_iter().chain([weights.view.items()]);
            let values = gpu.floats(steps * count * 4 * shape.width(), scalar);
            schedule.weights = Some([values.clone(), gpu.empty(4 * steps * count)]);
            // SAFETY: Each team of a step and a lane writes its own row of the buffers allocated above.
            // Every team reads the weights of one of the grid's chains, at a position or a symbol that it has.
            unsafe {
                launch!(gather_weights(
                    args::flat(gpu, steps * count * TEAM, buffers.chain([(&values, 16)])),
                    args::strided(weights),
                    symbols.as_ref().map(indices::integers),
                    array(&lanes.tags, 16),
                    schedule.weight_array(0, false).expect("they have been allocated"),
                    args::marks(marks, grid.chains),
                    run_grid(grid),
                    sorting(),
                    size,
                    *logs,
                    [args::storage(scalar), args::storage(weights.view.elem), read_as(view)],
                ));
            }
        }
        schedule
    }

    /// Any weights of step `at`, or their `magnitudes`.
    pub(super) fn weight_array<F: Float, R: Runtime>(
        &self,
        at: usize,
        magnitudes: bool,
    ) -> Option<WeightArrayLaunch<F, R>> {
        let [values, exponents] = self.weights.as_ref()?;
        let (values, exponents) = (array(values, 4 * self.scalar.bytes()), array(exponents, 4));
        Some(WeightArrayLaunch::new(values, exponents, at * self.lanes, magnitudes.into()))
    }
}
