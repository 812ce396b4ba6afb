//! Real chains, in block floating point: each row has one power-of-two exponent.
//!
//! A step multiplies the rows by the factor as it is stored, and then shifts each row back towards
//! `2^TARGET`, which rounds nothing. Only if a row overflowed or came near to underflow is the step
//! done again, with the scale of each of the factor's rows taken out first.

mod adjoint;
mod factor_gradient;

pub use adjoint::differentiate;

use burn_chain_ops::Options;

use super::state::{Factor, State};
use crate::types::host::matmul::{Multiply, for_size, multiply};
use crate::types::host::rows::{align, is_zero, largest_exponent, normalise, shift};
use crate::types::host::{Float, ScaledRows, narrow};

/// A row's 1-norm of at least `2^FLOOR` shows that nothing worth keeping underflowed. Between
/// steps, a row is also within this many powers of two of `2^TARGET`.
const FLOOR: i32 = 12;

/// Row `i` is worth `values[i] × 2^exponents[i]`, and is near `2^TARGET` unless it is zero or not
/// finite. The other buffers are scratch, kept so that a step need not allocate.
pub struct RealState<T> {
    values: Vec<T>,
    exponents: Vec<i64>,
    size: usize,
    multiply: Multiply<T>,
    fresh: Vec<T>,
    shifts: Vec<i32>,
    /// A factor's normalised rows, and their exponents.
    mantissas: Vec<T>,
    scales: Vec<Option<i128>>,
}

impl<T: Float> RealState<T> {
    /// From rows of any scale.
    fn new(values: Vec<T>, exponents: Vec<i64>, multiply: Multiply<T>) -> Self {
        let mut state = Self {
            size: values.len() / exponents.len(),
            fresh: vec![T::zero(); values.len()],
            shifts: vec![0; exponents.len()],
            mantissas: Vec::new(),
            scales: Vec::new(),
            values,
            exponents,
            multiply,
        };
        state.lift();
        state
    }

    fn iter(&self) -> impl Iterator<Item = (&[T], i64)> {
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

    /// Finds the shift that brings each fresh row back to the target. Fails if one lost anything.
    fn choose_shifts(&mut self) -> bool {
        let rows = self.values.chunks_exact(self.size).zip(self.fresh.chunks_exact(self.size));
        for ((before, after), shift) in rows.zip(&mut self.shifts) {
            let after = norm(after);
            if after.is_normal() && after.magnitude() >= FLOOR {
                let distance = T::TARGET - after.magnitude();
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

    /// Takes the step as [`ScaledRows::times`] does, with the scale of each of the factor's rows
    /// taken out.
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

    /// Brings rows of any scale to the target.
    fn lift(&mut self) {
        for (row, exponent) in self.values.chunks_exact_mut(self.size).zip(&mut self.exponents) {
            let normalised = normalise(row).map_or(0, |excess| *exponent + i64::from(excess));
            shift(row, T::TARGET);
            *exponent = normalised - i64::from(T::TARGET);
        }
    }
}

impl<T: Float> State for RealState<T> {
    type Entry = T;
    type Scale = i64;
    type Product = ScaledRows<T>;

    const ZERO: f64 = 0.0;
    const ONE: f64 = 1.0;

    fn of(values: Vec<T>, options: &Options) -> Self {
        let rows = values.len() / options.size;
        Self::new(values, vec![0; rows], for_size(options.size))
    }

    fn of_factor(values: Vec<T>, options: &Options) -> Self {
        Self::new(values, vec![0; options.size], multiply)
    }

    fn resume(rows: ScaledRows<T>, options: &Options) -> Self {
        Self::new(rows.values, rows.exponents, for_size(options.size))
    }

    fn into_product(self) -> ScaledRows<T> {
        ScaledRows::new(self.values, self.exponents.into_iter())
    }

    fn join(early: &ScaledRows<T>, late: &ScaledRows<T>, _: &Options) -> ScaledRows<T> {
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

    fn scale(&mut self, exponents: impl Iterator<Item = Option<i64>>) {
        self.scales.clear();
        self.scales.extend(exponents.map(|exponent| exponent.map(i128::from)));
        for (row, exponent) in self.values.chunks_exact_mut(self.size).zip(&mut self.exponents) {
            *exponent += align(row, &self.scales) as i64;
        }
    }

    /// Each sum is at the scale of the larger of its two rows.
    fn add(&mut self, addends: &[T]) {
        let rows = self.values.chunks_exact_mut(self.size).zip(&mut self.exponents);
        for ((row, exponent), addend) in rows.zip(addends.chunks_exact(self.size)) {
            if let Some(needed) =
                largest_exponent(addend).map(|largest| i64::from(largest - T::TARGET))
                && (needed > *exponent + i64::from(FLOOR) || is_zero(row))
            {
                shift(row, narrow(*exponent - needed));
                *exponent = needed;
            }
            let by = narrow(-*exponent);
            row.iter_mut().zip(addend).for_each(|(x, y)| *x = *x + y.shifted(by));

            // The sum may have grown, or cancelled.
            if let Some(distance) = largest_exponent(row).map(|largest| T::TARGET - largest)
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

/// The 1-norm, summed in eight parts so that it vectorises.
fn norm<T: Float>(row: &[T]) -> T {
    let (chunks, rest) = row.as_chunks::<8>();
    let mut total: T = rest.iter().map(|x| x.abs()).sum();
    if !chunks.is_empty() {
        let mut parts = [T::zero(); 8];
        for chunk in chunks {
            parts.iter_mut().zip(chunk).for_each(|(sum, x)| *sum = *sum + x.abs());
        }
        total = total + parts.into_iter().sum();
    }
    total
}
