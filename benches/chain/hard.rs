//! Tables of factors whose products cancel, or spread wider than one exponent for a row can hold.

use std::f64::consts::{PI, TAU};

use rand::{Rng, RngExt};

/// The two steps of the random Fibonacci sequence.
pub const VISWANATH: [f32; 8] = [0.0, 1.0, 1.0, 1.0, 0.0, 1.0, 1.0, -1.0];

/// A standard normal number, by the Box–Muller transform.
pub fn normal(rng: &mut impl Rng) -> f64 {
    let (radius, angle): (f64, f64) = rng.random();
    (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos()
}

/// A matrix of standard normal entries.
pub fn gaussian(size: usize, rng: &mut impl Rng) -> Vec<f64> {
    (0..size * size).map(|_| normal(rng)).collect()
}

/// A non-negative upper triangular matrix whose diagonal rises from about ½ to about 1. In a product,
/// the first row's first entry so falls a bit a step behind its last.
pub fn triangular(size: usize, rng: &mut impl Rng) -> Vec<f64> {
    let entry = |at: usize| match (at / size, at % size) {
        (row, column) if row < column => rng.random_range(0.1..1.0) / size as f64,
        (row, column) if row > column => 0.0,
        (row, _) => rng.random_range(0.9..1.1) * (row as f64 / (size - 1) as f64 - 1.0).exp2(),
    };
    (0..size * size).map(entry).collect()
}

/// The companion matrix of a narrow resonator, with a period of about 400 steps, times
/// `1 − z^(d−2) / 2`. That gives it its size and leaves a plain loop in f32 a few digits.
pub fn companion(size: usize, rng: &mut impl Rng) -> Vec<f64> {
    let (radius, angle) = (0.999, 0.005 * PI * rng.random_range(0.95..1.05));
    let mut coefficients = vec![0.0; size + 1];
    for (at, own) in [1.0, -2.0 * radius * f64::cos(angle), radius * radius].into_iter().enumerate()
    {
        coefficients[at] += own;
        if size > 2 {
            coefficients[at + size - 2] -= own / 2.0;
        }
    }
    // A row times this matrix takes the feedback in its first entry, and shifts the others along.
    let entry = |at: usize| match (at / size, at % size) {
        (row, 0) => -coefficients[row + 1],
        (row, column) => f64::from(column == row + 1),
    };
    (0..size * size).map(entry).collect()
}
