//! Launches a pass on tensor cores.

use super::MmaShape;
use super::flat::{is_even, measure_lines};
use super::fold::mma_fold;
use super::measure::{self, FactorScalesLaunch, measure_factors};
use super::presplit::presplit;
use crate::kernels::common::prelude::*;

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
pub fn fold<R: Runtime>(input: &Input<R>, shape: MmaShape, when: Presplit, out: &States) -> Handle {
    let &Input { gpu, pass, factors } = input;
    let entries = factors.values.view.axis(3).0;
    // A table that all the chains share is measured entry by entry, unless there are fewer steps.
    let by_entry = factors.codes.is_some()
        && factors.values.offset == 0
        && factors.values.batch.0.iter().all(|&(_, stride)| stride == 0)
        && (2..=pass.chains * pass.steps).contains(&entries);
    let table = Operand { codes: None, diagonals: Diagonals::None, ..factors.clone() };
    let each_entry =
        Input { gpu, pass: Pass { chains: 1, steps: entries, run: 1, ..pass }, factors: &table };
    let each_step = Input { pass: Pass { run: 1, ..pass }, ..*input };
    let scales = measure(if by_entry { &each_entry } else { &each_step });
    let splits = by_entry
        && matches!(factors.diagonals, Diagonals::None)
        && entries * shape.presplit_bytes() <= when.bytes
        && pass.chains * pass.steps >= when.uses * entries;
    let split_table = splits.then(|| split(&each_entry, shape, &scales));

    let (access, cubes) = (factors.by_row(), pass.chains * pass.runs() * shape.panels());
    let scratch = gpu.empty(cubes * shape.scratch_vec4s() * 16);
    let flags = gpu.empty(cubes * shape.planes * 4);
    let others = split_table.iter().map(|split_table| (split_table, 16)).chain([out.items()]);
    input.spend(shape.size, Semiring::Real, shape.stages());
    // SAFETY: Cubes past the last run leave at once. Each other has its own scratch and a flag for
    // each plane, allocated above, and writes only its run's slot. Every factor that it reads has
    // been measured, and split if there is a `split_table`.
    unsafe {
        launch!(mma_fold(
            args::cubes(gpu, [cubes, shape.units()], factors.items().chain(others)),
            access.width,
            1,
            args::source(gpu, factors, access),
            FactorScalesLaunch::new(array(&scales, 8), u32::from(by_entry)),
            split_table.as_ref().map(|split_table| array(split_table, 16)),
            array(&scratch, 16),
            args::states(gpu, out, pass.by_run()),
            array(&flags, 4),
            args::runs(pass, None),
            shape,
            [factors.scalar(), out.buffer.scalar].map(args::storage),
        ));
    }
    flags
}

/// Finds the scale of each step's factor.
fn measure<R: Runtime>(&Input { gpu, pass, factors }: &Input<R>) -> Handle {
    let (access, scales) = (factors.by_row(), gpu.empty(pass.chains * pass.steps * 8));
    // SAFETY: Each cube reads one step's factor and writes its own scale. Spare cubes leave.
    unsafe {
        launch!(measure_factors(
            args::cubes(gpu, [pass.chains * pass.steps, measure::UNITS], factors.items()),
            access.width,
            args::source(gpu, factors, access),
            array(&scales, 8),
            args::runs(pass, None),
            args::storage(factors.scalar()),
        ));
    }
    scales
}

/// Splits each entry of a table, which is a step of `pass`.
fn split<R: Runtime>(input: &Input<R>, shape: MmaShape, scales: &Handle) -> Handle {
    let &Input { gpu, pass, factors: table } = input;
    let (access, bytes) = (table.by_row(), pass.steps * shape.presplit_bytes());
    let kept = table.split_room.clone().filter(|room| room.size_in_used() >= bytes as u64);
    let split_table = kept.unwrap_or_else(|| gpu.empty(bytes));
    // SAFETY: Each stage of each entry has a cube and its own part of `split_table`, and each entry
    // has been measured. Spare cubes leave at once.
    unsafe {
        launch!(presplit(
            args::cubes(gpu, [pass.steps * shape.stages(), shape.units()], table.items()),
            access.width,
            args::source(gpu, table, access),
            array(scales, 8),
            array(&split_table, 16),
            args::runs(pass, None),
            shape,
            args::storage(table.scalar()),
        ));
    }
    split_table
}

/// Whether the table of a window's chain 0 is [flat](super::flat). It waits for the device.
pub fn is_flat<R: Runtime>(gpu: &Gpu<R>, table: &Window<Scalar>) -> Result<bool, Error> {
    let (matrices, size) = (table.view.axis(3).0, table.view.axis(1).0);
    let means = gpu.floats(2 * matrices * size, Scalar::F32);
    // SAFETY: Each unit of one of the matrices reads one of its lines, and writes its own mean. Spare units leave at once.
    unsafe {
        launch!(measure_lines(
            args::flat(gpu, 2 * matrices * size, [table.view.items(), (&means, 4)]),
            args::strided(table),
            array(&means, 4),
            matrices,
            size,
            args::storage(table.view.elem),
        ));
    }
    let [means] = gpu.read_launched([means])?;
    Ok(f32::from_bytes(&means).chunks(2 * size).take(matrices).all(is_even))
}
