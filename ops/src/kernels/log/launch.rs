//! Launches the fold in log space and max-plus, its backward passes, and the kernels around them.

use super::backward::{AdjointArraysLaunch, log_backward};
use super::exponentials::exponentiate;
use super::fold::log_fold;
use super::strips::{self, StripShape};
use super::totals::{self, PathLaunch};
use super::{LogShape, viterbi};
use crate::kernels::common::args::states_or;
use crate::kernels::common::prelude::*;

/// The real rows that go into a backward pass and come out of it.
#[derive(Clone, Copy, Default)]
pub struct Adjoints<'a> {
    /// For each run, the gradient by its last state. Without it that is zero.
    pub carry_in: Option<&'a States>,
    /// For each step, what the gradient by the state before it takes in besides.
    pub biases: Option<&'a States>,
    /// For each step, the gradient by the state after it, with zero where that state is −∞.
    pub steps: Option<&'a States>,
    /// For each run, the gradient by its first state.
    pub carry_out: Option<&'a States>,
}

/// The cubes, and the units in each, that have a panel for some rows of each run.
fn grid(shape: LogShape, pass: Pass) -> [usize; 2] {
    let panels = pass.chains * pass.runs() * shape.panels();
    [panels.div_ceil(shape.jobs), shape.units()]
}

/// The shape's strips, if they serve a pass: one over the factors themselves, with one run for each chain, which fits a board.
fn strips_of<R: Runtime>(input: &Input<R>, shape: LogShape) -> Option<StripShape> {
    let Input { pass, factors, .. } = input;
    let is_whole = pass.runs() == 1 && factors.weights().is_some();
    shape.strips.filter(|strips| is_whole && pass.steps <= strips.longest(pass.chains))
}

pub(super) fn adjoint_args<F: Float, M: Size, R: Runtime>(
    gpu: &Gpu<R>,
    state: [usize; 2],
    pass: Pass,
    all: Adjoints,
) -> AdjointArraysLaunch<F, M, R> {
    let states = |given, reach| states_or(gpu, (given, reach), ZERO, state);
    let [carry_in, carry_out] = [all.carry_in, all.carry_out].map(|s| states(s, pass.by_run()));
    let [biases, steps] = [all.biases, all.steps].map(|s| states(s, pass.by_step()));
    AdjointArraysLaunch::new(carry_in, biases, steps, carry_out)
}

/// The exponentials of a pass's transition, if it has one and the shape takes them.
fn exponentials<R: Runtime>(
    &Input { gpu, pass, factors }: &Input<R>,
    shape: LogShape,
) -> Option<Handle> {
    factors.weights().filter(|_| shape.exponentiates)?;
    let (values, vec4) = (gpu.floats(shape.exponentials(), pass.scalar), 4 * pass.scalar.bytes());
    // SAFETY: Spare units leave at once. Each other reads entries within the transition, and writes one vec4 of the
    // buffer allocated above.
    unsafe {
        launch!(exponentiate(
            args::flat(gpu, shape.exponentials() / 4, factors.items()),
            args::source(gpu, factors, factors.by_entry()),
            array(&values, vec4),
            [pass.scalar, factors.scalar()].map(args::storage),
        ));
    }
    Some(values)
}

/// Folds every run of a pass.
pub fn fold<R: Runtime>(input: &Input<R>, shape: LogShape, carry: Carry) {
    let &Input { gpu, pass, factors } = input;
    assert_eq!(carry.carry_out.rows, shape.rows);
    let exponentials = exponentials(input, shape);
    if let Some(strips) = strips_of(input, shape) {
        return strips::fold(input, strips, exponentials.as_ref(), carry);
    }
    let (access, [ins, emits, outs]) = (factors.by_row(), carry.reach(pass));
    let [out, emitted] = carry.scalars(pass);
    input.spend(shape.rows, shape.semiring, shape.loops_per_step());
    // SAFETY: A panel past the last run rereads that run's start, has no steps and writes nothing.
    // The others touch only their chain's marks and the slots of their run or its steps, which
    // `args` has checked. The kernel tests the content of states that may have no buffer.
    unsafe {
        launch!(log_fold(
            args::cubes(gpu, grid(shape, pass), factors.items().chain(carry.items())),
            access.width,
            carry.carry_out.width(),
            args::source(gpu, factors, access),
            exponentials.map(|all| array(&all, 4 * pass.scalar.bytes())),
            states_or(gpu, (carry.carry_in, ins), IDENTITY, [shape.rows, shape.size]),
            states_or(gpu, (carry.emitted(), emits), ZERO, [shape.rows, shape.size]),
            args::states(gpu, carry.carry_out, outs),
            args::marks(&factors.marks, pass.chains),
            args::runs(pass, carry.moment()),
            shape,
            [pass.scalar, factors.scalar(), out, emitted].map(args::storage),
        ));
    }
}

/// Carries gradients back through every run, given the state before each step. With `normalisers`,
/// it writes there what [`softmax`](super::softmax) needs to find the factors' gradient.
pub fn backward<R: Runtime>(
    input: &Input<R>,
    shape: LogShape,
    states: &States,
    adjoints: Adjoints,
    normalisers: Option<&States>,
) {
    launch_backward(input, (shape, None), states, adjoints, [Some(states), normalisers]);
}

