//! A job of logarithms and its gradients by plain f64 loops.

use burn_chain_ops::{Semiring, Yield};

use crate::reference::{Case, Source};

pub const NEVER: f64 = f64::NEG_INFINITY;

#[derive(Default)]
pub struct Solution {
    pub values: Vec<f64>,
    pub path: Vec<i32>,
    /// By the factors, weights, starts, biases and ends.
    pub gradients: [Vec<f64>; 5],
}

/// The sum of some terms, and each one's share in it.
fn sum(semiring: Semiring, terms: &[f64]) -> (f64, Vec<f64>) {
    let peak = terms.iter().copied().fold(NEVER, f64::max);
    if peak == NEVER {
        return (NEVER, vec![0.0; terms.len()]);
    }
    if semiring == Semiring::MaxPlus {
        let best = terms.iter().position(|&term| term == peak);
        return (peak, (0..terms.len()).map(|at| f64::from(Some(at) == best)).collect());
    }
    let mass: f64 = terms.iter().map(|term| (term - peak).exp()).sum();
    (peak + mass.ln(), terms.iter().map(|term| (term - peak).exp() / mass).collect())
}

/// All chains share the one `end`, which may be empty.
pub fn solve(case: &Case, semiring: Semiring, end: &[f64], upstream: &[f64]) -> Solution {
    let [factors, weights, starts, _] = &case.floats;
    let lengths = [factors.len(), weights.len(), starts.len(), 0, end.len()];
    let mut solution =
        Solution { gradients: lengths.map(|len| vec![0.0; len]), ..Default::default() };
    let per_chain = upstream.len() / (case.batch[0] * case.batch[1]);
    for (chain, upstream) in upstream.chunks(per_chain).enumerate() {
        Walk { case, semiring, chain }.solve(end, upstream, &mut solution);
    }
    solution
}

struct Walk<'a> {
    case: &'a Case,
    semiring: Semiring,
    chain: usize,
}

impl Walk<'_> {
    fn is_used(&self, position: usize) -> bool {
        self.case.lengths.as_ref().is_none_or(|lengths| position < lengths[self.chain] as usize)
    }

    /// Where the factors and the weights hold the parts of the score from state `i` to state `j`, or
    /// nothing if it is the identity's zero.
    fn parts(&self, position: usize, i: usize, j: usize) -> Option<[Option<usize>; 2]> {
        let Case { source, batch, length, size, transposed, .. } = *self.case;
        let (row, column) = if transposed { (j, i) } else { (i, j) };
        let step = self.chain * length + position;
        let (markov, used) = (source == Source::Markov, self.is_used(position));
        let weight = (markov && used).then_some(step * size + column);
        if !used || (markov && position == 0) {
            return (i == j).then_some([None, weight]);
        }
        let entry = match source {
            Source::Stack => position,
            Source::Table => self.case.indices[step] as usize,
            Source::Repeated | Source::Markov => 0,
        };
        let owner = self.chain % batch[1] * self.case.floats[0].len() / batch[1];
        Some([Some(owner + (entry * size + row) * size + column), weight])
    }

    fn entry(&self, position: usize, before: &[f64], j: usize) -> (f64, Vec<f64>) {
        let score = |parts: [Option<usize>; 2]| {
            let parts = parts.iter().zip(&self.case.floats);
            parts.filter_map(|(at, floats)| Some(floats[(*at)?])).sum()
        };
        let term = |(i, x)| x + self.parts(position, i, j).map_or(NEVER, score);
        sum(self.semiring, &before.iter().enumerate().map(term).collect::<Vec<_>>())
    }

    fn solve(&self, end: &[f64], upstream: &[f64], solution: &mut Solution) {
        let Case { batch, length, size, reversed, result, .. } = *self.case;
        let (starts, member) = (&self.case.floats[2], self.chain / batch[1] * size);
        let identity = (0..size * size).map(|at| if at % (size + 1) == 0 { 0.0 } else { NEVER });
        let position = |visit: usize| if reversed { length - 1 - visit } else { visit };
        let mut states: Vec<Vec<f64>> =
            vec![starts.get(member..member + size).map_or(identity.collect(), <[f64]>::to_vec)];
        for visit in 0..length {
            let row = |row| (0..size).map(move |j| self.entry(position(visit), row, j).0);
            states.push(states[visit].chunks(size).flat_map(row).collect());
        }

        let (last, len) = (&states[length], states[0].len());
        let terms: Vec<_> = last.iter().zip(end).map(|(x, y)| x + y).collect();
        let (total, seed) = sum(self.semiring, &terms);
        // The flow is for an upstream of 1 if there is an end.
        let rate = if end.is_empty() { 1.0 } else { upstream[0] };
        let [by_factors, by_weights, by_starts, _, by_end] = &mut solution.gradients;
        by_end.iter_mut().zip(&seed).for_each(|(sum, share)| *sum += rate * share);
        let mut flow = if end.is_empty() { vec![0.0; len] } else { seed };
        let mut flows = vec![Vec::new(); length];
        for visit in (0..length).rev() {
            let position = position(visit);
            if end.is_empty() && (result == Yield::Every || visit == length - 1) {
                let from = if result == Yield::Every { position * len } else { 0 };
                flow.iter_mut().zip(&upstream[from..]).for_each(|(x, y)| *x += y);
            }
            let mut before = vec![0.0; len];
            for (at, &after) in flow.iter().enumerate() {
                let (row, j) = (at / size * size, at % size);
                let (_, shares) = self.entry(position, &states[visit][row..][..size], j);
                for (i, share) in shares.into_iter().enumerate().filter(|&(_, share)| share > 0.0) {
                    before[row + i] += after * share;
                    let parts = self.parts(position, i, j).unwrap();
                    for (at, sums) in parts.into_iter().zip([&mut *by_factors, &mut *by_weights]) {
                        at.into_iter().for_each(|at| sums[at] += rate * after * share);
                    }
                }
            }
            flows[position] = std::mem::replace(&mut flow, before);
        }
        by_starts.iter_mut().skip(member).zip(&flow).for_each(|(sum, x)| *sum += rate * x);

        let state = |flow: &Vec<f64>| flow.iter().position(|&x| x > 0.0).unwrap_or(0) as i32;
        solution.path.extend([&flow].into_iter().chain(&flows).map(state));
        let marginals = |at: usize| flows[at].iter().map(move |x| x * f64::from(self.is_used(at)));
        match result {
            Yield::Every => {
                solution.values.extend((0..length).flat_map(|at| &states[position(at) + 1]))
            }
            Yield::Marginals => solution.values.extend((0..length).flat_map(marginals)),
            _ if end.is_empty() => solution.values.extend(last),
            _ => solution.values.push(total),
        }
    }
}
