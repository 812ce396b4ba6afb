//! Follows a row for as long as it stays [rational](crate::kernels::common::rational).

use super::rows::Twins;
use crate::kernels::common::prelude::*;
use crate::kernels::common::rational::{PARTS, whole};

/// The parts by which an entry may be off when a row is taken up. It may have come through a window.
const FIRST_SLACK: f32 = 1.0 / 1024.0;
/// What a step's sum may be off by, as a share of its terms' magnitudes: eight roundings of f32.
const SLACK: f32 = 1.0 / (1 << 21) as f32;
/// A row is let go after so many steps in which nothing cancels.
const QUIET_STEPS: usize = 8;

/// Whether the row is rational, and stays so through `count` of a chain's steps from `start` on, while its terms
/// cancel by more than a share `least`. Most rows fail before the first step or after it.
#[cube]
pub fn stays_rational<F: Float, S: Float>(
    twins: &mut Twins<F>,
    source: &Source<S, Const<1>>,
    runs: &RunLayout,
    chain_start_count: (usize, usize, usize),
    least: F,
) -> bool {
    let (chain, start, count) = chain_start_count;
    let origin = source.origin(chain);
    let mut holds = count > QUIET_STEPS && start + count <= runs.steps;
    let mut taken = 0usize;
    let mut quiet = 0usize;
    // The units of a sample all read the whole row, so they leave together.
    while holds && taken < count {
        let (peak, _) = twins.peaks();
        let scale = F::new(PARTS) / peak;
        holds = alive::<F>(peak) && alive::<F>(scale);
        quiet += 1;
        for k in 0..comptime!(source.layout.size) {
            let (entry, terms) = twins.entry(k);
            let slack = select(taken == 0, F::new(FIRST_SLACK), terms * scale * F::new(SLACK));
            holds = holds && F::abs(entry * scale - whole::<F>(entry * scale)) <= slack;
            quiet = select(taken > 0 && terms - F::abs(entry) > terms * least, 0usize, quiet);
        }
        holds = holds && quiet <= QUIET_STEPS;
        if holds {
            twins.step_in_parts::<S>(
                source,
                &source.locate(runs, chain, origin, start + taken),
                peak,
            );
        }
        taken += 1;
    }
    holds
}
