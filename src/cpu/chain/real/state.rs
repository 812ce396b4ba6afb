//! Rows on their way through a chain. Like the kernels, they are multiplied by each factor as it is
//! stored, and the step is done again with care only if a row left the safe range.

use super::state::{Factor, State};
use crate::host::float::{Float, narrow};
use crate::host::matmul::{Multiply, for_size, multiply};
use crate::host::rows::{Rows, align, is_zero, normalise, shift, top};
use crate::request::Options;

/// A row's 1-norm of at least `2^FLOOR` shows that nothing worth keeping underflowed. A row at rest
/// is also within this many powers of two of `2^LEVEL`.
const FLOOR: i32 = 12;

/// Row `i` is worth `values[i] × 2^exponents[i]`, and rests near `2^LEVEL` unless it is zero or not
/// finite. The other buffers are scratch, kept so that a step need not allocate.
pub struct Running<T> {
    pub values: Vec<T>,
    pub exponents: Vec<i64>,
    pub size: usize,
    multiply: Multiply<T>,
    fresh: Vec<T>,
    shifts: Vec<i32>,
    /// A factor's normalised rows, and their exponents.
    mantissas: Vec<T>,
    scales: Vec<Option<i128>>,
}

impl<T: Float> Running<T> {
    /// From rows of any scale.
    pub fn new(values: Vec<T>, exponents: Vec<i64>, multiply: Multiply<T>) -> Self {
        let mut running = Self {
            size: values.len() / exponents.len(),
            fresh: vec![T::zero(); values.len()],
            shifts: vec![0; exponents.len()],
            mantissas: Vec::new(),
            scales: Vec::new(),
            values,
            exponents,
            multiply,
        };
        running.lift();
        running
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[T], i64)> {
        self.values.chunks_exact(self.size).zip(self.exponents.iter().copied())
    }

    /// Multiplies by a factor of `size` rows, which are as wide as `multiply` takes them to be.
    fn guarded(&mut self, factor: &[T], multiply: Multiply<T>) {
        multiply(&mut self.fresh, &self.values, factor, self.size);
        if !self.choose_shifts() {
            return self.carefully(factor, multiply);
        }
        std::mem::swap(&mut self.values, &mut self.fresh);
        let rows = self.values.chunks_exact_mut(self.size).zip(&mut self.exponents);
        for ((row, exponent), &by) in rows.zip(&self.shifts).filter(|(_, by)| **by != 0) {
            shift(row, by);
            *exponent -= i64::from(by);
        }
    }

    /// Finds the shift that brings each fresh row back to rest. Fails if one lost anything.
    fn choose_shifts(&mut self) -> bool {
        let rows = self.values.chunks_exact(self.size).zip(self.fresh.chunks_exact(self.size));
        for ((before, after), shift) in rows.zip(&mut self.shifts) {
            let after = norm(after);
            if after.is_normal() && after.magnitude() >= FLOOR {
                let distance = T::LEVEL - after.magnitude();
                *shift = if distance.abs() > FLOOR { distance } else { 0 };
            } else if norm(before).is_normal() {
                return false;
            } else {
                // The row was zero, or beyond saving, already.
                *shift = 0;
            }
        }
        true
    }

    /// The step as [`Rows::times`] takes it, with the scale of each of the factor's rows taken out.
    fn carefully(&mut self, factor: &[T], multiply: Multiply<T>) {
        factor.clone_into(&mut self.mantissas);
        self.scales.clear();
        self.scales.extend(self.mantissas.chunks_exact_mut(factor.len() / self.size).map(|row| {
            let scale = normalise(row).unwrap_or(0);
            (!is_zero(row)).then_some(i128::from(scale))
        }));
        for (row, exponent) in self.values.chunks_exact_mut(self.size).zip(&mut self.exponents) {
            *exponent += i64::from(normalise(row).unwrap_or(0));
            *exponent += align(row, &self.scales) as i64;
        }
        multiply(&mut self.fresh, &self.values, &self.mantissas, self.size);
        std::mem::swap(&mut self.values, &mut self.fresh);
        self.lift();
    }

