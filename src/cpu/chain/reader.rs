//! A walk's factors as arrays of a size that the compiler knows, read from where they lie.

use std::ops::Range;

use burn_chain_ops::Factors;

use super::walk::{Direction, Walk};
use crate::cpu::strided::Arrays;
use crate::types::host::Float;

/// The largest size that a [`Reader`] serves. Past it, gathering a factor costs what a general step does.
pub const LARGEST_READ: usize = 8;

/// The factors of some steps, if they lie one after another and are all that the steps take.
#[inline(always)]
pub fn dense<'a, T: Float, const N: usize>(
    walk: &Walk<'a, T>,
    steps: Range<usize>,
) -> Option<&'a [[[T; N]; N]]> {
    let is_stack = matches!(walk.factors, Factors::Stack(_)) && walk.entries > 1;
    let is_bare = walk.mask.is_none() && walk.bias.is_none() && walk.change.is_none();
    let is_forward = !walk.options.reversed;
    (is_stack && is_bare && is_forward)
        .then(|| walk.matrices(Direction::Forward).0.packed()?.dense(steps))?
}

/// Reads the steps of a chain whose factors are `N × N`.
pub struct Reader<'a, 'w, T, const N: usize> {
    walk: &'w Walk<'a, T>,
    matrices: Arrays<'a>,
    imaginary: Option<Arrays<'a>>,
    /// The chain's matrix, if it has only one.
    only: Option<[[T; N]; N]>,
    weights: Option<Arrays<'a>>,
    bias: Option<Arrays<'a>>,
}

impl<'a, 'w, T: Float, const N: usize> Reader<'a, 'w, T, N> {
    /// None if the factors are scaled or in half precision. None too if several matrices are changed as they
    /// are read, since the general step changes a matrix only once for a run of its uses.
    #[inline(always)]
    pub fn new(walk: &'w Walk<'a, T>, way: Direction) -> Option<Self> {
        let weights = match walk.factors {
            Factors::Scaled { .. } => return None,
            _ if walk.change.is_some() && walk.entries > 1 => return None,
            Factors::Markov { weights, .. } => Some(weights.arrays()?),
            _ => None,
        };
        let bias = if let Some(bias) = walk.bias { Some(bias.arrays()?) } else { None };
        let (matrices, imaginary) = walk.matrices(way);
        let imaginary = if let Some(parts) = imaginary { Some(parts.arrays()?) } else { None };
        let matrices = matrices.arrays()?;
        let mut reader = Self { walk, matrices, imaginary, only: None, weights, bias };
        reader.only = (walk.entries == 1).then(|| reader.changed(reader.matrix(0)));
        Some(reader)
    }

    /// One of the chain's matrices, as the rows meet it.
    #[inline(always)]
    pub fn matrix(&self, entry: usize) -> [[T; N]; N] {
        match (self.only, &self.imaginary) {
            (Some(matrix), _) => matrix,
            (None, None) => self.matrices.get(entry),
            (None, Some(imaginary)) => real_form([&self.matrices, imaginary], entry),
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

/// A complex factor as the real matrix `[[re, im], [−im, re]]`.
#[inline(always)]
fn real_form<T: Float, const N: usize>(parts: [&Arrays; 2], entry: usize) -> [[T; N]; N] {
    // No constant can be half of another, so each size names its half.
    match N {
        2 => of_halves::<T, N, 1>(parts, entry),
        4 => of_halves::<T, N, 2>(parts, entry),
        6 => of_halves::<T, N, 3>(parts, entry),
        8 => of_halves::<T, N, 4>(parts, entry),
        _ => unreachable!("a reader serves no other even size"),
    }
}

#[inline(always)]
fn of_halves<T: Float, const N: usize, const H: usize>(
    [re, im]: [&Arrays; 2],
    entry: usize,
) -> [[T; N]; N] {
    let (re, im) = (re.get::<T, H, H>(entry), im.get::<T, H, H>(entry));
    let mut matrix = [[T::zero(); N]; N];
    for row in 0..H {
        for column in 0..H {
            let (x, y) = (re[row][column], im[row][column]);
            [matrix[row][column], matrix[row][H + column]] = [x, y];
            [matrix[H + row][column], matrix[H + row][H + column]] = [-y, x];
        }
    }
    matrix
}
