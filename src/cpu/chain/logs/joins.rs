//! Checked joins: the state after each run of a chain of logarithms.
//!
//! A run's product may hold a large number that the true state cancels, where the loop would have
//! met only small ones. Such a run is folded again from the true state.

use std::ops::Range;

use rayon::prelude::*;

use super::LogState;
use super::rows::{OffsetRows, is_far};
use crate::cpu::chain::fold::{carry, fold};
use crate::cpu::chain::state::{Factor, State};
use crate::cpu::chain::walk::Walk;
use crate::cpu::repairs::Repairs;
use crate::types::host::Float;

/// Whole numbers add exactly up to this.
pub const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
/// A term this far below its sum is under the sum's last digit.
const NEGLIGIBLE: f64 = 40.0;

/// The state after each run.
pub fn after_runs<T: Float>(walk: &Walk<f64>, runs: &[Range<usize>]) -> (Vec<OffsetRows>, Repairs) {
    let product = |steps: &Range<usize>| {
        let state: LogState<T> = fold(&mut walk.clone(), steps.clone());
        (state.repairs(), state.rows)
    };
    let (repairs, mut ends): (Vec<_>, Vec<_>) = runs.par_iter().map(product).unzip();
    let mut repairs = repairs.into_iter().fold(Repairs::default(), |a, b| a | b);
    for (run, steps) in runs.iter().enumerate().skip(1) {
        let (start, product) = (&ends[run - 1], &ends[run]);
        let mut state = LogState::<T>::resume(start, walk.options);
        state.join(product);
        if cancels::<T>(start, product, &state.rows) {
            state = carry(walk, start, steps.clone());
            repairs.far_logarithms = true;
        }
        repairs = repairs | state.repairs();
        ends[run] = state.rows;
    }
    (ends, repairs)
}

impl<T: Float> LogState<T> {
    /// Multiplies by a run's product.
    fn join(&mut self, product: &OffsetRows) {
        if product.has_pairs() {
            return self.step_in_pairs(|term, column| product.pair(term, column));
        }
        // The offsets act as a diagonal factor. They are large, so they are added exactly.
        self.weigh_in_pairs(&product.offsets);
        self.step(Factor { entries: &product.values, key: None });
    }
}

/// Whether a term that counts in an entry of `end` was rounded far more coarsely than that entry.
fn cancels<T: Float>(start: &OffsetRows, product: &OffsetRows, end: &OffsetRows) -> bool {
    let size = product.size;
    // The magnitude in proportion to which an entry of the product was rounded.
    let rounded = |term: usize, column: usize| {
        let (entry, value) =
            (product.pair(term, column).high, product.values[term * size + column]);
        match entry.abs() {
            magnitude if !magnitude.is_finite() => 0.0,
            magnitude if magnitude >= EXACT => magnitude,
            _ => value.abs(),
        }
    };
    (0..size).any(|column| {
        let coarsest = (0..size).map(|term| rounded(term, column)).fold(0.0, f64::max);
        (0..end.count()).any(|row| {
            let sum = end.pair(row, column);
            let spoils = |term: usize| {
                let (own, rounded) = (start.pair(row, term), rounded(term, column));
                let behind = sum.above(own + product.pair(term, column));
                is_far::<T>(rounded, sum.high)
                    && behind < NEGLIGIBLE + rounded * f64::EPSILON.sqrt()
            };
            is_far::<T>(coarsest, sum.high) && (0..size).any(spoils)
        })
    })
}
