//! Chooses the pairs of a pass that are sampled, and launches their probe.

use super::are_probed;
use super::pairs::probe_pairs;
use crate::kernels::common::prelude::*;

/// The pairs that a pass's chains share among them. So many fit a device at once, so they take no
/// longer than one. Every chain gets at least one.
const SAMPLES: usize = 1024;
/// The fewest factors from one pair to the next.
const LEAST_STRIDE: usize = 3;
/// The largest size at which one unit takes a sample. Above it, a cube of [`PLANE`] units does.
const UNIT_SIZE: usize = 16;

/// Marks the real chains of a pass whose neighbouring factors keep cancelling.
pub fn pairs<R: Runtime>(input: &Input<R>) {
    let &Input { gpu, pass, factors } = input;
    let (span, first) = match factors.diagonals {
        Diagonals::Weights(_, step) => (2, 1 - step),
        _ => (1, 0),
    };
    let (size, pairs) = (factors.size(), (pass.steps / span).saturating_sub(1));
    if !are_probed(factors) || size == 1 || pairs < LEAST_STRIDE {
        return;
    }
    // An odd stride meets a period of any power of two at every phase.
    let stride = (pairs / (SAMPLES / pass.chains).max(1)).max(LEAST_STRIDE) | 1;
    let sample = Pass { run: stride * span, ..pass };
    let (jobs, slices) = (pass.chains * sample.runs(), if size > UNIT_SIZE { PLANE } else { 1 });
    let grid = match slices {
        1 => args::flat(gpu, jobs, factors.items()),
        _ => args::cubes(gpu, [jobs, slices], factors.items()),
    };
    // SAFETY: Units past the last sample leave at once. The others read entries only of their chain's
    // factors, and only at steps that they have compared with the pass's count.
    unsafe {
        launch!(probe_pairs(
            grid,
            args::source(gpu, factors, factors.by_entry()),
            args::runs(sample, None),
            alarm(input, 1, sample.runs()),
            first + stride / 2 * span,
            span,
            slices,
            [pass.scalar, factors.scalar()].map(args::storage),
        ));
    }
}
