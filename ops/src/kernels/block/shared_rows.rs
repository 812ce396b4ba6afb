//! Scaled rows in shared memory, through which the units of a cube pass their work to each other.

use crate::kernels::common::prelude::*;
use crate::kernels::unit::UnitRows;

/// The exponent of a zero row among small ones: no gap between two others makes up for it.
const NOWHERE: i32 = -(1 << 30);

/// Row `r` is worth its vec4s times `2^exponents[r]`. `BlockShape::rows_bytes` adds these up.
#[derive(CubeType)]
pub struct SharedRows<F: Float> {
    pub vec4s: SharedMemory<Vec4<F>>,
    pub exponents: SharedMemory<Exponent>,
    #[cube(comptime)]
    size: usize,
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
    fn read(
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

    /// Multiplies `rows` by the matrix whose rows start at `at`.
    pub fn multiply(&self, at: usize, rows: &mut UnitRows<F>) {
        let size = comptime!(self.size);
        let mut entries = Array::<F>::new(size * size);
        let mut exponents = Array::<Exponent>::new(size);
        self.read(at, &mut entries, &mut exponents, size);
        rows.align_exponents(&exponents, 0usize);
        rows.step(&entries, 0usize);
    }

    /// Row `to` becomes row `from` times the matrix at `through`, plus the row after that if
    /// `biased`. All are single vec4s, normalised, so the product need not be guarded and done
    /// again. The matrix is of a few hundred factors, so its exponents are small.
    pub fn send(
        &mut self,
        from: usize,
        through: usize,
        to: usize,
        biased: bool,
        #[comptime] ever_biased: bool,
    ) {
        let (size, target) = (comptime!(self.size), target_exponent::<F>());
        let (row, own, through) = (self.vec4s[from], self.exponents[from], near(through));
        let mut exponents = Array::<i32>::new(size);
        let mut largest = NOWHERE.runtime();
        #[unroll]
        for k in 0..size {
            let exponent = self.exponents[through + k];
            exponents[k] = select(exponents::is_empty(exponent), NOWHERE, exponent[1]);
            let term = magnitude::<F>(row[k]) + exponents[k];
            largest = max(largest, select(row[k] != F::new(0.0), term, NOWHERE));
        }
        let any = largest > NOWHERE / 2;
        let mut max_exp = exponents::pick(any, exponents::offset(own, largest), exponents::empty());
        let mut sum = Vec4s::<F>::new(1usize);
        sum[0] = Vec4::<F>::new(F::new(0.0));
        if ever_biased {
            if biased {
                let exponent = self.exponents[through + size];
                max_exp = exponents::larger(max_exp, exponent);
                let shift = exponents::gap(exponent, max_exp) + target;
                let scale = shifted::<F>(F::new(1.0), shift, 2usize);
                sum[0] = self.vec4s[through + size] * Vec4::<F>::new(scale);
            }
        }
        let lift = exponents::gap(own, max_exp) + target;
        #[unroll]
        for k in 0..size {
            let entry = shifted::<F>(row[k], exponents[k] + lift, 2usize);
            sum[0] = fma(Vec4::<F>::new(entry), self.vec4s[through + k], sum[0]);
        }
        let exponent = exponents::offset(exponents::or_zero(max_exp), comptime!(-target));
        self.put_normalised(to, &sum, exponent);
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
