//! The staged scan: the plain loop, with a unit for each chain. It reads the biases where they lie, so it needs no
//! scratch of its own.

use cubecl::prelude::*;

use crate::algo::common::{Context, Segment};
use crate::device::States;
use crate::kernels::common::{BiasRows, Input};
use crate::kernels::probe::{self, Start};
use crate::kernels::staged::{LOOPS_PER_STEP, StagedShape};

/// The shape and the most steps in a launch, if the staged scan should carry `rows` rows.
pub fn choose(context: Context, rows: usize) -> Option<(StagedShape, usize)> {
    let Context { problem, limits, tuning } = context;
    let shape = StagedShape::choose(problem, limits, &tuning.staged)?;
    (rows == 1).then_some((shape, (limits.launch_loops() / LOOPS_PER_STEP / 4 * 4).max(2)))
}

/// Marks the chains whose first steps hold the `states` that they start in, if a `segment` has those steps. Fused
/// multiply-adds do not round a row's entries alike, so they could lose a row that the plain loop keeps.
pub fn probe_start<R: Runtime>(
    input: &Input<R>,
    segment: Segment,
    states: &States,
    biases: Option<&BiasRows>,
) {
    if segment.start == 0 && input.factors.size() > 1 {
        probe::heads(input, Start { states, biases });
    }
}
