//! Whole rows of a running product, in one unit's registers.

use cubecl::prelude::*;

use super::UnitShape;
use crate::kernels::common::scaling::{
    aligned, aligned_exponent, in_range, is_near, poison, power, raise_top, resting_shift,
    retry_shift, shifted, skew, sum_shifts,
};
use crate::kernels::common::{Exponent, Factor, Source, StateArray, Vec4, exponents};

/// Some rows of a running product: row `i` is worth `entries[i] × 2^(exponents[i] + drift[i])`.
#[derive(CubeType)]
pub struct Rows<F: Float> {
    entries: Array<F>,
    exponents: Array<Exponent>,
    /// What rescaling has added within this run, which is short enough for 32 bits.
    drift: Array<i32>,
    /// The number of row 0 in its block. Rows past the block's last are not written.
    first: usize,
    #[cube(comptime)]
    shape: UnitShape,
}

#[cube]
fn norm<F: Float>(entries: &Array<F>, #[comptime] row: usize, #[comptime] size: usize) -> F {
    let mut sum = F::abs(entries[row * size]);
    #[unroll]
    for column in 1..size {
        sum += F::abs(entries[row * size + column]);
    }
    sum
}

#[cube]
impl<F: Float> Rows<F> {
    pub fn new(first: usize, #[comptime] shape: UnitShape) -> Rows<F> {
        let mut drift = Array::<i32>::new(shape.rows);
        #[unroll]
        for i in 0..shape.rows {
            drift[i] = 0i32;
        }
        Rows::<F> {
            entries: Array::new(shape.rows * shape.size),
            exponents: Array::new(shape.rows),
            drift,
            first,
            shape,
        }
    }

    /// Starts from a factor.
    pub fn load_factor<S: Float, N: Size>(&mut self, source: &Source<S, N>, factor: &Factor) {
        let (size, rows) = (comptime!(self.shape.size), comptime!(self.shape.rows));
        let mut loaded = Array::<F>::new(rows * size);
        #[unroll]
        for i in 0..rows {
            let row = min(self.first + i, size - 1);
            #[unroll]
            for column in 0..size {
                loaded[i * size + column] = source.entry::<F>(factor, row, column);
            }
            self.exponents[i] = source.exponent(factor, row);
        }
        self.settle(&loaded);
    }

    /// Starts from the block at `top_row`.
    pub fn load<M: Size>(&mut self, heads: &StateArray<F, M>, top_row: usize) {
        let (size, rows) = (comptime!(self.shape.size), comptime!(self.shape.rows));
        let mut loaded = Array::<F>::new(rows * size);
        #[unroll]
        for i in 0..rows {
            let row = min(self.first + i, comptime!(heads.rows - 1));
            #[unroll]
            for vec4 in 0..comptime!(size.div_ceil(4)) {
                let value = heads.get_any::<F>(top_row, row, vec4);
                #[unroll]
                for lane in 0..comptime!((size - vec4 * 4).min(4)) {
                    loaded[i * size + vec4 * 4 + lane] = value[lane];
                }
            }
            self.exponents[i] = exponents::or_zero(heads.exponent(top_row + row));
        }
        self.settle(&loaded);
    }

