//! A Markov chain's likelihood, marginals, best path and CRF loss, by plain f64 loops.
//!
//! Every state is free at both ends, and the first step has no transition. The benchmark's entries
//! are all within a few units of zero, so that the loops over their exponentials do not underflow.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::inputs::{Case, share_of};
use crate::job::{Output, Source};
use crate::logs::exponentials;
use crate::mixing::{PERIOD, extrapolated};
use crate::picks::Picks;
use crate::probes::Part;
use crate::recurrence::{add, multiply, summed};
use crate::workload::Workload;

/// The first steps of one chain, in logarithms.
pub struct Markov<'a> {
    size: usize,
    transition: &'a [f32],
    emissions: Cow<'a, [f32]>,
}

impl<'a> Markov<'a> {
    pub fn new(Case { workload, inputs }: &'a Case, chain: usize, len: usize) -> Self {
        let size = workload.size;
        let emissions = if workload.job.source == Source::Hmm {
            let row = |symbol: usize| &inputs.emissions[symbol * size..][..size];
            inputs.indices_of(workload, chain).take(len).flat_map(row).copied().collect()
        } else {
            Cow::from(&share_of(&inputs.emissions, workload, chain)[..len * size])
        };
        Self { size, transition: &inputs.table, emissions }
    }

    /// The forward algorithm. It gives the log-likelihood, and each step's state, which sums to 1.
    fn forward(&self) -> (f64, Vec<f64>) {
        let transition: Vec<_> = exponentials(self.transition).collect();
        let (mut total, mut states, mut next) = (0.0, Vec::new(), vec![1.0; self.size]);
        for scores in self.emissions.chunks(self.size) {
            if let Some(last) = states.rchunks(self.size).next() {
                multiply(last, &transition, &mut next);
            }
            next.iter_mut().zip(exponentials(scores)).for_each(|(entry, weight)| *entry *= weight);
            let scale: f64 = next.iter().sum();
            states.extend(next.iter().map(|entry| entry / scale));
            total += scale.ln();
        }
        (total, states)
    }

    /// The backward algorithm, which turns the forward `states` into marginals. With `pairs`, it also
    /// adds up how often each state is expected to come before each.
    fn smooth(&self, states: &mut [f64], mut pairs: Option<&mut [f64]>) {
        let size = self.size;
        let transition: Vec<_> = exponentials(self.transition).collect();
        let mut later = vec![1.0; size];
        let steps = states.chunks_mut(size).zip(self.emissions.chunks(size).skip(1));
        for (state, scores) in steps.rev() {
            let after: Vec<_> = exponentials(scores).zip(&later).map(|(x, y)| x * y).collect();
            for (entry, row) in later.iter_mut().zip(transition.chunks(size)) {
                *entry = row.iter().zip(&after).map(|(x, y)| x * y).sum();
            }
            let scale: f64 = state.iter().zip(&later).map(|(x, y)| x * y).sum();
            let counts = pairs.iter_mut().flat_map(|pairs| pairs.chunks_mut(size));
            for ((counts, row), before) in counts.zip(transition.chunks(size)).zip(&*state) {
                let share = before / scale;
                for ((count, entry), after) in counts.iter_mut().zip(row).zip(&after) {
                    *count += share * entry * after;
                }
            }
            for (entry, later) in state.iter_mut().zip(&mut later) {
                *later /= scale;
                *entry *= *later;
            }
        }
    }

    /// The score of the best path, by Viterbi's algorithm.
    fn best_score(&self) -> f64 {
        let (mut best, mut next) = (vec![0.0; self.size], vec![0.0; self.size]);
        for scores in self.emissions.chunks(self.size) {
            for ((best, next), &score) in best.iter_mut().zip(&mut next).zip(scores) {
                *best = std::mem::replace(next, f64::NEG_INFINITY) + f64::from(score);
            }
            for (before, row) in best.iter().zip(self.transition.chunks(self.size)) {
                for (next, &entry) in next.iter_mut().zip(row) {
                    *next = next.max(before + f64::from(entry));
                }
            }
        }
        best.into_iter().fold(f64::NEG_INFINITY, f64::max)
    }

