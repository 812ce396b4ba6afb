//! Launches the fold in log space and max-plus, and its backward passes.

use cubecl::prelude::*;

use super::backward::{AdjointsLaunch, log_backward};
use super::fold::log_fold;
use super::{LogShape, viterbi};
use crate::device::{Gpu, IDENTITY, States, ZERO};
use crate::kernels::common::state_array::StateArrayLaunch;
use crate::kernels::common::{Carry, Input, Pass, args};

/// The real rows that go into a backward pass and come out of it.
#[derive(Clone, Copy, Default)]
pub struct Adjoints<'a> {
    /// For each run, the gradient by its last state. Without it that is zero.
    pub carry_in: Option<&'a States>,
    /// For each step, what the gradient by the state before it takes in besides.
    pub biases: Option<&'a States>,
    /// For each step, the gradient by the state after it.
    pub steps: Option<&'a States>,
    /// For each run, the gradient by its first state.
    pub carry_out: Option<&'a States>,
}

/// The `given` states, or else ones with no buffer that read as `content`, so that one compiled kernel
/// serves both cases.
pub(super) fn states_or<O: Float, M: Size, R: Runtime>(
    gpu: &Gpu<R>,
    (given, reach): (Option<&States>, [usize; 2]),
    content: u32,
    shape: [usize; 2],
) -> StateArrayLaunch<O, M, R> {
    match given {
        Some(given) => args::states(gpu, given, reach),
        None => args::states(gpu, &States::constant(gpu, content, shape), reach),
    }
}

/// A panel for some rows of each run.
fn panels<R: Runtime>(gpu: &Gpu<R>, shape: LogShape, pass: Pass) -> (CubeCount, CubeDim) {
    let panels = pass.chains * pass.runs() * shape.panels();
    (gpu.grid(panels.div_ceil(shape.jobs)), CubeDim::new_1d(shape.units() as u32))
}

fn adjoint_args<F: Float, M: Size, R: Runtime>(
    gpu: &Gpu<R>,
    shape: LogShape,
    pass: Pass,
    all: Adjoints,
) -> AdjointsLaunch<F, M, R> {
    let states = |given, reach| states_or(gpu, (given, reach), ZERO, [shape.rows, shape.size]);
    let [carry_in, carry_out] = [all.carry_in, all.carry_out].map(|s| states(s, pass.by_run()));
    let [biases, steps] = [all.biases, all.steps].map(|s| states(s, pass.by_step()));
    AdjointsLaunch::new(carry_in, biases, steps, carry_out)
}

/// Folds every run of a pass.
pub fn fold<R: Runtime>(input: &Input<R>, shape: LogShape, carry: Carry) {
    let &Input { gpu, pass, factors } = input;
    assert_eq!(carry.carry_out.rows, shape.rows);
    let (access, [ins, emits, outs]) = (factors.by_row(), carry.reach(pass));
    let ((cubes, units), [out, emitted]) = (panels(gpu, shape, pass), carry.scalars(pass));
    // SAFETY: A panel past the last run has no steps and writes nothing. The others touch only slots of
    // their run or its steps, which `args` has checked.
    unsafe {
        log_fold::launch_unchecked::<R>(
            &gpu.client,
            cubes,
            units,
            args::addressing(factors.items().chain(carry.items())),
            access.width,
            carry.carry_out.width(),
            args::source(gpu, factors, access),
            states_or(gpu, (carry.carry_in, ins), IDENTITY, [shape.rows, shape.size]),
            states_or(gpu, (carry.emitted(), emits), ZERO, [shape.rows, shape.size]),
            args::states(gpu, carry.carry_out, outs),
            args::runs(pass, carry.moment()),
            shape,
            [pass.scalar, factors.scalar(), out, emitted].map(args::storage),
        );
    }
}

/// Carries gradients back through every run, given the state before each step. With `normalisers`, it
/// writes there what [`softmax`](super::softmax) needs to find the factors' gradient.
pub fn backward<R: Runtime>(
    input: &Input<R>,
    shape: LogShape,

    states: &States,
    adjoints: Adjoints,
    normalisers: Option<&States>,
) {
    launch_backward(input, (shape, None), states, adjoints, [Some(states), normalisers]);
}

