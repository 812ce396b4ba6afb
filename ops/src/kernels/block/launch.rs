//! Launches the block reduce and the block scan.

use cubecl::prelude::*;

use super::BlockShape;
use super::gradients::GradientsLaunch;
use super::reduce::block_reduce;
use super::scan::{BiasesLaunch, block_scan};
use crate::device::{States, Window};
use crate::kernels::common::{Access, BiasRows, Carry, Input, Operand, SourceLayout, args};
use crate::spec::Scalar;

/// What a scan of adjoints makes gradients from and writes them to, with a slot or a row for each step.
pub struct FusedGradients {
    /// The state that each factor was applied to.
    pub forward: States,
    pub factors: States,
    pub biases: Option<Window<Scalar>>,
    /// Whether the forward pass took the factors transposed.
    pub transposed: bool,
}

/// Units read `shape.depth` factors from a multiple of that on. So factors of an odd size can be read
/// in vectors too, if they follow each other with no gaps.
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
    match packed {
        true => {
            Access { width: 4, layout: SourceLayout { packed, strides: Some(strides), ..layout } }
        }
        false => Access { width, layout },
    }
}

/// Writes the product of each run of a pass.
pub fn reduce<R: Runtime>(input: &Input<R>, shape: BlockShape, products: &States) {
    let &Input { gpu, pass, factors } = input;
    assert!(pass.run.is_multiple_of(shape.chunks * shape.depth));
    let access = access(factors, shape);
    // SAFETY: Cubes past the last run leave at once. Each chunk starts a whole batch of loads, as
    // packed reads need, and a cube writes only its run's slot.
    unsafe {
        block_reduce::launch_unchecked::<R>(
            &gpu.client,
            gpu.grid(pass.chains * pass.runs()),
            CubeDim::new_1d((shape.chunks * shape.panels()) as u32),
            args::addressing(factors.items().chain([products.items()])),
            access.width,
            products.width(),
            args::source(gpu, factors, access),
            args::states(gpu, products, pass.by_run()),
            args::runs(pass, None),
            shape,
            [pass.scalar, factors.scalar(), products.buffer.scalar].map(args::storage),
        );
    }
}

/// Carries a vector through a pass of one run for each chain.
pub fn scan<R: Runtime>(
    input: &Input<R>,
    shape: BlockShape,

    carry: Carry,
    biases: Option<&BiasRows>,
) {
    launch_scan(input, shape, carry, biases, None);
}

/// Carries an adjoint as [`scan`] does, and writes gradients in place of its states.
pub fn scan_gradients<R: Runtime>(
    input: &Input<R>,
    shape: BlockShape,

    [carry_in, carry_out]: [&States; 2],
    biases: Option<&BiasRows>,
    gradients: &FusedGradients,
) {
    launch_scan(input, shape, Carry::new(carry_in, None, carry_out), biases, Some(gradients));
}

fn launch_scan<R: Runtime>(
    input: &Input<R>,
    shape: BlockShape,

    carry: Carry,
    biases: Option<&BiasRows>,
    gradients: Option<&FusedGradients>,
) {
    let &Input { gpu, pass, factors } = input;
    assert!(pass.run == pass.steps && carry.carry_out.rows == 1);
    let (access, [ins, emits, outs]) = (access(factors, shape), carry.reach(pass));
    let (rows, [out, emitted]) = (biases.map(|biases| &biases.rows.view), carry.scalars(pass));
    let others =
        gradients.map(|all| all.factors.items()).into_iter().chain(rows.map(|v| v.items()));
    let bias = rows.map_or(pass.scalar, |rows| rows.elem);
    let biases = biases.map(|BiasRows { rows, steps_per_factor, filled, ragged }| {
        BiasesLaunch::new(args::strided(rows), *steps_per_factor, *filled, u32::from(*ragged))
    });
    let gradients = gradients.map(|FusedGradients { forward, factors, biases, transposed }| {
        let [forward, factors] =
            [forward, factors].map(|all| args::states(gpu, all, pass.by_step()));
        GradientsLaunch::new(
            forward,
            factors,
            biases.as_ref().map(args::strided).into(),
            *transposed,
        )
    });
    // SAFETY: Cubes past the last chain leave at once. The others read biases only for the steps that
    // are `filled`, and touch only slots of their chain's steps, which `args` has checked.
    unsafe {
        block_scan::launch_unchecked::<R>(
            &gpu.client,
            gpu.grid(pass.chains),
            CubeDim::new_1d(shape.chunks as u32),
            args::addressing(factors.items().chain(carry.items()).chain(others)),
            access.width,
            carry.carry_out.width(),
            args::source(gpu, factors, access),
            args::states(gpu, carry.carry_in.expect("a vector has a start"), ins),
            biases.into(),
            args::optional(gpu, carry.emitted(), emits),
            gradients.into(),
            args::states(gpu, carry.carry_out, outs),
            args::runs(pass, carry.moment()),
            shape,
            [pass.scalar, factors.scalar(), bias, out, emitted].map(args::storage),
        );
    }
}