    /// Brings rows of any scale to rest.
    fn lift(&mut self) {
        for (row, exponent) in self.values.chunks_exact_mut(self.size).zip(&mut self.exponents) {
            let normalised = normalise(row).map_or(0, |excess| *exponent + i64::from(excess));
            shift(row, T::LEVEL);
            *exponent = normalised - i64::from(T::LEVEL);
        }
    }
}

impl<T: Float> State for Running<T> {
    type Entry = T;
    type Scale = i64;
    type Product = Rows<T>;

    const ZERO: f64 = 0.0;
    const ONE: f64 = 1.0;

    fn of(values: Vec<T>, options: &Options) -> Self {
        let rows = values.len() / options.size;
        Self::new(values, vec![0; rows], for_size(options.size))
    }

    fn of_factor(values: Vec<T>, options: &Options) -> Self {
        Self::new(values, vec![0; options.size], multiply)
    }

    fn resume(rows: Rows<T>, options: &Options) -> Self {
        Self::new(rows.values, rows.exponents, for_size(options.size))
    }

    fn into_product(self) -> Rows<T> {
        Rows::new(self.values, self.exponents.into_iter())
    }

    fn join(early: &Rows<T>, late: &Rows<T>, _: &Options) -> Rows<T> {
        early.times(late).expect("no chain is 2^50 factors long")
    }

    fn parts(&mut self) -> (&mut [T], &mut [i64]) {
        (&mut self.values, &mut self.exponents)
    }

    fn write<U: Float>(&self, out: &mut [U]) {
        for (out, (row, exponent)) in out.chunks_exact_mut(self.size).zip(self.iter()) {
            let by = narrow(exponent);
            out.iter_mut().zip(row).for_each(|(out, &x)| *out = U::from_elem(x).shifted(by));
        }
    }

    fn step(&mut self, factor: Factor<T>) {
        self.guarded(factor.entries, self.multiply);
    }

    fn weigh(&mut self, weights: &[T]) {
        self.guarded(weights, multiply_diagonal);
    }

    /// Each sum is at the scale of the larger of its two rows.
    fn add(&mut self, addends: &[T]) {
        let rows = self.values.chunks_exact_mut(self.size).zip(&mut self.exponents);
        for ((row, exponent), addend) in rows.zip(addends.chunks_exact(self.size)) {
            if let Some(resting) = top(addend).map(|top| i64::from(top - T::LEVEL))
                && (resting > *exponent + i64::from(FLOOR) || is_zero(row))
            {
                shift(row, narrow(*exponent - resting));
                *exponent = resting;
            }
            let by = narrow(-*exponent);
            row.iter_mut().zip(addend).for_each(|(x, y)| *x = *x + y.shifted(by));

            // The sum may have grown, or cancelled.
            if let Some(distance) = top(row).map(|top| T::LEVEL - top)
                && distance.abs() > FLOOR
            {
                shift(row, distance);
                *exponent -= i64::from(distance);
            }
        }
    }
}

/// Sets `out` to `left · diag(weights)`.
fn multiply_diagonal<T: Float>(out: &mut [T], left: &[T], weights: &[T], size: usize) {
    for (out, left) in out.chunks_exact_mut(size).zip(left.chunks_exact(size)) {
        out.iter_mut().zip(left).zip(weights).for_each(|((out, &x), &weight)| *out = x * weight);
    }
}

/// The 1-norm, summed in lanes so that it vectorises.
fn norm<T: Float>(row: &[T]) -> T {
    let (chunks, rest) = row.as_chunks::<8>();
    let mut total: T = rest.iter().map(|x| x.abs()).sum();
    if !chunks.is_empty() {
        let mut lanes = [T::zero(); 8];
        for chunk in chunks {
            lanes.iter_mut().zip(chunk).for_each(|(sum, x)| *sum = *sum + x.abs());
        }
        total = total + lanes.into_iter().sum();
    }
    total
}
