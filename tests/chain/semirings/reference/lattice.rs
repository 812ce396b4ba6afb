//! One chain of a case as a graph: a layer of states for each step, and scored edges between them.

use crate::driver::*;
use crate::semirings::draw::NEVER;

/// A float argument, and a place among its values.
type Term = (usize, usize);

/// Steps are in the order of the walk. Past the chain's length a step keeps the state, at no cost.
pub struct Lattice<'a> {
    pub case: &'a Case,
    pub size: usize,
    pub length: usize,
    used: usize,
    source: Source,
    backwards: bool,
    transposed: bool,
    /// Each argument, and where this chain's part of it starts.
    floats: Floats<&'a [f64]>,
    offsets: Floats<usize>,
    indices: &'a [f64],
}

impl<'a> Lattice<'a> {
    pub fn new(case: &'a Case, chain: usize) -> Self {
        let offset = |argument: usize| {
            let block = |array: &Array| array.block(case.own_axes(argument), &case.batch, chain);
            case.floats[argument].as_ref().map_or(0, |array| block(array).start)
        };
        let own = |indices: &'a Array| &indices.values[indices.block(1, &case.batch, chain)];
        Self {
            case,
            size: case.size(),
            length: case.length(),
            used: case.used(chain),
            source: case.source(),
            backwards: case.is_backwards(),
            transposed: case.is_transposed(),
            floats: case
                .floats
                .each_ref()
                .map(|array| array.as_ref().map_or(&[][..], |array| &array.values)),
            offsets: std::array::from_fn(offset),
            indices: case.indices.as_ref().map_or(&[], own),
        }
    }

    /// As [`Case::position`].
    pub fn position(&self, step: usize) -> usize {
        if self.backwards { self.length - 1 - step } else { step }
    }

    pub fn is_used(&self, position: usize) -> bool {
        position < self.used
    }

    /// The score of starting or of ending in a state, which is 0 if the case has no such argument.
    pub fn boundary(&self, argument: usize, state: usize) -> f64 {
        self.floats[argument].get(self.offsets[argument] + state).copied().unwrap_or(0.0)
    }

    pub fn edge(&self, step: usize, from: usize, to: usize) -> f64 {
        let value =
            |term: Option<Term>| term.map_or(0.0, |(argument, at)| self.floats[argument][at]);
        self.terms(step, from, to).map_or(NEVER, |[first, second]| value(first) + value(second))
    }

    /// The score of a path that is given by its state before any step and after each.
    pub fn score(&self, path: &[usize]) -> f64 {
        let edges =
            path.windows(2).enumerate().map(|(step, pair)| self.edge(step, pair[0], pair[1]));
        self.boundary(START, path[0])
            + edges.sum::<f64>()
            + self.boundary(END, path[path.len() - 1])
    }

    /// Adds to the gradient of a [`boundary`](Self::boundary).
    pub fn credit_boundary(
        &self,
        argument: usize,
        state: usize,
        amount: f64,
        sums: &mut Floats<Vec<f64>>,
    ) {
        if let Some(sum) = sums[argument].get_mut(self.offsets[argument] + state) {
            *sum += amount;
        }
    }

    /// Adds to the gradient of each entry in an edge's score.
    pub fn credit_edge(
        &self,
        step: usize,
        [from, to]: [usize; 2],
        amount: f64,
        sums: &mut Floats<Vec<f64>>,
    ) {
        for (argument, at) in self.terms(step, from, to).expect("an edge").into_iter().flatten() {
            sums[argument][at] += amount;
        }
    }

    /// Adds to the gradient of each entry in a path's score.
    pub fn credit_path(&self, path: &[usize], amount: f64, sums: &mut Floats<Vec<f64>>) {
        self.credit_boundary(START, path[0], amount, sums);
        self.credit_boundary(END, path[path.len() - 1], amount, sums);
        for (step, pair) in path.windows(2).enumerate() {
            self.credit_edge(step, [pair[0], pair[1]], amount, sums);
        }
    }

    /// The entries that add up to an edge's score, if there is such an edge.
    fn terms(&self, step: usize, from: usize, to: usize) -> Option<[Option<Term>; 2]> {
        let (size, position) = (self.size, self.position(step));
        if !self.is_used(position) {
            return (from == to).then_some([None, None]);
        }
        let (row, column) = if self.transposed { (to, from) } else { (from, to) };
        let entry = |matrix: usize| {
            Some((FACTORS, self.offsets[FACTORS] + (matrix * size + row) * size + column))
        };
        let weight = Some((WEIGHTS, self.offsets[WEIGHTS] + position * size + column));
        match self.source {
            Source::Stack => Some([entry(position), None]),
            Source::Table => Some([entry(self.indices[position] as usize), None]),
            Source::Markov if position == 0 => (from == to).then_some([None, weight]),
            Source::Markov => Some([entry(0), weight]),
        }
    }
}
