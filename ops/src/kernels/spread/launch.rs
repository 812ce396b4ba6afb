//! Launches the spread steps of a scan.

use super::step::spread_step;
use super::{LOOPS_PER_STEP, SpreadShape};
use crate::kernels::common::board::BoardLaunch;
use crate::kernels::common::prelude::*;
use crate::kernels::reduce;

/// Takes each chain's vector through a pass of one run, adding its slot of `biases` after each step. The factors are a
/// real stack's or table's, and the pass is in f32.
pub fn scan<R: Runtime>(
    input: &Input<R>,
    shape: SpreadShape,
    carry: Carry,
    biases: Option<&States>,
) {
    let &Input { gpu, pass, factors } = input;
    let (access, [ins, emits, outs]) = (factors.by_row(), carry.reach(pass));
    let is_plain = factors.imaginary.is_none() && factors.weights().is_none();
    assert!(is_plain && !access.layout.scaled && pass.scalar == Scalar::F32 && pass.runs() == 1);
    assert!(carry.carry_out.rows == 1 && factors.size() == shape.size);
    let carry_in = carry.carry_in.expect("a scan has a first state");
    let board = gpu.empty(pass.chains * shape.board_bytes(pass.steps) as usize);
    if shape.waits {
        reduce::clear(gpu, None, &board, Scalar::F32);
    }
    let (tasks, [out, emitted]) = (pass.chains * shape.strips(), carry.scalars(pass));
    let at_once = if shape.waits { pass.steps + 1 } else { 1 };
    for first in (0..=pass.steps).step_by(at_once) {
        let steps = at_once.min(pass.steps - first);
        let step = Step::real([1, shape.size, shape.size], pass.scalar);
        gpu.spend(pass.chains * steps, step, steps * LOOPS_PER_STEP);
        let buffers = factors.items().chain(carry.items()).chain([(&board, 4)]);
        // SAFETY: Cubes past the last task leave at once. The others read only their step's factor, within whose edges
        // they stay, and touch only their chain's slots for that step and the two beside it. `args` has checked those of the
        // states, and the board has one for each step and one more.
        unsafe {
            launch!(spread_step(
                args::cubes(gpu, [at_once * tasks, shape.units()], buffers),
                access.width,
                carry.carry_out.width(),
                args::source(gpu, factors, access),
                args::states(gpu, carry_in, ins),
                args::optional(gpu, biases, pass.by_step()),
                args::optional(gpu, carry.emitted(), emits),
                args::states(gpu, carry.carry_out, outs),
                BoardLaunch::new(array(&board, 4), shape.vec4s(), shape.waits),
                args::marks(&factors.marks, pass.chains),
                args::runs(pass, carry.moment()),
                first * tasks,
                (first + at_once) * tasks,
                shape,
                [pass.scalar, factors.scalar(), out, emitted].map(args::storage),
            ));
        }
    }
}
