//! What a route costs, in the multiply-adds of a large matrix product that would take as long. The ratios are an
//! H100's.

use super::{Context, Fold};
use crate::kernels::log::LogShape;
use crate::spec::{Problem, Semiring, SourceKind, count};

/// The multiply-adds that one multiprocessor could do while it reads an entry of a matrix from the cache.
pub const READ_COST: usize = 12;
/// A stack's entries come from the device's memory, which is this many times slower.
pub const STACK_COST: usize = 3;
/// The chains that a multiprocessor needs, for a serial scan to keep it reading.
const RESIDENT_CHAINS: usize = 2;
/// The multiply-adds that it could do while a serial scan waits for one row of a factor.
const LATENCY_COST: usize = 1 << 13;
/// The same for the barriers and the scaling of one step in slices.
const SLICED_STEP_COST: usize = 5 << 15;
/// The same for a spread step to hand its product to the next, within a launch.
const SPREAD_STEP_COST: usize = 1 << 18;
/// The multiply-adds that take as long as one entry of a spread step, where there are chains enough to fill the device.
const SPREAD_READ_COST: usize = 48;
/// The real products that take as long as one in log space.
const LOG_COST: usize = 2;
/// A step of a Markov chain's product takes no less than so many multiply-adds for each entry of its padded rows.
const LEAST_TERMS: usize = 32;

/// A way to take chains through their steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// A matrix product for each `word` of steps.
    Products { word: usize },
    /// Each chain's vector goes through its factors by itself. Unless they are `staged` in shared
    /// memory, it waits for their rows one after another.
    Rows { staged: bool },
    /// Each chain's vector goes through its factors with a whole cube, which shares each step and
    /// keeps its multiprocessor reading.
    Slices,
    /// Each step of each chain's vector is spread over many cubes.
    Spread,
}

impl Route {
    /// That of the vectors that a `fold` carries. Real slices count as rows, which errs toward a guess: that is the quicker
    /// even where they take under the time for which a call will wait.
    pub fn by(fold: Fold) -> Self {
        let staged = matches!(fold, Fold::Unit(_) | Fold::Log(LogShape { staged: true, .. }));
        if fold.is_sliced() && matches!(fold, Fold::Log(_)) {
            Self::Slices
        } else {
            Self::Rows { staged }
        }
    }

    /// The least that a real chain costs in slices, whose cube does not read while it scales.
    pub fn one_cube(Context { problem, limits, .. }: Context) -> u128 {
        let step = count(&[READ_COST, problem.size, problem.size]) + SLICED_STEP_COST as u128;
        step.saturating_mul(count(&[problem.steps, limits.processors()]))
    }

    /// The cost that a guess is weighed against. A guess must promise a margin, and spread steps are quick enough to rule
    /// out one that would still beat them. So they count so many `times`, up to the cost of products.
    pub fn stake(self, context: Context, sizes: [usize; 2], times: u64) -> u128 {
        let [own, products] = [self, Self::Products { word: 1 }].map(|by| by.cost(context, sizes));
        if self == Self::Spread {
            products.clamp(own, own.saturating_mul(times.into()))
        } else {
            own
        }
    }

    /// So many of a problem's `chains`, through so many `steps`.
    pub fn cost(
        self,
        Context { problem, limits, tuning }: Context,
        [chains, steps]: [usize; 2],
    ) -> u128 {
        let Problem { size, semiring, source, .. } = *problem;
        let each = if semiring == Semiring::Real { 1 } else { LOG_COST };
        let is_cached = matches!(source, SourceKind::Table(_) | SourceKind::Markov);
        let stacks = if is_cached { 0 } else { STACK_COST.saturating_mul(chains) };
        match self {
            Self::Products { word } => {
                let [width, terms] = match source {
                    SourceKind::Markov if size < LEAST_TERMS => {
                        [size.next_multiple_of(4), LEAST_TERMS]
                    }
                    _ => [size; 2],
                };
                count(&[chains, steps / word, each, size, width, terms])
            }
            Self::Slices => {
                let chains = chains.max(stacks).max(limits.processors());
                let waiting = count(&[steps / each, SLICED_STEP_COST, limits.processors()]);
                count(&[chains, steps / source.steps_per_factor(), READ_COST, size, size])
                    .max(waiting)
            }
            Self::Spread => {
                let waiting = match limits.cubes_may_wait {
                    true => count(&[SPREAD_STEP_COST, limits.processors()]),
                    false => tuning.forget.launch(limits),
                };
                count(&[chains, steps, SPREAD_READ_COST, size, size]).max(steps as u128 * waiting)
            }
            Self::Rows { staged } => {
                let chains = chains.max(stacks).max(RESIDENT_CHAINS * limits.processors());
                let latency = if staged { 0 } else { each * LATENCY_COST };
                let waiting = count(&[steps, size, latency, limits.processors()]);
                count(&[chains, steps, READ_COST, size, size]).max(waiting)
            }
        }
    }
}
