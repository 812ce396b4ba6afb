//! The left-hand operand of a cube's product: a block in shared memory, column by column.

use cubecl::prelude::*;

use super::near;
use super::scaling::{aligned, shifted};
use super::source::{Factor, Source};
use super::wide::Wide;

/// Each column is `height` rows in vectors of `K`, a tile's bundle. Only CUDA's compiler would join
/// scalar reads into vectors by itself. Units write whole vectors, since WGSL does not promise that
/// a write to one lane leaves the others alone.
#[derive(CubeType)]
pub struct Columns<F: Float, K: Size> {
    pub bundles: SharedMemory<Vector<F, K>>,
    #[cube(comptime)]
    count: usize,
    /// The bundles in a column.
    #[cube(comptime)]
    pub pitch: usize,
}

#[cube]
impl<F: Float, K: Size> Columns<F, K> {
    pub fn new(#[comptime] count: usize, #[comptime] height: usize) -> Columns<F, K> {
        let bundle = K::value();
        let pitch = comptime!(height / bundle);
        Columns::<F, K> { bundles: SharedMemory::new_aligned(count * pitch, 16usize), count, pitch }
    }

    /// One entry.
    pub fn entry(&self, row: usize, column: usize) -> F {
        let lanes = K::value();
        let bundle = self.bundles[column * comptime!(self.pitch) + row / lanes];
        let mut value = bundle[0];
        #[unroll]
        for lane in 1..lanes {
            value = select(row % lanes == lane, bundle[lane], value);
        }
        value
    }

    /// Multiplies each row by its power of two, of those from `shifts[first]` on. All `units` take part.
    pub fn shift(&mut self, shifts: &SharedMemory<i32>, first: usize, #[comptime] units: usize) {
        let (lanes, pitch) = (K::value(), comptime!(self.pitch));
        for at in range_stepped(near(UNIT_POS as usize), comptime!(self.count * pitch), units) {
            let mut bundle = self.bundles[at];
            #[unroll]
            for lane in 0..lanes {
                bundle[lane] =
                    shifted::<F>(bundle[lane], shifts[first + at % pitch * lanes + lane], 2usize);
            }
            self.bundles[at] = bundle;
        }
    }

    /// Makes each entry [`aligned`] to the exponent of its column's row of `factor`, and to its own
    /// row's top, whose two halves are the first two blocks of `tops`. All `units` take part.
    pub fn align<S: Float, N: Size>(
        &mut self,
        source: &Source<S, N>,
        factor: &Factor,
        tops: &SharedMemory<i32>,
        #[comptime] units: usize,
    ) {
        let (lanes, pitch) = (K::value(), comptime!(self.pitch));
        let len = comptime!(source.form.size * pitch);
        for at in range_stepped(near(UNIT_POS as usize), len, units) {
            let exponent = source.exponent(factor, at / pitch);
            let mut bundle = self.bundles[at];
            #[unroll]
            for lane in 0..lanes {
                let mut top = Wide::empty();
                top[0] = tops[at % pitch * lanes + lane];
                top[1] = tops[(pitch + at % pitch) * lanes + lane];
                bundle[lane] = aligned::<F>(bundle[lane], exponent, top, 2usize);
            }
            self.bundles[at] = bundle;
        }
    }
}
