//! Every result by its definition: a list of all paths.

use super::{Lattice, Solution};
use crate::driver::*;
use crate::semirings::draw::{Log, NEVER};

/// The state before any step and after each, and the score.
pub type Path = (Vec<usize>, f64);

/// The possible paths through the first `steps` steps.
pub fn paths(lattice: &Lattice, steps: usize) -> Vec<Path> {
    let size = lattice.size;
    let numbered = |number: usize| {
        let states: Vec<_> = (0..=steps as u32).map(|at| number / size.pow(at) % size).collect();
        let score = lattice.score(&states);
        (states, score)
    };
    // The last state is the leading digit, so the list is in the order that breaks ties.
    (0..size.pow(steps as u32 + 1)).map(numbered).filter(|(_, score)| *score > NEVER).collect()
}

pub fn solve(lattice: &Lattice) -> Solution {
    let Lattice { case, size, length, .. } = *lattice;
    let sum = |paths: &[Path], chosen: &dyn Fn(&[usize]) -> bool| {
        let scores = paths.iter().filter(|(states, _)| chosen(states)).map(|(_, score)| *score);
        match case.semiring {
            Log => scores.map(f64::exp).sum::<f64>().ln(),
            _ => scores.fold(NEVER, f64::max),
        }
    };
    let after = |steps: usize| -> Vec<f64> {
        let (paths, vector) = (paths(lattice, steps), case.ask.has_start());
        let entry = |at: usize| {
            sum(&paths, &|states| (vector || states[0] == at / size) && states[steps] == at % size)
        };
        (0..if vector { size } else { size * size }).map(entry).collect()
    };
    if !case.ask.has_end() {
        let values = match case.ask.has_steps() {
            true => {
                (0..length).flat_map(|position| after(lattice.position(position) + 1)).collect()
            }
            false => after(length),
        };
        return Solution { values, path: Vec::new() };
    }

    let paths = paths(lattice, length);
    let total = sum(&paths, &|_| true);
    let marginal = |at: usize| {
        let (position, state) = (at / size, at % size);
        let through = sum(&paths, &|states| states[lattice.position(position) + 1] == state);
        if lattice.is_used(position) && total > NEVER { (through - total).exp() } else { 0.0 }
    };
    let values = match case.ask {
        Ask::Marginals => (0..length * size).map(marginal).collect(),
        _ => vec![total],
    };
    let best = paths.iter().find(|(_, score)| *score == total);
    Solution { values, path: best.map_or(vec![0; length + 1], |(states, _)| states.clone()) }
}
