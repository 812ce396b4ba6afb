//! Marginals and best paths of a Markov chain with few states, by loops that are compiled for its size.
//!
//! They take the chain in order, since the general step spends far longer on its bookkeeping than these do on a whole step.
//! Each gives up at anything that needs care, and the general pass then takes the chain.

mod scaling;
#[cfg(test)]
mod tests;
mod viterbi;

use burn_chain_ops::Factors;

use crate::cpu::chain::walk::{Direction, Stage, Walk};
use crate::types::host::Float;

/// The largest magnitude of a finite score. No sum of a chain of them overflows.
const LARGEST: f64 = 1e20;

/// Calls a function with the size of a chain as its last generic argument, or gives None if the chain does not suit.
macro_rules! for_size {
    ($walk:ident, $function:ident $arguments:tt) => {
        for_size!($walk, $function $arguments, 2 3 4 5 6 7 8)
    };
    ($walk:ident, $function:ident $arguments:tt, $($size:literal)+) => {
        match suits($walk).then_some($walk.options.size)? {
            $($size => $function::<T, $size> $arguments,)+
            _ => None,
        }
    };
}

/// Writes the marginals after each step. If it gives up, it has written nothing.
pub fn marginals<T: Float>(walk: &Walk<f64>, out: &mut [T]) -> Option<()> {
    use scaling::marginals;
    for_size!(walk, marginals(walk, out))
}

/// Writes the state before the first step and after each, and gives their score. If it gives up, it may have written anything.
pub fn path<T: Float>(walk: &Walk<f64>, out: &mut [i32]) -> Option<f64> {
    use viterbi::path;
    for_size!(walk, path(walk, out))
}

fn suits(walk: &Walk<f64>) -> bool {
    let is_forward = !walk.options.transposed && !walk.options.reversed;
    matches!(walk.factors, Factors::Markov { .. }) && is_forward && walk.valid
}

/// A chain's start, its transition and its end.
type Fixed<const D: usize> = ([f64; D], [[f64; D]; D], [f64; D]);

/// A chain's scores, each row of which has been through a `change` that may refuse it.
struct Scores<'a, const D: usize, C> {
    walk: Walk<'a, f64>,
    change: C,
    /// The row of each symbol that has been met, unless the symbols outnumber the steps.
    rows: Vec<Option<[f64; D]>>,
}

impl<'a, const D: usize, C: Fn(&mut [f64]) -> Option<()>> Scores<'a, D, C> {
    fn new(walk: &Walk<'a, f64>, change: C) -> Self {
        let symbols = walk.symbols().filter(|&symbols| symbols <= walk.steps);
        Self { walk: walk.clone(), change, rows: vec![None; symbols.unwrap_or(0)] }
    }

    fn fixed(&mut self) -> Option<Fixed<D>> {
        let mut transition = [[0.0; D]; D];
        transition
            .as_flattened_mut()
            .copy_from_slice(self.walk.factor(0, Direction::Forward).entries);
        changed(&self.change, transition.as_flattened_mut())?;
        Some((
            row(&self.change, self.walk.start())?,
            transition,
            row(&self.change, self.walk.end())?,
        ))
    }

    /// Whether the step at a position has a transition.
    #[inline(always)]
    fn moves(&self, position: usize) -> bool {
        matches!(self.walk.stages(position), [Stage::Matrix, ..])
    }

    /// The weights at a position that no mask leaves out.
    #[inline(always)]
    fn weights(&mut self, position: usize) -> Option<[f64; D]> {
        let number = self.walk.weight_row(position)?;
        if let Some(&Some(known)) = self.rows.get(number) {
            return Some(known);
        }
        let weights = row(&self.change, self.walk.weights(position));
        self.rows.get_mut(number).into_iter().for_each(|known| *known = weights);
        weights
    }
}

#[inline(always)]
fn row<const D: usize>(
    change: &impl Fn(&mut [f64]) -> Option<()>,
    scores: &[f64],
) -> Option<[f64; D]> {
    let mut row: [f64; D] = scores.try_into().expect("a row has the chain's size");
    changed(change, &mut row).map(|()| row)
}

#[inline(always)]
fn changed(change: &impl Fn(&mut [f64]) -> Option<()>, scores: &mut [f64]) -> Option<()> {
    let is_ordinary = |x: f64| (x.abs() <= LARGEST) | (x == f64::NEG_INFINITY);
    scores.iter().fold(true, |all, &x| all & is_ordinary(x)).then(|| change(scores))?
}

/// The largest of some numbers, none of which is NaN.
#[inline(always)]
fn largest(numbers: &[f64]) -> f64 {
    numbers[1..].iter().fold(numbers[0], |best, &x| if x > best { x } else { best })
}
