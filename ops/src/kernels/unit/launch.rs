//! Launches the unit fold.

use super::fold::unit_fold;
use super::{LOOPS_PER_STEP, UnitShape};
use crate::kernels::common::prelude::*;

/// Folds every run of a pass, adding its slot of `biases` after each step.
pub fn fold<R: Runtime>(input: &Input<R>, shape: UnitShape, carry: Carry, biases: Option<&States>) {
    let &Input { gpu, pass, factors } = input;
    let (access, [ins, emits, outs]) = (factors.by_factor(), carry.reach(pass));
    let panels = pass.chains * pass.runs() * carry.carry_out.rows.div_ceil(shape.rows);
    let [out, emitted] = carry.scalars(pass);
    input.spend(carry.carry_out.rows, Semiring::Real, LOOPS_PER_STEP);
    // SAFETY: Units past the last run leave at once. The others read only their run's factors, and
    // touch only slots of that run or its steps, which `args` has checked.
    unsafe {
        launch!(unit_fold(
            args::flat(gpu, panels * shape.copies, factors.items().chain(carry.items())),
            access.width,
            carry.carry_out.width(),
            args::source(gpu, factors, access),
            args::optional(gpu, carry.carry_in, ins),
            args::optional(gpu, biases, pass.by_step()),
            args::optional(gpu, carry.emitted(), emits),
            args::states(gpu, carry.carry_out, outs),
            args::runs(pass, carry.moment()),
            alarm(input, pass.runs(), pass.steps),
            shape,
            carry.moment() == Some(Moment::BeforeStep),
            [pass.scalar, factors.scalar(), out, emitted].map(args::storage),
        ));
    }
}