    /// The score of any path. Paths that are nearly tied are as good as one another, so this is
    /// what a path is checked by.
    pub fn score(&self, path: &[u32]) -> f64 {
        let path: Vec<_> = path.iter().map(|&state| state as usize).collect();
        let emitted = self.emissions.chunks(self.size).zip(&path).map(|(scores, &at)| scores[at]);
        let moved = path.windows(2).map(|pair| self.transition[pair[0] * self.size + pair[1]]);
        emitted.chain(moved).map(f64::from).sum()
    }
}

/// The picks of the result, then those of any gradients by the transition and by the emissions.
pub fn parts(case: &Case) -> Vec<Part> {
    let Case { workload, inputs } = case;
    let (&Workload { job, size, batch, len, .. }, picks) = (workload, Picks::all(workload));
    let each = |entries: &(dyn Fn(usize) -> Vec<f64> + Sync)| {
        Part::whole(workload.picks.par_iter().flat_map_iter(|&chain| entries(chain)).collect())
    };
    let total = |chain, len| vec![Markov::new(case, chain, len).forward().0];
    match job.output {
        Output::Score => return vec![each(&|at| extrapolated(len, PERIOD, |len| total(at, len)))],
        Output::Path => return vec![each(&|at| vec![Markov::new(case, at, len).best_score()])],
        Output::Marginals => return vec![each(&|at| picks[0].of(&loss(case, at, None).1))],
        _ if !job.gradient => return vec![each(&|at| total(at, len))],
        _ => {}
    }
    // The gradient by the transition, then that by a table of emissions.
    let symbols = if job.source == Source::Hmm { workload.table_len } else { 0 };
    let sums = summed(batch, (size + symbols) * size, |chain, sums| {
        let (by_transition, by_symbol) = sums.split_at_mut(size * size);
        let (_, by_step) = loss(case, chain, Some(by_transition));
        if symbols > 0 {
            for (symbol, row) in inputs.indices_of(workload, chain).zip(by_step.chunks(size)) {
                add(&mut by_symbol[symbol * size..], row.iter().copied());
            }
        }
    });
    let (by_transition, by_symbol) = sums.split_at(size * size);
    let chains: Vec<_> = workload.picks.par_iter().map(|&chain| loss(case, chain, None)).collect();
    let by_emissions = match job.source {
        Source::Hmm => picks[2].of(by_symbol),
        _ => chains.iter().flat_map(|(_, by_step)| picks[2].of(by_step)).collect(),
    };
    let losses = chains.iter().map(|&(loss, _)| loss).collect();
    [losses, picks[1].of(by_transition), by_emissions].map(Part::whole).into()
}

/// A chain's total less the score of any right tags, and the gradient of that by each step's emissions.
/// With no tags those are the marginals. It adds to any gradient by the transition.
fn loss(case: &Case, chain: usize, mut by_transition: Option<&mut [f64]>) -> (f64, Vec<f64>) {
    let Case { workload, inputs } = case;
    let markov = Markov::new(case, chain, workload.len);
    let (mut loss, mut by_emissions) = markov.forward();
    markov.smooth(&mut by_emissions, by_transition.as_deref_mut());
    for (gradient, scores, counts) in [
        (&mut by_emissions[..], &*markov.emissions, &inputs.tags),
        (by_transition.unwrap_or_default(), markov.transition, &inputs.pairs),
    ] {
        let counts = share_of(counts, workload, chain);
        add(gradient, counts.iter().map(|count| -count));
        loss -= scores.iter().zip(counts).map(|(&x, &y)| f64::from(x) * f64::from(y)).sum::<f64>();
    }
    (loss, by_emissions)
}