    /// Starts again, from the first rows of `entries` and `exponents`.
    pub fn restart(&mut self, entries: &Array<F>, exponents: &Array<Exponent>) {
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            self.exponents[i] = exponents::or_zero(exponents[i]);
            self.drift[i] = 0i32;
        }
        self.settle(entries);
    }

    /// Takes the values of `other`.
    pub fn copy(&mut self, other: &Rows<F>) {
        #[unroll]
        for at in 0..comptime!(self.shape.rows * self.shape.size) {
            self.entries[at] = other.entries[at];
        }
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            self.exponents[i] = other.exponents[i];
            self.drift[i] = other.drift[i];
        }
    }

    pub fn exponent(&self, #[comptime] i: usize) -> Exponent {
        exponents::offset(self.exponents[i], self.drift[i])
    }

    /// Columns `4 × vec4 ..` of row `i`, times `taint`, and zero past its end.
    pub fn vec4(&self, #[comptime] i: usize, #[comptime] vec4: usize, taint: F) -> Vec4<F> {
        let size = comptime!(self.shape.size);
        let mut value = Vec4::<F>::new(F::new(0.0));
        #[unroll]
        for lane in 0..comptime!((size - vec4 * 4).min(4)) {
            value[lane] = self.entries[i * size + vec4 * 4 + lane] * taint;
        }
        value
    }

    /// Reads these rows of the block at `top_row` into `ahead`'s place in `vec4s` and `exponents`.
    pub fn fetch<M: Size>(
        &self,
        biases: &StateArray<F, M>,
        top_row: usize,
        vec4s: &mut Array<Vec4<F>>,
        exponents: &mut Array<Exponent>,
        #[comptime] ahead: usize,
    ) {
        let (rows, width) = (comptime!(self.shape.rows), comptime!(self.shape.size.div_ceil(4)));
        #[unroll]
        for i in 0..rows {
            let row = top_row + min(self.first + i, comptime!(biases.rows - 1));
            exponents[ahead * rows + i] = biases.exponents[row];
            #[unroll]
            for vec4 in 0..width {
                vec4s[(ahead * rows + i) * width + vec4] = biases.get::<F>(row, vec4);
            }
        }
    }

    /// Adds the rows that [`fetch`](Self::fetch) read.
    pub fn add(
        &mut self,
        vec4s: &Array<Vec4<F>>,
        exponents: &Array<Exponent>,
        #[comptime] ahead: usize,
    ) {
        let (rows, size) = (comptime!(self.shape.rows), comptime!(self.shape.size));
        let width = comptime!(size.div_ceil(4));
        #[unroll]
        for i in 0..rows {
            let (own, theirs, exponent) = sum_shifts::<F>(
                norm::<F>(&self.entries, i, size),
                self.exponent(i),
                exponents[ahead * rows + i],
            );
            #[unroll]
            for vec4 in 0..width {
                let bias = vec4s[(ahead * rows + i) * width + vec4];
                #[unroll]
                for lane in 0..comptime!((size - vec4 * 4).min(4)) {
                    let at = i * size + vec4 * 4 + lane;
                    self.entries[at] = shifted::<F>(self.entries[at], own, 2usize)
                        + shifted::<F>(bias[lane], theirs, 2usize);
                }
            }
            self.exponents[i] = exponent;
            self.drift[i] = 0i32;
        }
    }

    /// Takes `fresh` as the new entries, brought to rest.
    fn settle(&mut self, fresh: &Array<F>) {
        let size = comptime!(self.shape.size);
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            let shift = resting_shift::<F>(norm::<F>(fresh, i, size));
            let scale = power::<F>(shift);
            self.drift[i] -= shift;
            #[unroll]
            for column in 0..size {
                self.entries[i * size + column] = fresh[i * size + column] * scale;
            }
        }
    }

    /// Takes in the row exponents of the next factor, which start at `scales[at]`.
    pub fn absorb(&mut self, scales: &Array<Exponent>, #[comptime] at: usize) {
        let size = comptime!(self.shape.size);
        let mut uneven = exponents::is_empty(scales[at]);
        #[unroll]
        for k in 1..size {
            uneven = uneven || !is_near(scales[at + k], scales[at]);
        }
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            if uneven {
                let mut top = exponents::empty();
                #[unroll]
                for k in 0..size {
                    top = raise_top::<F>(top, self.entries[i * size + k], scales[at + k]);
                }
                #[unroll]
                for k in 0..size {
                    self.entries[i * size + k] =
                        aligned::<F>(self.entries[i * size + k], scales[at + k], top, 2usize);
                }
                self.exponents[i] = aligned_exponent::<F>(self.exponents[i], top);
            } else {
                #[unroll]
                for k in 1..size {
                    self.entries[i * size + k] *= skew::<F>(scales[at + k], scales[at]);
                }
                self.exponents[i] = exponents::add(self.exponents[i], scales[at]);
            }
        }
    }

    /// Multiplies by the factor that starts at `factors[at]`.
    pub fn step(&mut self, factors: &Array<F>, #[comptime] at: usize) {
        let size = comptime!(self.shape.size);
        let rows = comptime!(self.shape.rows);
        let mut fresh = Array::<F>::new(rows * size);
        let mut attempt = 0u32;
        loop {
            let mut fine = true;
            #[unroll]
            for i in 0..rows {
                #[unroll]
                for column in 0..size {
                    let mut sum = self.entries[i * size] * factors[at + column];
                    #[unroll]
                    for k in 1..size {
                        sum = fma(self.entries[i * size + k], factors[at + k * size + column], sum);
                    }
                    fresh[i * size + column] = sum;
                }
                fine = fine && in_range::<F>(norm::<F>(&fresh, i, size));
            }
            if fine {
                break;
            }
            if !self.relevel(&fresh, attempt) {
                break;
            }
            attempt += 1;
        }
        self.settle(&fresh);
    }

    /// Moves the rows that `fresh` shows to be at a bad level. Returns whether there were any.
    fn relevel(&mut self, fresh: &Array<F>, attempt: u32) -> bool {
        let size = comptime!(self.shape.size);
        let mut moved = false;
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            let before = norm::<F>(&self.entries, i, size);
            let shift = retry_shift::<F>(before, norm::<F>(fresh, i, size), attempt);
            moved = moved || shift != 0;
            self.drift[i] -= shift;
            #[unroll]
            for column in 0..size {
                let at = i * size + column;
                self.entries[at] = shifted::<F>(self.entries[at], shift, 2usize);
            }
        }
        moved
    }

    /// Writes the rows to the block at `top_row`: `normalised`, or else as they rest.
    pub fn store<O: Float, M: Size>(
        &self,
        slots: &mut StateArray<O, M>,
        top_row: usize,
        bad: bool,
        #[comptime] normalised: bool,
    ) {
        let size = comptime!(self.shape.size);
        let taint = poison::<F>(bad);
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            if self.first + i < comptime!(slots.rows) {
                let row = top_row + self.first + i;
                let mut shift = slots.noted_shift(self.exponent(i));
                if comptime!(normalised) {
                    let mut peak = F::new(0.0);
                    #[unroll]
                    for column in 0..size {
                        peak = max(peak, F::abs(self.entries[i * size + column]));
                    }
                    shift = slots.close::<F>(row, peak, self.exponent(i));
                } else {
                    slots.note(row, self.exponent(i));
                }
                #[unroll]
                for vec4 in 0..comptime!(size.div_ceil(4)) {
                    slots.put::<F>(row, vec4, self.vec4(i, vec4, taint), shift);
                }
            }
        }
    }
}
