//! Whether a run's product is accurate, which no join can tell.
//!
//! The product may grow and cancel again inside the run, where the true state meets only small
//! numbers. Its errors then outlast the stretch that made them, and nothing cancels at the run's end.
//! So a *witness*, a weighted sum of the rows, takes the same steps as a row of its own. It rounds
//! differently, and its distance from that sum of the product's rows shows what the roundings came
//! to. This is the checksum of Huang and Abraham (1984).

use std::iter::repeat_n;
use std::ops::Range;

use super::RealState;
use super::lines::{Lines, most_bits};
use crate::cpu::chain::fold::{carry, fold};
use crate::cpu::chain::state::{Sink, State};
use crate::cpu::chain::walk::Walk;
use crate::cpu::repairs::Repairs;
use crate::types::host::number::{Number, extent};
use crate::types::host::{Extended, Float};

/// The bits by which the rows' scales may differ before the large ones hide the others' errors.
const EVEN_BITS: i64 = 3;

/// What a witness says of a product.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Accurate,
    Inaccurate,
    /// A whole row cancelled to zeros, so the product cannot even carry a small correction.
    Lost,
}

/// The product of some steps, with a witness as its last row.
pub struct Witnessed<'a, T> {
    walk: Walk<'a, T>,
    steps: Range<usize>,
    state: RealState<T>,
}

impl<'a, T: Float> Witnessed<'a, T> {
    /// Takes one step.
    pub fn new(walk: &Walk<'a, T>, step: usize) -> Self {
        let (mut walk, steps) = (walk.clone(), step..step + 1);
        let first: RealState<T> = fold(&mut walk, steps.clone());
        let rows = first.product();
        let witness = weights(repeat_n(0, rows.size)).product(&rows);
        let all = Extended::from_numbers(rows.numbers().chain(witness.numbers()), rows.size);
        let state = RealState { multiply: first.multiply, ..RealState::resume(&all, walk.options) };
        Self { walk, steps, state }
    }

    /// Takes the steps before `end`.
    pub fn advance_to(&mut self, end: usize) {
        let size = self.walk.options.size;
        let mut steps = self.steps.end..end;
        while let Some(step) =
            steps.nth(self.state.unrolled(&self.walk, steps.clone(), Sink::Nothing))
        {
            self.walk.advance(&mut self.state, step, |_| ());
            // A witness that spreads would make each step a careful one, so it is given up.
            if self.state.rows.shared(size).is_none() {
                self.state.rows.set(size, repeat_n(Number::new(T::zero(), 0), size));
            }
        }
        self.steps.end = end;
    }

    pub fn product(&self) -> Extended<T> {
        let (rows, size) = (&self.state.rows, self.walk.options.size);
        Extended::from_numbers((0..size).flat_map(|row| rows.numbers(row)), size)
    }

    pub fn repairs(&self) -> Repairs {
        self.state.repairs()
    }

    /// Judges the [`product`](Self::product). Where its rows are uneven, a second witness takes the
    /// steps, with weights that make them even.
    pub fn verdict(mut self, product: &Extended<T>) -> Verdict {
        let (size, lines) = (product.size, Lines::of(product));
        // That is more than ordinary roundings come to, even if every step makes the same ones.
        let roundings = self.steps.len() as f64 * (size as f64).sqrt();
        let allowed = (roundings * T::epsilon().elem::<f64>() / 2.0).log2();
        let agrees = |start: &Extended<T>, end: &Extended<T>| {
            let gap = start.product(product).zip_with(end, |x, y| x - y);
            most_bits(&lines.norms(&gap), &lines.terms(start)) <= allowed
        };

        let scales: Vec<_> = (0..size).map(|row| Some(extent(product.row(row))?.1)).collect();
        let least = scales.iter().min().copied().flatten();
        let is_even =
            least.is_some_and(|least| scales.iter().all(|&x| x <= Some(least + EVEN_BITS)));
        let witness = Extended::from_numbers(self.state.rows.numbers(size), size);
        if (is_even && agrees(&weights(repeat_n(0, size)), &witness))
            || !self.walk.has_signs(self.steps.clone())
        {
            return Verdict::Accurate;
        }

        let end = |walk: &Walk<T>, start: &Extended<T>| {
            carry::<RealState<T>>(walk, start, self.steps.clone()).product()
        };
        // A row of zeros has cancelled unless all its terms are zero too.
        let is_zero = |row: usize| product.row(row).all(|x| x.mantissa.is_zero());
        if (0..size).any(is_zero) {
            let marks = (0..size).map(|row| Number::new(T::from_elem(u8::from(is_zero(row))), 0));
            let terms = end(&self.walk.magnitudes(), &Extended::from_numbers(marks, size));
            if terms.numbers().any(|x| x.scale().is_some()) {
                return Verdict::Lost;
            }
        }
        let start = weights(scales.iter().map(|scale| -scale.unwrap_or(0)));
        if agrees(&start, &end(&self.walk, &start)) {
            Verdict::Accurate
        } else {
            Verdict::Inaccurate
        }
    }
}

/// A row of weights from 1 to 2, each times a power of two. They are spaced by the golden ratio, so
/// that they round, and no simple pattern in the factors cancels them.
fn weights<T: Float>(exponents: impl ExactSizeIterator<Item = i64>) -> Extended<T> {
    let size = exponents.len();
    let weight = |at: usize| T::from_elem(1.0 + ((at + 1) as f64 * 0.618_033_988_749_895).fract());
    Extended::from_numbers(exponents.enumerate().map(|(at, by)| Number::new(weight(at), by)), size)
}
