//! The forward algorithm of a hidden Markov model: α ← logsumexp(α + T) + w, in order, with a cube for each
//! chain. The transition stays in registers, so it needs no scratch of its own.

use crate::algo::common::Tuning;
use crate::kernels::hmm::HmmShape;
use crate::spec::{Limits, Problem};

/// The shape and the most steps in a launch, if these kernels should carry `rows` rows through `group`
/// chains at a time. `filling` runs of whole matrices fill the device.
pub fn choose(
    problem: &Problem,
    rows: usize,
    [group, filling]: [usize; 2],
    limits: &Limits,
    tuning: &Tuning,
) -> Option<(HmmShape, usize)> {
    let shape = HmmShape::choose(
        problem,
        rows,
        [group, filling],
        tuning.forced.hmm_groups,
        limits,
        &tuning.hmm,
    )?;
    let steps = tuning.hmm.longest_run.min(limits.loops / shape.loops_per_step());
    Some((shape, (steps / 2 * 2).max(2)))
}
