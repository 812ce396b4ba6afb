//! The spread scan, which is the plain loop of a vector with each step shared among many cubes. It suits chains that are
//! too few for a cube each to keep the device reading, and whose factors are too large for partial products.

use crate::algo::common::{Context, Fold, Route};
use crate::kernels::spread::{LOOPS_PER_STEP, SpreadShape};
use crate::spec::{Scalar, Semiring, SourceKind};

/// Partial products of such sizes take so many times as long as the tuning's launches for their levels and probes.
const LEVELS: u128 = 5;
/// The products on tensor cores that take as long as one in full precision.
const FAST_GAIN: usize = 2;

/// The shape and the most steps in a segment, if a `group` of chains should take spread steps. The serial scan would
/// carry their `rows` rows by this `fold`, and the reduce-then-scan `may_cut` them.
pub fn choose(
    context: Context,
    [group, rows]: [usize; 2],
    fold: Fold,
    may_cut: bool,
) -> Option<(SpreadShape, usize)> {
    let Context { problem, limits, tuning } = context;
    let serves = (rows == 1 && problem.semiring == Semiring::Real && problem.scalar == Scalar::F32)
        && matches!(problem.source, SourceKind::Stack | SourceKind::Table(_));
    let cost = |route: Route| route.cost(context, [group, problem.steps]);
    let serial = match fold.is_sliced() {
        true => cost(Route::Slices).max(Route::one_cube(context)),
        false => cost(Route::by(fold)),
    };
    let pays = (tuning.scan_launches > 0 && cost(Route::Spread) < serial)
        && (!may_cut || beats_products(context, group, 1));
    let shape = SpreadShape::choose(problem.size, limits)
        .filter(|_| serves && (pays || tuning.forced.spread))?;
    let slots = tuning.scratch_budget(limits) / shape.board_bytes(0) as usize / group;
    let steps = slots.saturating_sub(1).min(limits.launch_loops() / LOOPS_PER_STEP);
    Some((shape, (steps / 4 * 4).max(2)))
}

/// Whether the last states of the batch come sooner by spread steps than by the chains' whole products, which have a
/// matrix product for each `word` of steps and may use tensor cores.
pub fn beats_whole_products(context: Context, word: usize) -> bool {
    let Context { problem, limits, tuning } = context;
    let gain = if problem.fast && limits.tensor_cores { FAST_GAIN } else { 1 };
    tuning.forced.spread || beats_products(context, problem.chains, word * gain)
}

/// Whether so many `chains` end sooner by spread steps than by a matrix product for each `word` of steps. A fold
/// multiplies at five eighths of the rate that costs are counted in.
fn beats_products(context: Context, chains: usize, word: usize) -> bool {
    let cost = |route: Route| route.cost(context, [chains, context.problem.steps]);
    cost(Route::Spread) <= cost(Route::Products { word }) / 5 * 8 + levels(context)
}

/// What the levels and the probes of large partial products cost.
pub fn levels(Context { limits, tuning, .. }: Context) -> u128 {
    LEVELS * u128::from(tuning.scan_launches) * tuning.forget.launch(limits)
}
