//! Launches the forward and the backward pass. Their units read and write single values.

use cubecl::prelude::*;

use super::HmmShape;
use super::backward::hmm_backward;
use super::forward::hmm_forward;
use crate::device::{SCALED, States};
use crate::kernels::common::{
    Access, Carry, Diagonals, Input, Moment, Operand, Pass, SourceLayout, args,
};
use crate::kernels::log::Adjoints;

/// How to read the transition, and which step of a factor the weights are. The transition is read
/// once, so one kernel serves all its layouts.
fn access(pass: Pass, factors: &Operand) -> (Access, usize) {
    assert!(pass.run == pass.steps && pass.steps.is_multiple_of(2));
    let Diagonals::Weights(_, step) = factors.diagonals else {
        panic!("a Markov chain has weights")
    };
    (
        Access { width: 1, layout: SourceLayout { by_column: false, ..factors.by_row().layout } },
        step,
    )
}

/// Carries a vector through a pass of one run for each chain.
pub fn forward<R: Runtime>(input: &Input<R>, shape: HmmShape, carry: Carry) {
    let &Input { gpu, pass, factors } = input;
    assert_eq!(carry.carry_out.rows, 1);
    let ((access, weights_step), [ins, emits, outs]) = (access(pass, factors), carry.reach(pass));
    let [out, emitted] = carry.scalars(pass);
    // SAFETY: Cubes past the last chain leave at once. The others read whole factors of their chain,
    // and touch only its slots, which `args` has checked.
    unsafe {
        hmm_forward::launch_unchecked::<R>(
            &gpu.client,
            gpu.grid(pass.chains),
            CubeDim::new_1d(shape.units() as u32),
            args::addressing(factors.items().chain(carry.items())),
            args::source(gpu, factors, access),
            args::states(gpu, carry.carry_in.expect("a vector has a start"), ins),
            args::optional(gpu, carry.emitted(), emits),
            args::states(gpu, carry.carry_out, outs),
            args::runs(pass, None),
            shape,
            weights_step,
            carry.moment() == Some(Moment::BeforeStep),
            [pass.scalar, factors.scalar(), out, emitted].map(args::storage),
        );
    }
}

/// Does for one run of each chain what [`log::backward`](crate::kernels::log::backward()) does for any.
pub fn backward<R: Runtime>(
    input: &Input<R>,
    shape: HmmShape,

    states: &States,
    adjoints: Adjoints,
    normalisers: Option<&States>,
) {
    let &Input { gpu, pass, factors } = input;
    let (access, weights_step) = access(pass, factors);
    let Adjoints {
        carry_in: Some(carry_in),
        biases,
        steps: Some(steps),
        carry_out: Some(carry_out),
    } = adjoints
    else {
        panic!("a chain's only run has every adjoint but the biases")
    };
    assert!(
        [carry_in, steps, carry_out].into_iter().chain(biases).all(|all| all.content == SCALED)
    );
    // SAFETY: Cubes past the last chain leave at once. The others touch only their chain's slots, which
    // `args` has checked, and every adjoint has the exponent that the kernel reads or writes.
    unsafe {
        hmm_backward::launch_unchecked::<R>(
            &gpu.client,
            gpu.grid(pass.chains),
            CubeDim::new_1d(shape.units() as u32),
            args::addressing(factors.items()),
            args::source(gpu, factors, access),
            args::states(gpu, states, pass.by_step()),
            args::states(gpu, carry_in, pass.by_run()),
            args::optional(gpu, biases, pass.by_step()),
            args::states(gpu, steps, pass.by_step()),
            args::states(gpu, carry_out, pass.by_run()),
            args::optional(gpu, normalisers, pass.by_step()),
            args::runs(pass, None),
            shape,
            weights_step,
            [pass.scalar, factors.scalar()].map(args::storage),
        );
    }
}
