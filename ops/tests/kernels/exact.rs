//! Factors whose products are known, exactly or to a stated tolerance.

use burn_chain_ops::Scalar;
use rand::prelude::*;

/// A permutation matrix whose entries are signed powers of two: row `i` holds `±2^exponent` in one
/// column. Such matrices multiply with no rounding, at any length and any scale.
#[derive(Clone)]
pub struct Monomial {
    /// Each row's column, whether it is negative, and its exponent, which a row of zeros lacks.
    pub rows: Vec<(usize, bool, Option<i64>)>,
    size: usize,
}

impl Monomial {
    /// Its exponents are within `spread` of zero.
    pub fn random(rng: &mut StdRng, size: usize, spread: i64) -> Self {
        let mut columns: Vec<_> = (0..size).collect();
        columns.shuffle(rng);
        let row = |at| (at, rng.random(), Some(rng.random_range(-spread..=spread)));
        Self { rows: columns.into_iter().map(row).collect(), size }
    }

    pub fn many(rng: &mut StdRng, count: usize, size: usize, spread: i64) -> Vec<Self> {
        (0..count).map(|_| Self::random(rng, size, spread)).collect()
    }

    /// The real form `[[re, im], [-im, re]]` of one whose entries are each real or imaginary.
    pub fn complex(rng: &mut StdRng, size: usize, spread: i64) -> Self {
        let rows = Self::random(rng, size, spread).rows.into_iter();
        let (upper, lower): (Vec<_>, Vec<_>) = rows
            .map(|(at, negative, exponent)| match rng.random() {
                true => ((at, negative, exponent), (size + at, negative, exponent)),
                false => ((size + at, negative, exponent), (at, !negative, exponent)),
            })
            .unzip();
        Self { rows: [upper, lower].concat(), size: 2 * size }
    }

    pub fn upper_half(&self) -> Self {
        Self { rows: self.rows[..self.size / 2].to_vec(), size: self.size }
    }

    pub fn transposed(&self) -> Self {
        let mut rows = self.rows.clone();
        for (row, &(at, negative, exponent)) in self.rows.iter().enumerate() {
            rows[at] = (row, negative, exponent);
        }
        Self { rows, size: self.size }
    }

    pub fn product<'a>(factors: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut factors = factors.into_iter();
        let mut product = factors.next().unwrap().clone();
        for factor in factors {
            for row in &mut product.rows {
                let (at, negative, exponent) = factor.rows[row.0];
                *row = (at, row.1 != negative, row.2.zip(exponent).map(|(a, b)| a + b));
            }
        }
        product
    }

    /// The entries of some of them, given the magnitude that goes with an exponent.
    pub fn entries(all: &[Self], magnitude: impl Fn(Option<i64>) -> f64) -> Vec<f64> {
        let mut entries = Vec::new();
        for &(at, negative, exponent) in all.iter().flat_map(|matrix| &matrix.rows) {
            let value = if negative { -magnitude(exponent) } else { magnitude(exponent) };
            entries.extend((0..all[0].size).map(|column| if column == at { value } else { 0.0 }));
        }
        entries
    }

    pub fn dense(all: &[Self]) -> Vec<f64> {
        Self::entries(all, |exponent| exponent.map_or(0.0, |power| libm::scalbn(1.0, power as i32)))
    }

    /// Their mantissas and exponents, as a scaled result has them.
    pub fn scaled(all: &[Self]) -> (Vec<f64>, Vec<Option<i64>>) {
        let exponents = all.iter().flat_map(|matrix| &matrix.rows).map(|row| Some(row.2? + 1));
        (Self::entries(all, |exponent| exponent.map_or(0.0, |_| 0.5)), exponents.collect())
    }

    /// The scaled product of each `length` of the factors.
    pub fn products(factors: &[Self], length: usize) -> (Vec<f64>, Vec<Option<i64>>) {
        Self::scaled(&factors.chunks(length).map(Self::product).collect::<Vec<_>>())
    }
}

/// `count` matrices of positive f32s whose rows sum to about 1.
pub fn positive(seed: u64, count: usize, size: usize) -> Vec<f64> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut entry = || f64::from(rng.random_range(0.0..2.0 / size as f32));
    (0..count * size * size).map(|_| entry()).collect()
}

/// Checks three rows of the product of non-negative factors, entry by entry, to n·d·u.
pub fn assert_close(got: &[f64], factors: &[f64], scalar: Scalar) {
    let size = got.len().isqrt();
    // In f64 the loop errs as much as the kernels may.
    let unit = if scalar == Scalar::F64 { f64::EPSILON } else { f64::from(f32::EPSILON) / 2.0 };
    let tolerance = (factors.len() / size) as f64 * unit;
    for row in [0, size / 2, size - 1] {
        let start: Vec<_> = (0..size).map(|at| f64::from(at == row)).collect();
        let wanted = factors.chunks(size * size).fold(start, |state, factor| {
            (0..size).map(|j| (0..size).map(|k| state[k] * factor[k * size + j]).sum()).collect()
        });
        for (got, want) in got[row * size..].iter().zip(wanted) {
            assert!((got - want).abs() <= tolerance * want, "row {row}: {got} for {want}");
        }
    }
}
