//! The left-hand operand of a cube's product: some rows in shared memory, stored column by column.

use super::checks::note_faint;
use crate::kernels::common::prelude::*;

/// Each column is `height` rows in vectors of `K`, a tile's vector width. Only CUDA's compiler
/// would join scalar reads into vectors by itself. Units write whole vectors, since WGSL does not
/// promise that a write to one lane leaves the others alone.
#[derive(CubeType)]
pub struct Columns<F: Float, K: Size> {
    pub vectors: SharedMemory<Vector<F, K>>,
    #[cube(comptime)]
    count: usize,
    /// The vectors in a column.
    #[cube(comptime)]
    pub pitch: usize,
}

#[cube]
impl<F: Float, K: Size> Columns<F, K> {
    pub fn new(#[comptime] count: usize, #[comptime] height: usize) -> Columns<F, K> {
        let lanes = K::value();
        let pitch = comptime!(height / lanes);
        Columns::<F, K> { vectors: SharedMemory::new_aligned(count * pitch, 16usize), count, pitch }
    }

    /// One entry.
    pub fn entry(&self, row: usize, column: usize) -> F {
        let lanes = K::value();
        stored::lane_at::<F, K>(self.vectors[column * comptime!(self.pitch) + row / lanes], row)
    }

    /// Multiplies each row by its power of two, of those from `shifts[first]` on. All `units` take
    /// part.
    pub fn shift(&mut self, shifts: &SharedMemory<i32>, first: usize, #[comptime] units: usize) {
        let (lanes, pitch) = (K::value(), comptime!(self.pitch));
        for at in range_stepped(near(UNIT_POS as usize), comptime!(self.count * pitch), units) {
            let mut vector = self.vectors[at];
            #[unroll]
            for lane in 0..lanes {
                let (entry, shift) = (vector[lane], shifts[first + at % pitch * lanes + lane]);
                vector[lane] = shifted::<F>(entry, shift, 2usize);
            }
            self.vectors[at] = vector;
        }
    }

    /// Moves `factor`'s row exponents into the columns, as [`aligned()`] does. `shifts` has the
    /// high word of each row's largest exponent, and then each low word. All `units` take part.
    pub fn align<S: Float, N: Size>(
        &mut self,
        source: &Source<S, N>,
        factor: &Factor,
        shifts: &mut SharedMemory<i32>,
        #[comptime] units: usize,
    ) {
        let (lanes, pitch) = (K::value(), comptime!(self.pitch));
        let len = comptime!(source.layout.size * pitch);
        for at in range_stepped(near(UNIT_POS as usize), len, units) {
            let exponent = source.exponent(factor, at / pitch);
            let mut vector = self.vectors[at];
            #[unroll]
            for lane in 0..lanes {
                let mut max_exp = Exponent::empty();
                max_exp[0] = shifts[at % pitch * lanes + lane];
                max_exp[1] = shifts[(pitch + at % pitch) * lanes + lane];
                let moved = aligned::<F>(vector[lane], exponent, max_exp, 2usize);
                if underflow::is_sunk::<F>(vector[lane], moved, exponent) {
                    note_faint(shifts, at % pitch * lanes + lane, comptime!(pitch * lanes));
                }
                vector[lane] = moved;
            }
            self.vectors[at] = vector;
        }
    }
}
