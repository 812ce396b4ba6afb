//! Dense blocks of rows, scaled or plain: what a fold starts from, adds in and writes out.

use cubecl::prelude::*;

use super::scaling::{excess, shifted, shifted_quad};
use super::wide::{self, Wide};
use super::{Quad, along};

/// Rows with an exponent each.
pub const SCALED: u32 = 0;
/// True values. They are only written.
pub const PLAIN: u32 = 1;
/// No buffer: every row reads as zero.
pub const ZERO: u32 = 2;
/// No buffer: every block reads as the identity.
pub const IDENTITY: u32 = 3;
/// Rows of logarithms, each less an offset that is not kept.
pub const RELATIVE: u32 = 4;

/// Blocks of `rows × size` values, in the widest vectors that divide a row. Slot `s` of the launch's
/// chain `c` is block `first + c × per_chain + s × stride`.
#[derive(CubeLaunch, CubeType)]
pub struct Slots<O: Float, M: Size> {
    pub values: Array<Vector<O, M>>,
    /// One for each row of `values`, if they are scaled.
    pub exponents: Array<Wide>,
    pub first: usize,
    pub per_chain: usize,
    pub stride: isize,
    /// One of the constants above.
    pub content: u32,
    #[cube(comptime)]
    pub rows: usize,
    #[cube(comptime)]
    pub size: usize,
}

#[cube]
impl<O: Float, M: Size> Slots<O, M> {
    /// The number of a slot's first row.
    pub fn first_row(&self, chain: usize, slot: usize) -> usize {
        (self.first + chain * self.per_chain + along(slot, self.stride)) * comptime!(self.rows)
    }

    pub fn exponent(&self, row: usize) -> Wide {
        let mut exponent = wide::zero();
        if self.content == SCALED {
            exponent = self.exponents[row];
        }
        exponent
    }

    /// Columns `4 × quad ..` of a row, and zero past its end.
    pub fn get<F: Float>(&self, row: usize, quad: usize) -> Quad<F> {
        let size = comptime!(self.size);
        let width = M::value();
        let mut value = Quad::<F>::new(F::new(0.0));
        #[unroll]
        for part in 0..comptime!(size.min(4) / width) {
            let column = quad * 4 + part * width;
            if column < size {
                let vector = self.values[row * comptime!(size / width) + column / width];
                #[unroll]
                for lane in 0..width {
                    value[part * width + lane] = F::cast_from(vector[lane]);
                }
            }
        }
        value
    }

    /// Like [`get`](Self::get), for row `row` of the block that starts at `top_row`, of any content.
    pub fn get_any<F: Float>(&self, top_row: usize, row: usize, quad: usize) -> Quad<F> {
        let mut value = Quad::<F>::new(F::new(0.0));
        if row < comptime!(self.rows) {
            if self.content == SCALED {
                value = self.get::<F>(top_row + row, quad);
            } else {
                #[unroll]
                for lane in 0..4usize {
                    value[lane] = F::cast_from(self.content == IDENTITY && quad * 4 + lane == row);
                }
            }
        }
        value
    }

    /// Records the exponent of a finished row whose largest magnitude is `peak`. Returns the shift
    /// that [`put`](Self::put) must give its entries, which leaves that magnitude in `[0.5, 1)`.
    pub fn close<F: Float>(&mut self, row: usize, peak: F, exponent: Wide) -> i32 {
        let excess = excess::<F>(peak);
        if self.content == SCALED {
            let scale = wide::offset(exponent, excess);
            self.exponents[row] = wide::pick(peak == F::new(0.0), wide::empty(), scale);
        }
        select(self.content == SCALED, -excess, wide::narrow(exponent))
    }

    /// Like [`close`](Self::close), but a scaled row stays at rest, and needs no peak.
    pub fn note(&mut self, row: usize, exponent: Wide) {
        if self.content == SCALED {
            self.exponents[row] = exponent;
        }
    }

    /// The shift that [`put`](Self::put) must give a row that was only [`note`](Self::note)d.
    pub fn noted_shift(&self, exponent: Wide) -> i32 {
        select(self.content == SCALED, 0i32, wide::narrow(exponent))
    }

    /// Writes columns `4 × quad ..` of a row, times `2^shift`.
    pub fn put<F: Float>(&mut self, row: usize, quad: usize, value: Quad<F>, shift: i32) {
        self.write::<F>(row, quad, shifted_quad::<F>(value, shift, 3usize));
    }

    /// Writes one entry of a row, times `2^shift`. The vectors must be of one.
    pub fn put_one<F: Float>(&mut self, row: usize, column: usize, value: F, shift: i32) {
        self.write_one::<F>(row, column, shifted::<F>(value, shift, 3usize));
    }

    /// Likewise, as it is.
    pub fn write_one<F: Float>(&mut self, row: usize, column: usize, value: F) {
        self.values[row * comptime!(self.size) + column] = Vector::<O, M>::cast_from(value);
    }

    /// One entry of a row. The vectors must be of one.
    pub fn get_one<F: Float>(&self, row: usize, column: usize) -> F {
        F::cast_from(self.values[row * comptime!(self.size) + column])
    }

    /// Writes columns `4 × quad ..` of a row, as far as the row goes.
    pub fn write<F: Float>(&mut self, row: usize, quad: usize, value: Quad<F>) {
        let size = comptime!(self.size);
        let width = M::value();
        #[unroll]
        for part in 0..comptime!(size.min(4) / width) {
            let column = quad * 4 + part * width;
            let mut vector = Vector::<O, M>::cast_from(value[part * width]);
            #[unroll]
            for lane in 1..width {
                vector[lane] = O::cast_from(value[part * width + lane]);
            }
            if column < size {
                self.values[row * comptime!(size / width) + column / width] = vector;
            }
        }
    }
}
