//! Launches the forward and the backward pass. Their units read and write single values.

use cubecl::prelude::*;

use super::HmmShape;
use super::backward::hmm_backward;
use super::forward::hmm_forward;
use crate::device::{Gpu, SCALED, States};
use crate::kernels::common::args;
use crate::kernels::common::operand::{Access, Diagonals, Operand};
use crate::kernels::common::pass::{Carry, Moment, Pass};
use crate::kernels::common::source::SourceLayout;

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
pub fn forward<R: Runtime>(
    gpu: &Gpu<R>,
    shape: HmmShape,
    pass: Pass,
    factors: &Operand,
    carry: Carry,
) {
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

/// Carries a gradient back from `carry_in` to `carry_out`, given the state before each step, and writes
/// that by the state after each to `steps`. The `biases` and the `normalisers` are those of
/// [`log::backward`](crate::kernels::log::backward()).
pub fn backward<R: Runtime>(
    gpu: &Gpu<R>,
    shape: HmmShape,
    pass: Pass,
    (factors, states): (&Operand, &States),
    [carry_in, steps, carry_out]: [&States; 3],
    [biases, normalisers]: [Option<&States>; 2],
) {
    let (access, weights_step) = access(pass, factors);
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
