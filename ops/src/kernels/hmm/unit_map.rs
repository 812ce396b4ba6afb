//! Which state and which pairs of steps a unit has.

use super::HmmShape;
use crate::kernels::common::prelude::*;

/// A cube is made of plane groups, each with a unit for every state. Each plane group prepares four
/// pairs of every round. The first is also the leader: it does all that must be done in order,
/// while the others only meet its barriers.
///
/// If the weights come first in a factor, the first pair has no transition and the last no weights.
#[derive(CubeType)]
pub struct HmmMap {
    pub chain: usize,
    pub steps: usize,
    /// The unit's number in its plane group, and the state that it reads: its own, or the last.
    pub unit: usize,
    pub state: usize,
    /// Whether the unit has a state of its own. Spare units fill a plane group's last plane.
    pub exists: bool,
    pub is_leader: bool,
    /// The plane group's first pair in a round.
    pub row: usize,
    /// The steps that the first pair lacks.
    #[cube(comptime)]
    missing: usize,
    #[cube(comptime)]
    pub shape: HmmShape,
}

#[cube]
impl HmmMap {
    /// The weights are the `nth` step of each factor.
    pub fn new(runs: &RunLayout, #[comptime] shape: HmmShape, #[comptime] nth: usize) -> HmmMap {
        let (pos, width) = (near(UNIT_POS as usize), comptime!(shape.group_units()));
        let (plane_group, unit) = (pos / width % shape.plane_groups, pos % width);
        HmmMap {
            chain: CUBE_POS,
            steps: runs.steps,
            unit,
            state: min(unit, comptime!(shape.size - 1)),
            exists: unit < shape.size,
            is_leader: plane_group == 0,
            row: 4 * plane_group,
            missing: comptime!(1 - nth),
            shape,
        }
    }

    fn pairs(&self) -> usize {
        self.steps / 2 + comptime!(self.missing)
    }

    pub fn rounds(&self) -> usize {
        let most = comptime!(self.shape.round_pairs());
        (self.pairs() - 1) / most + 1
    }

    /// The pairs in a round.
    pub fn count(&self, round: usize) -> usize {
        let most = comptime!(self.shape.round_pairs());
        min(self.pairs() - round * most, most)
    }

    /// The step that is one `half` of a round's pair `row`, and whether the chain has it.
    pub fn step(&self, round: usize, row: usize, #[comptime] half: usize) -> (usize, bool) {
        let padded = 2 * (round * comptime!(self.shape.round_pairs()) + row) + half;
        let step = padded - comptime!(self.missing);
        (step, step < self.steps)
    }
}
