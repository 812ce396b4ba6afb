//! Launches the staged scan.

use super::scan::staged_scan;
use super::{LOOPS_PER_STEP, StagedShape};
use crate::kernels::block::{Biases, FusedGradients};
use crate::kernels::common::prelude::*;

/// Carries a vector through a pass of one run for each chain, adding any `biases`. With `gradients`, it is an adjoint,
/// and they are written in place of its states.
pub fn scan<R: Runtime>(
    input: &Input<R>,
    shape: StagedShape,
    carry: Carry,
    biases: Option<&BiasRows>,
    gradients: Option<&FusedGradients>,
) {
    let &Input { gpu, pass, factors } = input;
    assert!(pass.run == pass.steps && carry.carry_out.rows == 1 && factors.exponents.is_none());
    let (access, [ins, emits, outs]) = (factors.by_factor(), carry.reach(pass));
    let (rows, [out, emitted]) = (biases.map(|biases| &biases.rows.view), carry.scalars(pass));
    let others = gradients.iter().map(|all| all.factors.items()).chain(rows.map(View::items));
    let buffers = factors.items().chain(carry.items()).chain(others);
    let (bias, team) =
        (rows.map_or(pass.scalar, |rows| rows.elem), shape.team(pass.by_step(), &gpu.limits));
    input.spend(1, Semiring::Real, LOOPS_PER_STEP);
    // SAFETY: Cubes past the last chain leave at once, and units past it only wait at the barriers. The others clamp
    // their reads of factors and states to the chain, read biases only for the steps that are `filled`, and write only
    // slots of their chain's steps, which `args` has checked. The caller's window for the biases' gradient has a row
    // for each step.
    unsafe {
        launch!(staged_scan(
            args::cubes(gpu, [pass.chains.div_ceil(shape.movers / team), shape.units()], buffers),
            access.width,
            carry.carry_out.width(),
            args::source(gpu, factors, access),
            args::states(gpu, carry.carry_in.expect("a vector has a start"), ins),
            biases.map(Biases::argument),
            args::optional(gpu, carry.emitted(), emits),
            gradients.map(|all| all.argument(gpu, pass)),
            args::states(gpu, carry.carry_out, outs),
            args::runs(pass, carry.moment()),
            team,
            alarm(input, 0, 0),
            shape,
            [pass.scalar, factors.scalar(), bias, out, emitted].map(args::storage),
        ));
    }
}
