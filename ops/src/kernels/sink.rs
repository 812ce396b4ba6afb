//! Where a fold's rows go: dense matrices, scaled or plain.

use cubecl::prelude::*;

use super::Quad;
use super::scaling::{magnitude, power, shifted};
use super::wide::{self, Wide};

/// Dense `[chains, slots, size, size]` values, in vectors of 4 if the size allows.
#[derive(CubeLaunch, CubeType)]
pub struct Sink<O: Float, M: Size> {
    pub values: Array<Vector<O, M>>,
    /// One for each row of `values`, unless `plain`.
    pub exponents: Array<Wide>,
    /// The matrix that takes run 0 of the launch's chain 0.
    pub first: usize,
    /// The matrices from one chain to the next.
    pub slots: usize,
    /// Nonzero to write true values. Otherwise a row's largest magnitude is in `[0.5, 1)`.
    pub plain: u32,
    #[cube(comptime)]
    pub size: usize,
}

#[cube]
impl<O: Float, M: Size> Sink<O, M> {
    /// The number of a run's first row.
    pub fn first_row(&self, chain: usize, run: usize) -> usize {
        (self.first + chain * self.slots + run) * comptime!(self.size)
    }

    /// Records the exponent of a finished row whose largest magnitude is `peak`. Returns the shift
    /// that [`put`](Self::put) must give its entries.
    pub fn close<F: Float>(&mut self, row: usize, peak: F, exponent: Wide) -> i32 {
        // A subnormal's exponent field does not give its magnitude.
        let lift = select(peak < F::new(1.0), 64i32, 0i32);
        let excess = magnitude::<F>(peak * power::<F>(lift)) - lift + 1;
        if self.plain == 0 {
            let scale = wide::offset(exponent, excess);
            self.exponents[row] = wide::pick(peak == F::new(0.0), wide::empty(), scale);
        }
        select(self.plain == 0, -excess, wide::narrow(exponent))
    }

    /// Writes columns `4 × quad ..` of a row, times `2^shift`.
    pub fn put<F: Float>(&mut self, row: usize, quad: usize, value: Quad<F>, shift: i32) {
        let mut scaled = Quad::<F>::empty();
        #[unroll]
        for lane in 0..4usize {
            scaled[lane] = shifted::<F>(value[lane], shift, 3usize);
        }
        self.write::<F>(row, quad, scaled);
    }

    /// Writes columns `4 × quad ..` of a row, as far as the row goes.
    pub fn write<F: Float>(&mut self, row: usize, quad: usize, value: Quad<F>) {
        let size = comptime!(self.size);
        let width = M::value();
        if comptime!(width == 4) {
            if quad * 4 < size {
                self.values[row * comptime!(size / 4) + quad] = Vector::cast_from(value);
            }
        } else {
            #[unroll]
            for lane in 0..comptime!(size.min(4)) {
                if quad * 4 + lane < size {
                    self.values[row * size + quad * 4 + lane] = Vector::cast_from(value[lane]);
                }
            }
        }
    }
}
