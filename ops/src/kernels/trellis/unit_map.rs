//! Which row of which run a unit has, and how a cube moves its runs' values to and from dense memory.

use super::TrellisShape;
use crate::kernels::common::prelude::*;

/// The most values that a unit waits for at once. The loops over a tile's turns have an opaque end, since a compiler that
/// wrote them out would keep a few registers for each.
const BATCH: usize = 16;

/// Every unit of a cube takes the same number of tiles, so that all meet the same barriers.
#[derive(CubeType)]
pub struct TrellisMap {
    /// The run's number among those of all the chains, and its chain.
    pub job: usize,
    pub chain: usize,
    /// The run's number in its chain, and in its cube.
    pub run: usize,
    pub place: usize,
    pub row: usize,
    /// The run's positions. A spare unit has none.
    pub len: usize,
    /// The tiles that cover the longest run.
    pub tiles: usize,
    /// The chain, the first position and the length of each run of the cube.
    bounds: SharedMemory<Vec4<u32>>,
    #[cube(comptime)]
    pub shape: TrellisShape,
}

#[cube]
impl TrellisMap {
    /// All units take part.
    pub fn new(runs: &RunLayout, #[comptime] shape: TrellisShape) -> TrellisMap {
        let (own, row) = (UNIT_POS as usize / shape.rows, UNIT_POS as usize % shape.rows);
        let (place, count) = (min(own, comptime!(shape.runs - 1)), runs.chains * runs.count);
        let wanted = CUBE_POS * shape.runs + place;
        let job = min(wanted, count - 1);
        let (chain, run) = (job / runs.count, job % runs.count);
        let start = run * runs.length;
        let is_real = wanted < count && own < shape.runs;
        let len = select(is_real, min(runs.length, runs.steps - start), 0usize);
        let mut bounds = SharedMemory::<Vec4<u32>>::new(shape.runs);
        if row == 0 && own < shape.runs {
            let mut three = Vec4::<u32>::new(chain as u32);
            three[1] = start as u32;
            three[2] = len as u32;
            bounds[place] = three;
        }
        // Publishes the bounds.
        sync_cube();
        let tiles = (runs.length + comptime!(shape.depth - 1)) / shape.depth;
        TrellisMap { job, chain, run, place, row, len, tiles, bounds, shape }
    }

    /// The positions of this unit's run that are in a tile.
    pub fn count(&self, tile: usize) -> usize {
        let depth = comptime!(self.shape.depth);
        min(self.len - min(self.len, tile * depth), depth)
    }

    /// Where this unit's `nth` position starts, in a tile that has `width` values for each.
    pub fn at(&self, nth: usize, #[comptime] width: usize) -> usize {
        near(self.place * comptime!(self.shape.pitch(width)) + nth * width)
    }

    /// What this unit moves in a `turn`, of a tile that has `width` values for each position. It takes the same value of
    /// another run in each. A value that no run has is given a position that exists.
    pub fn item(&self, tile: usize, turn: usize, #[comptime] width: usize) -> Item {
        let shape = comptime!(self.shape);
        let (span, lanes) = (comptime!(shape.depth * width), comptime!(shape.lanes(width)));
        let within = near(UNIT_POS as usize) % lanes;
        let place = near(UNIT_POS as usize) / lanes + turn * comptime!(shape.units() / lanes);
        let whole = comptime!(shape.runs.is_multiple_of(shape.units() / lanes));
        let bounds = self.bounds[if whole { place } else { min(place, shape.runs - 1) }];
        let offset = tile * span + within;
        let fits = (whole || place < shape.runs) && (comptime!(span == lanes) || within < span);
        let exists = fits && offset < bounds[2] as usize * width;
        Item {
            chain: bounds[0] as usize,
            offset: bounds[1] as usize * width + select(exists, offset, 0usize),
            place,
            within,
            fits,
            exists,
        }
    }

    /// Copies a tile from `[chains, pitch]` values. All units take part.
    pub fn read<T: Numeric>(
        &self,
        tile: usize,
        to: &mut SharedMemory<T>,
        from: &Array<T>,
        pitch: usize,
        #[comptime] width: usize,
    ) {
        let (turns, span) =
            (comptime!(self.shape.turns(width)), comptime!(self.shape.pitch(width)));
        let batch = comptime!(turns.min(BATCH));
        for first in range_stepped(0usize, turns + opaque_zero() as usize, batch) {
            // No read is behind a branch or a write, so they all wait for memory together.
            let mut values = Array::<T>::new(batch);
            #[unroll]
            for nth in 0..batch {
                let item = self.item(tile, first + nth, width);
                values[nth] = from[item.chain * pitch + item.offset];
            }
            #[unroll]
            for nth in 0..batch {
                let item = self.item(tile, first + nth, width);
                if item.fits {
                    to[item.place * span + item.within] = values[nth];
                }
            }
        }
    }

    /// Copies a tile to `[chains, pitch]` values, past the `first` of each chain. All units take part.
    pub fn write<T: Numeric>(
        &self,
        tile: usize,
        from: &SharedMemory<T>,
        to: &mut Array<T>,
        first: usize,
        pitch: usize,
        #[comptime] width: usize,
    ) {
        let (turns, span) =
            (comptime!(self.shape.turns(width)), comptime!(self.shape.pitch(width)));
        for turn in 0..turns + opaque_zero() as usize {
            let item = self.item(tile, turn, width);
            if item.exists {
                to[first + item.chain * pitch + item.offset] =
                    from[item.place * span + item.within];
            }
        }
    }
}

/// One value of a tile.
#[derive(CubeType)]
pub struct Item {
    pub chain: usize,
    /// Its number among its chain's values.
    pub offset: usize,
    /// Its run's number in the cube, and its own among that run's in the tile.
    pub place: usize,
    pub within: usize,
    /// Whether the tile has room for it, and whether its run has it too.
    pub fits: bool,
    pub exists: bool,
}
