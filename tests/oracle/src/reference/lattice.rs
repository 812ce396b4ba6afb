//! One chain of a case as a graph: layers of states, and a matrix of edges from each to the next.
//!
//! The layers are in the order in which a loop meets the factors. A start is one more step, from a
//! layer of one state, and an end is one more step to such a layer. Where factors arrive on the
//! left, the edges are their transposes.

use crate::prelude::*;

/// A float argument, and a place among its values.
pub type Place = (usize, usize);

pub struct Lattice<'a> {
    pub case: &'a Case,
    /// The number of states in each layer.
    pub widths: Vec<usize>,
    /// The layer before the first factor.
    pub first: usize,
    /// Whether the chain takes the factor at each position.
    pub kept: Vec<bool>,
    /// The position at which a Markov chain has no transition, if any.
    opening: Option<usize>,
    length: usize,
    repeats: bool,
    backwards: bool,
    transposed: bool,
    /// Where this chain's part of each argument starts.
    offsets: Vec<usize>,
    indices: &'a [f64],
}

impl<'a> Lattice<'a> {
    pub fn new(case: &'a Case, chain: usize) -> Self {
        let offset = |(argument, array): (usize, &Option<Array>)| {
            let block = |array: &Array| array.block(case.own_axes(argument), &case.batch, chain);
            array.as_ref().map_or(0, |array| block(array).start)
        };
        let own = |indices: &'a Array| &indices.values[indices.block(1, &case.batch, chain)];
        let (length, first) = (case.length(), usize::from(case.ask.has_start()));
        let mut widths = [vec![1; first], vec![case.size(); length + 1]].concat();
        widths.extend(case.ask.has_end().then_some(1));
        if case.source == Source::List {
            (0..length).for_each(|factor| widths[factor] = case.float(factor).axis(2));
        }
        let kept: Vec<_> = (0..length).map(|position| case.keeps(chain, position)).collect();
        Self {
            case,
            widths,
            first,
            opening: kept.iter().position(|&kept| kept).filter(|_| !case.continuing),
            kept,
            length,
            repeats: case.stored_length() == 1,
            backwards: case.is_backwards(),
            transposed: case.is_transposed(),
            offsets: case.floats.iter().enumerate().map(offset).collect(),
            indices: case.indices.as_ref().map_or(&[], own),
        }
    }

    /// The layers that make up the result, in its order.
    pub fn outputs(&self) -> Vec<usize> {
        let after = |position| self.first + self.case.position(position) + 1;
        match self.case.ask.has_steps() {
            true => (0..self.length).map(after).collect(),
            false => vec![self.widths.len() - 1],
        }
    }

    /// The position of a step's factor, unless the step is the start or the end.
    fn position(&self, step: usize) -> Option<usize> {
        let count = step.checked_sub(self.first).filter(|&count| count < self.length)?;
        Some(if self.backwards { self.length - 1 - count } else { count })
    }

    /// Whether a step lies past the chain's length or is masked, where it keeps the state.
    pub fn is_padding(&self, step: usize) -> bool {
        self.position(step).is_some_and(|position| !self.kept[position])
    }

    /// Where the bias that a step adds starts.
    pub fn bias(&self, step: usize) -> Option<usize> {
        let position = self.position(step).filter(|_| self.case.ask == Ask::Affine)?;
        Some(self.offsets[BIAS] + position * self.widths[step])
    }

    /// The entries whose product is an edge's weight, if there is such an edge.
    pub fn edge(&self, step: usize, from: usize, to: usize) -> Option<[Option<Place>; 2]> {
        let place = |argument: usize, at: usize| Some((argument, self.offsets[argument] + at));
        let Some(position) = self.position(step) else {
            return Some([
                if step < self.first { place(START, to) } else { place(END, from) },
                None,
            ]);
        };
        if !self.kept[position] {
            return (from == to).then_some([None, None]);
        }
        let (size, number) = (self.widths[step + 1], if self.repeats { 0 } else { position });
        let (row, column) = if self.transposed { (to, from) } else { (from, to) };
        let entry = |matrix: usize| place(FACTORS, (matrix * size + row) * size + column);
        match self.case.source {
            Source::List => Some([place(position, row * size + column), None]),
            Source::Stack => Some([entry(number), None]),
            Source::Table => Some([entry(self.indices[number] as usize), None]),
            Source::Markov => {
                let symbol = self.indices.get(number).map_or(number, |&symbol| symbol as usize);
                let weight = place(WEIGHTS, symbol * size + column);
                match self.opening.is_some_and(|opening| self.repeats || position == opening) {
                    true => (from == to).then_some([None, weight]),
                    false => Some([entry(0), weight]),
                }
            }
        }
    }

    /// The entries on a path, which is given by its state before any factor and after each.
    fn along(&self, path: &[usize]) -> Option<Vec<Place>> {
        let end = usize::from(self.case.ask.has_end());
        let states = [&[0][..self.first], path, &[0][..end]].concat();
        let mut places = Vec::new();
        for (step, pair) in states.windows(2).enumerate() {
            places.extend(self.edge(step, pair[0], pair[1])?.into_iter().flatten());
        }
        Some(places)
    }

    /// The score of a path in log space or max-plus.
    pub fn score(&self, path: &[usize]) -> f64 {
        let value = |(argument, at): Place| self.case.float(argument).values[at];
        self.along(path).map_or(NEVER, |places| places.into_iter().map(value).sum())
    }

    /// Adds to the gradient of each entry in a path's score.
    pub fn credit_path(&self, path: &[usize], amount: f64, sums: &mut [Vec<f64>]) {
        for (argument, at) in self.along(path).expect("a possible path") {
            sums[argument][at] += amount;
        }
    }
}
