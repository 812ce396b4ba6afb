//! Real chains, in block floating point: each row has one power-of-two exponent.
//!
//! A step multiplies the [`Rows`] by the factor as it is stored, and then shifts each row back
//! towards `2^TARGET`, which rounds nothing. A row that overflowed, or in which an entry came out
//! faint, takes the step again with [an exponent for each entry](Careful). It keeps them for as long
//! as it needs them.

mod adjoint;
mod careful;
mod factor_gradient;
mod guess;
mod joins;
mod lines;
mod rows;
mod small;
mod steady;
mod unrolled;
mod unrolled_adjoint;
mod witness;
mod words;

pub use adjoint::differentiate;

use std::ops::Range;

use burn_chain_ops::Options;

use super::state::{Factor, Sink, Stack, State, pop_into};
use super::walk::Walk;
use crate::cpu::repairs::Repairs;
use crate::types::host::matmul::{Multiply, for_size, multiply};
use crate::types::host::number::Number;
use crate::types::host::{Extended, Float, narrow};
use careful::Careful;
use rows::{Rows, SPREAD, addend, has_faint, norm, settle};

/// Rows on their way through a chain.
pub struct RealState<T> {
    rows: Rows<T>,
    multiply: Multiply<T>,
    /// The outcome of a step in plain arithmetic, which means nothing in a spread row.
    fresh: Vec<T>,
    careful: Careful<T>,
}

impl<T: Float> RealState<T> {
    fn new(rows: Rows<T>, multiply: Multiply<T>) -> Self {
        let fresh = vec![T::zero(); rows.values.len()];
        Self { rows, multiply, fresh, careful: Careful::new() }
    }

    /// The rows alone.
    pub fn product(&self) -> Extended<T> {
        let count = self.rows.values.len();
        let mut entries = (Vec::with_capacity(count), Vec::with_capacity(count));
        for row in 0..self.rows.count() {
            entries.extend(self.rows.numbers(row).map(|x| (x.mantissa, x.exponent)));
        }
        Extended { mantissas: entries.0, exponents: entries.1, size: self.rows.size }
    }

    /// Writes every entry with an exponent of its own.
    pub fn write_numbers(&self, out: &mut [Number<T>]) {
        let numbers = (0..self.rows.count()).flat_map(|row| self.rows.numbers(row));
        out.iter_mut().zip(numbers).for_each(|(out, x)| *out = x);
    }

    /// Adds rows of any scale.
    fn add_extended(&mut self, addends: &Extended<T>) {
        for row in 0..self.rows.count() {
            self.careful.rows.push(row);
            let terms = self.rows.numbers(row).zip(addends.row(row));
            self.careful.numbers.extend(terms.map(|(x, y)| x + y));
        }
        self.take_careful_rows();
    }

    /// Ends a step: takes the fresh rows that lost nothing, and has `redo` take the others through
    /// the step again.
    #[inline]
    fn finish(&mut self, redo: impl FnOnce(&mut Careful<T>)) {
        // A size that the compiler knows spares small rows the overhead of their loops.
        match self.rows.size {
            2 => self.settle(2),
            3 => self.settle(3),
            4 => self.settle(4),
            size => self.settle(size),
        }
        std::mem::swap(&mut self.rows.values, &mut self.fresh);
        if !self.careful.rows.is_empty() {
            redo(&mut self.careful);
            self.take_careful_rows();
        }
    }

    #[inline(always)]
    fn settle(&mut self, size: usize) {
        // Faint entries are rare, and one search of all the rows is quicker than one of each.
        let any_faint = has_faint(&self.fresh);
        for row in 0..self.rows.count() {
            let (fresh, exponent) =
                (&mut self.fresh[row * size..][..size], &mut self.rows.exponents[row]);
            if *exponent == SPREAD || (any_faint && has_faint(fresh)) || !settle(fresh, exponent) {
                self.set_aside(row);
            }
        }
    }

    /// Marks a row for a careful step, unless it is beyond saving already.
    #[cold]
    fn set_aside(&mut self, row: usize) {
        if self.rows.shared(row).is_none_or(|(before, _)| norm(before).is_finite()) {
            self.careful.rows.push(row);
            self.careful.numbers.extend(self.rows.numbers(row));
        }
    }

    fn take_careful_rows(&mut self) {
        let Careful { rows, numbers, .. } = &mut self.careful;
        for (row, numbers) in rows.drain(..).zip(numbers.chunks_exact(self.rows.size)) {
            self.rows.set(row, numbers.iter().copied());
        }
        numbers.clear();
    }
}

