//! The staged scan: the plain loop, with a unit for each chain. It reads the biases where they lie, so it needs no
//! scratch of its own.

use crate::algo::common::Context;
use crate::kernels::staged::{LOOPS_PER_STEP, StagedShape};

/// The shape and the most steps in a launch, if the staged scan should carry `rows` rows.
pub fn choose(context: Context, rows: usize) -> Option<(StagedShape, usize)> {
    let Context { problem, limits, tuning } = context;
    let shape = StagedShape::choose(problem, limits, &tuning.staged)?;
    (rows == 1).then_some((shape, (limits.launch_loops() / LOOPS_PER_STEP / 4 * 4).max(2)))
}
