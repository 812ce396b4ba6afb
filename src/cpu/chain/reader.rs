//! A walk's factors as arrays of a size that the compiler knows, read from where they lie.

use std::ops::Range;

use burn_chain_ops::Factors;

use super::walk::{Direction, Walk};
use crate::cpu::strided::Arrays;
use crate::types::host::Float;

/// Reads the steps of a chain whose factors are `N × N`.
pub struct Reader<'a, 'w, T, const N: usize> {
    walk: &'w Walk<'a, T>,
    matrices: Arrays<'a>,
    /// The chain's matrix, if it has only one.
    only: Option<[[T; N]; N]>,
    weights: Option<Arrays<'a>>,
    bias: Option<Arrays<'a>>,
}

impl<'a, 'w, T: Float, const N: usize> Reader<'a, 'w, T, N> {
    /// None if the factors are scaled or in half precision.
    #[inline(always)]
    pub fn new(walk: &'w Walk<'a, T>, way: Direction) -> Option<Self> {
        let weights = match walk.factors {
            Factors::Scaled { .. } => return None,
            Factors::Markov { weights, .. } => Some(weights.arrays()?),
            _ => None,
        };
        let bias = if let Some(bias) = walk.bias { Some(bias.arrays()?) } else { None };
        let stored = *walk.factors.matrices();
        let matrices = if walk.transposes(way) { stored.transposed() } else { stored }.arrays()?;
        let mut reader = Self { walk, matrices, only: None, weights, bias };
        reader.only = (walk.entries == 1).then(|| reader.matrix(0));
        Some(reader)
    }

    /// The factors of some steps, if they lie one after another and are all that the steps take.
    #[inline(always)]
    pub fn dense(&self, steps: Range<usize>) -> Option<&'a [[[T; N]; N]]> {
        let walk = self.walk;
        let is_stack = matches!(walk.factors, Factors::Stack(_)) && walk.entries > 1;
        let is_bare = walk.mask.is_none() && walk.bias.is_none() && walk.change.is_none();
        (is_stack && is_bare && !walk.options.reversed).then(|| self.matrices.dense(steps))?
    }

    /// One of the chain's matrices, as the rows meet it.
    #[inline(always)]
    pub fn matrix(&self, entry: usize) -> [[T; N]; N] {
        match self.only {
            Some(matrix) => matrix,
            None => self.changed(self.matrices.get(entry)),
        }
    }

    /// A Markov chain's weights at a position. None if its symbol is out of range.
    #[inline(always)]
    pub fn weights(&self, position: usize) -> Option<[T; N]> {
        let [weights] = self.changed(self.weights?.get(self.walk.weight_row(position)?));
        Some(weights)
    }

    /// Any bias at a position, which is for one row.
    #[inline(always)]
    pub fn bias<const R: usize>(&self, position: usize) -> Option<[[T; N]; R]> {
        let bias = self.bias.filter(|_| R == 1)?;
        Some(self.changed(bias.get(position)))
    }

    #[inline(always)]
    fn changed<const R: usize>(&self, rows: [[T; N]; R]) -> [[T; N]; R] {
        let Some(change) = self.walk.change else { return rows };
        let mut changed = rows;
        changed.as_flattened_mut().iter_mut().for_each(|x| *x = change(*x));
        changed
    }
}
