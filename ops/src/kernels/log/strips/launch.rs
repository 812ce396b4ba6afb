//! Launches a pass in strips, which has a round for each position and one more.

use super::StripShape;
use super::backward::strips_backward;
use super::config::HANDED_ROWS;
use super::forward::strips_forward;
use super::team::TasksLaunch;
use crate::kernels::common::board::{BoardLaunch, LOOPS_PER_STEP};
use crate::kernels::common::prelude::*;
use crate::kernels::log::Adjoints;
use crate::kernels::log::launch::adjoint_args;
use crate::kernels::reduce;

/// Gives each launch of a pass its grid, its board of so many `rows` for each round of each chain, and its tasks.
fn each_launch<'a, R: Runtime>(
    &Input { gpu, pass, factors }: &Input<'a, R>,
    (shape, rows): (StripShape, usize),
    buffers: &[(&Handle, usize)],
    launch: impl Fn(args::Grid<'a, R>, BoardLaunch<R>, TasksLaunch<R>),
) {
    let Diagonals::Weights(_, weights_step) = factors.diagonals else {
        panic!("a Markov chain has weights")
    };
    assert!(pass.runs() == 1 && pass.steps.is_multiple_of(2) && pass.scalar == Scalar::F32);
    let bytes = rows * shape.board_bytes(pass.chains, pass.steps);
    let words = gpu.empty(bytes);
    reduce::clear(gpu, None, &words, Scalar::F32);
    let (rounds, cubes) = (pass.steps / 2 + 1, shape.cubes(pass.chains));
    let at_once = if shape.waits { rounds } else { 1 };
    for first in (0..rounds).step_by(at_once) {
        let step = Step::new([1, shape.size], pass.scalar, shape.semiring);
        gpu.spend(pass.chains * at_once, step, shape.loops() + at_once * LOOPS_PER_STEP);
        let all = factors.items().chain(buffers.iter().copied()).chain([(&words, 4)]);
        launch(
            args::cubes(gpu, [at_once * cubes, shape.units()], all),
            BoardLaunch::new(array(&words, 4), shape.vec4s(), shape.waits),
            TasksLaunch::new(first * cubes, (first + at_once) * cubes, 1 - weights_step),
        );
    }
}

/// Folds a vector through a pass of one run for each chain. In log space it takes the transition's `exponentials`.
pub fn fold<R: Runtime>(
    input: &Input<R>,
    shape: StripShape,
    exponentials: Option<&Handle>,
    carry: Carry,
) {
    let &Input { gpu, pass, factors } = input;
    let (access, [ins, emits, outs]) = (factors.by_row(), carry.reach(pass));
    let (start, [out, emitted]) =
        (carry.carry_in.expect("a vector has a start"), carry.scalars(pass));
    assert!(start.content == SCALED && exponentials.is_some() == (shape.semiring == Semiring::Log));
    let buffers: Vec<_> = carry.items().collect();
    // SAFETY: Cubes past the last task leave at once. Spare teams and units read the last chain and the last vec4, and write
    // nothing. Steps are clamped to the pass before they are read, and tested before they are written. `args` has checked every
    // slot, the board has one for each round, and the exponentials have whole vec4s of rows.
    each_launch(input, (shape, 1), &buffers, |grid, board, tasks| unsafe {
        launch!(strips_forward(
            grid,
            access.width,
            start.width(),
            args::source(gpu, factors, access),
            exponentials.map(|all| array(all, 16)),
            args::states(gpu, start, ins),
            args::optional(gpu, carry.emitted(), emits),
            args::states(gpu, carry.carry_out, outs),
            board,
            args::marks(&factors.marks, pass.chains),
            args::runs(pass, carry.moment()),
            tasks,
            shape,
            [pass.scalar, factors.scalar(), out, emitted].map(args::storage),
        ));
    });
}

/// Carries gradients back through such a pass, as [`log::backward`](crate::kernels::log::backward()) does.
pub fn backward<R: Runtime>(
    input: &Input<R>,
    (shape, exponentials): (StripShape, &Handle),
    states: &States,
    adjoints: Adjoints,
    normalisers: Option<&States>,
) {
    let &Input { gpu, pass, factors } = input;
    let access = factors.by_row();
    // SAFETY: As in `fold`, and the board has all the rows of each round.
    each_launch(input, (shape, HANDED_ROWS), &[states.items()], |grid, board, tasks| unsafe {
        launch!(strips_backward(
            grid,
            access.width,
            states.width(),
            args::source(gpu, factors, access),
            array(exponentials, 16),
            args::states(gpu, states, pass.by_step()),
            adjoint_args(gpu, [1, shape.size], pass, adjoints),
            args::optional(gpu, normalisers, pass.by_step()),
            board,
            args::runs(pass, None),
            tasks,
            shape,
            [pass.scalar, factors.scalar()].map(args::storage),
        ));
    });
}
