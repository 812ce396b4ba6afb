//! Launches the forward and the backward pass. Their units read and write single values.

use super::HmmShape;
use super::backward::hmm_backward;
use super::forward::hmm_forward;
use crate::kernels::common::prelude::*;
use crate::kernels::log::Adjoints;

/// How to read the transition, and which step of a factor the weights are. The transition is read
/// once, so one kernel serves all its layouts.
fn access(pass: Pass, factors: &Operand) -> (Access, usize) {
    assert!(pass.run == pass.steps && pass.steps.is_multiple_of(2));
    let Diagonals::Weights(_, step) = factors.diagonals else {
        panic!("a Markov chain has weights")
    };
    let layout = SourceLayout { by_column: false, ..factors.by_row().layout };
    (Access { width: 1, layout }, step)
}

/// Carries a vector through a pass of one run for each chain.
pub fn forward<R: Runtime>(input: &Input<R>, shape: HmmShape, carry: Carry) {
    let &Input { gpu, pass, factors } = input;
    assert_eq!(carry.carry_out.rows, 1);
    let ((access, weights_step), [ins, emits, outs]) = (access(pass, factors), carry.reach(pass));
    let [out, emitted] = carry.scalars(pass);
    input.spend(1, Semiring::Log, shape.loops_per_step());
    // SAFETY: Cubes past the last chain leave at once. The others read their chain's transition,
    // codes and weights, and touch only its slots and marks, which `args` has checked. Spare units
    // read the last state's entries and write none.
    unsafe {
        launch!(hmm_forward(
            args::cubes(gpu, [pass.chains, shape.units()], factors.items().chain(carry.items())),
            args::source(gpu, factors, access),
            args::states(gpu, carry.carry_in.expect("a vector has a start"), ins),
            args::optional(gpu, carry.emitted(), emits),
            args::states(gpu, carry.carry_out, outs),
            args::marks(&factors.marks, pass.chains),
            args::runs(pass, None),
            shape,
            weights_step,
            carry.moment() == Some(Moment::BeforeStep),
            [pass.scalar, factors.scalar(), out, emitted].map(args::storage),
        ));
    }
}

/// Carries gradients back through a pass of one run for each chain, given the state before each
/// step. With `normalisers`, it writes there what the transition's gradient needs.
pub fn backward<R: Runtime>(
    input: &Input<R>,
    shape: HmmShape,
    states: &States,
    adjoints: Adjoints,
    normalisers: Option<&States>,
) {
    let &Input { gpu, pass, factors } = input;
    let (access, weights_step) = access(pass, factors);
    let Adjoints { carry_in, biases, steps, carry_out } = adjoints;
    let needed = [carry_in, steps, carry_out].map(|all| all.expect("only biases are optional"));
    assert!(needed.into_iter().chain(biases).all(|all| all.content == SCALED));
    let [carry_in, steps, carry_out] = needed;
    input.spend(1, Semiring::Log, shape.loops_per_step());
    // SAFETY: Cubes past the last chain leave at once. The others touch only their chain's slots,
    // which `args` has checked, and every adjoint has the exponent that the kernel reads or writes.
    unsafe {
        launch!(hmm_backward(
            args::cubes(gpu, [pass.chains, shape.units()], factors.items()),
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
        ));
    }
}
