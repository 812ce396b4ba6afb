//! The adjoint method in real arithmetic, a segment at a time: scan its states again from their checkpoint,
//! scan its adjoints from the other end, and contract the two.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::run::Backward;
use crate::algo::common::{Segment, SegmentAdjoints};
use crate::algo::scan::Steps;
use crate::device::States;
use crate::kernels::block::{self, BlockShape, FusedGradients};
use crate::kernels::common::pass::{Carry, Emit};

/// Stores each segment's adjoints, and contracts them in launches of their own. Returns the start's.
pub fn stored<R: Runtime>(backward: &Backward<R>, group: &Range<usize>) -> States {
    let scan = &backward.adjoint;
    each_segment(backward, group, |segment, states, codes, [carry_in, carry_out]| {
        let emit = Emit::before_steps(scan.scratch(group.len(), segment.steps));
        scan.segment(
            &scan.steps(group, scan.plan.mirror(segment)),
            Carry::new(carry_in, Some(&emit), carry_out),
        );
        let adjoints = emit.states.slots_from(segment.steps - 1, -1);
        backward
            .contract(group, &SegmentAdjoints { segment, states, adjoints, codes, softmax: None });
    })
}

/// Lets the adjoints' block scan write the gradients of a stack and its biases. Returns the start's adjoint.
pub fn fused<R: Runtime>(
    backward: &Backward<R>,
    group: &Range<usize>,
    shape: BlockShape,
) -> States {
    let scan = &backward.adjoint;
    each_segment(backward, group, |segment, states, _, carry| {
        let (mirrored, bias) = (scan.plan.mirror(segment), backward.gradients.bias.as_ref());
        let at = scan.chains.place(mirrored);
        let gradients = FusedGradients {
            forward: states
                .expect("a stack's gradient needs the states")
                .slots_from(segment.steps - 1, -1),
            factors: backward.stack().chains_from(group.start).slots_from(at.first, at.direction),
            biases: bias.map(|bias| scan.chains.window(bias, group, (at.first, at.direction))),
            transposed: backward.forward.chains.options.transposed,
        };
        let Steps { pass, factors, biases } = scan.steps(group, mirrored);
        block::scan_gradients(
            scan.gpu,
            shape,
            pass,
            (&factors, biases.as_ref()),
            carry,
            &gradients,
        );
    })
}

/// Takes the segments from the last. `go_back` gets each one, the state before each of its steps if any
/// gradient needs that, its codes, and the adjoints' carry-in and carry-out.
fn each_segment<R: Runtime>(
    Backward { forward, adjoint, gradients, .. }: &Backward<R>,
    group: &Range<usize>,
    go_back: impl Fn(Segment, Option<States>, Option<Handle>, [&States; 2]),
) -> States {
    let needs_states = gradients.matrices.is_some() || gradients.weights.is_some();
    let mut checkpoints = if needs_states { forward.checkpoints(group) } else { Vec::new() };
    let mut carry_in = adjoint.start(group);
    for segment in forward.plan.segments().rev() {
        let steps = forward.steps(group, segment);
        let states = checkpoints.pop().map(|checkpoint| {
            let emit = Emit::before_steps(forward.scratch(group.len(), segment.steps));
            forward.segment(
                &steps,
                Carry::new(&checkpoint, Some(&emit), &forward.scratch(group.len(), 1)),
            );
            emit.states
        });
        let carry_out = adjoint.scratch(group.len(), 1);
        go_back(segment, states, steps.factors.codes, [&carry_in, &carry_out]);
        carry_in = carry_out;
    }
    carry_in
}
