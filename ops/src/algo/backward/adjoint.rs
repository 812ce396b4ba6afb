//! The adjoint method in real arithmetic: scan the states, scan the adjoints from the other end, and
//! contract the two. Each method takes the segments from the last, and gives the start's adjoint.

use cubecl::prelude::*;

use super::run::Backward;
use crate::algo::common::SegmentAdjoints;
use crate::algo::scan::probe_start;
use crate::device::States;
use crate::kernels::common::{Carry, Emit};
use crate::kernels::staged::{self, FusedGradients, StagedShape};
use crate::spec::Error;

/// Stores each segment's adjoints, and contracts them in launches of their own.
pub fn stored<R: Runtime>(backward: &Backward<R>) -> Result<States, Error> {
    let Backward { forward, adjoint, gradients, .. } = backward;
    let needs_states = gradients.matrices.is_some() || gradients.weights.is_some();
    let mut checkpoints = if needs_states { forward.checkpoints()? } else { Vec::new() };
    forward.plan.segments().rev().try_fold(adjoint.start(), |carry_in, segment| {
        let again = checkpoints.pop().map(|from| forward.again(segment, &from));
        let (states, codes, products) = match again.transpose()? {
            Some((states, factors, products)) => (Some(states), factors.codes, products),
            None => (None, forward.group.operand(segment).codes, None),
        };
        let (emit, carry_out) =
            (Emit::before_steps(adjoint.scratch(segment.steps)), adjoint.scratch(1));
        adjoint.mirroring(
            adjoint.plan.mirror(segment),
            Carry::new(&carry_in, Some(&emit), &carry_out),
            products,
        )?;
        let adjoints = emit.states.slots_from(segment.steps - 1, -1);
        backward.contract(&SegmentAdjoints { segment, states, adjoints, codes, softmax: None });
        Ok(carry_out)
    })
}

/// Lets the adjoints' staged scan write the gradients of a stack and of its biases.
pub fn fused<R: Runtime>(backward: &Backward<R>, shape: StagedShape) -> Result<States, Error> {
    let Backward { forward, adjoint, gradients, .. } = backward;
    let (group, mut checkpoints) = (&adjoint.group, forward.checkpoints()?);
    forward.plan.segments().rev().try_fold(adjoint.start(), |carry_in, segment| {
        let from = checkpoints.pop().expect("each segment has a checkpoint");
        let (factors, added) = (forward.group.operand(segment), forward.biases(segment));
        let (replay, mirrored) = (forward.input(segment, &factors), adjoint.plan.mirror(segment));
        probe_start(&replay, segment, &from, added.as_ref());
        let first = group.chains.first_position(mirrored);
        let out = FusedGradients {
            checkpoints: staged::checkpoints(&replay, shape, &from, added.as_ref()),
            added,
            factors: group.slots(&backward.stack(), mirrored),
            biases: gradients.bias.as_ref().map(|bias| group.window(bias, first)),
            transposed: forward.group.chains.options.transposed,
        };
        let (factors, carry_out) = (group.operand(mirrored), adjoint.scratch(1));
        let (input, biases) = (adjoint.input(mirrored, &factors), adjoint.biases(mirrored));
        let carry = Carry::new(&carry_in, None, &carry_out);
        staged::scan_gradients(&input, shape, carry, biases.as_ref(), &out);
        probe_start(&input, mirrored, &carry_in, biases.as_ref());
        Ok(carry_out)
    })
}
