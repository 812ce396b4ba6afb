//! The LQ decomposition of a matrix whose rows have scales, by Householder's reflections.
//!
//! Each step takes the longest row that remains, scale included, so the triangle's entries stay below its
//! diagonal's. It reflects that row onto its own largest entry, so a small column is never swamped by a large one
//! (Powell and Reid, 1969), and a row or a column of zeros stays exactly zero.

use core::ops::{Add, Div, Mul, Sub};

use super::stratified::{Stratified, greatest, product, swap_rows};
use crate::types::host::number::Number;

/// An entry: a plain number, or one with an exponent of its own.
pub trait Entry:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn of(value: f64) -> Self;
    fn number(self) -> Number<f64>;
}

impl Entry for f64 {
    fn of(value: f64) -> Self {
        value
    }

    fn number(self) -> Number<f64> {
        Number::new(self, 0)
    }
}

impl Entry for Number<f64> {
    fn of(value: f64) -> Self {
        Self::new(value, 0)
    }

    fn number(self) -> Self {
        self
    }
}

/// Stratifies `T·D·middle·Q`, where `T` and `D` are those of `early` and `Q` is that of `later`. It also gives
/// the least magnitude on the diagonal of `middle`'s triangle.
pub fn decompose<E: Entry>(
    early: &Stratified,
    mut middle: Vec<E>,
    later: &Stratified,
) -> (Stratified, Number<f64>) {
    let (size, mut flips) = (early.size(), [early.flips[0], later.flips[1]]);
    let (mut scales, mut basis) = (early.scales.clone(), later.basis.clone());
    let mut order: Vec<_> = (0..size).collect();
    for step in 0..size {
        let row = greatest(step..size, |row| {
            let rest = &middle[row * size..][step..size];
            (dot(rest, rest).number() * scales[row] * scales[row]).size()
        });
        swap_rows(&mut middle, size, step, row);
        scales.swap(step, row);
        order.swap(step, row);

        let column = greatest(step..size, |column| middle[step * size + column].number().size());
        middle.chunks_exact_mut(size).skip(step).for_each(|row| row.swap(step, column));
        swap_rows(&mut basis, size, step, column);

        let reflected = reflect(&mut middle[step * size..], &mut basis[step * size..], step, size);
        flips = [flips[0] ^ (row != step), flips[1] ^ (column != step) ^ reflected];
    }

    let entry = |row: usize, column: usize| middle[row * size + column].number();
    let diagonal: Vec<_> = (0..size).map(|at| entry(at, at) * scales[at]).collect();
    let mut triangle = vec![0.0; size * size];
    for (row, &original) in order.iter().enumerate() {
        triangle[original * size + row] = 1.0;
        // Below a pivot of zero, every row is zero or has a scale of zero.
        for column in (0..row).filter(|&column| diagonal[column].mantissa != 0.0) {
            let ratio = entry(row, column) * scales[row] / diagonal[column];
            triangle[original * size + column] = ratio.over(0);
        }
    }
    let least = greatest(0..size, |at| core::cmp::Reverse(entry(at, at).size()));
    let mixer = product(&early.mixer, &triangle);
    (Stratified { mixer, scales: diagonal, basis, flips }, entry(least, least).abs())
}

/// Reflects some `rows` from column `step` on, so that the first has only that entry, and reflects the
/// matching rows of the `basis` so that their product stays. Returns whether there was anything to do.
fn reflect<E: Entry>(rows: &mut [E], basis: &mut [f64], step: usize, size: usize) -> bool {
    let (first, others) = rows.split_at_mut(size);
    let pivot = first[step];
    if first[step + 1..].iter().all(|x| x.number().mantissa == 0.0) {
        return false;
    }
    let mut normal: Vec<_> = first[step..].iter().map(|&x| x / pivot).collect();
    let length = dot(&normal, &normal).number().over(0).sqrt();
    let gain = 1.0 / (length * (1.0 + length));
    (normal[0], first[step]) = (E::of(1.0 + length), pivot * E::of(-length));
    for row in others.chunks_exact_mut(size).map(|row| &mut row[step..]) {
        let share = dot(row, &normal) * E::of(gain);
        row.iter_mut().zip(&normal).for_each(|(x, &y)| *x = *x - share * y);
    }

    let normal = normal.iter().map(|x| x.number().over(0));
    let mut shares = vec![0.0; size];
    for (row, weight) in basis.chunks_exact(size).zip(normal.clone()) {
        shares.iter_mut().zip(row).for_each(|(share, x)| *share += gain * weight * x);
    }
    for (row, weight) in basis.chunks_exact_mut(size).zip(normal) {
        row.iter_mut().zip(&shares).for_each(|(x, share)| *x -= weight * share);
    }
    true
}

pub fn dot<E: Entry>(left: &[E], right: &[E]) -> E {
    left.iter().zip(right).fold(E::of(0.0), |sum, (&x, &y)| sum + x * y)
}
