//! Log space and max-plus, whose forward pass is the forward algorithm of HMMs, or Viterbi's.
//!
//! After each step the whole part of a row's largest entry moves into the row's offset, so a long
//! chain loses no digits to its total. Both semirings are computed in f64, whatever the factors'
//! type.

mod forward_backward;
mod product;
mod sum;

pub use forward_backward::{differentiate, marginals, path};

use burn_chain_ops::{Options, Semiring};

use super::state::{Factor, State};
use crate::types::host::Float;
use product::Multiplier;

/// Entry `j` of row `i` is worth `values[i][j] + offsets[i]`. An offset is a whole number.
#[derive(Clone)]
pub struct OffsetRows {
    values: Vec<f64>,
    offsets: Vec<f64>,
}

/// Rows on their way through a chain. A row's largest finite value is within 0.5 of zero.
pub struct LogState {
    rows: OffsetRows,
    size: usize,
    multiplier: Multiplier,
    fresh: Vec<f64>,
}

impl LogState {
    /// The terms of the product of the one row and a column, less the row's offset.
    fn terms<'a>(&'a self, end: &'a [f64]) -> impl Iterator<Item = f64> + Clone + 'a {
        self.rows.values.iter().zip(end).map(|(x, y)| x + y)
    }

    /// The product of the one row and a column, as a whole number and the rest.
    pub fn total(&self, end: &[f64], semiring: Semiring) -> (f64, f64) {
        let total = sum::of(semiring, self.terms(end));
        let whole = whole_part(total);
        (self.rows.offsets[0] + whole, total - whole)
    }

    fn normalise(&mut self) {
        let OffsetRows { values, offsets } = &mut self.rows;
        for (row, offset) in values.chunks_exact_mut(self.size).zip(offsets) {
            let whole = whole_part(sum::peak(row.iter().copied()));
            row.iter_mut().for_each(|x| *x -= whole);
            *offset += whole;
        }
    }
}

impl State for LogState {
    type Entry = f64;
    type Scale = f64;
    type Product = OffsetRows;

    const ZERO: f64 = f64::NEG_INFINITY;
    const ONE: f64 = 0.0;

    fn of(values: Vec<f64>, options: &Options) -> Self {
        let offsets = vec![0.0; values.len() / options.size];
        Self::resume(OffsetRows { values, offsets }, options)
    }

    fn resume(rows: OffsetRows, options: &Options) -> Self {
        let fresh = vec![0.0; rows.values.len()];
        let mut logs =
            Self { rows, size: options.size, multiplier: Multiplier::new(options), fresh };
        logs.normalise();
        logs
    }

    fn into_product(self) -> OffsetRows {
        self.rows
    }

    fn join(early: &OffsetRows, late: &OffsetRows, options: &Options) -> OffsetRows {
        // The late rows' offsets act as a diagonal factor, less what they have in common.
        let base = whole_part(sum::peak(late.offsets.iter().copied()));
        let mut state = Self::resume(early.clone(), options);
        state.rows.offsets.iter_mut().for_each(|offset| *offset += base);
        state.weigh(&late.offsets.iter().map(|offset| offset - base).collect::<Vec<_>>());
        state.step(Factor { entries: &late.values, key: None });
        state.rows
    }

    fn parts(&mut self) -> (&mut [f64], &mut [f64]) {
        (&mut self.rows.values, &mut self.rows.offsets)
    }

    fn write<U: Float>(&self, out: &mut [U]) {
        let rows = self.rows.values.chunks_exact(self.size).zip(&self.rows.offsets);
        for (out, (row, offset)) in out.chunks_exact_mut(self.size).zip(rows) {
            out.iter_mut().zip(row).for_each(|(out, x)| *out = U::from_elem(x + offset));
        }
    }

    fn step(&mut self, factor: Factor<f64>) {
        self.multiplier.forward(&mut self.fresh, &self.rows.values, factor);
        std::mem::swap(&mut self.rows.values, &mut self.fresh);
        self.normalise();
    }

    fn weigh(&mut self, weights: &[f64]) {
        for row in self.rows.values.chunks_exact_mut(self.size) {
            row.iter_mut().zip(weights).for_each(|(x, weight)| *x += weight);
        }
        self.normalise();
    }
}

/// The nearest whole number, or zero for what is not finite.
fn whole_part(x: f64) -> f64 {
    if x.is_finite() { x.round() } else { 0.0 }
}
