//! The op and its gradients in any semiring, by a plain f64 loop over chains, positions and entries.

use burn_chain_ops::{Factors, Grads, Options, Semiring, Yield, exponent};
use cubecl::prelude::*;

use crate::rig::{Rig, Spec};

/// The float arguments, or their gradients.
type Floats = Grads<Vec<f64>>;

/// Where the factors come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    Stack,
    /// A stack of one, which serves every position.
    Repeated,
    Scaled,
    Table,
    Markov,
}

/// A call on the host, over two batch axes. The matrices vary along only the second, the starts along
/// only the first, and the end along neither. An argument that is absent is empty.
pub struct Case {
    pub source: Source,
    pub options: Options,
    pub floats: Floats,
    /// Those of a scaled stack's rows.
    pub exponents: Vec<Option<i64>>,
    pub indices: Vec<i32>,
    pub lengths: Vec<i32>,
}

#[derive(Default)]
pub struct Solution {
    pub values: Vec<f64>,
    pub path: Vec<i32>,
    pub gradients: Floats,
}

/// The sum of some terms, and its derivative by each.
fn sum(semiring: Semiring, terms: &[f64]) -> (f64, Vec<f64>) {
    let peak = terms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    match semiring {
        Semiring::Real => (terms.iter().sum(), vec![1.0; terms.len()]),
        _ if peak == f64::NEG_INFINITY => (peak, vec![0.0; terms.len()]),
        Semiring::MaxPlus => {
            let best = terms.iter().position(|&term| term == peak);
            (peak, (0..terms.len()).map(|at| f64::from(Some(at) == best)).collect())
        }
        Semiring::Log => {
            let mass: f64 = terms.iter().map(|term| (term - peak).exp()).sum();
            (peak + mass.ln(), terms.iter().map(|term| (term - peak).exp() / mass).collect())
        }
    }
}

/// The product of three numbers, and its derivative by each.
fn product(semiring: Semiring, [x, y, z]: [f64; 3]) -> (f64, [f64; 3]) {
    match semiring {
        Semiring::Real => (x * y * z, [y * z, x * z, x * y]),
        _ => (x + y + z, [1.0; 3]),
    }
}

fn add(sums: &mut [f64], from: usize, terms: &[f64]) {
    sums.iter_mut().skip(from).zip(terms).for_each(|(sum, term)| *sum += term);
}

impl Case {
    /// Logarithms get padded rows, which no other test gives them on a software adapter.
    pub fn upload<R: Runtime>(&self, rig: &Rig<R>) -> Spec {
        let Options { ref batch, length, size, semiring, .. } = self.options;
        let Grads { matrices, weights, start, bias, end, .. } = &self.floats;
        let put = if semiring == Semiring::Real { Rig::floats } else { Rig::padded };
        let given = |all: &[f64], shape: &[usize]| (!all.is_empty()).then(|| put(rig, all, shape));
        let rows = [batch[0], batch[1], length, size];
        let shape = [batch[1], matrices.len() / (batch[1] * size * size), size, size];
        let stored = put(rig, matrices, &shape);
        let factors = match self.source {
            Source::Stack | Source::Repeated => Factors::Stack(stored),
            Source::Scaled => {
                let pairs: Vec<_> =
                    self.exponents.iter().copied().flat_map(exponent::split).collect();
                let exponents = rig.integers(&pairs, &[batch[1], length, size, 2]);
                Factors::Scaled { mantissas: stored, exponents }
            }
            Source::Table => {
                Factors::Table { table: stored, indices: rig.integers(&self.indices, &rows[..3]) }
            }
            Source::Markov => Factors::Markov {
                transition: put(rig, matrices, &[batch[1], size, size]),
                weights: put(rig, weights, &rows),
                symbols: None,
            },
        };
        Spec {
            factors,
            mask: None,
            lengths: (!self.lengths.is_empty()).then(|| rig.integers(&self.lengths, batch)),
            start: given(start, &[batch[0], 1, size]),
            start_exponents: None,
            bias: given(bias, &rows),
            end: (!end.is_empty()).then(|| rig.floats(end, &[size])),
            options: self.options.clone(),
        }
    }

    /// The results, and the gradients of their dot product with `upstream`.
    pub fn solve(&self, upstream: &[f64]) -> Solution {
        let gradients = self.floats.clone().map(|floats| vec![0.0; floats.len()]);
        let mut solution = Solution { gradients, ..Default::default() };
        let per_chain = upstream.len() / self.options.chains();
        for (chain, upstream) in upstream.chunks(per_chain).enumerate() {
            self.solve_chain(chain, upstream, &mut solution);
        }
        solution
    }

    fn identity(&self, i: usize, j: usize) -> f64 {
        let entry = f64::from(i == j);
        if self.options.semiring == Semiring::Real { entry } else { entry.ln() }
    }

    /// A step is a position of a chain, counted through the whole batch.
    fn is_used(&self, step: usize) -> bool {
        let (chain, position) = (step / self.options.length, step % self.options.length);
        self.lengths.get(chain).is_none_or(|&length| position < length as usize)
    }

