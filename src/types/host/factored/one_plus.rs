//! The determinant and the inverse of `I + P`, from either form of a product.

use super::decompose::Entry;
use super::stratified::{Stratified, gap, greatest, swap_rows};
use super::twin::FAINT;
use crate::types::host::extended::Extended;
use crate::types::host::matmul::identity;
use crate::types::host::number::Number;

impl Stratified {
    /// The determinant of `I + P`, followed by the entries of its inverse, row-major. If there is none, those are
    /// all infinite. It also says whether every pivot was clear of the roundings.
    ///
    /// This is Loh's splitting of the scales. Each is its part above 1 times its part below: `D = B·S`. Then
    /// `I + T·D·Q = T·B·(B⁻¹·T⁻¹ + S·Q)`, and the last matrix has no large entry, and no row that is small in both
    /// of its terms.
    pub fn one_plus(&self) -> (Vec<Number<f64>>, bool) {
        let (size, one) = (self.size(), Number::new(1.0, 0));
        if !self.is_defined() {
            return (vec![Number::new(f64::NAN, 0); 1 + size * size], false);
        }
        let mut inverse: Vec<_> = identity(size).collect();
        let mut determinant = solve(self.mixer.clone(), &mut inverse, size).0;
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
        let (rest, least) = solve(inner, &mut inverse, size);
        let inverse = inverse.into_iter().map(Entry::number);
        ([determinant * rest].into_iter().chain(inverse).collect(), least > FAINT)
    }
}

/// The greatest gap between two lists of such results. An entry of the inverse that is less than 1, and less than
/// the largest, is measured against the lesser of those.
pub fn gap_between(first: &[Number<f64>], second: &[Number<f64>]) -> f64 {
    let largest = first[greatest(1..first.len(), |at| first[at].size())];
    let floor = largest.over(0).abs().clamp(f64::MIN_POSITIVE, 1.0);
    let entries = first.iter().zip(second).skip(1);
    let gaps = entries.map(|(&x, &y)| gap(x, y).min((x - y).over(0).abs() / floor));
    gaps.fold(gap(first[0], second[0]), f64::max)
}

/// The determinant of `I + P`, followed by the entries of its inverse, row-major. They are found by
/// elimination, with an exponent for each entry.
pub fn of_plain(product: &Extended<f64>) -> Vec<Number<f64>> {
    let (size, order) = (product.size, triangular_order(product));
    let original = |at: usize| order[at / size] * size + order[at % size];
    let mut inverse: Vec<_> = Extended::identity(size).numbers().collect();
    let sum = inverse.iter().enumerate().map(|(at, &x)| x + product.at(original(at))).collect();
    let mut results = vec![solve(sum, &mut inverse, size).0; 1 + size * size];
    inverse.into_iter().enumerate().for_each(|(at, entry)| results[1 + original(at)] = entry);
    results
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

/// Replaces `right` by `matrix⁻¹ · right`, by Gauss–Jordan elimination, and returns the matrix's determinant and its least
/// pivot's magnitude.
fn solve<E: Entry>(mut matrix: Vec<E>, right: &mut [E], size: usize) -> (Number<f64>, f64) {
    let (mut determinant, mut least) = (Number::new(1.0, 0), f64::INFINITY);
    for step in 0..size {
        let best = greatest(step..size, |row| matrix[row * size + step].key());
        let pivot = matrix[best * size + step];
        if pivot.number().mantissa == 0.0 {
            right.fill(E::of(f64::INFINITY));
            return (Number::new(0.0, 0), 0.0);
        }
        let sign = Number::new(if best == step { 1.0 } else { -1.0 }, 0);
        determinant = determinant * sign * pivot.number();
        least = least.min(pivot.plain().abs());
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
    (determinant, least)
}
