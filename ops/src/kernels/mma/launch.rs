//! Launches a pass on tensor cores.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::MmaShape;
use super::fold::mma_fold;
use super::gauge::{self, GaugesLaunch, gauge_factors};
use super::presplit::presplit;
use crate::device::States;
use crate::kernels::common::args::array;
use crate::kernels::common::{Diagonals, Input, Operand, Pass, args};

/// When a table's entries are split in advance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Presplit {
    /// The least uses of each entry.
    pub uses: usize,
    /// The most memory that the split table may take.
    pub bytes: usize,
}

/// Writes the product of each run of a pass. Returns `u32` flags, as many for each run, which say
/// that the run must be done again.
pub fn fold<R: Runtime>(
    input: &Input<R>,
    shape: MmaShape,
    when: Presplit,

    products: &States,
) -> Handle {
    let &Input { gpu, pass, factors } = input;
    let entries = factors.values.view.axis(3).0;
    // A table that all the chains share is measured entry by entry, unless there are fewer steps.
    let by_entry = factors.codes.is_some()
        && factors.values.offset == 0
        && factors.values.batch.0.iter().all(|&(_, stride)| stride == 0)
        && (2..=pass.chains * pass.steps).contains(&entries);
    let table = Operand { codes: None, diagonals: Diagonals::None, ..factors.clone() };
    let entries_input =
        Input { gpu, pass: Pass { chains: 1, steps: entries, run: 1, ..pass }, factors: &table };
    let gauges = match by_entry {
        true => measure(&entries_input),
        false => measure(&Input { pass: Pass { run: 1, ..pass }, ..*input }),
    };
    let splits = by_entry
        && matches!(factors.diagonals, Diagonals::None)
        && entries * shape.image_bytes() <= when.bytes
        && pass.chains * pass.steps >= when.uses * entries;
    let images = splits.then(|| split(&entries_input, shape, &gauges));

    let (access, cubes) = (factors.by_row(), pass.chains * pass.runs() * shape.panels());
    let scratch = gpu.empty(cubes * shape.scratch_vec4s() * 16);
    let flags = gpu.empty(cubes * shape.planes * 4);
    let others = images.iter().map(|images| (images, 16)).chain([products.items()]);
    // SAFETY: Cubes past the last run leave at once. Each other has its own scratch and a flag for each
    // plane, and every factor that it reads has been measured, and split if there are `images`.
    unsafe {
        mma_fold::launch_unchecked::<R>(
            &gpu.client,
            gpu.grid(cubes),
            CubeDim::new_1d(shape.units() as u32),
            args::addressing(factors.items().chain(others)),
            access.width,
            1,
            args::source(gpu, factors, access),
            GaugesLaunch::new(array(&gauges, 8), u32::from(by_entry)),
            images.as_ref().map(|images| array(images, 16)).into(),
            array(&scratch, 16),
            args::states(gpu, products, pass.by_run()),
            array(&flags, 4),
            args::runs(pass, None),
            shape,
            [factors.scalar(), products.buffer.scalar].map(args::storage),
        );
    }
    flags
}

/// Finds the scale of each step's factor.
fn measure<R: Runtime>(&Input { gpu, pass, factors }: &Input<R>) -> Handle {
    let (access, gauges) = (factors.by_row(), gpu.empty(pass.chains * pass.steps * 8));
    // SAFETY: Each step has a cube and a pair of integers. Spare cubes leave at once.
    unsafe {
        gauge_factors::launch_unchecked::<R>(
            &gpu.client,
            gpu.grid(pass.chains * pass.steps),
            CubeDim::new_1d(gauge::UNITS as u32),
            args::addressing(factors.items()),
            access.width,
            args::source(gpu, factors, access),
            array(&gauges, 8),
            args::runs(pass, None),
            args::storage(factors.scalar()),
        );
    }
    gauges
}

/// Splits each entry of a table, which is a step of `pass`.
fn split<R: Runtime>(input: &Input<R>, shape: MmaShape, gauges: &Handle) -> Handle {
    let &Input { gpu, pass, factors: table } = input;
    let (access, images) = (table.by_row(), gpu.empty(pass.steps * shape.image_bytes()));
    // SAFETY: Each stage of each entry has a cube and its own part of `images`, and each entry has been
    // measured. Spare cubes leave at once.
    unsafe {
        presplit::launch_unchecked::<R>(
            &gpu.client,
            gpu.grid(pass.steps * shape.stages()),
            CubeDim::new_1d(shape.units() as u32),
            args::addressing(table.items()),
            access.width,
            args::source(gpu, table, access),
            array(gauges, 8),
            array(&images, 16),
            args::runs(pass, None),
            shape,
            args::storage(table.scalar()),
        );
    }
    images
}
