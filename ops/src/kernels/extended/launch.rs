//! Launches the extended kernels that carry states and adjoints.

use super::backward::{TapeArraysLaunch, extended_backward};
use super::fold::{JumpArraysLaunch, extended_fold, extended_walk};
use super::{ExtendedShape, convert};
use crate::kernels::common::prelude::*;

/// Writes the `start` of each marked chain to its slot 0: as logarithms, or if it `is_real`, times any
/// `scales`.
pub fn load<R: Runtime>(
    gpu: &Gpu<R>,
    (marks, chains): (&Marks, usize),
    (start, is_real): (&Window<Scalar>, bool),
    scales: Option<&Scales>,
    out: &States,
) {
    assert!(out.content == EXTENDED && (is_real || scales.is_none()));
    // SAFETY: Each unit writes one entry of its chain's slot, which `args` has checked. It reads that
    // entry of the start and of any scales, which the caller has. Spare units leave at once.
    unsafe {
        launch!(convert::extended_load(
            args::flat(gpu, chains * out.rows * out.size, [start.view.items(), out.items()]),
            args::marked(marks, chains),
            args::strided(start),
            scales.map(|scales| args::scales(scales, start.first_chain)),
            args::states(gpu, out, [chains, 1]),
            chains,
            is_real,
            [out.buffer.scalar, start.view.elem].map(args::storage),
        ));
    }
}

/// The buffers that a launch reads its factors and biases from, and the types of those two.
fn sources<'a>(
    factors: &'a Operand,
    biases: Option<&'a BiasRows>,
) -> (impl Iterator<Item = (&'a Handle, usize)>, [Scalar; 2]) {
    let rows = biases.map(|biases| &biases.rows.view);
    let scalars = [factors.scalar(), rows.map_or(factors.scalar(), |rows| rows.elem)];
    (factors.items().chain(rows.map(View::items)), scalars)
}

/// Folds every run of each marked chain. With no carry-in, a run starts as the identity.
pub fn fold<R: Runtime>(
    input: &Input<R>,
    shape: ExtendedShape,
    carry: Carry,
    biases: Option<&BiasRows>,
) {
    let &Input { gpu, pass, factors } = input;
    assert!(biases.is_none() || shape.is_real());
    let ([ins, emits, outs], [out, emitted]) = (carry.reach(pass), carry.scalars(pass));
    let (rows, (buffers, [stored, bias])) = (carry.carry_out.rows, sources(factors, biases));
    let grid = [pass.chains * pass.runs() * rows, shape.units];
    gpu.spend(pass.chains * pass.steps, shape.step(rows), pass.run * shape.loops_per_step());
    // SAFETY: Cubes past the last run leave at once. The others read only their run's factors, and
    // biases only for the steps that are filled. They touch one row of slots of their run or its steps,
    // which `args` has checked, and test the content of a carry-in that may have no buffer.
    unsafe {
        launch!(extended_fold(
            args::cubes(gpu, grid, buffers.chain(carry.items())),
            args::source(gpu, factors, factors.by_entry()),
            args::marked(&factors.marks, pass.chains),
            args::states_or(gpu, (carry.carry_in, ins), IDENTITY, [rows, shape.size]),
            biases.map(args::biases),
            args::optional(gpu, carry.emitted(), emits),
            args::states(gpu, carry.carry_out, outs),
            args::runs(pass, carry.moment()),
            shape,
            [shape.wide, stored, bias, out, emitted].map(args::storage),
        ));
    }
}

/// What a walk knows of each run, and what it leaves for each. All are extended.
#[derive(Clone, Copy, Default)]
pub struct Jumps<'a> {
    /// The run's product. With none, the walk takes every step.
    pub products: Option<&'a States>,
    /// What its biases alone add to a state.
    pub intercepts: Option<&'a States>,
    /// Where the true state before it goes.
    pub starts: Option<&'a States>,
}

