//! The determinant and the inverse of `I + P`, from either form of a product.

use super::decompose::Entry;
use super::stratified::{Stratified, greatest, swap_rows};
use crate::types::host::extended::Extended;
use crate::types::host::matmul::identity;
use crate::types::host::number::Number;

impl Stratified {
    /// By Loh's splitting of the scales. Each is its part above 1 times its part below: `D = B·S`. Then
    /// `I + T·D·Q = T·B·(B⁻¹·T⁻¹ + S·Q)`, and the last matrix has no large entry, and no row that is small in both
    /// of its terms.
    pub fn one_plus(&self) -> (Number<f64>, Vec<f64>) {
        let (size, one) = (self.size(), Number::new(1.0, 0));
        let mut inverse: Vec<_> = identity(size).collect();
        let mut determinant = solve(self.mixer.clone(), &mut inverse, size);
        let mut inner = self.basis.clone();
        let rows = inverse.chunks_exact_mut(size).zip(inner.chunks_exact_mut(size));
        for ((inverse, inner), &scale) in rows.zip(&self.scales) {
            let big = if scale.size() > one.size() { scale } else { one };
            let [shrink, small] = [one / big, scale / big].map(|x| x.over(0));
            for (x, y) in inverse.iter_mut().zip(inner) {
                *x *= shrink;
                *y = *x + small * *y;
            }
            determinant = determinant * big;
        }
        (determinant * solve(inner, &mut inverse, size), inverse)
    }
}

/// By elimination, with an exponent for each entry.
pub fn of_plain(product: &Extended<f64>) -> (Number<f64>, Vec<f64>) {
    let (size, order) = (product.size, triangular_order(product));
    let original = |at: usize| order[at / size] * size + order[at % size];
    let mut inverse: Vec<_> = Extended::identity(size).numbers().collect();
    let sum = inverse.iter().enumerate().map(|(at, &x)| x + product.at(original(at))).collect();
    let determinant = solve(sum, &mut inverse, size);
    let mut values = vec![0.0; size * size];
    inverse.into_iter().enumerate().for_each(|(at, entry)| values[original(at)] = entry.over(0));
    (determinant, values)
}

/// An order of the states that makes a matrix block upper triangular. Elimination then finds every pivot inside a
/// block, and adds nothing to the zeros below them.
fn triangular_order(matrix: &Extended<f64>) -> Vec<usize> {
    // Warshall's method finds which states each can reach. One that leads into another block reaches more
    // states than any of that block do, and the states of a block all reach the same ones.
    let links = |row| matrix.row(row).map(|x| x.mantissa != 0.0).collect();
    let mut reach: Vec<Vec<_>> = (0..matrix.size).map(links).collect();
    for via in 0..matrix.size {
        reach[via][via] = true;
        let onward = reach[via].clone();
        for row in reach.iter_mut().filter(|row| row[via]) {
            row.iter_mut().zip(&onward).for_each(|(x, y)| *x |= y);
        }
    }
    let mut order: Vec<_> = (0..matrix.size).collect();
    order.sort_by_cached_key(|&row| (reach[row].iter().filter(|&&is| !is).count(), &reach[row]));
    order
}

/// Replaces `right` by `matrix⁻¹ · right`, by Gauss–Jordan elimination, and returns the matrix's determinant.
fn solve<E: Entry>(mut matrix: Vec<E>, right: &mut [E], size: usize) -> Number<f64> {
    let mut determinant = Number::new(1.0, 0);
    for step in 0..size {
        let best = greatest(step..size, |row| matrix[row * size + step].number().size());
        let pivot = matrix[best * size + step];
        if pivot.number().mantissa == 0.0 {
            right.fill(E::of(f64::INFINITY));
            return Number::new(0.0, 0);
        }
        let sign = Number::new(if best == step { 1.0 } else { -1.0 }, 0);
        determinant = determinant * sign * pivot.number();
        let mut shares: Vec<_> = matrix[step..].iter().step_by(size).copied().collect();
        shares.swap(step, best);
        for side in [&mut matrix[..], &mut *right] {
            swap_rows(side, size, step, best);
            let unit: Vec<_> = side[step * size..][..size].iter().map(|&x| x / pivot).collect();
            for (row, &share) in side.chunks_exact_mut(size).zip(&shares) {
                row.iter_mut().zip(&unit).for_each(|(x, &y)| *x = *x - share * y);
            }
            side[step * size..][..size].copy_from_slice(&unit);
        }
    }
    determinant
}
