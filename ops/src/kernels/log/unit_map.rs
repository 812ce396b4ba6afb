//! Which rows of which run a unit has.

use cubecl::prelude::*;

use super::LogShape;
use super::numbers::{never, trimmed};
use crate::device::{SCALED, ZERO};
use crate::kernels::common::{Runs, StateArray, Vec4, exponents, near, scaling};

/// A cube takes a few panels, each some rows of one run. A panel's units may all help to read a
/// factor, and the first of them own a tile each: one vec4 of a few rows.
///
/// Every unit of a cube makes the same number of turns, so that all meet the same barriers.
#[derive(CubeType)]
pub struct Seat {
    pub chain: usize,
    pub run: usize,
    /// The run's steps. A spare panel has none.
    pub start: usize,
    pub end: usize,
    /// The panel's number in its cube, and the unit's in its panel.
    pub panel: usize,
    pub lane: usize,
    /// The tile's place in the panel.
    pub group: usize,
    pub vec4: usize,
    /// The tile's first row in the state.
    pub first_row: usize,
    pub owner: bool,
    #[cube(comptime)]
    pub shape: LogShape,
}

#[cube]
impl Seat {
    pub fn new(runs: &Runs, #[comptime] shape: LogShape) -> Seat {
        let (panels, vec4s) = (comptime!(shape.panels()), comptime!(shape.vec4s()));
        let panel = min(near(UNIT_POS as usize) / shape.lanes, comptime!(shape.jobs - 1));
        let lane = near(UNIT_POS as usize - panel * shape.lanes);
        let (wanted, count) = (CUBE_POS * shape.jobs + panel, runs.chains * runs.count * panels);
        let job = min(wanted, count - 1);
        let run = job / panels % runs.count;
        let (start, group) = (run * runs.length, lane / vec4s);
        Seat {
            chain: job / panels / runs.count,
            run,
            start,
            end: select(wanted < count, min(start + runs.length, runs.steps), start),
            panel,
            lane,
            group,
            vec4: lane % vec4s,
            first_row: (job % panels * shape.groups + group) * shape.tile,
            owner: wanted < count && group < shape.groups,
            shape,
        }
    }

    /// Waits for the panel's other units, if it has any.
    pub fn sync(&self) {
        if comptime!(self.shape.lanes > 1) {
            sync_cube();
        }
    }

    /// Where a vec4 of a panel's row is, in shared memory that has `pitch` vec4s for each panel.
    /// Every fourth row starts one later, which spreads a column over the banks.
    pub fn place(&self, row: usize, vec4: usize, #[comptime] pitch: usize) -> usize {
        near(self.panel * pitch + row * comptime!(self.shape.vec4s()) + row / 4 + vec4)
    }

    /// The same, for row `4 × band + k`.
    pub fn in_band(
        &self,
        band: usize,
        #[comptime] k: usize,
        vec4: usize,
        #[comptime] pitch: usize,
    ) -> usize {
        let vec4s = comptime!(self.shape.vec4s());
        near(self.panel * pitch + band * comptime!(4 * vec4s + 1) + vec4) + comptime!(k * vec4s)
    }

    /// Where vec4 `vec4` of the tile's row `i` is, in shared memory that holds states. A tile lies
    /// within one band.
    pub fn at(&self, #[comptime] i: usize, vec4: usize) -> usize {
        let shape = comptime!(self.shape);
        self.place(self.group * shape.tile, vec4, comptime!(shape.state_pitch()))
            + comptime!(i * shape.vec4s())
    }

    /// Whether the state has the tile's row `i`.
    pub fn has_row(&self, #[comptime] i: usize) -> bool {
        self.first_row + i < comptime!(self.shape.rows)
    }

    /// Whether it has that row's entry in `lane`.
    pub fn has(&self, #[comptime] i: usize, #[comptime] lane: usize) -> bool {
        self.has_row(i) && self.vec4 * 4 + lane < comptime!(self.shape.size)
    }

    /// The tile's row `i` of a slot of logarithms, less its offset.
    pub fn logs<F: Float, M: Size>(
        &self,
        slots: &StateArray<F, M>,
        slot: usize,
        #[comptime] i: usize,
    ) -> Vec4<F> {
        let (row, size) = (self.first_row + i, comptime!(self.shape.size));
        let mut value = Vec4::<F>::new(F::new(0.0));
        if slots.content == SCALED {
            value = slots.get_any::<F>(slots.first_row(self.chain, slot), row, self.vec4);
        } else {
            #[unroll]
            for lane in 0..4usize {
                let diagonal = self.vec4 * 4 + lane == row;
                value[lane] = select(diagonal, F::new(0.0), never::<F>());
            }
        }
        trimmed::<F>(value, self.vec4, self.has_row(i), size)
    }

    /// Adds a slot of real rows to a tile, as true values.
    pub fn add<F: Float, M: Size>(
        &self,
        slots: &StateArray<F, M>,
        slot: usize,
        tile: &mut Array<Vec4<F>>,
    ) {
        #[unroll]
        for i in 0..comptime!(self.shape.tile) {
            if slots.content != ZERO && self.has_row(i) {
                let row = slots.first_row(self.chain, slot) + self.first_row + i;
                let shift = exponents::narrow(slots.exponent(row));
                let value = slots.get::<F>(row, self.vec4);
                tile[i] += scaling::shifted_vec4::<F>(value, shift, 2usize);
            }
        }
    }

    /// Writes a tile of true values to a slot, if the slots have a buffer.
    pub fn put<F: Float, M: Size>(
        &self,
        slots: &mut StateArray<F, M>,
        slot: usize,
        tile: &Array<Vec4<F>>,
    ) {
        #[unroll]
        for i in 0..comptime!(self.shape.tile) {
            if slots.content != ZERO && self.has_row(i) {
                let row = slots.first_row(self.chain, slot) + self.first_row + i;
                slots.write::<F>(row, self.vec4, tile[i]);
                if self.vec4 == 0 {
                    slots.note(row, exponents::zero());
                }
            }
        }
    }
}

/// A tile of zeros.
#[cube]
pub fn zeros<F: Float>(#[comptime] rows: usize) -> Array<Vec4<F>> {
    let mut tile = Array::<Vec4<F>>::new(rows);
    #[unroll]
    for i in 0..rows {
        tile[i] = Vec4::<F>::new(F::new(0.0));
    }
    tile
}
