//! Recursive filters in companion form, and other matrices whose products cancel.

use std::f64::consts::PI;

use num_complex::Complex64;

use crate::prelude::*;

/// The companion matrix of the polynomial with these roots, which must come in conjugate pairs. Its
/// first row is the feedback, and the rest shift a column down, as in SciPy's `tf2ss`.
pub fn companion(poles: &[Complex64]) -> Matrix {
    let mut coefficients = vec![Complex64::ONE];
    for pole in poles {
        coefficients.push(Complex64::ZERO);
        for at in (1..coefficients.len()).rev() {
            let earlier = coefficients[at - 1];
            coefficients[at] -= pole * earlier;
        }
    }
    Matrix::from_fn(poles.len(), |row, column| match row {
        0 => -coefficients[column + 1].re,
        _ => f64::from(row == column + 1),
    })
}

/// A Butterworth low-pass filter, by the bilinear transform. The cutoff is a share of the Nyquist
/// frequency.
pub fn butter(order: usize, cutoff: f64) -> Matrix {
    let pole = |number: usize| {
        let angle = PI * (2 * number + order + 1) as f64 / (2 * order) as f64;
        let analog = Complex64::from_polar((PI * cutoff / 2.0).tan(), angle);
        (1.0 + analog) / (1.0 - analog)
    };
    companion(&(0..order).map(pole).collect::<Vec<_>>())
}

pub fn block_diagonal(blocks: &[Matrix]) -> Matrix {
    let (mut whole, mut first) = (Matrix::filled(blocks.iter().map(|x| x.size).sum(), 0.0), 0);
    for block in blocks {
        for (at, &entry) in block.entries.iter().enumerate() {
            whole.set(first + at / block.size, first + at % block.size, entry);
        }
        first += block.size;
    }
    whole
}

/// A block below a first row of `(growth, 1, 1, …)`.
pub fn below_a_row(growth: f64, block: &Matrix) -> Matrix {
    let mut whole = block_diagonal(&[Matrix::filled(1, growth), block.clone()]);
    whole.entries[1..=block.size].fill(1.0);
    whole
}

/// A dense matrix with this condition number, and its inverse.
pub fn inverse_pair(random: &mut Random, size: usize, condition: f64) -> [Matrix; 2] {
    let [left, right] = [(); 2].map(|()| orthogonal(random, size));
    let scales = |sign: f64| {
        let scale = |at: usize| condition.powf(sign * (0.5 - at as f64 / (size - 1) as f64));
        Matrix::diagonal(&(0..size).map(scale).collect::<Vec<_>>())
    };
    let inverse = [right.transposed(), scales(-1.0), left.transposed()];
    [[left, scales(1.0), right], inverse].map(|parts| reference::product(&parts, Side::Right))
}

pub fn orthogonal(random: &mut Random, size: usize) -> Matrix {
    random.orthogonal(size, 1, DType::F64).remove(0)
}
