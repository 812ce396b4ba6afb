//! Checked joins: the state after each run of a real chain, as accurate as a plain loop's.
//!
//! At step `t` of a run the loop errs in proportion to its state `v·P_t`, where `v` is the run's
//! start and `P_t` the product of the run so far. Folding `P_t` first errs in proportion to the
//! *terms* of `v·P_t`. So a join is as good as the loop unless those terms cancel.
//!
//! 1. Fold the runs in parallel, by [words](super::words) if those pay, and walk the state through their products.
//! 2. Measure each join's cancellation, and have a [witness](super::witness) judge each product.
//!    If no run is in doubt, that is all.
//! 3. Fold the doubtful runs again, in parallel, each from the start `s` that the walk gave it.
//! 4. Walk again. A run that took `s` to `e` takes the true start `v` to `e + (v − s)·P`, in which
//!    only the small difference meets the product. This is a step of Parareal (Lions, Maday and
//!    Turinici). Where even that would cost accuracy, fold the run from `v`, as the loop does.
//!
//! The loop may also err far less than its terms allow, from a [rational](crate::types::host::rational) state. A run
//! that starts in one, and whose terms may cancel, is always folded from it.

use std::ops::Range;

use rayon::prelude::*;

use super::RealState;
use super::lines::{Lines, most_bits, times};
use super::witness::{Verdict, Witnessed};
use super::words::Words;
use crate::cpu::chain::fold::{carry, fold};
use crate::cpu::chain::state::State;
use crate::cpu::chain::walk::Walk;
use crate::cpu::repairs::Repairs;
use crate::types::host::rational::may_cancel;
use crate::types::host::{Extended, Float};

/// The bits that one join may lose. In a Gaussian chain about one in eight loses more, by chance.
const MOST_BITS: f64 = 3.0;
/// The bits that a chain's joins may lose on average. Past this the loss is no accident, and repeats
/// from run to run, so every join is in doubt. A Gaussian chain's lose about one.
const MEAN_BITS: f64 = 2.0;

/// A run, folded from the identity.
struct Run<T> {
    steps: Range<usize>,
    whole: Extended<T>,
    /// The product of its first few steps, if they are not all. A state may cancel in the middle of
    /// a run and not at its end: after whole periods of a filter, or between a factor's inverse and
    /// the same factor.
    part: Option<Extended<T>>,
    verdict: Verdict,
    repairs: Repairs,
}

/// A run, folded from a start that is near the true one.
struct Refold<T> {
    start: Extended<T>,
    end: Extended<T>,
    /// The start times the run's product, less the end.
    gap: Extended<T>,
}

/// The state after each run.
pub fn after_runs<T: Float>(walk: &Walk<T>, runs: &[Range<usize>]) -> (Vec<Extended<T>>, Repairs) {
    let words = Words::new(walk, runs[runs.len() - 1].end - runs[0].end);
    // One run to a task, because the first takes no words.
    let runs = runs.par_iter().with_max_len(1);
    let runs: Vec<_> = runs.map(|steps| Run::new(walk, words.as_ref(), steps.clone())).collect();
    let mut repairs = runs.iter().fold(Repairs::default(), |all, run| all | run.repairs);
    let mut ends = vec![runs[0].whole.clone()];
    for run in &runs[1..] {
        ends.push(ends[ends.len() - 1].product(&run.whole));
    }

    let joins = runs[1..].par_iter().zip(ends.par_windows(2));
    let lost: Vec<_> = joins.clone().map(|(run, ends)| run.lost_bits(&ends[0], &ends[1])).collect();
    let all = lost.iter().sum::<f64>() > MEAN_BITS * lost.len() as f64;
    let doubts = |((run, ends), bits): ((&Run<T>, &[Extended<T>]), f64)| {
        all || bits > MOST_BITS || run.verdict != Verdict::Accurate || run.needs_loop(&ends[0])
    };
    let doubts: Vec<_> = joins.clone().zip(lost).map(doubts).collect();
    let Some(first) = doubts.iter().position(|&doubted| doubted) else {
        return (ends, repairs);
    };
    repairs.cancellation = true;

    let fold_from = |start: &Extended<T>, run: &Run<T>| {
        carry::<RealState<T>>(walk, start, run.steps.clone()).product()
    };
    let refold = |((run, ends), doubted): ((&Run<T>, &[Extended<T>]), bool)| {
        doubted.then(|| {
            let end = fold_from(&ends[0], run);
            Refold { start: ends[0].clone(), gap: ends[1].zip_with(&end, |x, y| x - y), end }
        })
    };
    // One run to a task, because the doubtful ones may lie together.
    let refolds: Vec<_> = joins.zip(doubts).with_max_len(1).map(refold).collect();
    for (before, refold) in refolds.into_iter().enumerate().skip(first) {
        let (run, start) = (&runs[before + 1], &ends[before]);
        let joined = match refold {
            Some(refold) if *start == refold.start => Some(refold.end),
            _ if run.needs_loop(start) => None,
            Some(refold) => run.correct(refold, start),
            None => run.join(start),
        };
        ends[before + 1] = joined.unwrap_or_else(|| fold_from(start, run));
    }
    (ends, repairs)
}

