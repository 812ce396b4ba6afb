//! Which rows of which run a unit has.

use super::LogShape;
use crate::kernels::common::prelude::*;

/// A cube takes a few panels, each some rows of one run. A panel's units may all help to read a
/// factor, and the first of them own a tile each: one vec4 of a few rows.
///
/// Every unit of a cube makes the same number of turns, so that all meet the same barriers.
#[derive(CubeType)]
pub struct LogMap {
    pub chain: usize,
    pub run: usize,
    /// The run's steps. A spare panel has none.
    pub start: usize,
    pub end: usize,
    /// The panel's number in its cube, and the unit's in its panel.
    pub panel: usize,
    pub unit: usize,
    /// The tile's row group and vec4 in the panel.
    pub group: usize,
    pub vec4: usize,
    /// The tile's first row in the state.
    pub first_row: usize,
    /// Whether this unit has a tile of a panel that is not spare.
    pub has_tile: bool,
    #[cube(comptime)]
    pub shape: LogShape,
}

#[cube]
impl LogMap {
    pub fn new(runs: &RunLayout, #[comptime] shape: LogShape) -> LogMap {
        let (panels, vec4s) = (comptime!(shape.panels()), comptime!(shape.vec4s()));
        let panel = min(near(UNIT_POS as usize) / shape.panel_units, comptime!(shape.jobs - 1));
        let unit = near(UNIT_POS as usize - panel * shape.panel_units);
        let (wanted, count) = (CUBE_POS * shape.jobs + panel, runs.chains * runs.count * panels);
        let job = min(wanted, count - 1);
        let run = job / panels % runs.count;
        let (start, group) = (run * runs.length, unit / vec4s);
        LogMap {
            chain: job / panels / runs.count,
            run,
            start,
            end: select(wanted < count, min(start + runs.length, runs.steps), start),
            panel,
            unit,
            group,
            vec4: unit % vec4s,
            first_row: (job % panels * shape.groups + group) * shape.tile,
            has_tile: wanted < count && group < shape.groups,
            shape,
        }
    }

    /// Waits for the panel's other units, if it has any.
    pub fn sync(&self) {
        if comptime!(self.shape.panel_units > 1) {
            sync_cube();
        }
    }

    /// Where a vec4 of a panel's row is, in shared memory that has `pitch` vec4s for each panel.
    /// Every fourth row starts one later, which spreads a column over the banks.
    pub fn offset(&self, row: usize, vec4: usize, #[comptime] pitch: usize) -> usize {
        near(self.panel * pitch + row * comptime!(self.shape.vec4s()) + row / 4 + vec4)
    }

    /// Where a vec4 of row `4 × band + k` of the staged factor is.
    pub fn in_stage(&self, band: usize, #[comptime] k: usize, vec4: usize) -> usize {
        let (vec4s, pitch) = (comptime!(self.shape.vec4s()), comptime!(self.shape.stage_pitch()));
        near(self.panel * pitch + band * comptime!(4 * vec4s + 1) + vec4) + comptime!(k * vec4s)
    }

    /// Where vec4 `vec4` of the tile's row `i` is, in shared memory that holds states. A tile lies
    /// within one band of four rows.
    pub fn at(&self, #[comptime] i: usize, vec4: usize) -> usize {
        let shape = comptime!(self.shape);
        self.offset(self.group * shape.tile, vec4, comptime!(shape.state_pitch()))
            + comptime!(i * shape.vec4s())
    }

    /// Whether the state has the tile's row `i`.
    pub fn has_row(&self, #[comptime] i: usize) -> bool {
        self.first_row + i < comptime!(self.shape.rows)
    }

    /// Whether the state has the entry in `lane` of the tile's row `i`.
    pub fn has(&self, #[comptime] i: usize, #[comptime] lane: usize) -> bool {
        self.has_row(i) && self.vec4 * 4 + lane < comptime!(self.shape.size)
    }

    /// Adds a slot of real rows to a tile, as true values.
    pub fn add<F: Float, M: Size>(&self, from: &StateArray<F, M>, slot: usize, sum: &mut Vec4s<F>) {
        #[unroll]
        for i in 0..comptime!(self.shape.tile) {
            if from.content != ZERO && self.has_row(i) {
                let row = from.first_row(self.chain, slot) + self.first_row + i;
                let shift = exponents::narrow(from.exponent(row));
                let value = from.get::<F>(row, self.vec4);
                sum[i] += shifted_vec4::<F>(value, shift, 2usize);
            }
        }
    }

    /// Writes a tile of true values to a slot, if the slots have a buffer.
    pub fn put<F: Float, M: Size>(&self, to: &mut StateArray<F, M>, slot: usize, tile: &Vec4s<F>) {
        #[unroll]
        for i in 0..comptime!(self.shape.tile) {
            if self.has_row(i) {
                to.put_true::<F>((self.chain, slot), self.first_row + i, self.vec4, tile[i]);
            }
        }
    }
}
