//! Whole rows of a running product, in one unit's registers. Every operation keeps them in range as
//! [`scaling`](crate::kernels::common::scaling) describes, and watches them for [`underflow`].

use super::UnitShape;
use crate::kernels::common::prelude::*;

/// The bit of [`UnitRows::lost`] that nothing clears.
const FOR_GOOD: u32 = 1 << 31;

/// Some rows of a running product: row `i` is worth `entries[i] × 2^(exponents[i] + drift[i])`.
#[derive(CubeType)]
pub struct UnitRows<F: Float> {
    pub entries: Array<F>,
    exponents: Array<Exponent>,
    /// What rescaling has added within this run, which is short enough for 32 bits.
    pub drift: Array<i32>,
    /// A bit for each row that has a faint entry.
    faint: u32,
    /// A bit for each row that a step has lost. A bias that leaves no entry small makes up for that.
    lost: u32,
    /// The number of row 0 in its state. Rows past the state's last are not written.
    first: usize,
    #[cube(comptime)]
    shape: UnitShape,
}

/// The 1-norm of a row.
#[cube]
fn norm<F: Float>(entries: &Array<F>, #[comptime] row: usize, #[comptime] size: usize) -> F {
    let mut sum = F::abs(entries[row * size]);
    #[unroll]
    for column in 1..size {
        sum += F::abs(entries[row * size + column]);
    }
    sum
}

/// Whether every entry of a row is at least 1.
#[cube]
fn is_dense<F: Float>(entries: &Array<F>, #[comptime] row: usize, #[comptime] size: usize) -> bool {
    let mut dense = F::abs(entries[row * size]) >= F::new(1.0);
    #[unroll]
    for column in 1..size {
        dense = dense && F::abs(entries[row * size + column]) >= F::new(1.0);
    }
    dense
}

/// The bit of row `i`, if it is `set`.
#[cube]
fn bit(set: bool, #[comptime] i: usize) -> u32 {
    select(set, comptime!(1u32 << i), 0u32)
}

#[cube]
impl<F: Float> UnitRows<F> {
    pub fn new(first: usize, #[comptime] shape: UnitShape) -> UnitRows<F> {
        let mut drift = Array::<i32>::new(shape.rows);
        #[unroll]
        for i in 0..shape.rows {
            drift[i] = 0i32;
        }
        let entries = Array::<F>::new(shape.rows * shape.size);
        let exponents = Array::<Exponent>::new(shape.rows);
        UnitRows::<F> { entries, exponents, drift, faint: 0u32, lost: 0u32, first, shape }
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
        self.rescale(&loaded);
    }

    /// Starts from the state at `base_row`.
    pub fn load<M: Size>(&mut self, carry_in: &StateArray<F, M>, base_row: usize) {
        let (size, rows) = (comptime!(self.shape.size), comptime!(self.shape.rows));
        let mut loaded = Array::<F>::new(rows * size);
        #[unroll]
        for i in 0..rows {
            let row = min(self.first + i, comptime!(carry_in.rows - 1));
            #[unroll]
            for vec4 in 0..comptime!(size.div_ceil(4)) {
                let value = carry_in.get_any::<F>(base_row, row, vec4);
                #[unroll]
                for lane in 0..comptime!((size - vec4 * 4).min(4)) {
                    loaded[i * size + vec4 * 4 + lane] = value[lane];
                }
            }
            self.exponents[i] = exponents::or_zero(carry_in.exponent(base_row + row));
        }
        self.rescale(&loaded);
    }

    /// Starts again, from the first rows of `entries` and `exponents`.
    pub fn restart(&mut self, entries: &Array<F>, exponents: &Array<Exponent>) {
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            self.exponents[i] = exponents::or_zero(exponents[i]);
            self.drift[i] = 0i32;
        }
        self.faint = 0u32;
        self.rescale(entries);
    }

    /// Takes the values of `other`.
    pub fn copy(&mut self, other: &UnitRows<F>) {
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

    /// The 1-norm of row `i`.
    pub fn norm(&self, #[comptime] i: usize) -> F {
        norm::<F>(&self.entries, i, comptime!(self.shape.size))
    }

    /// The largest magnitude in a column.
    pub fn peak_of_column(&self, #[comptime] column: usize) -> F {
        let mut peak = F::abs(self.entries[column]);
        #[unroll]
        for i in 1..comptime!(self.shape.rows) {
            peak = max(peak, F::abs(self.entries[comptime!(i * self.shape.size + column)]));
        }
        peak
    }

    /// Whether a row has ever been lost, or would be if it were now stored as `O`s.
    pub fn is_lost<O: Float>(&self) -> bool {
        let (target, wide, narrow) = (target_exponent::<F>(), bias::<F>(), bias::<O>());
        let mut lost = self.lost != 0;
        if comptime!(narrow < wide) {
            #[unroll]
            for at in 0..comptime!(self.shape.rows * self.shape.size) {
                let key = underflow::key::<F>(self.entries[at]);
                lost = lost || underflow::is_lost_in::<F, O>(key, comptime!(-target - 1));
            }
        }
        lost
    }

    /// Columns `4 × vec4 ..` of row `i`, times `nan_mask`, and zero past its end.
    pub fn vec4(&self, #[comptime] i: usize, #[comptime] vec4: usize, nan_mask: F) -> Vec4<F> {
        let size = comptime!(self.shape.size);
        let mut value = Vec4::<F>::new(F::new(0.0));
        #[unroll]
        for lane in 0..comptime!((size - vec4 * 4).min(4)) {
            value[lane] = self.entries[i * size + vec4 * 4 + lane] * nan_mask;
        }
        value
    }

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

    /// Takes `fresh` as the new entries, and puts each row on target.
    fn rescale(&mut self, fresh: &Array<F>) {
        let size = comptime!(self.shape.size);
        let mut dense = true;
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            let shift = target_shift::<F>(norm::<F>(fresh, i, size));
            let scale = power::<F>(shift);
            self.drift[i] -= shift;
            #[unroll]
            for column in 0..size {
                self.entries[i * size + column] = fresh[i * size + column] * scale;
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
                    let moved = self.entries[i * size + k] * ratio;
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
            if fine {
                break;
            }
            let was_faint = select(attempt == 0, self.faint, 0u32);
            let moved = self.retry(&fresh, attempt);
            if moved == 0 {
                break;
            }
            at_risk |= was_faint & moved;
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

    /// Writes the rows to the state at `base_row`: `normalised`, or else as they stand.
    pub fn store<O: Float, M: Size>(
        &self,
        slots: &mut StateArray<O, M>,
        base_row: usize,
        bad: bool,
        #[comptime] normalised: bool,
    ) {
        let size = comptime!(self.shape.size);
        let nan_mask = nan_if::<F>(bad);
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            if self.first + i < comptime!(slots.rows) {
                let row = base_row + self.first + i;
                let mut shift = slots.output_shift(self.exponent(i));
                if comptime!(normalised) {
                    let mut peak = F::new(0.0);
                    #[unroll]
                    for column in 0..size {
                        peak = max(peak, F::abs(self.entries[i * size + column]));
                    }
                    shift = slots.normalise_row::<F>(row, peak, self.exponent(i));
                } else {
                    slots.set_exponent(row, self.exponent(i));
                }
                #[unroll]
                for vec4 in 0..comptime!(size.div_ceil(4)) {
                    slots.put::<F>(row, vec4, self.vec4(i, vec4, nan_mask), shift);
                }
            }
        }
    }
}
