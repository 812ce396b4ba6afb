//! Gradients in log space and max-plus, from the [forward-backward](crate::algo::forward_backward)
//! passes.

use cubecl::prelude::*;

use super::run::Backward;
use crate::algo::decode;
use crate::algo::forward_backward::{ForwardBackward, Leave};
use crate::device::States;
use crate::kernels::log::Totals;
use crate::spec::Error;

/// Returns the gradient by the first state.
pub fn run<R: Runtime>(backward: &Backward<R>, leave: Leave) -> Result<States, Error> {
    let Backward { forward, adjoint, .. } = backward;
    let seed = |last: &States| {
        if forward.group.chains.end.is_none() {
            return adjoint.start();
        }
        // A total's gradient by the last state is also its gradient by the end.
        let (seeds, upstream) =
            (forward.scratch(1), forward.group.window(backward.upstream, (0, 1)));
        let out = Totals { values: None, gradients: Some(&seeds), upstream: Some(upstream) };
        decode::totals(&forward.group, last, out);
        backward.store(&seeds, &backward.gradients.end);
        seeds
    };
    let passes = ForwardBackward { forward, adjoint: Some(adjoint), leave };
    passes.run(seed, |found| backward.contract(&found))
}
