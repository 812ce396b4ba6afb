//! Folds runs from guesses, checks their joins, and repairs those that fail.
//!
//! 1. Fold every run at once: the first from the true state, and each other from a guess that has
//!    been through the *lead*, the steps just before the run.
//! 2. Compare each run's start with the end of the run before.
//! 3. Fold the runs that failed again, at once, each from the end of the run before. That end is
//!    usually good even if its own start was not, since a run is much longer than a lead.
//! 4. Go through the runs in order, and multiply up the ratios. A run that still fails is folded
//!    from the true state, as the loop does.

use std::ops::Range;

use rayon::prelude::*;

use super::LEAST_WORK;
use super::guess::{End, Guess, allowed_gap};
use super::lanes::Lanes;
use crate::cpu::chain::fold::STEP_WORK;
use crate::cpu::repairs::Repairs;

/// A run is at least this many leads long, so that leads add little work.
const LEADS_IN_A_RUN: usize = 8;
/// The runs that one core folds together are a *bundle*. It has this many for each symbol, within
/// bounds: fewer make thin products, and more do not stay in a core's cache.
const RUNS_FOR_A_SYMBOL: usize = 8;
const BUNDLE: [usize; 2] = [64, 512];
/// The fewest bundles, where there are runs for them, and the most.
const BUNDLES: [usize; 2] = [4, 256];
/// The most entries in all the runs' starts, which bounds the memory.
const MOST_ENTRIES: usize = 1 << 21;

/// A vector's states at the cuts of a chain.
pub struct Joined<S: Guess> {
    runs: Vec<Run<S>>,
    /// What each run's rows are multiplied by to give the true ones.
    ratios: Vec<S::Ratio>,
    pub lead: usize,
}

struct Run<S: Guess> {
    steps: Range<usize>,
    start: S::Product,
    end: End<S>,
    trail: S::Trail,
    repairs: Repairs,
}

impl<S: Guess> Joined<S> {
    /// Takes the true state from step `first` to the end of a chain that forgets in `memory` steps.
    pub fn new(lanes: &Lanes<S>, state: S, first: usize, memory: usize) -> Self {
        let (walk, options) = (&lanes.walk, lanes.walk.options);
        // Some stretches remember longer than those that the pilot tried.
        let lead = memory + memory / 2;
        let gap = allowed_gap(lead, options.size);
        let join = |before: &Run<S>, run: &Run<S>| S::ratio(walk, &before.end, &run.start, gap);
        let check = |runs: &[Run<S>]| -> Vec<_> {
            runs.par_windows(2).map(|pair| join(&pair[0], &pair[1])).collect()
        };

        let (cuts, guess) = (cut(lanes, first, lead), S::guess(options));
        let guesses = (1..cuts.len()).map(|_| S::relative(&guess, options));
        let states = [state].into_iter().chain(guesses).collect();
        let mut runs = fold(lanes, states, &cuts, |steps| lead.min(steps.start - first));
        let mut joins = check(&runs);

        let failed: Vec<_> = (1..runs.len()).filter(|run| joins[run - 1].is_none()).collect();
        let mut refolds = failed.len();
        if !failed.is_empty() {
            let start = |run: &usize| S::relative(&runs[run - 1].end.after, options);
            let steps: Vec<_> = failed.iter().map(|&run| cuts[run].clone()).collect();
            let again = fold(lanes, failed.iter().map(start).collect(), &steps, |_| 0);
            failed.into_iter().zip(again).for_each(|(at, run)| runs[at] = run);
            joins = check(&runs);
        }

        let mut ratios = vec![S::SAME];
        for at in 1..runs.len() {
            let ratio = joins[at - 1].map(|ratio| S::compose(ratios[at - 1], ratio));
            let ratio = ratio.filter(|&ratio| S::stands_for(&runs[at].trail, ratio));
            if ratio.is_none() {
                let state = S::resume(&S::times(&runs[at - 1].end.after, ratios[at - 1]), options);
                runs[at] = fold_bundle(lanes, &mut [state], &cuts[at..=at], |_| 0).remove(0);
                if let Some(next) = runs.get(at + 1) {
                    joins[at] = join(&runs[at], next);
                }
                refolds += 1;
            }
            ratios.push(ratio.unwrap_or(S::SAME));
        }
        log::debug!(
            "the chain forgets: {} runs with a lead of {lead} steps, and {refolds} folds to repair \
             their joins",
            runs.len(),
        );
        Self { runs, ratios, lead }
    }

    /// The steps of each run.
    pub fn cuts(&self) -> impl Iterator<Item = Range<usize>> {
        self.runs.iter().map(|run| run.steps.clone())
    }

    /// The true state after a run.
    pub fn after(&self, run: usize) -> S::Product {
        S::times(&self.runs[run].end.after, self.ratios[run])
    }

    pub fn last(&self) -> S::Product {
        self.after(self.runs.len() - 1)
    }

    pub fn repairs(&self) -> Repairs {
        self.runs.iter().fold(Repairs::default(), |all, run| all | run.repairs)
    }
}

/// How many of so many runs go in one bundle. The cores have no say, since the bundles fix the bits.
pub fn bundle<S: Guess>(lanes: &Lanes<S>, runs: usize) -> usize {
    runs.div_ceil(runs.div_ceil(full_bundle(lanes)).next_power_of_two().max(BUNDLES[0]))
}

fn full_bundle<S: Guess>(lanes: &Lanes<S>) -> usize {
    lanes.symbols().map_or(1, |symbols| (RUNS_FOR_A_SYMBOL * symbols).clamp(BUNDLE[0], BUNDLE[1]))
}

/// The steps of each run.
fn cut<S: Guess>(lanes: &Lanes<S>, first: usize, lead: usize) -> Vec<Range<usize>> {
    let (end, size, full) = (lanes.walk.steps, lanes.walk.options.size, full_bundle(lanes));
    let most = (BUNDLES[1] * full).min(MOST_ENTRIES / size).max(1);
    let worthwhile = LEAST_WORK / BUNDLES[0] / full / (size * size + STEP_WORK);
    let length = (end - first).div_ceil(most).max(LEADS_IN_A_RUN * lead);
    let length = length.max(worthwhile).next_multiple_of(2);
    (first..end).step_by(length).map(|first| first..end.min(first + length)).collect()
}

/// Takes each state through a lead and then its run, on all cores.
fn fold<S: Guess>(
    lanes: &Lanes<S>,
    states: Vec<S>,
    cuts: &[Range<usize>],
    lead: impl Fn(&Range<usize>) -> usize + Sync,
) -> Vec<Run<S>> {
    let width = bundle(lanes, cuts.len());
    let bundles = states.into_par_iter().chunks(width).zip(cuts.par_chunks(width));
    bundles
        .flat_map_iter(|(mut states, cuts)| fold_bundle(lanes, &mut states, cuts, &lead))
        .collect()
}

fn fold_bundle<S: Guess>(
    lanes: &Lanes<S>,
    states: &mut [S],
    cuts: &[Range<usize>],
    lead: impl Fn(&Range<usize>) -> usize,
) -> Vec<Run<S>> {
    lanes.advance(states, cuts.iter().map(|steps| steps.start - lead(steps)..steps.start));
    let starts: Vec<_> = states.iter().map(S::rows).collect();
    let ends = lanes.finish(states, cuts);
    let run = |(((steps, start), end), state): (((&Range<usize>, _), _), &S)| Run {
        steps: steps.clone(),
        start,
        end,
        trail: state.trail(),
        repairs: state.repairs(),
    };
    cuts.iter().zip(starts).zip(ends).zip(&*states).map(run).collect()
}
