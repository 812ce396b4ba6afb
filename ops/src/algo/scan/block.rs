//! The block scan: one cube takes each chain through a whole segment, with a Blelloch scan of its
//! units' chunks in shared memory. It reads the biases where they lie, so it needs no scratch of
//! its own.

use crate::algo::common::{Context, Runs};
use crate::kernels::block::BlockShape;
use crate::kernels::unit::{LOOPS_PER_STEP, UnitShape};
use crate::spec::Semiring;

/// The shape and the most steps in a launch, if the block scan should carry `rows` rows.
pub fn choose(context: Context, rows: usize, runs: &Runs) -> Option<(BlockShape, usize)> {
    let Context { problem, limits, tuning } = context;
    if problem.semiring != Semiring::Real || rows > 1 || problem.size > tuning.unit.largest_size {
        return None;
    }
    let unit =
        tuning.forced.unit.unwrap_or(UnitShape::choose(problem.size, 1, problem.scalar.bytes()));
    let shape =
        BlockShape::for_scan(problem, unit.depth.next_multiple_of(2), limits, &tuning.block)?;
    let rounds = runs.longest.min(limits.launch_loops() / (shape.depth * LOOPS_PER_STEP)).max(1);
    Some((shape, shape.chunks * shape.depth * rounds))
}
