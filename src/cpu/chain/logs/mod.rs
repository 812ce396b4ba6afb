//! Log space and max-plus, whose forward pass is the forward algorithm of HMMs, or Viterbi's.
//!
//! After each step the whole part of a row's largest entry moves into the row's offset, so a long
//! chain loses no digits to its total. While that would cost an entry more than a plain loop does,
//! [each entry has its own offset](rows). Both semirings are computed in f64, whatever the factors'
//! type.

mod decode;
mod exponentials;
mod forward_backward;
mod guess;
mod joins;
mod pair;
mod product;
mod rows;
mod sample;
mod small;
mod sum;

pub use decode::{marginals, path};
pub use forward_backward::differentiate;
pub use sample::paths;

use std::marker::PhantomData;
use std::ops::Range;

use burn_chain_ops::{Options, Semiring};

use super::state::{Factor, Stack, State, pop_into};
use super::walk::Walk;
use crate::cpu::repairs::Repairs;
use crate::types::host::Float;
use guess::Trail;
use pair::{Pair, Terms};
use product::Multiplier;
use rows::{OffsetRows, whole_part};

/// Rows on their way through a chain, which are kept at least as well as a loop in `T` keeps them.
pub struct LogState<T> {
    rows: OffsetRows,
    semiring: Semiring,
    /// Whether an entry has ever been far.
    repaired: bool,
    /// Kept only for a row whose true offset is not known yet.
    trail: Option<Trail>,
    multiplier: Multiplier,
    /// Scratch, kept so that a step need not allocate.
    fresh: Vec<f64>,
    pairs: Vec<Pair>,
    terms: Terms,
    accuracy: PhantomData<T>,
}

impl<T: Float> LogState<T> {
    fn new(rows: OffsetRows, options: &Options) -> Self {
        let (pairs, terms, accuracy) = Default::default();
        Self {
            semiring: options.semiring,
            repaired: rows.has_pairs(),
            trail: None,
            multiplier: Multiplier::new(options),
            fresh: vec![0.0; rows.values.len()],
            rows,
            pairs,
            terms,
            accuracy,
        }
    }

    /// The terms of the product of the one row and a column.
    fn terms_with(&self, end: &[f64]) -> Terms {
        let mut terms = Terms::default();
        terms.set(self.rows.row(0).zip(end).map(|(x, &y)| x + y.into()));
        terms
    }

    /// The product of the one row and a column, as a whole number and the rest.
    pub fn total(&self, end: &[f64]) -> (f64, f64) {
        let total = self.terms_with(end).sum(self.semiring);
        let whole = whole_part(total.high);
        (whole, total.above(whole.into()))
    }

    /// Writes the exponentials of the one row, scaled to add up to 1. If all are −∞, they are zeros.
    pub fn write_probabilities(&self, out: &mut [T]) {
        out.fill(T::zero());
        let mut terms = Terms::default();
        terms
            .set(self.rows.row(0))
            .softmax(self.semiring, |at, share| out[at] = T::from_elem(share));
    }

    fn normalise(&mut self) {
        if !self.rows.normalise::<T>() {
            self.pairs.extend(self.rows.pairs());
            self.take_pairs();
        } else if let Some(trail) = &mut self.trail {
            trail.note(&self.rows);
        }
    }

    /// Ends a step whose outcome is in `fresh`.
    fn take_fresh(&mut self) {
        std::mem::swap(&mut self.rows.values, &mut self.fresh);
        self.normalise();
    }

    /// Multiplies by the square matrix whose entries `factor` gives, by row and column.
    fn step_in_pairs(&mut self, factor: impl Fn(usize, usize) -> Pair) {
        for row in 0..self.rows.count() {
            for column in 0..self.rows.size {
                let terms = self.rows.row(row).enumerate().map(|(at, x)| x + factor(at, column));
                self.pairs.push(self.terms.set(terms).sum(self.semiring));
            }
        }
        self.take_pairs();
    }

    fn weigh_in_pairs(&mut self, weights: &[f64]) {
        let entries = self.rows.pairs().zip(weights.iter().cycle());
        self.pairs.extend(entries.map(|(x, &weight)| x + weight.into()));
        self.take_pairs();
    }

    fn take_pairs(&mut self) {
        self.rows.set::<T>(&self.pairs);
        self.pairs.clear();
        self.repaired |= self.rows.has_pairs();
    }
}

impl<T: Float> State for LogState<T> {
    type Entry = f64;
    type Scale = f64;
    type Product = OffsetRows;

    const ZERO: f64 = f64::NEG_INFINITY;
    const ONE: f64 = 0.0;

    fn of(values: Vec<f64>, options: &Options) -> Self {
        let offsets = vec![0.0; values.len() / options.size];
        let mut state = Self::new(OffsetRows { values, offsets, size: options.size }, options);
        state.normalise();
        state
    }

    fn resume(rows: &OffsetRows, options: &Options) -> Self {
        Self::new(rows.clone(), options)
    }

    fn after_runs(walk: &Walk<f64>, runs: &[Range<usize>]) -> (Vec<OffsetRows>, Repairs) {
        joins::after_runs::<T>(walk, runs)
    }

    fn entries(&self) -> usize {
        self.rows.values.len()
    }

    fn repairs(&self) -> Repairs {
        Repairs { far_logarithms: self.repaired, ..Repairs::default() }
    }

    fn save(&self, stack: &mut Stack<Self>) {
        stack.values.extend_from_slice(&self.rows.values);
        stack.scales.extend_from_slice(&self.rows.offsets);
        stack.scales.push(self.rows.offsets.len() as f64);
    }

    fn restore(&mut self, stack: &mut Stack<Self>) {
        let offsets = stack.scales.pop().expect("a state was saved");
        self.rows.offsets.resize(offsets as usize, 0.0);
        pop_into(&mut stack.scales, &mut self.rows.offsets);
        pop_into(&mut stack.values, &mut self.rows.values);
    }

    fn write<U: Float>(&self, out: &mut [U]) {
        let OffsetRows { values, offsets, size } = &self.rows;
        let sharers = if self.rows.has_pairs() { 1 } else { *size };
        let rows = values.chunks_exact(sharers).zip(offsets);
        for (out, (row, offset)) in out.chunks_exact_mut(sharers).zip(rows) {
            out.iter_mut().zip(row).for_each(|(out, x)| *out = U::from_elem(x + offset));
        }
    }

    fn step(&mut self, factor: Factor<f64>) {
        if self.rows.has_pairs() {
            let size = self.rows.size;
            return self.step_in_pairs(|term, column| factor.entries[term * size + column].into());
        }
        self.multiplier.forward(&mut self.fresh, &self.rows.values, factor);
        self.take_fresh();
    }

    fn weigh(&mut self, weights: &[f64]) {
        if self.rows.has_pairs() {
            return self.weigh_in_pairs(weights);
        }
        for row in self.rows.values.chunks_exact_mut(self.rows.size) {
            row.iter_mut().zip(weights).for_each(|(x, weight)| *x += weight);
        }
        self.normalise();
    }
}