impl<T: Float> Run<T> {
    fn new(walk: &Walk<T>, words: Option<&Words>, steps: Range<usize>) -> Self {
        // The first run is the plain loop itself.
        if steps.start == 0 {
            let state: RealState<T> = fold(&mut walk.clone(), steps.clone());
            let (whole, repairs) = (state.product(), state.repairs());
            return Self { steps, whole, part: None, verdict: Verdict::Accurate, repairs };
        }
        // The part differs from run to run, to keep out of step with any period. The multiplier is 2^64 over the
        // golden ratio.
        let scattered = ((steps.start as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
        let Some(words) = words else { return Self::witnessed(walk, steps, scattered) };
        let run = words
            .of_run(walk, steps.clone(), |words| Self::witnessed(words, 0..words.steps, scattered));
        Self { steps, ..run }
    }

    fn witnessed(walk: &Walk<T>, steps: Range<usize>, scattered: usize) -> Self {
        // The part is odd, since a run is even.
        let cut = steps.end.min(steps.start + ((scattered % steps.len()) | 1));
        let mut state = Witnessed::new(walk, steps.start);
        state.advance_to(cut);
        let part = (cut < steps.end).then(|| state.product());
        state.advance_to(steps.end);
        let (whole, repairs) = (state.product(), state.repairs());
        Self { steps, verdict: state.verdict(&whole), whole, part, repairs }
    }

    /// The most bits that cancel in any line, where `end` is the start times the run's product.
    fn lost_bits(&self, start: &Extended<T>, end: &Extended<T>) -> f64 {
        let lost = |product: &Extended<T>, end: &Extended<T>| {
            let lines = Lines::of(product);
            most_bits(&lines.terms(start), &lines.norms(end)).max(0.0)
        };
        let midway = self.part.as_ref().map_or(0.0, |part| lost(part, &start.product(part)));
        lost(&self.whole, end).max(midway)
    }

    /// Whether the loop may have luck from this start, which a join would not.
    fn needs_loop(&self, start: &Extended<T>) -> bool {
        may_cancel(start, &self.whole) && Lines::of(&self.whole).any_rational(start)
    }

    /// Joins a run that was not in doubt, if it still is not. Its start has moved since then, so it
    /// has a bit to spare, lest a small move tip it over.
    fn join(&self, start: &Extended<T>) -> Option<Extended<T>> {
        let end = start.product(&self.whole);
        (self.lost_bits(start, &end) <= MOST_BITS + 1.0).then_some(end)
    }

    /// Moves the end of a second fold to where the true start leads, if that costs no accuracy.
    fn correct(&self, refold: Refold<T>, start: &Extended<T>) -> Option<Extended<T>> {
        if self.verdict == Verdict::Lost {
            return None;
        }
        let moved = start.zip_with(&refold.start, |x, y| x - y);
        let end = refold.end.zip_with(&moved.product(&self.whole), |x, y| x + y);

        let lines = Lines::of(&self.whole);
        let (terms, norms) = (lines.terms(&moved), lines.norms(&end));
        // The product's own error made the gap out of the whole start, so out of the move it makes
        // `gap × terms(move) / terms(start)`. The loop's steps err by at least `√steps` roundings.
        let error = most_bits(
            &times(&lines.norms(&refold.gap), &terms),
            &times(&lines.terms(&refold.start), &norms),
        );
        let allowed = T::epsilon().elem::<f64>() / 2.0 * (self.steps.len() as f64).sqrt();
        (most_bits(&terms, &norms) < -1.0 && error <= allowed.log2()).then_some(end)
    }
}
