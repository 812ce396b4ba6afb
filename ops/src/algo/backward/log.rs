//! Gradients in log space and max-plus, from the [forward-backward](crate::algo::forward_backward) passes.

use std::ops::Range;

use cubecl::prelude::*;

use super::run::Backward;
use crate::algo::decode;
use crate::algo::forward_backward::{ForwardBackward, Kernel, Leave};
use crate::device::States;
use crate::kernels::log::Totals;

/// Returns the gradient by the first state.
pub fn run<R: Runtime>(
    backward: &Backward<R>,
    group: &Range<usize>,
    kernel: Kernel,
    leave: Leave,
) -> States {
    let Backward { forward, adjoint, .. } = backward;
    let seed = |last: &States| {
        if forward.chains.end.is_none() {
            return adjoint.start(group);
        }
        // A total's gradient by the last state is also its gradient by the end.
        let seeds = forward.scratch(group.len(), 1);
        let upstream = Some(forward.chains.window(backward.upstream, group, (0, 1)));
        let out = Totals { values: None, gradients: Some(&seeds), upstream };
        decode::totals(forward.gpu, forward.chains, group, last, out);
        backward.store(group, &seeds, &backward.gradients.end);
        seeds
    };
    let passes = ForwardBackward { kernel, forward, adjoint: Some(adjoint), group, leave };
    passes.run(seed, |found| backward.contract(group, &found))
}
