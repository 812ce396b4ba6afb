//! Every result and its gradient by a plain f64 loop, one step at a time.

use super::{Lattice, Solution};
use crate::driver::*;
use crate::semirings::draw::{Log, NEVER};

/// Which of several best predecessors takes a max-plus gradient.
#[derive(Clone, Copy, PartialEq)]
pub enum Tie {
    Lowest,
    Highest,
}

pub struct Recursion<'a> {
    lattice: &'a Lattice<'a>,
    /// The entries of a state: one row, or d of them.
    len: usize,
    /// Each step's edges, by the state that they lead to.
    edges: Vec<f64>,
    /// The state before any step, and after each.
    states: Vec<f64>,
}

impl<'a> Recursion<'a> {
    pub fn new(lattice: &'a Lattice<'a>) -> Self {
        let Lattice { case, size, length, .. } = *lattice;
        let states: Vec<_> = match case.ask.has_start() {
            true => (0..size).map(|state| lattice.boundary(START, state)).collect(),
            false => Matrix::identity(size).map(f64::ln).entries,
        };
        let edge = |at: usize| lattice.edge(at / (size * size), at % size, at / size % size);
        let edges = (0..length * size * size).map(edge).collect();
        let mut this = Self { lattice, len: states.len(), edges, states };
        let mut terms = vec![0.0; size];
        for at in 0..length * this.len {
            this.arrivals(at / this.len, at % this.len, &mut terms);
            this.states.push(this.sum(&terms));
        }
        this
    }

    pub fn solve(&self) -> Solution {
        let (lattice, len) = (self.lattice, self.len);
        let Lattice { case, length, .. } = *lattice;
        let by_position = |steps: &[f64]| -> Vec<f64> {
            let after = |position| &steps[(lattice.position(position) + 1) * len..][..len];
            (0..length).map(after).collect::<Vec<_>>().concat()
        };
        // The total's gradient by a state is that state's probability, or marks the best path.
        let shares = || self.backward(&[1.0], Tie::Lowest, None);
        let values = match case.ask {
            Ask::Product | Ask::Apply => self.states[length * len..].to_vec(),
            Ask::Marginals => {
                let mut marginals = by_position(&shares());
                let used = (0..length).filter(|&position| lattice.is_used(position)).count();
                marginals[used * len..].fill(0.0);
                marginals
            }
            ask if ask.has_end() => vec![self.sum(&self.endings())],
            _ => by_position(&self.states),
        };
        let marked = |shares: &[f64]| shares.iter().position(|&share| share > 0.0).unwrap_or(0);
        let path = (case.ask == Ask::BestPath).then(|| shares().chunks(len).map(marked).collect());
        Solution { values, path: path.unwrap_or_default() }
    }

    /// The gradient of every state, given the result's. Those of the arguments are added to `sums`.
    pub fn backward(
        &self,
        upstream: &[f64],
        tie: Tie,
        mut sums: Option<&mut Floats<Vec<f64>>>,
    ) -> Vec<f64> {
        let (lattice, len) = (self.lattice, self.len);
        let Lattice { case, size, length, .. } = *lattice;
        let (mut adjoints, mut terms) = (vec![0.0; self.states.len()], vec![0.0; size]);
        if case.ask.has_end() {
            terms = self.endings();
            self.share(&mut terms, self.sum(&self.endings()), tie);
            for (state, share) in terms.iter().enumerate() {
                adjoints[length * len + state] = upstream[0] * share;
                if let Some(sums) = &mut sums {
                    lattice.credit_boundary(END, state, upstream[0] * share, sums);
                }
            }
        } else {
            for (position, upstream) in upstream.chunks(len).enumerate() {
                let steps =
                    if case.ask.has_steps() { lattice.position(position) + 1 } else { length };
                adjoints[steps * len..][..len].copy_from_slice(upstream);
            }
        }
        for at in (0..length * len).rev() {
            let (step, to, adjoint) = (at / len, at % size, adjoints[at + len]);
            if adjoint == 0.0 {
                continue;
            }
            self.arrivals(step, at % len, &mut terms);
            self.share(&mut terms, self.states[at + len], tie);
            for (from, &share) in terms.iter().enumerate() {
                adjoints[at - to + from] += adjoint * share;
                if let Some(sums) = &mut sums
                    && share > 0.0
                {
                    lattice.credit_edge(step, [from, to], adjoint * share, sums);
                }
            }
        }
        if let Some(sums) = sums {
            for state in (0..size).filter(|&state| self.states[state] > NEVER) {
                lattice.credit_boundary(START, state, adjoints[state], sums);
            }
        }
        adjoints
    }

    /// The score of each way into one entry of the state after a step.
    fn arrivals(&self, step: usize, entry: usize, terms: &mut [f64]) {
        let (size, to) = (terms.len(), entry % terms.len());
        let (row, edges) = (step * self.len + entry - to, (step * size + to) * size);
        for (from, term) in terms.iter_mut().enumerate() {
            *term = self.states[row + from] + self.edges[edges + from];
        }
    }

    fn endings(&self) -> Vec<f64> {
        let last = self.states[self.states.len() - self.len..].iter().enumerate();
        last.map(|(state, score)| score + self.lattice.boundary(END, state)).collect()
    }

    fn sum(&self, terms: &[f64]) -> f64 {
        let largest = terms.iter().fold(NEVER, |largest, term| term.max(largest));
        if self.lattice.case.semiring != Log || largest == NEVER {
            return largest;
        }
        largest + terms.iter().map(|term| (term - largest).exp()).sum::<f64>().ln()
    }

    /// Replaces each term by the derivative of their `sum` by it.
    fn share(&self, terms: &mut [f64], sum: f64, tie: Tie) {
        if sum == NEVER {
            terms.fill(0.0);
        } else if self.lattice.case.semiring == Log {
            terms.iter_mut().for_each(|term| *term = (*term - sum).exp());
        } else {
            let mut best = (0..terms.len()).filter(|&at| terms[at] == sum);
            let best = if tie == Tie::Lowest { best.next() } else { best.next_back() };
            terms.fill(0.0);
            terms[best.expect("the sum is a term")] = 1.0;
        }
    }
}
