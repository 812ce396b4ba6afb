//! The reference loop: each layer's states are the previous layer's times the edges between them.
//!
//! It starts from the identity, so a state is one row if the chain has a start, and a matrix if
//! not. The gradients come from the same loop run backwards, which in log space is the
//! forward-backward algorithm and in max-plus is Viterbi's traceback.

use num_complex::Complex64;

use super::algebras::{Number, Score};
use super::digits::{Digits, Pair};
use super::lattice::{Lattice, Place};
use super::semiring::{Semiring, add_multiple, identity, multiply};
use super::wide::{Ranged, Wide};
use crate::prelude::*;

/// The result of every chain, with its matrices as the lattice holds them.
#[derive(Default)]
pub struct Solution {
    pub values: Vec<Wide>,
    /// For a best path: each chain's state before any factor, and after each.
    pub paths: Vec<Vec<usize>>,
    /// The gradient of each float argument, if the loop was run backwards.
    pub gradients: Vec<Vec<Wide>>,
}

/// Which of several best predecessors takes a max-plus gradient.
#[derive(Clone, Copy, PartialEq)]
pub enum Tie {
    Lowest,
    Highest,
}

/// The digits that the loop computes in. None of them has a limit of range.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    /// Enough for a chain that does not amplify its rounding errors.
    F64,
    /// Pairs of f64.
    Exact,
    /// The case's own type. The start is multiplied by a weight and the results are divided by it,
    /// which changes nothing but every rounding error.
    Rounded(f64),
}

/// Runs the loop forwards, and also backwards if it is given the gradient of the values.
pub fn solve(case: &Case, arithmetic: Arithmetic, upstream: Option<&[Wide]>, tie: Tie) -> Solution {
    let (solver, weight): (Solver, _) = match (arithmetic, case.dtype()) {
        (Arithmetic::F64, _) if case.algebra == Algebra::Real && stays_in_range(case) => {
            (solve_in::<f64>, 1.0)
        }
        (Arithmetic::F64, _) => (solver::<f64>(case.algebra), 1.0),
        (Arithmetic::Exact, _) => (solver::<Pair>(case.algebra), 1.0),
        (Arithmetic::Rounded(weight), DType::F64) => (solver::<f64>(case.algebra), weight),
        (Arithmetic::Rounded(weight), _) => (solver::<f32>(case.algebra), weight),
    };
    solver(case, weight, upstream, tie)
}

type Solver = fn(&Case, f64, Option<&[Wide]>, Tie) -> Solution;

fn solver<D: Digits>(algebra: Algebra) -> Solver {
    match algebra {
        Algebra::Real | Algebra::Complex => solve_in::<Ranged<D>>,
        Algebra::Log => solve_in::<Score<D, false>>,
        Algebra::MaxPlus => solve_in::<Score<D, true>>,
    }
}

/// Whether a max-plus gradient depends on which of several best paths it follows.
pub fn has_ties(case: &Case) -> bool {
    let upstream = case.orient(case.upstream.values.iter().map(|x| Wide::real(x.abs())).collect());
    let gradients = |tie| solve(case, Arithmetic::F64, Some(&upstream), tie).gradients;
    gradients(Tie::Lowest) != gradients(Tie::Highest)
}

/// Whether a product of one entry from each step is sure to be within f64's range.
fn stays_in_range(case: &Case) -> bool {
    let values = case.floats.iter().flatten().flat_map(|array| &array.values);
    let sizes = values.filter(|value| **value != 0.0).map(|value| value.abs());
    let extreme = sizes.fold(1.0, |extreme, size| size.max(1.0 / size).max(extreme));
    let entries = if case.source == Source::Markov { 2.0 } else { 1.0 };
    (case.length() + 2) as f64 * (entries * extreme.log2() + (case.size() as f64).log2()) < 900.0
}

fn solve_in<S: Number>(case: &Case, weight: f64, upstream: Option<&[Wide]>, tie: Tie) -> Solution {
    let numbers = |argument: usize| -> Vec<S> {
        let Some(re) = &case.floats[argument] else { return Vec::new() };
        let im = case.imaginary(argument).map_or(&[][..], |im| &im.values);
        let number = |at: usize| Complex64::new(re.values[at], *im.get(at).unwrap_or(&0.0));
        (0..re.values.len()).map(|at| S::of(Wide::new(number(at), 0))).collect()
    };
    let count = if case.algebra == Algebra::Complex { IMAGINARY } else { case.floats.len() };
    let arguments: Vec<_> = (0..count).map(numbers).collect();
    let zeros = |numbers: &Vec<S>| vec![S::Gradient::ZERO; numbers.len()];
    let mut sums: Vec<_> = arguments.iter().filter(|_| upstream.is_some()).map(zeros).collect();
    let (mut solution, mut seeds) = (Solution::default(), upstream.unwrap_or_default().iter());
    let [weight, inverse] = [weight, 1.0 / weight].map(S::of_weight);
    let by_output = slope(inverse);

    for chain in 0..case.chains() {
        let lattice = &Lattice::new(case, chain);
        let (walk, outputs) = (Walk::forward(lattice, &arguments, weight), lattice.outputs());
        let mut adjoints: Vec<_> = walk.states.iter().map(zeros).collect();
        if upstream.is_some() {
            for &layer in &outputs {
                adjoints[layer]
                    .fill_with(|| by_output.times(Number::of(*seeds.next().expect("a gradient"))));
            }
            walk.backward(&mut adjoints, tie, &mut sums);
            continue;
        }
        // The total's gradient by a state is that state's probability, or marks the best path.
        if matches!(case.ask, Ask::Marginals | Ask::BestPath) {
            adjoints[walk.states.len() - 1][0] = Semiring::ONE;
            walk.backward(&mut adjoints, tie, &mut []);
        }
        for (position, &layer) in outputs.iter().enumerate() {
            let (states, adjoints) = (&walk.states[layer], &adjoints[layer]);
            solution.values.extend((0..states.len()).map(|at| match case.ask {
                Ask::Marginals if !lattice.kept[position] => Wide::ZERO,
                Ask::Marginals => adjoints[at].wide(),
                _ => states[at].times(inverse).wide(),
            }));
        }
        if case.ask == Ask::BestPath {
            let marked = |layer: &Vec<S::Gradient>| layer.iter().position(|&x| x == Semiring::ONE);
            let layers = adjoints[1..adjoints.len() - 1].iter();
            solution.paths.push(layers.map(|layer| marked(layer).unwrap_or(0)).collect());
        }
    }
    let widen = |sums: Vec<S::Gradient>| sums.into_iter().map(Number::wide).collect();
    Solution { gradients: sums.into_iter().map(widen).collect(), ..solution }
}