/// Carries gradients as [`backward`] does, and replaces each state with its factor's gradient, or with
/// the transpose of that.
pub fn backward_in_place<R: Runtime>(
    input: &Input<R>,
    (shape, transposed): (LogShape, bool),

    states: &States,
    adjoints: Adjoints,
) {
    assert!(shape.contracts());
    launch_backward(input, (shape, Some(transposed)), states, adjoints, [None, Some(states)]);
}

fn launch_backward<R: Runtime>(
    input: &Input<R>,
    (shape, contraction): (LogShape, Option<bool>),

    states: &States,
    adjoints: Adjoints,
    [read, written]: [Option<&States>; 2],
) {
    let &Input { gpu, pass, factors } = input;
    let (access, (cubes, units)) = (factors.by_row(), panels(gpu, shape, pass));
    // SAFETY: A panel past the last run has no steps and writes nothing. States that are replaced are
    // passed only as `written`, and `args` has checked every slot of each run and step.
    unsafe {
        log_backward::launch_unchecked::<R>(
            &gpu.client,
            cubes,
            units,
            args::addressing(factors.items().chain([states.items()])),
            access.width,
            states.width(),
            args::source(gpu, factors, access),
            states_or(gpu, (read, pass.by_step()), ZERO, [shape.rows, shape.size]),
            adjoint_args(gpu, shape, pass, adjoints),
            states_or(gpu, (written, pass.by_step()), ZERO, [shape.rows, shape.size]),
            args::runs(pass, None),
            shape,
            contraction,
            [pass.scalar, factors.scalar()].map(args::storage),
        );
    }
}

/// Writes the Viterbi back-pointer of each entry after each step, given the state before it.
pub fn back_pointers<R: Runtime>(input: &Input<R>, states: &States, pointers: &States) {
    let &Input { gpu, pass, factors } = input;
    let (cubes, units) =
        gpu.flat(pass.chains * pass.steps * pointers.rows * pointers.size.div_ceil(4));
    let access = factors.by_row();
    // SAFETY: Each unit takes four entries of one step's slot, and spare units leave at once.
    unsafe {
        viterbi::point::launch_unchecked::<R>(
            &gpu.client,
            cubes,
            units,
            args::addressing(factors.items()),
            access.width,
            states.width(),
            args::source(gpu, factors, access),
            args::states(gpu, states, pass.by_step()),
            args::states(gpu, pointers, pass.by_step()),
            args::runs(pass, None),
            [pass.scalar, factors.scalar()].map(args::storage),
        );
    }
}

/// Composes the back-pointers of each run's `steps` into one for each entry of its slot of `runs`.
pub fn compose_pointers<R: Runtime>(gpu: &Gpu<R>, pass: Pass, steps: &States, runs: &States) {
    let (cubes, units) = gpu.flat(pass.chains * pass.runs() * runs.rows * runs.size.div_ceil(4));
    // SAFETY: Each unit takes four entries of one run's slot, and spare units leave at once. It follows
    // only pointers that name an entry.
    unsafe {
        viterbi::compose::launch_unchecked::<R>(
            &gpu.client,
            cubes,
            units,
            args::addressing([steps.items()]),
            steps.width(),
            args::states(gpu, steps, pass.by_step()),
            args::states(gpu, runs, pass.by_run()),
            args::runs(pass, None),
            args::storage(pass.scalar),
        );
    }
}

/// Carries gradients back through every run, along each step's back-`pointers`.
pub fn viterbi_backward<R: Runtime>(
    input: &Input<R>,
    shape: LogShape,

    pointers: &States,
    adjoints: Adjoints,
) {
    let &Input { gpu, pass, .. } = input;
    let (cubes, units) = panels(gpu, shape, pass);
    // SAFETY: A panel past the last run has no steps and writes nothing. The others touch only slots of
    // their run or its steps, which `args` has checked.
    unsafe {
        viterbi::viterbi_backward::launch_unchecked::<R>(
            &gpu.client,
            cubes,
            units,
            args::addressing([pointers.items()]),
            pointers.width(),
            args::states(gpu, pointers, pass.by_step()),
            adjoint_args(gpu, shape, pass, adjoints),
            args::runs(pass, None),
            shape,
            args::storage(pass.scalar),
        );
    }
}
