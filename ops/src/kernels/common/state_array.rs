//! Dense states, scaled or plain: what a fold starts from, adds in and writes out.

use super::prelude::*;

/// A kernel's view of [`States`], in the widest vectors that divide a row.
#[derive(CubeLaunch, CubeType)]
pub struct StateArray<O: Float, M: Size> {
    pub values: Array<Vector<O, M>>,
    /// One for each row of `values`, if they are scaled.
    pub exponents: Array<Exponent>,
    pub first: usize,
    pub per_chain: usize,
    pub stride: isize,
    /// What the states hold: [`SCALED`] or one of its siblings.
    pub content: u32,
    #[cube(comptime)]
    pub rows: usize,
    #[cube(comptime)]
    pub size: usize,
}

#[cube]
impl<O: Float, M: Size> StateArray<O, M> {
    /// The number of a slot's first row.
    pub fn first_row(&self, chain: usize, slot: usize) -> usize {
        (self.first + chain * self.per_chain + along(slot, self.stride)) * comptime!(self.rows)
    }

    pub fn exponent(&self, row: usize) -> Exponent {
        let mut exponent = exponents::zero();
        if self.content == SCALED {
            exponent = self.exponents[row];
        }
        exponent
    }

    /// Columns `4 × vec4 ..` of a row, and zero past its end.
    pub fn get<F: Float>(&self, row: usize, vec4: usize) -> Vec4<F> {
        let size = comptime!(self.size);
        let width = M::value();
        let mut value = Vec4::<F>::new(F::new(0.0));
        #[unroll]
        for part in 0..comptime!(size.min(4) / width) {
            let column = vec4 * 4 + part * width;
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

    /// Reads a vec4 of row `row` of the state at `base_row`, which may have no buffer.
    pub fn get_any<F: Float>(&self, base_row: usize, row: usize, vec4: usize) -> Vec4<F> {
        let mut value = Vec4::<F>::new(F::new(0.0));
        if row < comptime!(self.rows) {
            if self.content == SCALED {
                value = self.get::<F>(base_row + row, vec4);
            } else {
                #[unroll]
                for lane in 0..4usize {
                    value[lane] = F::cast_from(self.content == IDENTITY && vec4 * 4 + lane == row);
                }
            }
        }
        value
    }

    /// Records the exponent of a finished row whose largest magnitude is `peak`. Returns the shift
    /// that [`put`](Self::put) must give its entries, which leaves that magnitude in `[0.5, 1)`.
    pub fn normalise_row<F: Float>(&mut self, row: usize, peak: F, exponent: Exponent) -> i32 {
        let excess = excess::<F>(peak);
        if self.content == SCALED {
            let scale = exponents::offset(exponent, excess);
            self.exponents[row] = exponents::pick(peak == F::new(0.0), exponents::empty(), scale);
        }
        select(self.content == SCALED, -excess, exponents::narrow(exponent))
    }

    /// Records the exponent of a row that is written as it stands, and not normalised.
    pub fn set_exponent(&mut self, row: usize, exponent: Exponent) {
        if self.content == SCALED {
            self.exponents[row] = exponent;
        }
    }

    /// The shift that [`put`](Self::put) must give such a row: none, unless the states are plain.
    pub fn output_shift(&self, exponent: Exponent) -> i32 {
        select(self.content == SCALED, 0i32, exponents::narrow(exponent))
    }

    /// Writes columns `4 × vec4 ..` of a row, times `2^shift`.
    pub fn put<F: Float>(&mut self, row: usize, vec4: usize, value: Vec4<F>, shift: i32) {
        self.write::<F>(row, vec4, shifted_vec4::<F>(value, shift, 3usize));
    }

    /// Writes a vec4 of true values to a `row` of a chain's slot, if the slots have a buffer.
    pub fn put_true<F: Float>(
        &mut self,
        chain_slot: (usize, usize),
        row: usize,
        vec4: usize,
        value: Vec4<F>,
    ) {
        let (chain, slot) = chain_slot;
        if self.content != ZERO {
            let at = self.first_row(chain, slot) + row;
            self.write::<F>(at, vec4, value);
            if vec4 == 0 {
                self.set_exponent(at, exponents::zero());
            }
        }
    }

    /// Writes one entry of a row, as it is. The vectors must be of one.
    pub fn write_one<F: Float>(&mut self, row: usize, column: usize, value: F) {
        self.values[row * comptime!(self.size) + column] = Vector::<O, M>::cast_from(value);
    }

    /// One entry of a row. The vectors must be of one.
    pub fn get_one<F: Float>(&self, row: usize, column: usize) -> F {
        F::cast_from(self.values[row * comptime!(self.size) + column])
    }

    /// Writes columns `4 × vec4 ..` of a row, as far as the row goes.
    pub fn write<F: Float>(&mut self, row: usize, vec4: usize, value: Vec4<F>) {
        let size = comptime!(self.size);
        let width = M::value();
        #[unroll]
        for part in 0..comptime!(size.min(4) / width) {
            let column = vec4 * 4 + part * width;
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
