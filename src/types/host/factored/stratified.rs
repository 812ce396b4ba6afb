//! A product as `T·D·Q`.
//!
//! `Q` is orthogonal, `D` is a diagonal of scales of any size, and `T` is well-conditioned, with a determinant of ±1.
//! A later factor `M` is taken in by [decomposing](decompose) `D·(Q·M)` with pivoting, so that no small scale is
//! ever added to a large one. This is the stratification of quantum Monte Carlo (Loh and Gubernatis; Bai, Lee, Li
//! and Xu, 2011), and without `T` it is the QR method for Lyapunov exponents.

use super::decompose::decompose;
use crate::types::host::draws::Draws;
use crate::types::host::extended::Extended;
use crate::types::host::matmul::{identity, multiply};
use crate::types::host::number::Number;
use crate::types::host::rows::largest;

/// The most bits of f64 that a join may cost a singular value.
pub const MOST_LOST: u32 = 26;

/// The matrices are row-major.
#[derive(Debug, Clone)]
pub struct Stratified {
    pub mixer: Vec<f64>,
    pub scales: Vec<Number<f64>>,
    pub basis: Vec<f64>,
    /// Whether `det T` is −1, and whether `det Q` is.
    pub flips: [bool; 2],
}

impl Stratified {
    pub fn identity(size: usize) -> Self {
        Self::diagonal(vec![Number::new(1.0, 0); size])
    }

    /// What stands for a product with a factor that is not finite.
    pub fn undefined(size: usize) -> Self {
        Self::diagonal(vec![Number::new(f64::NAN, 0); size])
    }

    fn diagonal(scales: Vec<Number<f64>>) -> Self {
        let identity: Vec<_> = identity(scales.len()).collect();
        Self { mixer: identity.clone(), scales, basis: identity, flips: [false; 2] }
    }

    /// One finite matrix, however far apart its entries lie.
    pub fn of(matrix: &Extended<f64>) -> Self {
        let identity = Self::identity(matrix.size);
        decompose(&identity, matrix.numbers().collect(), &identity).0
    }

    pub fn size(&self) -> usize {
        self.scales.len()
    }

    pub fn is_defined(&self) -> bool {
        self.scales.iter().all(|scale| scale.mantissa.is_finite())
    }

    /// The product with `block × 2^exponent`. It also gives the least length that a row of `Q·block` has beyond
    /// the rows before it, which says how well it is conditioned.
    pub fn moved(&self, block: &[f64], exponent: i64) -> (Self, f64) {
        let moved = product(&self.basis, block);
        let (mut product, least) = decompose(self, moved, &Self::identity(self.size()));
        product.scales.iter_mut().for_each(|scale| *scale = *scale * Number::new(1.0, exponent));
        (product, least.over(0))
    }

    /// `self · later`, with no check. That suits a `later` of one factor, which a loop of QR would take so too.
    pub fn then(&self, later: &Self) -> Self {
        self.through(product(&self.basis, &later.mixer), later)
    }

    /// `self · later`, unless that loses more than [`MOST_LOST`] bits. Then it gives the bits.
    ///
    /// The entries of `Q·T` in the middle are good only to a rounding of their column, and the scales on both sides
    /// can make much of one that should be tiny. So the join is made again with every entry shaken by that much.
    pub fn joined(&self, later: &Self) -> Result<Self, u32> {
        let (size, mut draws) = (self.size(), Draws::default());
        let peak = |column: usize| largest(later.mixer[column..].iter().step_by(size));
        let roundings: Vec<_> = (0..size).map(|column| peak(column) * f64::EPSILON).collect();
        let middle = product(&self.basis, &later.mixer);
        let shaken = middle
            .iter()
            .zip(roundings.iter().cycle())
            .map(|(x, by)| x + by * draws.draw())
            .collect();
        let [found, shaken] = [middle, shaken].map(|middle| self.through(middle, later));
        let pairs = found.singular_values().into_iter().zip(shaken.singular_values());
        let gaps = pairs.filter(|(x, y)| x != y).map(|(x, y)| ((y / x).over(0) - 1.0).abs());
        let lost = (gaps.fold(0.0, f64::max) / f64::EPSILON).log2().ceil() as u32;
        if lost <= MOST_LOST { Ok(found) } else { Err(lost.min(f64::MANTISSA_DIGITS)) }
    }

    /// The same, given the `middle`. The scales of both meet there, so each entry has an exponent of its own.
    fn through(&self, middle: Vec<f64>, later: &Self) -> Self {
        if !(self.is_defined() && later.is_defined()) {
            return Self::undefined(self.size());
        }
        let entries = middle.iter().zip(later.scales.iter().cycle());
        decompose(self, entries.map(|(&x, &scale)| Number::new(x, 0) * scale).collect(), later).0
    }

    pub fn determinant(&self) -> Number<f64> {
        let sign = if self.flips[0] == self.flips[1] { 1.0 } else { -1.0 };
        self.scales.iter().fold(Number::new(sign, 0), |product, &scale| product * scale)
    }
}

pub fn product(left: &[f64], right: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; left.len()];
    multiply(&mut out, left, right, left.len().isqrt());
    out
}

/// Swaps two rows of a square matrix.
pub fn swap_rows<T>(matrix: &mut [T], size: usize, first: usize, second: usize) {
    (0..size).for_each(|column| matrix.swap(first * size + column, second * size + column));
}

/// The first of some places that has the greatest key.
pub fn greatest<K: PartialOrd>(places: core::ops::Range<usize>, key: impl Fn(usize) -> K) -> usize {
    let keyed = places.map(|place| (place, key(place)));
    keyed
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .expect("there is a place")
        .0
}
