//! Launches the staged scan.

use super::gradients::GradientArraysLaunch;
use super::scan::staged_scan;
use super::{LOOPS_PER_STEP, StagedShape};
use crate::kernels::block::Biases;
use crate::kernels::common::prelude::*;

/// What a scan of adjoints makes gradients from and writes them to, for a stack that no two chains share.
pub struct FusedGradients {
    /// The [`checkpoints`] of the forward pass, and any biases that it added.
    pub checkpoints: States,
    pub added: Option<BiasRows>,
    /// These have a slot or a row for each step.
    pub factors: States,
    pub biases: Option<Window<Scalar>>,
    /// Whether the forward pass took the factors transposed.
    pub transposed: bool,
}

/// What a launch does besides carrying its vectors.
#[derive(Clone, Copy)]
enum Duty<'a> {
    /// It emits any states of its steps.
    States,
    /// It emits one for each tile.
    Checkpoints,
    /// It writes these.
    Gradients(&'a FusedGradients),
}

/// The tiles of each chain in a pass.
fn tiles<R: Runtime>(&Input { gpu, pass, .. }: &Input<R>, shape: StagedShape) -> usize {
    pass.steps.div_ceil(shape.team(pass, &gpu.limits) * shape.depth)
}

/// Carries a vector through a pass of one run for each chain, adding any `biases`.
pub fn scan(
    input: &Input<impl Runtime>,
    shape: StagedShape,
    carry: Carry,
    biases: Option<&BiasRows>,
) {
    launch_scan(input, shape, carry, biases, Duty::States);
}

/// Carries a vector `from` some states as [`scan`] does, and returns the states that [`scan_gradients`] needs.
pub fn checkpoints<R: Runtime>(
    input: &Input<R>,
    shape: StagedShape,
    from: &States,
    biases: Option<&BiasRows>,
) -> States {
    let &Input { gpu, pass, .. } = input;
    let room = |slots| States::scratch(gpu, [pass.chains, slots], [1, shape.size], pass.scalar);
    let emit = Emit::before_steps(room(tiles(input, shape)));
    launch_scan(input, shape, Carry::new(from, Some(&emit), &room(1)), biases, Duty::Checkpoints);
    emit.states
}

/// Carries an adjoint as [`scan`] does, and writes `gradients`.
pub fn scan_gradients<R: Runtime>(
    input: &Input<R>,
    shape: StagedShape,
    carry: Carry,
    biases: Option<&BiasRows>,
    gradients: &FusedGradients,
) {
    launch_scan(input, shape, carry, biases, Duty::Gradients(gradients));
}

fn launch_scan<R: Runtime>(
    input: &Input<R>,
    shape: StagedShape,
    carry: Carry,
    biases: Option<&BiasRows>,
    duty: Duty,
) {
    let &Input { gpu, pass, factors } = input;
    assert!(pass.run == pass.steps && carry.carry_out.rows == 1 && factors.exponents.is_none());
    let (access, [ins, emits, outs]) = (factors.by_factor(), carry.reach(pass));
    let ([out, emitted], team) = (carry.scalars(pass), shape.team(pass, &gpu.limits));
    let (gradients, twin_biases) = match duty {
        Duty::Gradients(gradients) => (Some(gradients), gradients.added.as_ref()),
        Duty::States | Duty::Checkpoints => (None, None),
    };
    let (checkpoints, by_tile) =
        (matches!(duty, Duty::Checkpoints), [pass.chains, tiles(input, shape)]);
    let others = biases.iter().chain(&twin_biases).map(|biases| biases.rows.view.items());
    let others = others.chain(gradients.map(|all| all.factors.items()));
    let buffers = factors.items().chain(carry.items()).chain(others);
    let [bias, twin_bias] =
        [biases, twin_biases].map(|all| all.map_or(pass.scalar, |all| all.rows.view.elem));
    let arrays = gradients.map(|all| {
        GradientArraysLaunch::new(
            args::states(gpu, &all.checkpoints, by_tile),
            args::states(gpu, &all.factors, pass.by_step()),
            all.biases.as_ref().map(args::strided),
            all.transposed,
        )
    });
    input.spend(1 + usize::from(gradients.is_some()), Semiring::Real, LOOPS_PER_STEP);
    // SAFETY: Cubes past the last chain leave at once, and units past it only wait at the barriers. The others clamp
    // their reads of factors to the chain, read biases only for the steps that are `filled`, and touch only
    // slots of their chain's steps and tiles, which `args` has checked. The caller's window for the biases' gradient has a row
    // for each step.
    unsafe {
        launch!(staged_scan(
            args::cubes(gpu, [pass.chains.div_ceil(shape.movers / team), shape.units()], buffers),
            access.width,
            carry.carry_out.width(),
            args::source(gpu, factors, access),
            args::states(gpu, carry.carry_in.expect("a vector has a start"), ins),
            biases.map(Biases::argument),
            twin_biases.map(Biases::argument),
            args::optional(gpu, carry.emitted(), if checkpoints { by_tile } else { emits }),
            arrays,
            args::states(gpu, carry.carry_out, outs),
            args::runs(pass, carry.moment()),
            team,
            alarm(input, 0, 0),
            shape,
            checkpoints,
            [pass.scalar, factors.scalar(), bias, twin_bias, out, emitted].map(args::storage),
        ));
    }
}