/// The gradient of a product with `factor` by its other factor.
fn slope<S: Number>(factor: S) -> S::Gradient {
    S::pull_back([S::ONE, factor], factor, Semiring::ONE)[0]
}

/// The states of every layer of one chain.
struct Walk<'a, S> {
    lattice: &'a Lattice<'a>,
    arguments: &'a [Vec<S>],
    /// What the first layer and each bias are multiplied by.
    weight: S,
    states: Vec<Vec<S>>,
}

impl<'a, S: Number> Walk<'a, S> {
    fn forward(lattice: &'a Lattice<'a>, arguments: &'a [Vec<S>], weight: S) -> Self {
        let first = identity::<S>(lattice.widths[0]).into_iter().map(|entry| entry.times(weight));
        let mut this = Self { lattice, arguments, weight, states: vec![first.collect()] };
        for step in 0..lattice.widths.len() - 1 {
            if lattice.is_padding(step) {
                this.states.push(this.states[step].clone());
                continue;
            }
            let mut state = multiply(&this.states[step], &this.edges(step), lattice.widths[step]);
            if let Some(bias) = lattice.bias(step) {
                add_multiple(&mut state, weight, &arguments[BIAS][bias..]);
            }
            this.states.push(state);
        }
        this
    }

    fn entries(&self, [first, second]: [Option<Place>; 2]) -> [S; 2] {
        let entry = |(argument, at): Place| self.arguments[argument][at];
        [first.map_or(S::ONE, entry), second.map_or(S::ONE, entry)]
    }

    fn edges(&self, step: usize) -> Vec<S> {
        let (rows, columns) = (self.lattice.widths[step], self.lattice.widths[step + 1]);
        let mut edges = vec![S::ZERO; rows * columns];
        for (at, edge) in edges.iter_mut().enumerate() {
            if let Some(places) = self.lattice.edge(step, at / columns, at % columns) {
                let [first, second] = self.entries(places);
                *edge = first.times(second);
            }
        }
        edges
    }

    /// Passes the gradient of each layer's states on to the earlier layers, and adds those of the
    /// arguments to `sums` unless that is empty.
    fn backward(&self, adjoints: &mut [Vec<S::Gradient>], tie: Tie, sums: &mut [Vec<S::Gradient>]) {
        let (zero, one) = (S::Gradient::ZERO, S::Gradient::ONE);
        for step in (0..adjoints.len() - 1).rev() {
            let [before, after] = &mut adjoints[step..step + 2] else { unreachable!() };
            if self.lattice.is_padding(step) {
                add_multiple(before, one, after);
                continue;
            }
            if let Some(bias) = self.lattice.bias(step) {
                add_multiple(&mut sums[BIAS][bias..][..after.len()], slope(self.weight), after);
            }
            let (terms, columns) = (self.lattice.widths[step], self.lattice.widths[step + 1]);
            let (edges, mut by_edge) = (self.edges(step), vec![zero; terms * columns]);
            let (states, last_first) = (&self.states[step], tie == Tie::Highest);
            for (at, &gradient) in after.iter().enumerate().filter(|(_, x)| **x != zero) {
                let (sum, mut count) = (self.states[step + 1][at], 0);
                while count < terms {
                    let from = if last_first { terms - 1 - count } else { count };
                    let (state, edge) =
                        (at / columns * terms + from, from * columns + at % columns);
                    let [left, right] = S::pull_back([states[state], edges[edge]], sum, gradient);
                    before[state] = before[state].plus(left);
                    by_edge[edge] = by_edge[edge].plus(right);
                    count = if S::SELECTS && left != zero { terms } else { count + 1 };
                }
            }
            for at in 0..if sums.is_empty() { 0 } else { edges.len() } {
                let Some(places) = self.lattice.edge(step, at / columns, at % columns) else {
                    continue;
                };
                let gradients = S::pull_back(self.entries(places), edges[at], by_edge[at]);
                for (place, gradient) in [(places[0], gradients[0]), (places[1], gradients[1])] {
                    if let Some((argument, at)) = place {
                        sums[argument][at] = sums[argument][at].plus(gradient);
                    }
                }
            }
        }
    }
}