impl<T: Float> State for RealState<T> {
    type Entry = T;
    type Scale = i64;
    type Product = Extended<T>;

    const ZERO: f64 = 0.0;
    const ONE: f64 = 1.0;

    fn of(values: Vec<T>, options: &Options) -> Self {
        Self::new(Rows::new(values, options.size, |_| 0), for_size(options.size))
    }

    fn of_factor(values: Vec<T>, options: &Options) -> Self {
        Self::new(Rows::new(values, options.size, |_| 0), multiply)
    }

    fn resume(product: &Extended<T>, options: &Options) -> Self {
        let mut rows = Rows::zeros(product.rows(), product.size);
        (0..product.rows()).for_each(|row| rows.set(row, product.row(row)));
        Self::new(rows, for_size(options.size))
    }

    fn after_runs(walk: &Walk<T>, runs: &[Range<usize>]) -> (Vec<Extended<T>>, Repairs) {
        joins::after_runs(walk, runs)
    }

    fn entries(&self) -> usize {
        self.rows.values.len()
    }

    fn repairs(&self) -> Repairs {
        Repairs { range: !self.rows.own.is_empty(), ..Repairs::default() }
    }

    fn save(&self, stack: &mut Stack<Self>) {
        stack.values.extend_from_slice(&self.rows.values);
        if self.rows.exponents.contains(&SPREAD) {
            stack.scales.extend_from_slice(&self.rows.own);
        }
        stack.scales.extend_from_slice(&self.rows.exponents);
    }

    fn restore(&mut self, stack: &mut Stack<Self>) {
        pop_into(&mut stack.values, &mut self.rows.values);
        pop_into(&mut stack.scales, &mut self.rows.exponents);
        if self.rows.exponents.contains(&SPREAD) {
            pop_into(&mut stack.scales, &mut self.rows.own);
        }
    }

    fn write<U: Float>(&self, out: &mut [U]) {
        for (row, out) in out.chunks_exact_mut(self.rows.size).enumerate() {
            if let Some((values, exponent)) = self.rows.shared(row) {
                let by = narrow(exponent);
                out.iter_mut().zip(values).for_each(|(out, x)| *out = x.elem::<U>().shifted(by));
            } else {
                out.iter_mut()
                    .zip(self.rows.numbers(row))
                    .for_each(|(out, x)| *out = x.cast().over(0));
            }
        }
    }

    fn step(&mut self, Factor { entries, .. }: Factor<T>) {
        let size = self.rows.size;
        if self.rows.exponents.iter().any(|&exponent| exponent != SPREAD) {
            (self.multiply)(&mut self.fresh, &self.rows.values, entries, size);
        }
        self.finish(|careful| careful.step(entries, size));
    }

    fn unrolled(&mut self, walk: &Walk<T>, steps: Range<usize>, sink: Sink<Self>) -> usize {
        if steps.is_empty() {
            return 0;
        }
        small::run_unrolled(self.rows.shape(), unrolled::Forward { state: self, walk, steps, sink })
    }

    fn weigh(&mut self, weights: &[T]) {
        let size = self.rows.size;
        for (out, row) in self.fresh.chunks_exact_mut(size).zip(self.rows.values.chunks_exact(size))
        {
            out.iter_mut().zip(row).zip(weights).for_each(|((out, &x), &weight)| *out = x * weight);
        }
        self.finish(|careful| {
            let numbers = careful.numbers.iter_mut().zip(weights.iter().cycle());
            numbers.for_each(|(x, &weight)| *x = *x * Number::new(weight, 0));
        });
    }

    fn scale(&mut self, exponents: impl Iterator<Item = i64> + Clone) {
        for row in 0..self.rows.count() {
            let numbers = self.rows.numbers(row).zip(exponents.clone());
            self.careful.rows.push(row);
            self.careful
                .numbers
                .extend(numbers.map(|(x, by)| Number::new(x.mantissa, x.exponent + by)));
        }
        self.take_careful_rows();
    }

    fn add(&mut self, addends: &[T]) {
        let size = self.rows.size;
        for row in 0..self.rows.count() {
            let Some((values, exponent)) = self.rows.shared(row) else { continue };
            let terms = values.iter().zip(&addends[row * size..]);
            let outs = self.fresh[row * size..].iter_mut();
            outs.zip(terms).for_each(|(out, (&x, &y))| *out = x + addend(y, exponent));
        }
        self.finish(|Careful { rows, numbers, .. }| {
            let addends = rows.iter().flat_map(|row| &addends[row * size..][..size]);
            numbers.iter_mut().zip(addends).for_each(|(x, &y)| *x = *x + Number::new(y, 0));
        });
    }
}
