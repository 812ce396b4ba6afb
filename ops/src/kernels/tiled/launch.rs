//! Launches the tiled fold, in each of its three uses.

use super::fold::tiled_fold;
use super::{TiledShape, search};
use crate::kernels::common::indexing::RedoMaskLaunch;
use crate::kernels::common::prelude::*;

/// Folds every run of a pass, adding its slot of `biases` after each step.
pub fn fold(input: &Input<impl Runtime>, shape: TiledShape, carry: Carry, biases: Option<&States>) {
    launch_fold(input, shape, carry, biases, None, None);
}

/// Folds adjoints. The carry's emitted slots hold the forward states, and each is replaced by its
/// factor's gradient, or by the transpose of that.
pub fn fold_gradients<R: Runtime>(
    input: &Input<R>,
    (shape, transposed): (TiledShape, bool),
    carry: Carry,
    biases: Option<&States>,
) {
    assert!(carry.moment() == Some(Moment::BeforeStep) && shape.height() >= input.factors.size());
    launch_fold(input, shape, carry, biases, None, Some(transposed));
}

/// Writes the product of each run that is flagged. Each run has an equal part of the `u32` `flags`.
pub fn redo<R: Runtime>(input: &Input<R>, shape: TiledShape, flags: &Handle, products: &States) {
    launch_fold(input, shape, Carry::products(products), None, Some(flags), None);
}

fn launch_fold<R: Runtime>(
    input: &Input<R>,
    shape: TiledShape,
    carry: Carry,
    biases: Option<&States>,
    flags: Option<&Handle>,
    contraction: Option<bool>,
) {
    let &Input { gpu, pass, factors } = input;
    let (access, [ins, emits, outs]) = (factors.by_row(), carry.reach(pass));
    let (runs, [out, emitted]) = (pass.chains * pass.runs(), carry.scalars(pass));
    let panels = runs * carry.carry_out.rows.div_ceil(shape.height());
    assert!(
        shape.slices == 1 || shape.rows == 1 || !access.layout.scaled,
        "only a vector's slices take exponents"
    );
    let shape = match access.layout.by_column {
        true => search::down_columns(shape, factors.size(), pass.scalar.bytes(), &gpu.limits),
        false => shape,
    };
    let mask = flags.map(|flags| {
        RedoMaskLaunch::new(array(flags, 4), flags.size_in_used() as usize / 4 / runs)
    });
    // A sample's folds must all report, and with a mask not all of them run.
    let folds = if mask.is_some() { 0 } else { pass.runs() };
    input.spend(carry.carry_out.rows, Semiring::Real, shape.loops_per_step(factors.size()));
    // SAFETY: Cubes past the last run leave at once. The others read only their run's factors and
    // flags, and touch only slots of their run or its steps, which `args` has checked. Rows past a
    // state's last are clamped or skipped.
    unsafe {
        launch!(tiled_fold(
            args::cubes(gpu, [panels, shape.units], factors.items().chain(carry.items())),
            access.width,
            carry.carry_out.width(),
            args::source(gpu, factors, access),
            args::optional(gpu, carry.carry_in, ins),
            args::optional(gpu, biases, pass.by_step()),
            args::optional(gpu, carry.emitted(), emits),
            args::states(gpu, carry.carry_out, outs),
            args::runs(pass, carry.moment()),
            mask,
            alarm(input, folds, pass.steps),
            shape,
            carry.mirrored,
            contraction,
            [pass.scalar, factors.scalar(), out, emitted].map(args::storage),
        ));
    }
}
