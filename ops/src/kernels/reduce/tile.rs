//! The sums that one unit of a contraction holds, and the real products that it adds to them.

use super::config::ContractShape;
use crate::kernels::common::prelude::*;

/// A unit's blocks of one matrix of a gradient.
#[derive(CubeType)]
pub struct Tile<F: Float> {
    /// The rows of each block in turn.
    pub sums: Vec4s<F>,
    /// The first row and the vec4 of the first block.
    pub row: usize,
    pub vec4: usize,
    #[cube(comptime)]
    pub shape: ContractShape,
}

#[cube]
impl<F: Float> Tile<F> {
    /// This unit's share of the tile with that `number`.
    pub fn new(number: usize, #[comptime] shape: ContractShape) -> Tile<F> {
        let (columns, across) = (comptime!(shape.columns()), comptime!(shape.across));
        let mut band = number / columns;
        let mut vec4 = number % columns;
        if comptime!(shape.is_tiled()) {
            band = band * 2 * across + UNIT_POS as usize / across;
            vec4 = vec4 * 2 * across + UNIT_POS as usize % across;
        }
        let sums = zeros::<F>(comptime!(shape.blocks() * shape.height));
        Tile::<F> { sums, row: band * shape.height, vec4, shape }
    }

    /// Writes or adds the sums to a `slot` of a `chain` of `out`, and clears them.
    pub fn flush<M: Size>(
        &mut self,
        out: &mut StateArray<F, M>,
        chain: usize,
        slot: usize,
        add: bool,
    ) {
        let (shape, base_row) = (comptime!(self.shape), out.first_row(chain, slot));
        #[unroll]
        for nth in 0..comptime!(shape.blocks() * shape.height) {
            let block = comptime!(nth / shape.height);
            let row = self.row + comptime!(block / 2 * 4 * shape.across + nth % shape.height);
            let vec4 = self.vec4 + comptime!(block % 2 * shape.across);
            if row < shape.size {
                let mut sum = self.sums[nth];
                if add {
                    sum += out.get::<F>(base_row + row, vec4);
                }
                out.write::<F>(base_row + row, vec4, sum);
            }
            self.sums[nth] = Vec4::<F>::new(F::new(0.0));
        }
    }

    /// Adds `leftᵀ·right`, for the states at two `rows`. Returns whether an entry was lost.
    pub fn add<M: Size>(
        &mut self,
        left: &StateArray<F, M>,
        right: &StateArray<F, M>,
        rows: (usize, usize),
    ) -> bool {
        let (left_row, right_row) = rows;
        let (height, vec4s) = (comptime!(self.shape.height), (self.row / 4, self.vec4));
        let mut lost = false;
        for row in 0..comptime!(left.rows) {
            let (column, line, loses) =
                operands::<F, M>(left, right, (left_row + row, right_row + row), vec4s);
            lost = lost || loses;
            #[unroll]
            for i in 0..height {
                let mut entry = column[i];
                #[unroll]
                for lane in height..4 {
                    entry = select(self.row % 4 == lane, column[lane], entry);
                }
                self.sums[i] = fma(Vec4::<F>::new(entry), line, self.sums[i]);
            }
        }
        lost
    }

    /// Adds `leftᵀ·right`, for the states at two `rows`, as a tiled GEMM by a whole cube. Each
    /// operand is scaled once, on its way to shared memory. Returns whether an entry was lost.
    pub fn add_together<M: Size>(
        &mut self,
        left: &StateArray<F, M>,
        right: &StateArray<F, M>,
        rows: (usize, usize),
    ) -> bool {
        let (left_row, right_row) = rows;
        let (across, depth) = (comptime!(self.shape.across), comptime!(self.shape.depth()));
        let (unit, wide, count) = (UNIT_POS as usize, comptime!(2 * across), comptime!(left.rows));
        let (x, y) = (unit % across, unit / across);
        let vec4s = (self.row / 4 - y + unit % wide, self.vec4 - x + unit % wide);
        let mut lefts = SharedMemory::<Vec4<F>>::new(comptime!(depth * wide));
        let mut rights = SharedMemory::<Vec4<F>>::new(comptime!(depth * wide));
        let mut lost = false;
        // Each round fetches some rows while it multiplies those before.
        for round in 0..comptime!(count.div_ceil(depth) + 1) {
            let row = round * depth + unit / wide;
            let mut fetched = zeros::<F>(2usize);
            if row < count {
                let (column, line, loses) =
                    operands::<F, M>(left, right, (left_row + row, right_row + row), vec4s);
                fetched[0] = column;
                fetched[1] = line;
                lost = lost || loses;
            }
            if round > 0 {
                #[unroll]
                for term in 0..depth {
                    #[unroll]
                    for block in 0..4usize {
                        let column = lefts[comptime!(term * wide + block / 2 * across) + y];
                        let line = rights[comptime!(term * wide + block % 2 * across) + x];
                        #[unroll]
                        for i in 0..4usize {
                            let nth = comptime!(block * 4 + i);
                            self.sums[nth] = fma(Vec4::<F>::new(column[i]), line, self.sums[nth]);
                        }
                    }
                }
            }
            // Frees the last rows.
            sync_cube();
            lefts[unit] = fetched[0];
            rights[unit] = fetched[1];
            // Publishes these.
            sync_cube();
        }
        lost
    }

    /// Adds a term to the gradient by mantissas, whose exponents start at `base`. Returns whether an entry was lost.
    pub fn add_scaled<M: Size>(
        &mut self,
        left: &StateArray<F, M>,
        right: &StateArray<F, M>,
        rows: (usize, usize),
        stored: &Array<Exponent>,
        base: usize,
    ) -> bool {
        let (left_row, right_row) = rows;
        let mut lost = false;
        for row in 0..comptime!(left.rows) {
            let both =
                exponents::add(left.exponents[left_row + row], right.exponents[right_row + row]);
            let column = left.get::<F>(left_row + row, self.row / 4);
            let line = right.get::<F>(right_row + row, self.vec4);
            #[unroll]
            for i in 0..4usize {
                let own =
                    exponents::or_zero(stored[base + min(self.row + i, comptime!(left.size - 1))]);
                let exponent = exponents::narrow(exponents::add(both, own));
                let (scale, other) = product_scales::<F>(exponent);
                lost = lost || underflow::loses_product::<F>(column, line, exponent);
                let entry = Vec4::<F>::new(times::<F>(column[i], scale));
                self.sums[i] = fma(entry, times_vec4::<F>(line, other), self.sums[i]);
            }
        }
        lost
    }
}

/// A vec4 of each of two `rows`, scaled so that their products are true values, and whether that loses an entry.
#[cube]
fn operands<F: Float, M: Size>(
    left: &StateArray<F, M>,
    right: &StateArray<F, M>,
    rows: (usize, usize),
    vec4s: (usize, usize),
) -> (Vec4<F>, Vec4<F>, bool) {
    let (left_row, right_row) = rows;
    let (left_vec4, right_vec4) = vec4s;
    let both = exponents::add(left.exponents[left_row], right.exponents[right_row]);
    let exponent = exponents::narrow(both);
    let (scale, other) = product_scales::<F>(exponent);
    let (column, line) =
        (left.get::<F>(left_row, left_vec4), right.get::<F>(right_row, right_vec4));
    let lost = underflow::loses_product::<F>(column, line, exponent);
    (times_vec4::<F>(column, scale), times_vec4::<F>(line, other), lost)
}