    /// A step's entry from state `i` to state `j` is a matrix's entry times a weight. This gives each of the
    /// two, and where it is stored if it has a gradient.
    fn parts(&self, step: usize, i: usize, j: usize) -> [(f64, Option<usize>); 2] {
        let Options { ref batch, length, size, transposed, .. } = self.options;
        let (row, column) = if transposed { (j, i) } else { (i, j) };
        let (identity, one) = ((self.identity(i, j), None), (self.identity(0, 0), None));
        let entry = match self.source {
            _ if !self.is_used(step) => return [identity, one],
            Source::Stack | Source::Scaled => step % length,
            Source::Table => self.indices[step] as usize,
            Source::Repeated | Source::Markov => 0,
        };
        let Grads { matrices, weights, .. } = &self.floats;
        let first = step / length % batch[1] * matrices.len() / batch[1];
        let (at, weight_at) = (first + (entry * size + row) * size + column, step * size + column);
        let matrix = (matrices[at], Some(at));
        let weight = weights.get(weight_at).map_or(one, |&weight| (weight, Some(weight_at)));
        let scale = |power: i64| libm::scalbn(1.0, power as i32);
        match self.source {
            Source::Markov if step.is_multiple_of(length) => [identity, weight],
            Source::Scaled => [matrix, (self.exponents[at / size].map_or(0.0, scale), None)],
            _ => [matrix, weight],
        }
    }

    /// Entry `j` of a row after a step, and its derivative by each term, of which any bias is the last.
    fn entry(&self, step: usize, before: &[f64], j: usize) -> (f64, Vec<f64>) {
        let term = |(i, &x): (usize, &f64)| {
            let [matrix, weight] = self.parts(step, i, j);
            product(self.options.semiring, [x, matrix.0, weight.0]).0
        };
        let bias = self.floats.bias.get(step * before.len() + j).filter(|_| self.is_used(step));
        let terms: Vec<_> = before.iter().enumerate().map(term).chain(bias.copied()).collect();
        sum(self.options.semiring, &terms)
    }

    /// Adds to the gradients by a step's arguments, and returns the adjoint of the state `before` it.
    fn back(&self, step: usize, before: &[f64], after: &[f64], by: &mut Floats) -> Vec<f64> {
        let (size, mut adjoint) = (self.options.size, vec![0.0; before.len()]);
        for (at, after) in after.iter().enumerate() {
            let (row, j) = (at / size * size, at % size);
            let (_, by_terms) = self.entry(step, &before[row..][..size], j);
            for (i, by_term) in by_terms[..size].iter().map(|slope| after * slope).enumerate() {
                let [matrix, weight] = self.parts(step, i, j);
                let (_, slopes) =
                    product(self.options.semiring, [before[row + i], matrix.0, weight.0]);
                adjoint[row + i] += by_term * slopes[0];
                // To its own gradient, a row that is marked as zero has the exponent 0.
                let marked = |at: usize| self.exponents.get(at / size) == Some(&None);
                let slope = |at| if marked(at) { before[row + i] } else { slopes[1] };
                matrix.1.into_iter().for_each(|at| by.matrices[at] += by_term * slope(at));
                weight.1.into_iter().for_each(|at| by.weights[at] += by_term * slopes[2]);
            }
        }
        if self.is_used(step) {
            add(&mut by.bias, step * size, after);
        }
        adjoint
    }

    fn solve_chain(&self, chain: usize, upstream: &[f64], solution: &mut Solution) {
        let Options { ref batch, length, size, semiring, reversed, result, .. } = self.options;
        let (Solution { values, path, gradients }, end) = (solution, &self.floats.end);
        let position = |visit: usize| if reversed { length - 1 - visit } else { visit };
        let (first_step, start_at) = (chain * length, chain / batch[1] * size);
        let identity = (0..size * size).map(|at| self.identity(at / size, at % size));
        let start = self.floats.start.get(start_at..start_at + size);
        let mut states = vec![start.map_or(identity.collect(), <[f64]>::to_vec)];
        for visit in 0..length {
            let row =
                |row| (0..size).map(move |j| self.entry(first_step + position(visit), row, j).0);
            states.push(states[visit].chunks(size).flat_map(row).collect());
        }

        let (last, len) = (&states[length], states[0].len());
        let terms: Vec<_> = last.iter().zip(end).map(|(x, y)| x + y).collect();
        let (total, by_terms) = sum(semiring, &terms);
        let mut adjoint = match result {
            Yield::Every => vec![0.0; len],
            _ if end.is_empty() => upstream.to_vec(),
            _ => by_terms.iter().map(|slope| upstream[0] * slope).collect(),
        };
        add(&mut gradients.end, 0, &adjoint);
        let mut adjoints = vec![Vec::new(); length];
        for (visit, at) in (0..length).map(position).enumerate().rev() {
            if result == Yield::Every {
                add(&mut adjoint, 0, &upstream[at * len..]);
            }
            let before = self.back(first_step + at, &states[visit], &adjoint, gradients);
            adjoints[at] = std::mem::replace(&mut adjoint, before);
        }
        add(&mut gradients.start, start_at, &adjoint);

        let best = |adjoint: &Vec<f64>| adjoint.iter().position(|&x| x > 0.0).unwrap_or(0) as i32;
        path.extend([&adjoint].into_iter().chain(&adjoints).map(best));
        let scale = |at: usize| f64::from(self.is_used(first_step + at)) / upstream[0];
        let marginals = |at: usize| adjoints[at].iter().map(move |x| x * scale(at));
        match result {
            Yield::Every => values.extend((0..length).flat_map(|at| &states[position(at) + 1])),
            Yield::Marginals => values.extend((0..length).flat_map(marginals)),
            _ if end.is_empty() => values.extend(last),
            _ => values.push(total),
        }
    }
}
