//! The results of a matrix of [balls](Ball), by Gaussian elimination with complete pivoting.

use rayon::prelude::*;

use super::ball::Ball;
use super::decompose::decompose;
use super::stratified::{Stratified, greatest, swap_rows};
use crate::types::host::matmul::identity;
use crate::types::host::number::Number;

/// The entries that are worth another core.
pub const GRAIN: usize = 256;

/// An elimination so far. The rows and the columns that have had a pivot come first.
struct Elimination {
    entries: Vec<Ball>,
    /// Where each row came from, and each column.
    orders: [Vec<usize>; 2],
    /// Whether each of those orders is odd.
    flips: [bool; 2],
}

impl Elimination {
    fn new(entries: Vec<Ball>) -> Self {
        let orders = [(); 2].map(|()| (0..entries.len().isqrt()).collect());
        Self { entries, orders, flips: [false; 2] }
    }

    /// Brings the largest entry that remains onto the diagonal, and returns it.
    fn pivot(&mut self, step: usize) -> Ball {
        let size = self.orders[0].len();
        let reach = |at: usize| (at % size >= step).then(|| self.entries[at].reach().size());
        let at = greatest(step * (size + 1)..size * size, reach);
        swap_rows(&mut self.entries, size, step, at / size);
        self.entries.chunks_exact_mut(size).for_each(|row| row.swap(step, at % size));
        for (axis, place) in [at / size, at % size].into_iter().enumerate() {
            self.orders[axis].swap(step, place);
            self.flips[axis] ^= place != step;
        }
        self.entries[step * (size + 1)].clone()
    }

    /// Exchanges the pivot's unknown for its equation, in the rows and columns from `first` on. The pivot's row
    /// and its column are both divided by it, and the column changes sign.
    fn exchange(&mut self, step: usize, first: usize) {
        let (size, one) = (self.orders[0].len(), Ball::new(Number::new(1.0, 0), 0));
        let inverse = self.entries[step * (size + 1)].inverse();
        let mut unit = self.entries[step * size..][..size].to_vec();
        unit[step] = one.clone();
        unit[first..].iter_mut().for_each(|x| *x = x.times(&inverse));
        let rows = self.entries.par_chunks_exact_mut(size).with_min_len(GRAIN.div_ceil(size));
        rows.enumerate().filter(|&(at, _)| at >= first && at != step).for_each(|(_, row)| {
            let zero = Ball::new(Number::new(0.0, 0), 0);
            let share = core::mem::replace(&mut row[step], zero).negated();
            for (x, y) in row.iter_mut().zip(&unit).skip(first) {
                if !(share.is_zero() || y.is_zero()) {
                    *x = Ball::dot([(&*x, &one), (&share, y)].into_iter());
                }
            }
        });
        self.entries[step * size..][..size].swap_with_slice(&mut unit);
    }
}

/// The stratified form of as much of a matrix as its precision settles, and a bound on the entries of the rest.
///
/// Elimination gives `L·D·U`, where `L` and `U` are well-conditioned. So each can be rounded to f64 at the cost of
/// only a few roundings of each singular value (Demmel and others, 1999).
pub fn stratify(matrix: Vec<Ball>) -> (Stratified, Number<f64>) {
    let (size, zero) = (matrix.len().isqrt(), Number::new(0.0, 0));
    let (mut work, mut scales, mut rest) = (Elimination::new(matrix), Vec::new(), zero);
    for step in 0..size {
        let pivot = work.pivot(step);
        let line = (step..size).flat_map(|at| [step * size + at, at * size + step]);
        if pivot.is_zero() || !line.into_iter().all(|at| work.entries[at].is_settled(pivot.near()))
        {
            rest = pivot.reach();
            break;
        }
        scales.push(pivot.near());
        work.exchange(step, step);
    }

    let unit: Vec<f64> = identity(size).collect();
    let (mut lower, mut upper) = (unit.clone(), unit.clone());
    for (step, at) in (0..size).flat_map(|step| (0..size).map(move |at| (step, at))) {
        let entry = |place: usize, sign: f64| match step < at && step < scales.len() {
            true => sign * work.entries[place].near().over(0),
            false => unit[place],
        };
        lower[work.orders[0][at] * size + step] = entry(at * size + step, -1.0);
        upper[step * size + work.orders[1][at]] = entry(step * size + at, 1.0);
    }
    scales.resize(size, zero);
    let early = Stratified { mixer: lower, scales, basis: unit, flips: [work.flips[0], false] };
    (decompose(&early, upper).0, rest)
}

/// The [results of `I + matrix`](Stratified::one_plus), if the precision settles every one.
pub fn one_plus(mut matrix: Vec<Ball>) -> Option<Vec<Number<f64>>> {
    let (size, one) = (matrix.len().isqrt(), Ball::new(Number::new(1.0, 0), 0));
    for x in matrix.iter_mut().step_by(size + 1) {
        *x = Ball::dot([(&*x, &one), (&one, &one)].into_iter());
    }
    let (mut work, mut determinant) = (Elimination::new(matrix), one.near());
    let mut inverse = vec![Number::new(f64::INFINITY, 0); size * size];
    for step in 0..size {
        let pivot = work.pivot(step);
        if pivot.is_zero() {
            return Some([vec![pivot.near()], inverse].concat());
        }
        pivot.is_settled(pivot.near()).then(|| work.exchange(step, 0))?;
        determinant = determinant * pivot.near();
    }
    for (at, x) in work.entries.iter().enumerate() {
        let place = work.orders[1][at / size] * size + work.orders[0][at % size];
        let underflows = x.reach().over(0) == 0.0;
        inverse[place] = (underflows || x.is_settled(x.near())).then_some(x.near())?;
    }
    let sign = if work.flips[0] == work.flips[1] { 1.0 } else { -1.0 };
    Some([vec![determinant * Number::new(sign, 0)], inverse].concat())
}
