//! Whole rows of a running product, in one unit's registers. Every operation keeps them in range as
//! [`scaling`](crate::kernels::common::scaling) describes, and watches them for [`underflow`].

use super::UnitShape;
use crate::kernels::common::prelude::*;

/// The bit of [`UnitRows::lost`] that nothing clears.
pub const FOR_GOOD: u32 = 1 << 31;

/// Some rows of a running product: row `i` is worth `entries[i] × 2^(exponents[i] + drift[i])`.
#[derive(CubeType)]
pub struct UnitRows<F: Float> {
    pub entries: Array<F>,
    pub exponents: Array<Exponent>,
    /// What rescaling has added within this run, which is short enough for 32 bits.
    pub drift: Array<i32>,
    /// A bit for each row that has a faint entry.
    pub faint: u32,
    /// A bit for each row that a step has lost. A bias that leaves no entry small makes up for that.
    pub lost: u32,
    /// The number of row 0 in its state. Rows past the state's last are not written.
    pub first: usize,
    #[cube(comptime)]
    pub shape: UnitShape,
}

/// The 1-norm of a row.
#[cube]
pub fn norm<F: Float>(entries: &Array<F>, #[comptime] row: usize, #[comptime] size: usize) -> F {
    let mut sum = F::abs(entries[row * size]);
    #[unroll]
    for column in 1..size {
        sum += F::abs(entries[row * size + column]);
    }
    sum
}

/// Whether every entry of a row is at least 1.
#[cube]
pub fn is_dense<F: Float>(
    entries: &Array<F>,
    #[comptime] row: usize,
    #[comptime] size: usize,
) -> bool {
    let mut dense = F::abs(entries[row * size]) >= F::new(1.0);
    #[unroll]
    for column in 1..size {
        dense = dense && F::abs(entries[row * size + column]) >= F::new(1.0);
    }
    dense
}

/// The bit of row `i`, if it is `set`.
#[cube]
pub fn bit(set: bool, #[comptime] i: usize) -> u32 {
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

    /// Lists those rows of a chain's fold from some step whose `swings` are too wide, if they are among the
    /// first `count` of their state.
    pub fn report_swings(
        &self,
        swings: &Swings,
        #[comptime] count: usize,
        chain_start: (usize, usize),
        alarm: &mut Alarm,
    ) {
        #[unroll]
        for i in 0..comptime!(self.shape.rows) {
            if self.first + i < count {
                swings.report(i, self.first + i, chain_start, alarm);
            }
        }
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
