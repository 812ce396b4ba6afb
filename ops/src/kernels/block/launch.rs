//! Launches the block reduce and the block scan.

use super::reduce::block_reduce;
use super::scan::block_scan;
use super::{Biases, BlockShape};
use crate::kernels::common::prelude::*;
use crate::kernels::unit::LOOPS_PER_STEP;

/// Units read `shape.depth` factors from a multiple of that on. So factors of an odd size can be
/// read in vectors too, if they follow each other with no gaps.
fn access(factors: &Operand, shape: BlockShape) -> Access {
    let Access { width, layout } = factors.by_factor();
    let Window { view, batch, offset, step, .. } = &factors.values;
    let (size, strides) = (layout.size, (view.axis(2).1, view.axis(1).1));
    let packed = size % 2 == 1
        && shape.depth.is_multiple_of(4)
        && !(layout.coded || layout.scaled)
        && (size == 1 || strides == (size, 1) || strides == (1, size))
        && *step == (size * size) as isize
        && batch.0.iter().map(|(_, stride)| stride).chain([offset]).all(|at| at % 4 == 0)
        && view.extent().next_multiple_of(4) <= view.capacity();
    let vectors = SourceLayout { packed, strides: Some(strides), ..layout };
    if packed { Access { width: 4, layout: vectors } } else { Access { width, layout } }
}

/// Makes room for a launch, whose units each take one chunk of a run at a time.
fn spend<R: Runtime>(&Input { gpu, pass, .. }: &Input<R>, shape: BlockShape) {
    let step = Step::real([shape.size; 3], pass.scalar);
    gpu.spend(pass.chains * pass.steps, step, pass.run.div_ceil(shape.chunks) * LOOPS_PER_STEP);
}

/// Writes the product of each run of a pass.
pub fn reduce<R: Runtime>(input: &Input<R>, shape: BlockShape, products: &States) {
    let &Input { gpu, pass, factors } = input;
    assert!(pass.run.is_multiple_of(shape.chunks * shape.depth));
    let access = access(factors, shape);
    let grid = [pass.chains * pass.runs(), shape.chunks * shape.panels()];
    let chunks = pass.steps.div_ceil(pass.run / shape.chunks);
    let joins = if access.layout.joins() { pass.steps } else { chunks };
    spend(input, shape);
    // SAFETY: Cubes past the last run leave at once. Each chunk starts at a multiple of the depth,
    // as packed reads need, and reads only its own steps. A cube writes only its slot.
    unsafe {
        launch!(block_reduce(
            args::cubes(gpu, grid, factors.items().chain([products.items()])),
            access.width,
            products.width(),
            args::source(gpu, factors, access),
            args::states(gpu, products, pass.by_run()),
            args::runs(pass, None),
            alarm(input, chunks, joins.max(shape.chunks)),
            shape,
            [pass.scalar, factors.scalar(), products.buffer.scalar].map(args::storage),
        ));
    }
}

/// Carries a vector through a pass of one run for each chain, adding any `biases`.
pub fn scan<R: Runtime>(
    input: &Input<R>,
    shape: BlockShape,
    carry: Carry,
    biases: Option<&BiasRows>,
) {
    let &Input { gpu, pass, factors } = input;
    assert!(pass.run == pass.steps && carry.carry_out.rows == 1);
    let (access, [ins, emits, outs]) = (access(factors, shape), carry.reach(pass));
    let (rows, [out, emitted]) = (biases.map(|biases| &biases.rows.view), carry.scalars(pass));
    let buffers = factors.items().chain(carry.items()).chain(rows.map(View::items));
    let bias = rows.map_or(pass.scalar, |rows| rows.elem);
    spend(input, shape);
    // SAFETY: Cubes past the last chain leave at once. The others clamp their reads of factors to
    // the chain, read biases only for the steps that are `filled`, and touch only slots of their
    // chain's steps, which `args` has checked.
    unsafe {
        launch!(block_scan(
            args::cubes(gpu, [pass.chains, shape.chunks], buffers),
            access.width,
            carry.carry_out.width(),
            args::source(gpu, factors, access),
            args::states(gpu, carry.carry_in.expect("a vector has a start"), ins),
            biases.map(Biases::argument),
            args::optional(gpu, carry.emitted(), emits),
            args::states(gpu, carry.carry_out, outs),
            args::runs(pass, carry.moment()),
            alarm(input, 0, (pass.steps / shape.depth).max(shape.chunks)),
            shape,
            [pass.scalar, factors.scalar(), bias, out, emitted].map(args::storage),
        ));
    }
}
