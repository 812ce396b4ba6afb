//! Which state and which pairs of steps a unit has.

use cubecl::prelude::*;

use super::HmmShape;
use crate::kernels::common::{Runs, near};

/// A plane group has a unit for each state, and four pairs of each block. The first plane group also leads: it does
/// all that must be done in order, while the others only meet its barriers.
///
/// If the weights come first in a factor, the first pair has no transition and the last no weights.
#[derive(CubeType)]
pub struct Place {
    pub chain: usize,
    pub steps: usize,
    /// The unit's number in its plane group, and the nearest state.
    pub lane: usize,
    pub state: usize,
    /// Whether the two are the same. Spare units fill a plane group's last plane.
    pub exists: bool,
    pub leads: bool,
    /// The plane group's first pair in a block.
    pub row: usize,
    /// The steps that the first pair lacks.
    #[cube(comptime)]
    missing: usize,
    #[cube(comptime)]
    pub shape: HmmShape,
}

#[cube]
impl Place {
    /// `diagonal` is the step of each factor's two that takes its weights.
    pub fn new(runs: &Runs, #[comptime] shape: HmmShape, #[comptime] diagonal: usize) -> Place {
        let (unit, lanes) = (near(UNIT_POS as usize), comptime!(shape.lanes()));
        let (plane_group, lane) = (unit / lanes % shape.plane_groups, unit % lanes);
        Place {
            chain: CUBE_POS,
            steps: runs.steps,
            lane,
            state: min(lane, comptime!(shape.size - 1)),
            exists: lane < shape.size,
            leads: plane_group == 0,
            row: 4 * plane_group,
            missing: comptime!(1 - diagonal),
            shape,
        }
    }

    fn pairs(&self) -> usize {
        self.steps / 2 + comptime!(self.missing)
    }

    pub fn blocks(&self) -> usize {
        let most = comptime!(self.shape.block());
        (self.pairs() - 1) / most + 1
    }

    /// The pairs in a block.
    pub fn count(&self, block: usize) -> usize {
        let most = comptime!(self.shape.block());
        min(self.pairs() - block * most, most)
    }

    /// The step that is one `half` of a block's pair `row`, and whether the chain has it.
    pub fn step(&self, block: usize, row: usize, #[comptime] half: usize) -> (usize, bool) {
        let padded = 2 * (block * comptime!(self.shape.block()) + row) + half;
        let step = padded - comptime!(self.missing);
        (step, step < self.steps)
    }
}
