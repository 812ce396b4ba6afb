//! Makes the factors of these tests.

use std::f64::consts::PI;

use rand::prelude::*;

/// A matrix and its inverse.
pub const ILL_CONDITIONED_PAIR: [[f64; 4]; 2] =
    [[40_001.0, 200.0, 200.0, 1.0], [1.0, -200.0, -200.0, 40_001.0]];

/// A square matrix, row by row.
pub type Matrix = Vec<f64>;

pub fn matrix(size: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Matrix {
    (0..size * size).map(|at| entry(at / size, at % size)).collect()
}

/// The identity of a `size`, with a `block` in its last rows and columns.
pub fn ending_in(block: &[f64], size: usize) -> Matrix {
    let (order, first) = (block.len().isqrt(), size - block.len().isqrt());
    matrix(size, |i, j| match i.min(j) >= first {
        true => block[(i - first) * order + j - first],
        false => f64::from(i == j),
    })
}

/// The companion matrix of a second-order filter with these poles.
pub fn filter(radius: f64, angle: f64) -> [f64; 4] {
    [2.0 * radius * angle.cos(), 1.0, -radius * radius, 0.0]
}

pub fn normal(rng: &mut StdRng) -> f64 {
    (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt() * (2.0 * PI * rng.random::<f64>()).cos()
}

/// A product of two random reflections.
pub fn orthogonal(rng: &mut StdRng, size: usize) -> Matrix {
    let [u, v] = [(); 2].map(|()| {
        let all: Vec<_> = (0..size).map(|_| normal(rng)).collect();
        let half = (all.iter().map(|x| x * x).sum::<f64>() / 2.0).sqrt();
        all.iter().map(|x| x / half).collect::<Vec<_>>()
    });
    let dot: f64 = u.iter().zip(&v).map(|(x, y)| x * y).sum();
    matrix(size, |i, j| f64::from(i == j) - u[i] * u[j] - v[i] * v[j] + dot * u[i] * v[j])
}

/// Gaussian rows, each less its parts along those before it.
pub fn dense_orthogonal(rng: &mut StdRng, size: usize) -> Matrix {
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let mut rows = Matrix::new();
    for _ in 0..size {
        let mut row: Vec<_> = (0..size).map(|_| normal(rng)).collect();
        for earlier in rows.chunks(size) {
            let part = dot(&row, earlier);
            row.iter_mut().zip(earlier).for_each(|(x, y)| *x -= part * y);
        }
        let length = dot(&row, &row).sqrt();
        rows.extend(row.iter().map(|x| x / length));
    }
    rows
}
