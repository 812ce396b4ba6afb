//! The determinant and the inverse of `I + T·D·Q`, by Loh's splitting of the scales.
//!
//! Each scale is its part above 1 times its part below: `D = B·S`. Then `I + T·D·Q = T·B·(B⁻¹·T⁻¹ + S·Q)`, and
//! the last matrix has no large entry, and no row that is small in both of its terms.

use super::{Stratified, greatest, swap_rows};
use crate::types::host::extended::Extended;
use crate::types::host::number::Number;

impl Stratified {
    /// The determinant of `I + P`, and its inverse, row-major. If there is none, every entry of that is infinite.
    pub fn one_plus(&self) -> (Number<f64>, Vec<f64>) {
        let (size, one) = (self.size(), Number::new(1.0, 0));
        if !self.is_defined() {
            return (Number::new(f64::NAN, 0), vec![f64::NAN; size * size]);
        }
        let mut inverse: Vec<_> = Extended::identity(size).plain().collect();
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

/// Replaces `right` by `matrix⁻¹ · right`, by Gauss–Jordan elimination, and returns the matrix's determinant.
fn solve(mut matrix: Vec<f64>, right: &mut [f64], size: usize) -> Number<f64> {
    let mut determinant = Number::new(1.0, 0);
    for step in 0..size {
        let best = greatest(step..size, |row| matrix[row * size + step].abs());
        let pivot = matrix[best * size + step];
        if pivot == 0.0 {
            right.fill(f64::INFINITY);
            return Number::new(0.0, 0);
        }
        determinant = determinant * Number::new(if best == step { pivot } else { -pivot }, 0);
        swap_rows(&mut matrix, size, step, best);
        swap_rows(right, size, step, best);
        let shares: Vec<_> = matrix[step..].iter().step_by(size).copied().collect();
        for side in [&mut matrix[..], &mut *right] {
            let unit: Vec<_> = side[step * size..][..size].iter().map(|x| x / pivot).collect();
            for (row, share) in side.chunks_exact_mut(size).zip(&shares) {
                row.iter_mut().zip(&unit).for_each(|(x, y)| *x -= share * y);
            }
            side[step * size..][..size].copy_from_slice(&unit);
        }
    }
    determinant
}
