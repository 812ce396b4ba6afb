//! Every result of log space and max-plus by its definition: a list of all paths.

use super::Lattice;
use super::recurrence::Solution;
use super::wide::Wide;
use crate::prelude::*;

/// The state before any factor and after each, and the score.
pub type Path = (Vec<usize>, f64);

/// The possible paths through the first `steps` factors.
pub fn paths(lattice: &Lattice, steps: usize) -> Vec<Path> {
    let size = lattice.case.size();
    let numbered = |number: usize| {
        let states: Vec<_> = (0..=steps as u32).map(|at| number / size.pow(at) % size).collect();
        let score = lattice.score(&states);
        (states, score)
    };
    // The last state is the leading digit, so the list is in the order that breaks ties.
    (0..size.pow(steps as u32 + 1)).map(numbered).filter(|(_, score)| *score > NEVER).collect()
}

pub(super) fn solve(case: &Case) -> Solution {
    let (size, length, vector) = (case.size(), case.length(), case.ask.has_start());
    let sum = |paths: &[Path], chosen: &dyn Fn(&[usize]) -> bool| {
        let scores = paths.iter().filter(|(states, _)| chosen(states)).map(|(_, score)| *score);
        match case.algebra {
            Log => scores.map(f64::exp).sum::<f64>().ln(),
            _ => scores.fold(NEVER, f64::max),
        }
    };
    let (mut values, mut best_paths) = (Vec::new(), Vec::new());
    for lattice in (0..case.chains()).map(|chain| Lattice::new(case, chain)) {
        if !case.ask.has_end() {
            for steps in lattice.outputs().into_iter().map(|layer| layer - lattice.first) {
                let paths = paths(&lattice, steps);
                values.extend((0..if vector { size } else { size * size }).map(|at| {
                    sum(&paths, &|path| {
                        (vector || path[0] == at / size) && path[steps] == at % size
                    })
                }));
            }
            continue;
        }
        let paths = paths(&lattice, length);
        let total = sum(&paths, &|_| true);
        let marginal = |at: usize| {
            let (position, state) = (at / size, at % size);
            let through = sum(&paths, &|path| path[case.position(position) + 1] == state);
            if lattice.kept[position] && total > NEVER { (through - total).exp() } else { 0.0 }
        };
        match case.ask {
            Ask::Marginals => values.extend((0..length * size).map(marginal)),
            _ => values.push(total),
        }
        if case.ask == Ask::BestPath {
            let best = paths.iter().find(|(_, score)| *score == total);
            best_paths.push(best.map_or(vec![0; length + 1], |(states, _)| states.clone()));
        }
    }
    let values = values.into_iter().map(Wide::real).collect();
    Solution { values, paths: best_paths, gradients: Vec::new() }
}
