//! Launches a pass on tensor cores.

use super::MmaShape;
use super::flat::{PLANES, test_flatness};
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
    let split = splits.then(|| split(&each_entry, shape, &scales));

    let (access, cubes) = (factors.by_row(), pass.chains * pass.runs() * shape.panels());
    let scratch = gpu.empty(cubes * shape.scratch_vec4s() * 16);
    let flags = gpu.empty(cubes * shape.planes * 4);
    let others = split.iter().map(|split| (split, 16)).chain([out.items()]);
    input.spend(shape.size, Semiring::Real, shape.stages());
    // SAFETY: Cubes past the last run leave at once. Each other has its own scratch and a flag for
    // each plane, allocated above, and writes only its run's slot. Every factor that it reads has
    // been measured, and split if there is a `split` table.
    unsafe {
        launch!(mma_fold(
            args::cubes(gpu, [cubes, shape.units()], factors.items().chain(others)),
            access.width,
            1,
            args::source(gpu, factors, access),
            FactorScalesLaunch::new(array(&scales, 8), u32::from(by_entry)),
            split.as_ref().map(|split| array(split, 16)),
            array(&scratch, 16),
            args::states(gpu, out, pass.by_run()),
            array(&flags, 4),
            args::runs(pass, None),
            alarm(input, 0, pass.steps),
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

/// Splits each entry of a table, which is a step of the pass.
fn split<R: Runtime>(input: &Input<R>, shape: MmaShape, scales: &Handle) -> Handle {
    let &Input { gpu, pass, factors } = input;
    let (access, bytes) = (factors.by_row(), pass.steps * shape.presplit_bytes());
    let kept = factors.split_room.clone().filter(|room| room.size_in_used() >= bytes as u64);
    let split = kept.unwrap_or_else(|| gpu.empty(bytes));
    let buffers = factors.items().chain([(&split, 16)]);
    // SAFETY: Each stage of each entry has a cube and its own part of `split`, and each entry has been
    // measured. Spare cubes leave at once.
    unsafe {
        launch!(presplit(
            args::cubes(gpu, [pass.steps * shape.stages(), shape.units()], buffers),
            access.width,
            args::source(gpu, factors, access),
            array(scales, 8),
            array(&split, 16),
            args::runs(pass, None),
            shape,
            args::storage(factors.scalar()),
        ));
    }
    split
}

/// Whether all the `stored` matrices of so many `chains` are [flat](super::flat). It waits for the device.
pub fn is_flat<R: Runtime>(
    gpu: &Gpu<R>,
    stored: &Window<Scalar>,
    chains: usize,
) -> Result<bool, Error> {
    let [(size, column), (_, row), (matrices, _)] = [1, 2, 3].map(|axis| stored.view.axis(axis));
    let view = if row < column { stored.view.clone().transposed() } else { stored.view.clone() };
    let (stored, spoilt) = (Window { view, ..stored.clone() }, gpu.upload(&[0u32]));
    // SAFETY: Each cube reads one of the matrices, clamping its columns. Spare cubes leave at once.
    unsafe {
        launch!(test_flatness(
            args::cubes(gpu, [chains * matrices, PLANES * PLANE], [stored.view.items()]),
            args::strided(&stored),
            array(&spoilt, 4),
            chains,
            matrices,
            size,
            stored.view.elem.bytes() > 2,
            args::storage(stored.view.elem),
        ));
    }
    let [spoilt] = gpu.read_launched([spoilt])?;
    Ok(u32::from_bytes(&spoilt)[0] == 0)
}
