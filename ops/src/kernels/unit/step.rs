//! Takes a unit's rows through one step: aligning, multiplying, retrying and rescaling.

use super::rows::{FOR_GOOD, UnitRows, UnitRowsExpand, bit, is_dense, norm};
use crate::kernels::common::prelude::*;

#[cube]
impl<F: Float> UnitRows<F> {
    /// Takes `fresh` as the new entries, and puts each row on target.
    pub fn rescale(&mut self, fresh: &Array<F>) {
        let size = comptime!(self.shape.size);
        let mut dense = true;
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            let shift = target_shift::<F>(norm::<F>(fresh, i, size));
            let scale = power::<F>(shift);
            self.drift[i] -= shift;
            #[unroll]
            for column in 0..size {
                self.entries[i * size + column] = times::<F>(fresh[i * size + column], scale);
            }
            dense = dense && is_dense::<F>(&self.entries, i, size);
        }
        // An entry that is alone in its row has an exponent of its own.
        if comptime!(size > 1) {
            if dense {
                self.faint = 0u32;
            } else {
                self.inspect(fresh);
            }
        }
    }

    /// Finds which rows of `fresh` are lost, and which have faint entries.
    fn inspect(&mut self, fresh: &Array<F>) {
        let size = comptime!(self.shape.size);
        let mut faint = 0u32;
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            let mut least = F::abs(fresh[i * size]);
            let mut key = underflow::key::<F>(fresh[i * size]);
            #[unroll]
            for column in 1..size {
                least = min(least, F::abs(fresh[i * size + column]));
                key = min(key, underflow::key::<F>(fresh[i * size + column]));
            }
            let norm = norm::<F>(fresh, i, size);
            let (finite, shift) = (is_finite::<F>(norm), target_shift::<F>(norm));
            let underflowed =
                self.faint & comptime!(1u32 << i) != 0 && underflow::is_tiny::<F>(least);
            self.lost |= bit(finite && (underflowed || underflow::is_lost::<F>(key, shift)), i);
            faint |= bit(finite && underflow::is_faint::<F>(key, shift), i);
        }
        self.faint = faint;
    }

    /// Moves the next factor's row exponents, which start at `scales[at]`, into the entries that
    /// those rows multiply. If they are far apart, each row is aligned to its largest term.
    pub fn align_exponents(&mut self, scales: &Array<Exponent>, #[comptime] at: usize) {
        let size = comptime!(self.shape.size);
        let mut far_apart = exponents::is_empty(scales[at]);
        #[unroll]
        for k in 1..size {
            far_apart = far_apart || !is_near(scales[at + k], scales[at]);
        }
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            if far_apart {
                let mut max_exp = exponents::empty();
                #[unroll]
                for k in 0..size {
                    max_exp = raise_max::<F>(max_exp, self.entries[i * size + k], scales[at + k]);
                }
                #[unroll]
                for k in 0..size {
                    let entry = self.entries[i * size + k];
                    let moved = aligned::<F>(entry, scales[at + k], max_exp, 2usize);
                    self.faint |= bit(underflow::is_sunk::<F>(entry, moved, scales[at + k]), i);
                    self.entries[i * size + k] = moved;
                }
                self.exponents[i] = aligned_exponent::<F>(self.exponents[i], max_exp);
            } else {
                #[unroll]
                for k in 1..size {
                    let ratio = exponent_ratio::<F>(scales[at + k], scales[at]);
                    let moved = times::<F>(self.entries[i * size + k], ratio);
                    self.faint |= bit(moved != F::new(0.0) && F::abs(moved) < F::new(1.0), i);
                    self.entries[i * size + k] = moved;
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
        // Lowering may flush a faint entry, and raising magnifies what aligning flushed.
        let mut at_risk = 0u32;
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
            let mut moved = 0u32;
            if !fine {
                let was_faint = select(attempt == 0, self.faint, 0u32);
                moved = self.retry(&fresh, attempt);
                at_risk |= was_faint & moved;
            }
            if moved == 0 {
                break;
            }
            attempt += 1;
        }
        if at_risk != 0 {
            #[unroll]
            for i in 0..rows {
                let finite = bit(is_finite::<F>(norm::<F>(&fresh, i, size)), i);
                self.lost |= select(at_risk & finite != 0, FOR_GOOD, 0u32);
            }
        }
        self.rescale(&fresh);
    }

    /// Shifts the rows whose products in `fresh` left the range. Returns a bit for each.
    fn retry(&mut self, fresh: &Array<F>, attempt: u32) -> u32 {
        let size = comptime!(self.shape.size);
        let mut moved = 0u32;
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            let before = norm::<F>(&self.entries, i, size);
            let shift = retry_shift::<F>(before, norm::<F>(fresh, i, size), attempt);
            moved |= bit(shift != 0, i);
            if comptime!(size > 1) {
                self.faint |= bit(shift < 0, i);
            }
            self.drift[i] -= shift;
            #[unroll]
            for column in 0..size {
                let at = i * size + column;
                self.entries[at] = shifted::<F>(self.entries[at], shift, 2usize);
            }
        }
        moved
    }
}
