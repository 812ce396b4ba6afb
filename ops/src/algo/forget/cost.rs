//! What each route costs, in the multiply-adds of a large matrix product that would take as long. The
//! ratios are an H100's.

use crate::algo::common::Context;
use crate::kernels::grouped::GroupedShape;
use crate::spec::{Problem, Semiring, count};

/// The multiply-adds that take as long as reading one entry of a lane and writing it back.
const ENTRY_COST: u128 = 64;
/// The multiply-adds that one multiprocessor could do while it reads an entry of a matrix.
const READ_COST: usize = 12;
/// The chains that a multiprocessor needs, for a serial scan to keep it reading.
const RESIDENT_CHAINS: usize = 2;
/// Those that it could do while a serial scan waits for one row of a factor.
const LATENCY_COST: usize = 1 << 13;
/// The real products that take as long as one in log space.
const LOG_COST: usize = 2;

/// What a grouped step costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StepCost {
    pub launch: u128,
    /// The launch, one cube's reading of its matrix, and the empty half of each symbol's last tile.
    pub fixed: u128,
    pub lane: u128,
}

impl StepCost {
    pub fn new(context: Context, shape: GroupedShape, symbols: usize) -> Self {
        let (Context { limits, tuning, .. }, size) = (context, context.problem.size);
        let launch = u128::from(tuning.forget.launch_cost) * limits.processors() as u128;
        let reading = count(&[READ_COST, size, size, limits.processors()]);
        let lane = size as u128 * (size as u128 + ENTRY_COST);
        let fixed = launch + reading + lane * (symbols * shape.height() / 2) as u128;
        Self { launch, fixed, lane }
    }

    /// So many steps of so many lanes.
    pub fn of(&self, steps: usize, lanes: usize) -> u128 {
        steps as u128 * (self.fixed + lanes as u128 * self.lane)
    }
}

/// The route that a call takes if it does not take this one.
#[derive(Debug, Clone, Copy)]
pub enum OtherRoute {
    /// A matrix product for each `word` of steps.
    Products { word: usize },
    /// Each chain's vector goes through its factors by itself. Unless they are `staged` in shared
    /// memory, it waits for their rows one after another.
    Rows { staged: bool },
}

impl OtherRoute {
    pub fn cost(self, Context { problem, limits, .. }: Context) -> u128 {
        let Problem { size, chains, steps, semiring, .. } = *problem;
        let each = if semiring == Semiring::Real { 1 } else { LOG_COST };
        match self {
            Self::Products { word } => count(&[chains, steps / word, each, size, size, size]),
            Self::Rows { staged } => {
                let chains = chains.max(RESIDENT_CHAINS * limits.processors());
                let latency = if staged { 0 } else { each * LATENCY_COST };
                let waiting = count(&[steps, size, latency, limits.processors()]);
                count(&[chains, steps, READ_COST, size, size]).max(waiting)
            }
        }
    }
}
