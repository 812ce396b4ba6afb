//! A Markov chain's likelihood, marginals, best path and CRF loss, by plain f64 loops.
//!
//! Every state is free at both ends, and the first step has no transition. The benchmark's entries
//! are all within a few units of zero, so that the loops over their exponentials do not underflow.

use rayon::prelude::*;

use crate::inputs::{Case, Inputs};
use crate::logs::exponentials;
use crate::recurrence::{multiply, share_of};
use crate::workload::Workload;

/// The first steps of one chain, in logarithms.
pub struct Markov<'a> {
    size: usize,
    transition: &'a [f32],
    emissions: &'a [f32],
}

impl<'a> Markov<'a> {
    pub fn new(Case { workload, inputs }: &'a Case, chain: usize, len: usize) -> Self {
        let emissions = &share_of(&inputs.emissions, workload, chain)[..len * workload.size];
        Self { size: workload.size, transition: &inputs.table, emissions }
    }

    /// The forward algorithm. It gives the log-likelihood, and each step's state, which sums to 1.
    pub fn forward(&self) -> (f64, Vec<f64>) {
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
    pub fn smooth(&self, states: &mut [f64], mut pairs: Option<&mut [f64]>) {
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
    pub fn best_score(&self) -> f64 {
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

/// The picked chains' CRF losses and gradients by their emissions, then the whole batch's gradient
/// by the transition, once for each pick.
pub fn crf(case: &Case) -> [Vec<f64>; 3] {
    let Workload { batch, picks, .. } = &case.workload;
    let chains: Vec<_> = (0..*batch).into_par_iter().map(|chain| crf_chain(case, chain)).collect();
    let picked =
        |result: usize| picks.iter().flat_map(|&chain| &chains[chain][result]).copied().collect();
    let summed = |at: usize| chains.iter().map(|[.., by_transition]| by_transition[at]).sum();
    let by_transition: Vec<f64> = (0..case.inputs.table.len()).map(summed).collect();
    [picked(0), picked(1), by_transition.repeat(picks.len())]
}

fn crf_chain(case: &Case, chain: usize) -> [Vec<f64>; 3] {
    let Case { workload, inputs: Inputs { tags, pairs, .. } } = case;
    let markov = Markov::new(case, chain, workload.len);
    let (mut loss, mut by_emissions) = markov.forward();
    let mut by_transition = vec![0.0; markov.transition.len()];
    markov.smooth(&mut by_emissions, Some(&mut by_transition));
    for (gradient, scores, counts) in [
        (&mut by_emissions, markov.emissions, tags),
        (&mut by_transition, markov.transition, pairs),
    ] {
        let counts = share_of(counts, workload, chain);
        for ((entry, &score), &count) in gradient.iter_mut().zip(scores).zip(counts) {
            *entry -= f64::from(count);
            loss -= f64::from(score) * f64::from(count);
        }
    }
    [vec![loss], by_emissions, by_transition]
}
