//! Chains that forget their start, on all cores and with `d²` work a step.
//!
//! In most chains, any two rows that go through the same few hundred factors come out as multiples
//! of each other. So a run need not wait for the one before: it can start from a guess, a little
//! early. Maleki, Musuvathi and Mytkowicz (PPoPP 2014) call this rank convergence.
//!
//! Nothing is assumed of the chain. The first run starts from the true state, and each [join](joins)
//! is checked entry by entry, so that a faint entry which matters later counts as much as any. A gap
//! that passes is one more rounding error of the plain loop. A [pilot] picks the lead, and spares a
//! chain that never forgets the attempt.

mod guess;
mod joins;
mod lanes;
mod pilot;
mod stretches;
#[cfg(test)]
mod tests;

pub use guess::{End, Guess, allowed_gap};
pub use joins::Joined;
pub use lanes::Lanes;
pub use pilot::Pilot;
pub use stretches::{Stretch, Stretches, states};

use super::fold::STEP_WORK;
use super::walk::Walk;
use crate::cpu::repairs::Repairs;
use crate::types::host::Float;
use pilot::SHORTEST;

/// The fewest multiply-adds in a chain that are worth a pilot, and sharing among cores.
const LEAST_WORK: usize = 1 << 20;
/// A vector's pilot takes at most one step in this many.
const VECTOR_SHARE: usize = 32;
/// A product's pilot takes at most one step in this many, and one part in this many of its work.
const PRODUCT_SHARES: [usize; 2] = [16, 128];
/// A row's multiply-add takes as long as this many of a matrix's, since it waits for memory.
const ROW_COST: usize = 4;
/// This many chains fill the cores by themselves, so that runs pay only if they are grouped.
const LARGE_BATCH: usize = 16;

/// The last state of a vector, unless its chain has nothing to gain. One that never forgets goes on
/// from where the pilot left it.
pub fn vector<S: Guess>(walk: &Walk<S::Entry>) -> Option<(S, Repairs)> {
    let lanes = vector_lanes::<S>(walk)?;
    let Pilot { state, taken, memory } = Pilot::fly(&lanes, walk.initial(), longest_memory(walk));
    let Some(memory) = memory else {
        let mut states = [state];
        lanes.advance(&mut states, std::iter::once(taken..walk.steps));
        let [state] = states;
        let repairs = state.repairs();
        return Some((state, repairs));
    };
    let joined = Joined::new(&lanes, state, taken, memory);
    let state = S::resume(&joined.last(), walk.options);
    let repairs = joined.repairs() | state.repairs();
    Some((state, repairs))
}

/// Whether a chain is long enough for a pilot.
pub fn is_long<T: Float>(walk: &Walk<T>) -> bool {
    work(walk) >= LEAST_WORK && longest_memory(walk) >= SHORTEST
}

/// The lanes for a vector's chain, unless it has nothing to gain.
fn vector_lanes<'a, S: Guess>(walk: &Walk<'a, S::Entry>) -> Option<Lanes<'a, S>> {
    let lanes = is_long(walk).then(|| Lanes::new(walk))?;
    (lanes.symbols().is_some() || walk.options.chains() < LARGE_BATCH).then_some(lanes)
}

/// The longest memory that a pilot looks for.
pub fn longest_memory<T: Float>(walk: &Walk<T>) -> usize {
    let pilot_step = 2 * (ROW_COST * walk.options.size.pow(2) + STEP_WORK);
    match walk.has_start() {
        true => walk.steps / VECTOR_SHARE,
        false => (walk.steps / PRODUCT_SHARES[0]).min(work(walk) / PRODUCT_SHARES[1] / pilot_step),
    }
}

/// What a chain costs the plain loop, in multiply-adds.
fn work<T: Float>(walk: &Walk<T>) -> usize {
    let size = walk.options.size;
    let rows = if walk.has_start() { 1 } else { size };
    walk.steps.saturating_mul((size * size).saturating_mul(rows).saturating_add(STEP_WORK))
}
