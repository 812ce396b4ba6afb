//! A product that keeps every direction, as `T·D·Q`.
//!
//! `Q` is orthogonal, `D` is a diagonal of scales of any size, and `T` is well-conditioned, with a determinant of ±1.
//! A later factor `M` is taken in by [decomposing](decompose) `D·(Q·M)` with pivoting, so that no small scale is
//! ever added to a large one. This is the stratification of quantum Monte Carlo (Loh and Gubernatis; Bai, Lee, Li
//! and Xu, 2011), and without `T` it is the QR method for Lyapunov exponents.

mod decompose;
mod one_plus;
mod singular;

use super::extended::Extended;
use super::matmul::multiply;
use super::number::Number;
use decompose::decompose;

/// The matrices are row-major.
#[derive(Debug, Clone)]
pub struct Stratified {
    mixer: Vec<f64>,
    scales: Vec<Number<f64>>,
    basis: Vec<f64>,
    /// Whether `det T` is −1, and whether `det Q` is.
    flips: [bool; 2],
}

impl Stratified {
    pub fn identity(size: usize) -> Self {
        Self::diagonal(vec![Number::new(1.0, 0); size])
    }

    /// What stands for a product with a factor that is not finite.
    pub fn undefined(size: usize) -> Self {
        Self::diagonal(vec![Number::new(f64::NAN, 0); size])
    }

    pub fn diagonal(scales: Vec<Number<f64>>) -> Self {
        let identity: Vec<_> = Extended::identity(scales.len()).plain().collect();
        Self { mixer: identity.clone(), scales, basis: identity, flips: [false; 2] }
    }

    /// One finite matrix, however far apart its entries lie.
    pub fn of(matrix: &[f64]) -> Self {
        let (entries, size) = (matrix.iter().map(|&x| Number::new(x, 0)), matrix.len().isqrt());
        let identity = Self::identity(size);
        decompose(&identity, entries.collect(), &identity).0
    }

    pub fn size(&self) -> usize {
        self.scales.len()
    }

    /// `Q`.
    pub fn basis(&self) -> &[f64] {
        &self.basis
    }

    pub fn is_defined(&self) -> bool {
        self.scales.iter().all(|scale| scale.mantissa.is_finite())
    }

    /// The product with some later factors, which took `Q` to `moved × 2^exponent`. It also gives the least
    /// length that a row of `moved` has beyond the rows before it, which says how well it is conditioned.
    pub fn moved(&self, moved: Vec<f64>, exponent: i64) -> (Self, f64) {
        let (mut product, least) = decompose(self, moved, &Self::identity(self.size()));
        product.scales.iter_mut().for_each(|scale| *scale = *scale * Number::new(1.0, exponent));
        (product, least.over(0))
    }

    /// `self · later`. The scales of both meet in the middle, where each entry has an exponent of its own.
    pub fn then(&self, later: &Self) -> Self {
        if !(self.is_defined() && later.is_defined()) {
            return Self::undefined(self.size());
        }
        let middle = product(&self.basis, &later.mixer);
        let entries = middle.iter().zip(later.scales.iter().cycle());
        decompose(self, entries.map(|(&x, &scale)| Number::new(x, 0) * scale).collect(), later).0
    }

    pub fn determinant(&self) -> Number<f64> {
        let sign = if self.flips[0] == self.flips[1] { 1.0 } else { -1.0 };
        self.scales.iter().fold(Number::new(sign, 0), |product, &scale| product * scale)
    }
}

fn product(left: &[f64], right: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; left.len()];
    multiply(&mut out, left, right, left.len().isqrt());
    out
}

/// Swaps two rows of a square matrix.
fn swap_rows<T>(matrix: &mut [T], size: usize, first: usize, second: usize) {
    (0..size).for_each(|column| matrix.swap(first * size + column, second * size + column));
}

/// The first of some places that has the greatest key.
fn greatest<K: PartialOrd>(places: core::ops::Range<usize>, key: impl Fn(usize) -> K) -> usize {
    let keyed = places.map(|place| (place, key(place)));
    keyed
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .expect("there is a place")
        .0
}