/// Carries gradients as [`backward`] does, and replaces each state with its factor's gradient, or
/// with the transpose of that.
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
    let (access, exponentials) = (factors.by_row(), exponentials(input, shape));
    if let Some(both) = strips_of(input, shape).zip(exponentials.as_ref()) {
        return strips::backward(input, both, states, adjoints, written);
    }
    input.spend(shape.rows, shape.semiring, shape.loops_per_step());
    // SAFETY: A panel past the last run rereads that run's start and writes nothing. States that
    // are replaced are passed only as `written`, and then `read` is not touched. The kernel tests
    // the content of other states that may have no buffer, and `args` has checked every slot of
    // each run and step.
    unsafe {
        launch!(log_backward(
            args::cubes(gpu, grid(shape, pass), factors.items().chain([states.items()])),
            access.width,
            states.width(),
            args::source(gpu, factors, access),
            exponentials.map(|all| array(&all, 4 * pass.scalar.bytes())),
            states_or(gpu, (read, pass.by_step()), ZERO, [shape.rows, shape.size]),
            adjoint_args(gpu, [shape.rows, shape.size], pass, adjoints),
            states_or(gpu, (written, pass.by_step()), ZERO, [shape.rows, shape.size]),
            args::runs(pass, None),
            shape,
            contraction,
            [pass.scalar, factors.scalar()].map(args::storage),
        ));
    }
}

/// Writes the Viterbi back-pointer of each entry after each step, given the state before it.
pub fn back_pointers<R: Runtime>(input: &Input<R>, states: &States, pointers: &States) {
    let &Input { gpu, pass, factors } = input;
    let (access, vec4s) = (factors.by_row(), pointers.rows * pointers.size.div_ceil(4));
    input.spend(pointers.rows, Semiring::MaxPlus, 0);
    // SAFETY: Each unit reads one step's factor and a row of its state, and writes four entries of
    // its slot of `pointers`. `args` has checked both slots, and spare units leave at once.
    unsafe {
        launch!(viterbi::back_pointers(
            args::flat(gpu, pass.chains * pass.steps * vec4s, factors.items()),
            access.width,
            states.width(),
            args::source(gpu, factors, access),
            args::states(gpu, states, pass.by_step()),
            args::states(gpu, pointers, pass.by_step()),
            args::runs(pass, None),
            [pass.scalar, factors.scalar()].map(args::storage),
        ));
    }
}

/// Composes the back-pointers of each run's `steps` into one for each entry of its slot of `runs`.
pub fn compose_pointers<R: Runtime>(gpu: &Gpu<R>, pass: Pass, steps: &States, runs: &States) {
    let vec4s = runs.rows * runs.size.div_ceil(4);
    // SAFETY: Each unit reads its run's steps and writes four entries of its slot, which `args` has
    // checked. A pointer is below the size, and −1 is followed as 0. Spare units leave at once.
    unsafe {
        launch!(viterbi::compose(
            args::flat(gpu, pass.chains * pass.runs() * vec4s, [steps.items()]),
            steps.width(),
            args::states(gpu, steps, pass.by_step()),
            args::states(gpu, runs, pass.by_run()),
            args::runs(pass, None),
            args::storage(pass.scalar),
        ));
    }
}

/// Carries a total's gradient, which has one entry, back through every run along each step's back-`pointers`.
pub fn follow_pointers<R: Runtime>(input: &Input<R>, pointers: &States, adjoints: Adjoints) {
    let (&Input { gpu, pass, .. }, size) = (input, pointers.size);
    assert!(pointers.rows == 1 && adjoints.carry_in.is_some() && adjoints.biases.is_none());
    input.spend(1, Semiring::MaxPlus, 1);
    // SAFETY: Each unit touches only slots of its run or its steps, which `args` has checked. A pointer is below the size,
    // and −1 is followed as 0. Spare units leave at once.
    unsafe {
        launch!(viterbi::follow(
            args::flat(gpu, pass.chains * pass.runs() * size.div_ceil(4), [pointers.items()]),
            pointers.width(),
            args::states(gpu, pointers, pass.by_step()),
            adjoint_args(gpu, [1, size], pass, adjoints),
            args::runs(pass, None),
            args::storage(pass.scalar),
        ));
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
    input.spend(shape.rows, shape.semiring, shape.loops_per_step());
    // SAFETY: A panel past the last run rereads that run's carry-in and writes nothing. The others
    // touch only slots of their run or its steps, which `args` has checked.
    unsafe {
        launch!(viterbi::viterbi_backward(
            args::cubes(gpu, grid(shape, pass), [pointers.items()]),
            pointers.width(),
            args::states(gpu, pointers, pass.by_step()),
            adjoint_args(gpu, [shape.rows, shape.size], pass, adjoints),
            args::runs(pass, None),
            shape,
            args::storage(pass.scalar),
        ));
    }
}

/// Copies each chain's start to its slot 0.
pub fn initialise<R: Runtime>(gpu: &Gpu<R>, start: &Window<Scalar>, chains: usize, out: &States) {
    let units = chains * out.rows * out.size.div_ceil(4);
    // SAFETY: Each unit copies up to four entries of one chain's row, and spare units do nothing.
    unsafe {
        launch!(totals::initialise(
            args::flat(gpu, units, [start.view.items(), out.items()]),
            out.width(),
            args::strided(start),
            args::states(gpu, out, [chains, 1]),
            chains,
            [out.buffer.scalar, start.view.elem].map(args::storage),
        ));
    }
}

/// What becomes of the product of each chain's last state with its end.
#[derive(Default)]
pub struct Totals<'a> {
    /// Where the product goes.
    pub values: Option<&'a States>,
    /// Where its gradient by the state goes.
    pub gradients: Option<&'a States>,
    /// What that gradient is multiplied by, if not 1.
    pub upstream: Option<Window<Scalar>>,
}

