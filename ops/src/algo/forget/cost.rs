//! What each route costs, in the multiply-adds of a large matrix product that would take as long.

use crate::algo::common::Context;
use crate::kernels::grouped::GroupedShape;
use crate::spec::{Problem, count};

/// The multiply-adds that take as long as reading one entry of a lane and writing it back.
const ENTRY_COST: u128 = 64;
/// The multiply-adds that take as long as one of a lone row's, which waits for its factor.
const ROW_COST: usize = 12;

/// What a grouped step costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StepCost {
    pub launch: u128,
    /// The launch, and the empty half of each symbol's last tile.
    pub fixed: u128,
    pub lane: u128,
}

impl StepCost {
    pub fn new(context: Context, shape: GroupedShape, symbols: usize) -> Self {
        let Context { problem, limits, tuning } = context;
        let launch = u128::from(tuning.forget.launch_cost) * limits.processors() as u128;
        let lane = problem.size as u128 * (problem.size as u128 + ENTRY_COST);
        Self { launch, fixed: launch + lane * (symbols * shape.height() / 2) as u128, lane }
    }

    /// So many steps of so many lanes.
    pub fn of(&self, steps: usize, lanes: usize) -> u128 {
        steps as u128 * (self.fixed + lanes as u128 * self.lane)
    }
}

/// A plan's other route: so many `rows` take a step for each `word` of factors.
#[derive(Debug, Clone, Copy)]
pub struct OtherRoute {
    pub rows: usize,
    pub word: usize,
}

impl OtherRoute {
    pub fn cost(self, problem: &Problem) -> u128 {
        let Problem { size, chains, steps, .. } = *problem;
        let rows = if self.rows == 1 { ROW_COST } else { self.rows };
        count(&[chains, steps / self.word, rows, size, size])
    }
}