/// Carries each marked real chain's state through the runs of a pass, in order.
pub fn walk<R: Runtime>(
    input: &Input<R>,
    shape: ExtendedShape,
    [carry_in, carry_out]: [&States; 2],
    biases: Option<&BiasRows>,
    Jumps { products, intercepts, starts }: Jumps,
) {
    let &Input { gpu, pass, factors } = input;
    assert!(shape.is_real() && intercepts.is_some() == (products.is_some() && biases.is_some()));
    let (state, (buffers, [stored, bias])) =
        ([carry_out.rows, shape.size], sources(factors, biases));
    let buffers = buffers.chain(products.map(States::items)).chain([carry_out.items()]);
    let products = args::states_or(gpu, (products, pass.by_run()), ZERO, [shape.size; 2]);
    let [intercepts, starts] =
        [intercepts, starts].map(|given| args::states_or(gpu, (given, pass.by_run()), ZERO, state));
    gpu.spend(pass.chains * pass.steps, shape.step(state[0]), pass.steps * shape.loops_per_step());
    // SAFETY: Cubes past the last chain leave at once. The others read their chain's factors, and
    // biases only for the steps that are filled. They touch only their chain's slots, which `args` has
    // checked, and test the content of states that may have no buffer.
    unsafe {
        launch!(extended_walk(
            args::cubes(gpu, [pass.chains * carry_out.rows, shape.units], buffers),
            args::source(gpu, factors, factors.by_entry()),
            args::marked(&factors.marks, pass.chains),
            args::states(gpu, carry_in, [pass.chains, 1]),
            biases.map(args::biases),
            JumpArraysLaunch::new(products, intercepts, starts),
            args::states(gpu, carry_out, [pass.chains, 1]),
            args::runs(pass, None),
            shape,
            [shape.wide, stored, bias, carry_out.buffer.scalar].map(args::storage),
        ));
    }
}

/// What a backward pass of logarithms reads and writes for each step. All are extended.
#[derive(Clone, Copy)]
pub struct Tapes<'a> {
    /// The state before the step.
    pub states: &'a States,
    /// Where the gradient by the state after it goes, with zero where that state is −∞.
    pub adjoints: &'a States,
    /// Where that gradient over each entry's mass goes, as a plain number. In its exponent's place
    /// goes the number of the entry's largest term.
    pub ratios: Option<&'a States>,
}

/// Carries the gradient of each marked chain of logarithms back through a pass of one run. The
/// `biases` count their steps from the last.
pub fn backward<R: Runtime>(
    input: &Input<R>,
    shape: ExtendedShape,
    [carry_in, carry_out]: [&States; 2],
    biases: Option<&BiasRows>,
    Tapes { states, adjoints, ratios }: Tapes,
) {
    let &Input { gpu, pass, factors } = input;
    assert!([carry_in, carry_out, states, adjoints].iter().all(|all| all.content == EXTENDED));
    let (state, (buffers, [stored, bias])) = ([states.rows, shape.size], sources(factors, biases));
    let grid = [pass.chains * states.rows, shape.units];
    let [before, after, ratios] = [Some(states), Some(adjoints), ratios]
        .map(|given| args::states_or(gpu, (given, pass.by_step()), ZERO, state));
    gpu.spend(pass.chains * pass.steps, shape.step(state[0]), pass.steps * shape.loops_per_step());
    // SAFETY: Cubes past the last chain leave at once. The others read their chain's factors, and
    // biases only for the steps that are filled. They touch only their chain's slots, which `args` has
    // checked, and test the content of the ratios. A pointer is below the size.
    unsafe {
        launch!(extended_backward(
            args::cubes(gpu, grid, buffers.chain([states.items()])),
            args::source(gpu, factors, factors.by_entry()),
            args::marked(&factors.marks, pass.chains),
            args::states(gpu, carry_in, [pass.chains, 1]),
            biases.map(args::biases),
            TapeArraysLaunch::new(before, after, ratios),
            args::states(gpu, carry_out, [pass.chains, 1]),
            args::runs(pass, None),
            shape,
            [shape.wide, stored, bias].map(args::storage),
        ));
    }
}
