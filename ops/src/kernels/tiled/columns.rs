//! The left-hand operand of a cube's product: a block in shared memory, column by column.

use cubecl::prelude::*;

use crate::kernels::common::scaling::{aligned, shifted};
use crate::kernels::common::{Exponent, Factor, Source, near};

/// Each column is `height` rows in vectors of `K`, a tile's vector width. Only CUDA's compiler would join
/// scalar reads into vectors by itself. Units write whole vectors, since WGSL does not promise that
/// a write to one lane leaves the others alone.
#[derive(CubeType)]
pub struct Columns<F: Float, K: Size> {
    pub vector_widths: SharedMemory<Vector<F, K>>,
    #[cube(comptime)]
    count: usize,
    /// The vector widths in a column.
    #[cube(comptime)]
    pub pitch: usize,
}

#[cube]
impl<F: Float, K: Size> Columns<F, K> {
    pub fn new(#[comptime] count: usize, #[comptime] height: usize) -> Columns<F, K> {
        let vector_width = K::value();
        let pitch = comptime!(height / vector_width);
        Columns::<F, K> {
            vector_widths: SharedMemory::new_aligned(count * pitch, 16usize),
            count,
            pitch,
        }
    }

    /// One entry.
    pub fn entry(&self, row: usize, column: usize) -> F {
        let lanes = K::value();
        let vector_width = self.vector_widths[column * comptime!(self.pitch) + row / lanes];
        let mut value = vector_width[0];
        #[unroll]
        for lane in 1..lanes {
            value = select(row % lanes == lane, vector_width[lane], value);
        }
        value
    }

    /// Multiplies each row by its power of two, of those from `shifts[first]` on. All `units` take part.
    pub fn shift(&mut self, shifts: &SharedMemory<i32>, first: usize, #[comptime] units: usize) {
        let (lanes, pitch) = (K::value(), comptime!(self.pitch));
        for at in range_stepped(near(UNIT_POS as usize), comptime!(self.count * pitch), units) {
            let mut vector_width = self.vector_widths[at];
            #[unroll]
            for lane in 0..lanes {
                vector_width[lane] = shifted::<F>(
                    vector_width[lane],
                    shifts[first + at % pitch * lanes + lane],
                    2usize,
                );
            }
            self.vector_widths[at] = vector_width;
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
        let len = comptime!(source.layout.size * pitch);
        for at in range_stepped(near(UNIT_POS as usize), len, units) {
            let exponent = source.exponent(factor, at / pitch);
            let mut vector_width = self.vector_widths[at];
            #[unroll]
            for lane in 0..lanes {
                let mut top = Exponent::empty();
                top[0] = tops[at % pitch * lanes + lane];
                top[1] = tops[(pitch + at % pitch) * lanes + lane];
                vector_width[lane] = aligned::<F>(vector_width[lane], exponent, top, 2usize);
            }
            self.vector_widths[at] = vector_width;
        }
    }
}
