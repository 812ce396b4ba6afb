//! The fold for small factors: a unit keeps whole rows in its registers and shares nothing.

use cubecl::prelude::*;

use super::Quad;
use super::scaling::{
    aligned, aligned_exponent, in_range, poison, power, raise_top, resting_shift, retry_shift,
    shifted,
};
use super::sink::Sink;
use super::source::{Runs, Source};
use super::wide::{self, Wide};
use crate::plan::UnitShape;

/// Some rows of a running product: row `i` is worth `entries[i] × 2^(exponents[i] + drift[i])`.
#[derive(CubeType)]
struct Rows<F: Float> {
    entries: Array<F>,
    exponents: Array<Wide>,
    /// What rescaling has added within this run, which is short enough for 32 bits.
    drift: Array<i32>,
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
    /// Rows `first ..` of the factor at `base`. Rows past its last repeat the last.
    fn load<S: Float, N: Size>(
        source: &Source<S, N>,
        base: usize,
        first: usize,
        #[comptime] shape: UnitShape,
    ) -> Rows<F> {
        let size = shape.size;
        let mut rows = Rows::<F> {
            entries: Array::new(shape.rows * size),
            exponents: Array::new(shape.rows),
            drift: Array::new(shape.rows),
            shape,
        };
        let mut loaded = Array::<F>::new(shape.rows * size);
        #[unroll]
        for i in 0..shape.rows {
            let row = min(first + i, size - 1);
            #[unroll]
            for column in 0..size {
                let at = base + row * source.row + column * source.column;
                loaded[i * size + column] = source.scalar::<F>(at);
            }
            rows.exponents[i] = source.exponent(base, row);
            rows.drift[i] = 0i32;
        }
        rows.settle(&loaded);
        rows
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
    fn absorb(&mut self, scales: &Array<Wide>, #[comptime] at: usize) {
        let size = comptime!(self.shape.size);
        let mut uneven = wide::is_empty(scales[at]);
        #[unroll]
        for k in 1..size {
            uneven = uneven || wide::differ(scales[at], scales[at + k]);
        }
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            if uneven {
                let mut top = wide::empty();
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
                self.exponents[i] = wide::add(self.exponents[i], scales[at]);
            }
        }
    }

    /// Multiplies by the factor that starts at `factors[at]`.
    fn step(&mut self, factors: &Array<F>, #[comptime] at: usize) {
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

    /// Writes the rows as rows `first ..` of the matrix whose row 0 is `top_row`.
    fn store<O: Float, M: Size>(
        &self,
        sink: &mut Sink<O, M>,
        top_row: usize,
        first: usize,
        bad: bool,
    ) {
        let size = comptime!(self.shape.size);
        let taint = poison::<F>(bad);
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            if first + i < size {
                let mut peak = F::new(0.0);
                #[unroll]
                for column in 0..size {
                    peak = max(peak, F::abs(self.entries[i * size + column]));
                }
                let row = top_row + first + i;
                let exponent = wide::offset(self.exponents[i], self.drift[i]);
                let shift = sink.close::<F>(row, peak, exponent);
                #[unroll]
                for quad in 0..comptime!(size.div_ceil(4)) {
                    let mut value = Quad::<F>::new(F::new(0.0));
                    #[unroll]
                    for lane in 0..comptime!((size - quad * 4).min(4)) {
                        value[lane] = self.entries[i * size + quad * 4 + lane] * taint;
                    }
                    sink.put::<F>(row, quad, value, shift);
                }
            }
        }
    }
}

/// Folds every run into one matrix. Neighbouring units share a run, some rows each.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn unit_fold<F: Float, S: Float, O: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    sink: &mut Sink<O, M>,
    runs: &Runs,
    #[comptime] shape: UnitShape,
    #[define(F, S, O)] _types: [StorageType; 3],
) {
    let size = shape.size;
    let strips = comptime!(shape.strips());
    let job = ABSOLUTE_POS / strips;
    if job >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, run) = (job / runs.count, job % runs.count);
    let first = ABSOLUTE_POS % strips * shape.rows;
    let origin = source.origin(chain);
    let start = run * runs.length;
    let end = min(start + runs.length, runs.steps);

    let (head, head_bad) = source.locate(runs, chain, origin, start);
    let mut rows = Rows::<F>::load::<S, N>(source, head, first, shape);
    let mut bad = head_bad;

    // Several factors are read before the first is used, to keep that many loads in flight.
    let mut factors = Array::<F>::new(shape.depth * size * size);
    let mut scales = Array::<Wide>::new(shape.depth * size);
    let mut step = start;
    while step < end {
        #[unroll]
        for ahead in 0..shape.depth {
            let (base, stray) = source.locate(runs, chain, origin, min(step + ahead, end - 1));
            bad = bad || stray;
            source.whole::<F>(base, &mut factors, comptime!(ahead * size * size));
            if comptime!(source.form.scaled) {
                #[unroll]
                for row in 0..size {
                    scales[ahead * size + row] = source.exponent(base, row);
                }
            }
        }
        #[unroll]
        for ahead in 0..shape.depth {
            // The head is read again and skipped, so that each batch of loads is aligned.
            if step + ahead > start && step + ahead < end {
                if comptime!(source.form.scaled) {
                    rows.absorb(&scales, comptime!(ahead * size));
                }
                rows.step(&factors, comptime!(ahead * size * size));
            }
        }
        step += shape.depth;
    }
    let top_row = sink.first_row(chain, run);
    rows.store::<O, M>(sink, top_row, first, bad);
}
