//! The forward algorithm of a hidden Markov model: α ← logsumexp(α + T) + w, in order, with a cube
//! for each chain. The transition stays in registers, so it needs no scratch of its own.

use crate::algo::common::Context;
use crate::kernels::hmm::HmmShape;

/// The shape and the most steps in a launch, if these kernels should carry `rows` rows through `group`
/// chains at a time. `filling` runs of whole matrices fill the device.
pub fn choose(
    context: Context,
    rows: usize,
    group: usize,
    filling: usize,
) -> Option<(HmmShape, usize)> {
    let Context { problem, limits, tuning } = context;
    // A matrix of size 1 has one row too, but no start.
    let vector = rows == 1 && problem.size > 1;
    // A few long chains are quicker parallel in time.
    let long = problem.steps > tuning.hmm.long_steps
        && group.saturating_mul(tuning.hmm.spare_runs) <= filling;
    let shape = HmmShape::choose(problem, group, tuning.forced.hmm_groups, limits)
        .filter(|_| vector && !long)?;
    let steps = tuning.hmm.longest_run.min(limits.launch_loops() / shape.loops_per_step());
    Some((shape, (steps / 2 * 2).max(2)))
}
