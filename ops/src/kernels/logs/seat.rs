//! Which rows of which run a unit has.

use cubecl::prelude::*;

use super::numbers::{never, trimmed};
use crate::kernels::slots::{SCALED, Slots, ZERO};
use crate::kernels::walk::Runs;
use crate::kernels::{Quad, near, scaling, wide};
use crate::plan::LogShape;

/// A cube takes a few strips, each some rows of one run. A strip's units may all help to read a
/// factor, and the first of them own a tile each: one quad of a few rows.
///
/// Every unit of a cube makes the same number of turns, so that all meet the same barriers.
#[derive(CubeType)]
pub struct Seat {
    pub chain: usize,
    pub run: usize,
    /// The run's steps. A spare strip has none.
    pub start: usize,
    pub end: usize,
    /// The strip's number in its cube, and the unit's in its strip.
    pub strip: usize,
    pub lane: usize,
    /// The tile's place in the strip.
    pub group: usize,
    pub quad: usize,
    /// The tile's first row in the state.
    pub first_row: usize,
    pub owner: bool,
    #[cube(comptime)]
    pub shape: LogShape,
}

#[cube]
impl Seat {
    pub fn new(runs: &Runs, #[comptime] shape: LogShape) -> Seat {
        let (strips, quads) = (comptime!(shape.strips()), comptime!(shape.quads()));
        let strip = min(near(UNIT_POS as usize) / shape.lanes, comptime!(shape.jobs - 1));
        let lane = near(UNIT_POS as usize - strip * shape.lanes);
        let (wanted, count) = (CUBE_POS * shape.jobs + strip, runs.chains * runs.count * strips);
        let job = min(wanted, count - 1);
        let run = job / strips % runs.count;
        let (start, group) = (run * runs.length, lane / quads);
        Seat {
            chain: job / strips / runs.count,
            run,
            start,
            end: select(wanted < count, min(start + runs.length, runs.steps), start),
            strip,
            lane,
            group,
            quad: lane % quads,
            first_row: (job % strips * shape.groups + group) * shape.tile,
            owner: wanted < count && group < shape.groups,
            shape,
        }
    }

    /// Waits for the strip's other units, if it has any.
    pub fn sync(&self) {
        if comptime!(self.shape.lanes > 1) {
            sync_cube();
        }
    }

    /// Where a quad of a strip's row is, in shared memory that has `pitch` quads for each strip.
    /// Every fourth row starts one later, which spreads a column over the banks.
    pub fn place(&self, row: usize, quad: usize, #[comptime] pitch: usize) -> usize {
        near(self.strip * pitch + row * comptime!(self.shape.quads()) + row / 4 + quad)
    }

    /// The same, for row `4 × band + k`.
    pub fn in_band(
        &self,
        band: usize,
        #[comptime] k: usize,
        quad: usize,
        #[comptime] pitch: usize,
    ) -> usize {
        let quads = comptime!(self.shape.quads());
        near(self.strip * pitch + band * comptime!(4 * quads + 1) + quad) + comptime!(k * quads)
    }

    /// Where quad `quad` of the tile's row `i` is, in shared memory that holds states. A tile lies
    /// within one band.
    pub fn at(&self, #[comptime] i: usize, quad: usize) -> usize {
        let shape = comptime!(self.shape);
        self.place(self.group * shape.tile, quad, comptime!(shape.state_pitch()))
            + comptime!(i * shape.quads())
    }

    /// Whether the state has the tile's row `i`.
    pub fn has_row(&self, #[comptime] i: usize) -> bool {
        self.first_row + i < comptime!(self.shape.rows)
    }

    /// Whether it has that row's entry in `lane`.
    pub fn has(&self, #[comptime] i: usize, #[comptime] lane: usize) -> bool {
        self.has_row(i) && self.quad * 4 + lane < comptime!(self.shape.size)
    }

    /// The tile's row `i` of a slot of logarithms, less its offset.
    pub fn logs<F: Float, M: Size>(
        &self,
        slots: &Slots<F, M>,
        slot: usize,
        #[comptime] i: usize,
    ) -> Quad<F> {
        let (row, size) = (self.first_row + i, comptime!(self.shape.size));
        let mut value = Quad::<F>::new(F::new(0.0));
        if slots.content == SCALED {
            value = slots.get_any::<F>(slots.first_row(self.chain, slot), row, self.quad);
        } else {
            #[unroll]
            for lane in 0..4usize {
                let diagonal = self.quad * 4 + lane == row;
                value[lane] = select(diagonal, F::new(0.0), never::<F>());
            }
        }
        trimmed::<F>(value, self.quad, self.has_row(i), size)
    }

    /// Adds a slot of real rows to a tile, as true values.
    pub fn add<F: Float, M: Size>(
        &self,
        slots: &Slots<F, M>,
        slot: usize,
        tile: &mut Array<Quad<F>>,
    ) {
        #[unroll]
        for i in 0..comptime!(self.shape.tile) {
            if slots.content != ZERO && self.has_row(i) {
                let row = slots.first_row(self.chain, slot) + self.first_row + i;
                let shift = wide::narrow(slots.exponent(row));
                let value = slots.get::<F>(row, self.quad);
                tile[i] += scaling::shifted_quad::<F>(value, shift, 2usize);
            }
        }
    }

    /// Writes a tile of true values to a slot, if the slots have a buffer.
    pub fn put<F: Float, M: Size>(
        &self,
        slots: &mut Slots<F, M>,
        slot: usize,
        tile: &Array<Quad<F>>,
    ) {
        #[unroll]
        for i in 0..comptime!(self.shape.tile) {
            if slots.content != ZERO && self.has_row(i) {
                let row = slots.first_row(self.chain, slot) + self.first_row + i;
                slots.write::<F>(row, self.quad, tile[i]);
                if self.quad == 0 {
                    slots.note(row, wide::zero());
                }
            }
        }
    }
}

/// A tile of zeros.
#[cube]
pub fn zeros<F: Float>(#[comptime] rows: usize) -> Array<Quad<F>> {
    let mut tile = Array::<Quad<F>>::new(rows);
    #[unroll]
    for i in 0..rows {
        tile[i] = Quad::<F>::new(F::new(0.0));
    }
    tile
}
