//! Where a unit's steps are, in its chain and in the cube's tiles.

use super::StagedShape;
use crate::kernels::common::prelude::*;

/// A unit's chain, and its part in that chain's tiles.
#[derive(CubeType)]
pub struct Seat {
    /// A spare unit has the last chain, and only waits at the barriers.
    pub chain: usize,
    pub is_spare: bool,
    /// Whether it is a walker's twin.
    pub is_twin: bool,
    pub tiles: usize,
    /// The steps of the identity that come before the chain's own. Where there are twins, they make the tiles the
    /// same as those of the pass that left the checkpoints.
    pub lead: usize,
    /// The movers of the chain, and which of them this is.
    team: usize,
    rank: usize,
    /// The chain's first slot in a tile.
    first: usize,
    #[cube(comptime)]
    pub shape: StagedShape,
}

#[cube]
impl Seat {
    pub fn new(
        runs: &RunLayout,
        team: usize,
        #[comptime] twins: bool,
        #[comptime] shape: StagedShape,
    ) -> Seat {
        let (unit, in_cube, span) = (UNIT_POS as usize, shape.movers / team, team * shape.depth);
        let is_twin = twins && unit >= shape.movers + in_cube;
        let walker = unit - shape.movers - select(is_twin, in_cube, 0usize);
        let nth = select(unit < shape.movers, unit / team, walker);
        let (chain, tiles) = (CUBE_POS * in_cube + nth, (runs.steps - 1) / span + 1);
        Seat {
            chain: min(chain, runs.chains - 1),
            is_spare: nth >= in_cube || chain >= runs.chains,
            is_twin,
            tiles,
            lead: (tiles * span - runs.steps) * comptime!(usize::from(twins)),
            team,
            rank: unit % team,
            first: nth * (span + 1),
            shape,
        }
    }

    /// The steps of a chain in one tile.
    pub fn span(&self) -> usize {
        self.team * comptime!(self.shape.depth)
    }

    /// The step at a `place` in a `tile`. One of the lead wraps round, so it too is past the chain's last.
    pub fn step(&self, tile: usize, place: usize) -> usize {
        tile * self.span() - self.lead + place
    }

    /// The chain's first slot in a `tile`.
    pub fn slot(&self, tile: usize) -> usize {
        near(tile % 2 * comptime!(self.shape.slots()) + self.first)
    }

    /// The twin's first slot in a `tile`.
    pub fn twin_slot(&self, tile: usize) -> usize {
        comptime!(2 * self.shape.slots()) + self.slot(tile)
    }

    /// The twin's slot for the step at a `place` in a `tile`.
    pub fn mirror(&self, tile: usize, place: usize) -> usize {
        near(self.twin_slot(tile) + self.span() - 1 - place)
    }

    /// The `nth` of the items that this mover takes, when its team takes them in turn.
    pub fn turn(&self, nth: usize) -> usize {
        near(nth * self.team + self.rank)
    }
}
