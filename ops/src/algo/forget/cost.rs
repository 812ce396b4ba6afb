//! What a grouped step costs, in the units of any other [route](crate::algo::common::Route).

use crate::algo::common::{Context, READ_COST};
use crate::kernels::grouped::GroupedShape;
use crate::spec::count;

/// The multiply-adds that take as long as reading one entry of a lane and writing it back.
const ENTRY_COST: u128 = 64;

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
        let launch = tuning.forget.launch(limits);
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