/// Multiplies the `last` state of each of `chains` by its `end`.
pub fn totals<R: Runtime>(
    gpu: &Gpu<R>,
    (semiring, chains): (Semiring, usize),
    last: &States,
    end: &Window<Scalar>,
    Totals { values, gradients, upstream }: Totals,
) {
    assert!(upstream.iter().all(|upstream| upstream.view.elem == end.view.elem));
    let (scalar, reach) = (last.buffer.scalar, [chains, 1]);
    let total = values.map_or(scalar, |values| values.buffer.scalar);
    let windows = upstream.iter().chain([end]).map(|window| window.view.items());
    // SAFETY: Each unit reads one chain's end and upstream gradient, and touches only its slot 0 of
    // the states that have a buffer. Spare units leave at once.
    unsafe {
        launch!(totals::log_total(
            args::flat(gpu, chains, windows.chain([last.items()])),
            last.width(),
            args::states(gpu, last, reach),
            args::strided(end),
            upstream.as_ref().map(args::strided),
            states_or(gpu, (values, reach), ZERO, [1, 1]),
            states_or(gpu, (gradients, reach), ZERO, [1, last.size]),
            chains,
            semiring == Semiring::MaxPlus,
            [scalar, end.view.elem, total].map(args::storage),
        ));
    }
}

/// Writes the total's gradient by the state after each position, scaled to add up to 1.
pub fn marginals<R: Runtime>(
    gpu: &Gpu<R>,
    at: Positions,
    adjoints: &States,
    codes: Option<&Handle>,
    out: &States,
) {
    // SAFETY: Each unit reads one step's slot and code and writes one position's slot, which `args`
    // has checked. Spare units leave at once.
    unsafe {
        launch!(totals::marginals(
            args::flat(gpu, at.chains * at.count, [out.items()]),
            adjoints.width(),
            args::states(gpu, adjoints, at.by_step()),
            args::codes(codes, at.by_step()),
            args::states(gpu, out, [at.chains, at.count]),
            args::positions(at),
            [adjoints.buffer.scalar, out.buffer.scalar].map(args::storage),
        ));
    }
}

/// Turns every state of so many chains, each a row of logarithms, into probabilities.
pub fn probabilities<R: Runtime>(gpu: &Gpu<R>, chains: usize, states: &States) {
    assert!((states.first, states.stride, states.rows) == (0, 1, 1));
    // SAFETY: Each unit touches one slot, which `args` has checked. Spare units leave at once.
    unsafe {
        launch!(totals::probabilities(
            args::flat(gpu, chains * states.per_chain, [states.items()]),
            states.width(),
            args::states(gpu, states, [chains, states.per_chain]),
            chains * states.per_chain,
            args::storage(states.buffer.scalar),
        ));
    }
}

/// Position `p` of chain `c` goes to the `i32` at `first + c × pitch + p × direction` in `path`.
pub struct PathSlots<'a> {
    pub path: &'a Handle,
    pub first: usize,
    pub pitch: usize,
    pub direction: isize,
}

impl PathSlots<'_> {
    /// The kernels' view of these slots. It panics unless the path has one for every position.
    pub fn argument<R: Runtime>(&self, at: Positions) -> PathLaunch<R> {
        let &Self { path, first, pitch, direction } = self;
        let last = first.strict_add_signed((at.count as isize - 1) * direction);
        assert!(4 * (first.max(last) + (at.chains - 1) * pitch) < path.size_in_used() as usize);
        PathLaunch::new(array(path, 4), first, pitch, direction)
    }
}

/// Writes the state that the best path is in after each position: the one with a nonzero adjoint.
pub fn traceback<R: Runtime>(gpu: &Gpu<R>, at: Positions, adjoints: &States, slots: PathSlots) {
    // SAFETY: Each unit reads one step's slot and writes one integer, and the first and the last of
    // those are within the path. Spare units leave at once.
    unsafe {
        launch!(totals::traceback(
            args::flat(gpu, at.chains * at.count, [(slots.path, 4)]),
            adjoints.width(),
            args::states(gpu, adjoints, at.by_step()),
            slots.argument(at),
            args::positions(at),
            args::storage(adjoints.buffer.scalar),
        ));
    }
}
