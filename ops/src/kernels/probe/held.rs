//! Follows a row for as long as its steps *hold* it: that is, leave the ratios of its entries as they are.
//!
//! Take (1, 1) through I + εL, where L is a Laplacian. Every other direction grows, but the loop's sums are exact, or
//! round alike, so it never leaves this one. A partial product's columns round differently, and that error then grows
//! from join to join, though no join loses much. So a chain is marked if a row is held while its terms cancel, and the
//! repair restores the ratios after each join.
//!
//! Each entry is compared with its *partner*, the other entry that gives it the largest term, of the opposite sign if
//! any has that. So blocks that do not cancel each other may grow at different rates.

use super::rows::{Twins, TwinsExpand};
use super::towards_one;
use crate::kernels::common::prelude::*;

/// What a step's sum may be off by, as a share of its terms' magnitudes: eight roundings of f32.
const SLACK: f32 = 1.0 / (1 << 21) as f32;
/// The least share by which terms cancel. A step that moves a row by much less would seem to hold any row.
const LEAST_CANCELLATION: f32 = 1.0 / (1 << 16) as f32;
/// The share by which the magnitudes of an even pair may differ.
const UNEVENNESS: f32 = 1.0 / (1 << 14) as f32;
/// The steps that must cancel.
const CANCELLING_STEPS: u32 = 2;
/// What a term counts for in the choice of a partner, if it has its entry's own sign and so cancels nothing.
const ALLIED: f32 = 1.0 / (1 << 24) as f32;

/// What a step did to an entry. The worst of these speaks for the row.
const QUIET: f32 = 0.0;
const CANCELLED: f32 = 1.0;
const MOVED: f32 = 2.0;

/// An entry before a step and after it, and the sum of the magnitudes of its terms.
#[derive(CubeType)]
struct Change<F: Float> {
    old: F,
    new: F,
    terms: F,
}

/// What a step did to an entry, beside its `partner`. An entry that has none is its own. One that is `biased` may also
/// stay as it is. One that must be `even` may cancel only against a partner of its own magnitude.
#[cube]
fn verdict<F: Float>(
    own: &Change<F>,
    partner: &Change<F>,
    is_alone: bool,
    biased: bool,
    even: bool,
) -> F {
    let (slack, zero) = (F::new(SLACK), F::new(0.0));
    let gap = F::abs(own.new * partner.old - partner.new * own.old);
    let unit = own.terms * F::abs(partner.old) + partner.terms * F::abs(own.old);
    let keeps_ratio = select(is_alone, !biased || own.old == zero, gap <= slack * unit);
    let stays = biased && F::abs(own.new - own.old) <= slack * own.terms;
    let cancels = own.terms - F::abs(own.new) > own.terms * F::new(LEAST_CANCELLATION);
    let is_even =
        F::abs(F::abs(own.old) - F::abs(partner.old)) <= F::abs(own.old) * F::new(UNEVENNESS);
    let is_held = (keeps_ratio || stays) && is_finite::<F>(unit) && (is_even || !even || !cancels);
    select(is_held, select(cancels, F::new(CANCELLED), F::new(QUIET)), F::new(MOVED))
}

/// Whether a chain's steps from `start` on hold the row until enough of them have cancelled, within `count` steps. Most
/// rows move in the first.
///
/// Under one repeated factor any row settles on the dominant direction, where it is safe. So a row that is not the
/// chain's own start must be `even`, as one is after a factor that averages.
#[cube]
pub fn is_held<F: Float, S: Float, B: Float>(
    twins: &mut Twins<F>,
    source: &Source<S, Const<1>>,
    biases: &Optional<BiasArray<B>>,
    runs: &RunLayout,
    chain_start_count: (usize, usize, usize),
    even: bool,
) -> bool {
    let (chain, start, count) = chain_start_count;
    let (origin, end) = (source.origin(chain), min(start + count, runs.steps));
    let mut step = start;
    let mut cancelled = 0u32;
    // The units of a sample all get the same verdict, so they leave together.
    while step < end {
        let factor = source.locate(runs, chain, origin, step);
        let worst = twins.judged_step::<S, B>(source, biases, &factor, (chain, step), even);
        cancelled += u32::cast_from(worst == F::new(CANCELLED));
        step = select(worst == F::new(MOVED) || cancelled == CANCELLING_STEPS, end, step + 1);
    }
    cancelled == CANCELLING_STEPS
}

#[cube]
impl<F: Float> Twins<F> {
    /// Multiplies the row alone by a factor, adds any bias, and returns the worst [`verdict()`] on its entries. A row
    /// that must be `even` is not the true state, so it takes no bias. The twins serve as scratch.
    fn judged_step<S: Float, B: Float>(
        &mut self,
        source: &Source<S, Const<1>>,
        biases: &Optional<BiasArray<B>>,
        factor: &Factor,
        chain_step: (usize, usize),
        even: bool,
    ) -> F {
        let (shape, rows) = (comptime!(self.shape), comptime!(self.shape.rows()));
        let (chain, step) = chain_step;
        let (peak, _) = self.peaks();
        let scale =
            select(comptime!(biases.is_some()) && !even, F::new(1.0), towards_one::<F>(peak));
        let mut partners = Array::<usize>::new(comptime!(shape.columns()));
        let mut added = Array::<F>::new(comptime!(shape.columns()));
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = min(self.column(nth), comptime!(shape.size - 1));
            added[nth] = F::new(0.0);
            #[comptime]
            if let Optional::Some(biases) = biases {
                let bias = biases.entry::<F>((chain, step, 0usize), factor.code, column);
                added[nth] = select(even, F::new(0.0), bias);
            }
            let mut sum = added[nth];
            let mut terms = F::abs(added[nth]);
            let mut largest = F::new(0.0);
            let is_negative = self.shared[self.place(0usize, column)] < F::new(0.0);
            partners[nth] = column;
            for k in 0..shape.size {
                let old = times::<F>(self.shared[self.place(0usize, k)], scale);
                let term = old * source.entry::<F>(factor, k, column);
                sum += term;
                terms += F::abs(term);
                let is_opposed = (term < F::new(0.0)) != is_negative;
                let weight = F::abs(term) * select(is_opposed, F::new(1.0), F::new(ALLIED));
                if k != column && weight > largest {
                    largest = weight;
                    partners[nth] = k;
                }
            }
            self.own[nth * rows] = sum;
            self.own[nth * rows + 1] = terms;
            self.own[nth * rows + 2] = times::<F>(self.shared[self.place(0usize, column)], scale);
        }
        self.publish();
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let (column, partner) =
                (min(self.column(nth), comptime!(shape.size - 1)), partners[nth]);
            let (own, other, biased) =
                (self.change(column), self.change(partner), added[nth] != F::new(0.0));
            self.own[nth * rows + 1] = verdict::<F>(&own, &other, partner == column, biased, even);
            self.own[nth * rows + 2] = F::new(0.0);
        }
        self.publish();
        let (_, worst) = self.peaks();
        worst
    }

    /// What [`judged_step`](Self::judged_step) has published of a column.
    fn change(&self, column: usize) -> Change<F> {
        let (new, terms) =
            (self.shared[self.place(0usize, column)], self.shared[self.place(1usize, column)]);
        Change::<F> { old: self.shared[self.place(2usize, column)], new, terms }
    }
}
