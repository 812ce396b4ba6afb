//! Scaled rows in shared memory, through which the units of a cube pass their work to each other.

use crate::kernels::common::prelude::*;
use crate::kernels::unit::UnitRows;

/// Row `r` is worth its vec4s times `2^exponents[r]`. `BlockShape::rows_bytes` adds these up.
#[derive(CubeType)]
pub struct SharedRows<F: Float> {
    pub vec4s: SharedMemory<Vec4<F>>,
    pub exponents: SharedMemory<Exponent>,
    #[cube(comptime)]
    pub size: usize,
}

#[cube]
impl<F: Float> SharedRows<F> {
    pub fn new(#[comptime] rows: usize, #[comptime] size: usize) -> SharedRows<F> {
        let vec4s = SharedMemory::<Vec4<F>>::new(comptime!(rows * size.div_ceil(4)));
        SharedRows::<F> { vec4s, exponents: SharedMemory::new(rows), size }
    }

    /// Stores row `i` of `rows`, times `nan_mask`: `normalised`, as a factor's row or a bias must
    /// be, or else as it stands.
    pub fn put(
        &mut self,
        at: usize,
        rows: &UnitRows<F>,
        #[comptime] i: usize,
        nan_mask: F,
        #[comptime] normalised: bool,
    ) {
        let width = comptime!(self.size.div_ceil(4));
        let mut vec4s = Vec4s::<F>::new(width);
        #[unroll]
        for vec4 in 0..width {
            vec4s[vec4] = rows.vec4(i, vec4, nan_mask);
        }
        if comptime!(normalised) {
            self.put_normalised(at, &vec4s, rows.exponent(i));
        } else {
            self.exponents[at] = rows.exponent(i);
            #[unroll]
            for vec4 in 0..width {
                self.vec4s[near(at * width) + vec4] = vec4s[vec4];
            }
        }
    }

    /// Stores `vec4s × 2^exponent` with its largest magnitude in `[0.5, 1)`.
    pub fn put_normalised(&mut self, at: usize, vec4s: &Vec4s<F>, exponent: Exponent) {
        let width = comptime!(self.size.div_ceil(4));
        let mut peak = vec4_peak::<F>(vec4s[0]);
        #[unroll]
        for vec4 in 1..width {
            peak = max(peak, vec4_peak::<F>(vec4s[vec4]));
        }
        let over = excess::<F>(peak);
        let (zero, empty) = (peak == F::new(0.0), exponents::empty());
        self.exponents[at] = exponents::pick(zero, empty, exponents::offset(exponent, over));
        #[unroll]
        for vec4 in 0..width {
            self.vec4s[near(at * width) + vec4] = shifted_vec4::<F>(vec4s[vec4], -over, 2usize);
        }
    }

    /// Copies `count` rows from `at` on into `entries`, row-major, and `exponents`.
    pub fn read(
        &self,
        at: usize,
        entries: &mut Array<F>,
        exponents: &mut Array<Exponent>,
        #[comptime] count: usize,
    ) {
        let (size, width) = (comptime!(self.size), comptime!(self.size.div_ceil(4)));
        #[unroll]
        for row in 0..count {
            exponents[row] = self.exponents[near(at) + row];
            #[unroll]
            for vec4 in 0..width {
                let value = self.vec4s[near(at * width) + comptime!(row * width + vec4)];
                #[unroll]
                for lane in 0..comptime!((size - vec4 * 4).min(4)) {
                    entries[row * size + vec4 * 4 + lane] = value[lane];
                }
            }
        }
    }

    /// Starts the one row of `row` from row `at`.
    pub fn take(&self, at: usize, row: &mut UnitRows<F>) {
        let mut entries = Array::<F>::new(comptime!(self.size));
        let mut exponents = Array::<Exponent>::new(1usize);
        self.read(at, &mut entries, &mut exponents, 1usize);
        row.restart(&entries, &exponents);
    }

    /// Adds row `at` to the one row of `row`.
    pub fn add(&self, at: usize, row: &mut UnitRows<F>) {
        let width = comptime!(self.size.div_ceil(4));
        let mut vec4s = Vec4s::<F>::new(width);
        let mut exponents = Array::<Exponent>::new(1usize);
        exponents[0] = self.exponents[at];
        #[unroll]
        for vec4 in 0..width {
            vec4s[vec4] = self.vec4s[near(at * width) + vec4];
        }
        row.add(&vec4s, &exponents, 0usize);
    }
}
