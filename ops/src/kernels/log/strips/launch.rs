//! Launches a pass in strips, once for each position and once more.

use super::StripShape;
use super::backward::strips_backward;
use super::config::HANDED_ROWS;
use super::forward::strips_forward;
use crate::kernels::common::prelude::*;
use crate::kernels::log::Adjoints;
use crate::kernels::log::launch::adjoint_args;

/// The step that names each launch of a pass, from the first.
fn steps<R: Runtime>(input: &Input<R>) -> impl DoubleEndedIterator<Item = usize> + use<R> {
    let Diagonals::Weights(_, weights_step) = input.factors.diagonals else {
        panic!("a Markov chain has weights")
    };
    assert!(input.pass.runs() == 1 && input.pass.steps.is_multiple_of(2));
    (0..=input.pass.steps / 2).map(move |position| 2 * position + 1 - weights_step)
}

/// Makes room for a launch that also takes some `buffers`, and gives its grid.
fn grid<'a, R: Runtime>(
    &Input { gpu, pass, factors }: &Input<'a, R>,
    shape: StripShape,
    buffers: impl IntoIterator<Item = (&'a Handle, usize)>,
) -> args::Grid<'a, R> {
    let step = Step::new([1, shape.size], pass.scalar, shape.semiring);
    gpu.spend(2 * pass.chains, step, shape.loops());
    args::cubes(gpu, [shape.cubes(pass.chains), shape.units()], factors.items().chain(buffers))
}

/// Folds a vector through a pass of one run for each chain. In log space it takes the transition's `exponentials`.
pub fn fold<R: Runtime>(
    input: &Input<R>,
    shape: StripShape,
    exponentials: Option<&Handle>,
    carry: Carry,
) {
    let &Input { gpu, pass, factors } = input;
    let (access, [_, emits, each]) = (factors.by_row(), carry.reach(pass));
    let between = [(); 2].map(|()| States::scratch(gpu, each, [1, shape.size], pass.scalar));
    let mut handed = carry.carry_in.expect("a vector has a start");
    assert!(
        handed.content == SCALED && exponentials.is_some() == (shape.semiring == Semiring::Log)
    );
    for step in steps(input) {
        let out = if step < pass.steps { &between[step / 2 % 2] } else { carry.carry_out };
        // SAFETY: Spare teams and units read the last chain and the last vec4, and write nothing. Steps are clamped to the
        // pass before they are read, and tested before they are written. `args` has checked every slot, and the
        // exponentials have whole vec4s of rows.
        unsafe {
            launch!(strips_forward(
                grid(input, shape, carry.items()),
                access.width,
                out.width(),
                args::source(gpu, factors, access),
                exponentials.map(|all| array(all, 4 * pass.scalar.bytes())),
                args::states(gpu, handed, each),
                args::optional(gpu, carry.emitted(), emits),
                args::states(gpu, out, each),
                args::marks(&factors.marks, pass.chains),
                args::runs(pass, carry.moment()),
                step,
                shape,
                [pass.scalar, factors.scalar(), out.buffer.scalar, carry.scalars(pass)[1]]
                    .map(args::storage),
            ));
        }
        handed = out;
    }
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
    let (access, vec4) = (factors.by_row(), 4 * pass.scalar.bytes());
    let between = [(); 2].map(|()| gpu.empty(pass.chains * HANDED_ROWS * shape.vec4s() * vec4));
    for step in steps(input).rev() {
        // SAFETY: As in `fold`. The rows that are handed on have been allocated above. The first launch reads
        // them unwritten, and uses nothing that comes of that.
        unsafe {
            launch!(strips_backward(
                grid(input, shape, [states.items()]),
                access.width,
                states.width(),
                args::source(gpu, factors, access),
                array(exponentials, vec4),
                args::states(gpu, states, pass.by_step()),
                adjoint_args(gpu, [1, shape.size], pass, adjoints),
                args::optional(gpu, normalisers, pass.by_step()),
                array(&between[step / 2 % 2], vec4),
                array(&between[1 - step / 2 % 2], vec4),
                args::runs(pass, None),
                step,
                shape,
                [pass.scalar, factors.scalar()].map(args::storage),
            ));
        }
    }
}
