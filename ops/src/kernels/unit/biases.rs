//! Adds biases to a unit's rows.

use super::rows::{FOR_GOOD, UnitRows, UnitRowsExpand, bit, is_dense, norm};
use crate::kernels::common::prelude::*;

#[cube]
impl<F: Float> UnitRows<F> {
    /// Reads these rows of the bias at `base_row` into the `nth` part of `vec4s` and `exponents`.
    pub fn fetch<M: Size>(
        &self,
        biases: &StateArray<F, M>,
        base_row: usize,
        vec4s: &mut Vec4s<F>,
        exponents: &mut Array<Exponent>,
        #[comptime] nth: usize,
    ) {
        let (rows, width) = (comptime!(self.shape.rows), comptime!(self.shape.size.div_ceil(4)));
        #[unroll]
        for i in 0..rows {
            let row = base_row + min(self.first + i, comptime!(biases.rows - 1));
            exponents[nth * rows + i] = biases.exponents[row];
            #[unroll]
            for vec4 in 0..width {
                vec4s[(nth * rows + i) * width + vec4] = biases.get::<F>(row, vec4);
            }
        }
    }

    /// Adds the rows that [`fetch`](Self::fetch) read.
    pub fn add(&mut self, vec4s: &Vec4s<F>, exponents: &Array<Exponent>, #[comptime] nth: usize) {
        let (rows, size) = (comptime!(self.shape.rows), comptime!(self.shape.size));
        let width = comptime!(size.div_ceil(4));
        #[unroll]
        for i in 0..rows {
            let (own, theirs, exponent) =
                sum_shifts::<F>(self.norm(i), self.exponent(i), exponents[nth * rows + i]);
            let mut biases = Array::<F>::new(size);
            let mut moved = Array::<F>::new(size);
            let mut sums = Array::<F>::new(size);
            #[unroll]
            for k in 0..size {
                biases[k] = vec4s[comptime!((nth * rows + i) * width + k / 4)][comptime!(k % 4)];
                moved[k] = shifted::<F>(self.entries[i * size + k], own, 2usize);
                sums[k] = moved[k] + shifted::<F>(biases[k], theirs, 2usize);
            }
            if comptime!(size > 1) {
                let others = comptime!(!(1u32 << i));
                self.faint &= others;
                if !is_dense::<F>(&sums, 0usize, size) {
                    let mut key = u32::MAX.runtime();
                    #[unroll]
                    for k in 0..size {
                        let entry = self.entries[i * size + k];
                        key =
                            min(key, underflow::sum_key::<F>(entry, biases[k], moved[k], sums[k]));
                    }
                    if is_finite::<F>(norm::<F>(&sums, 0usize, size)) {
                        let lost = self.lost & comptime!(1u32 << i) != 0;
                        self.lost |=
                            select(lost || underflow::is_lost::<F>(key, 0i32), FOR_GOOD, 0u32);
                        self.faint |= bit(underflow::is_faint::<F>(key, 0i32), i);
                    }
                }
                self.lost &= others;
            }
            #[unroll]
            for k in 0..size {
                self.entries[i * size + k] = sums[k];
            }
            self.exponents[i] = exponent;
            self.drift[i] = 0i32;
        }
    }
}
