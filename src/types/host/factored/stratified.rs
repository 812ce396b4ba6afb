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
use crate::types::host::number::{Number, extent};
use crate::types::host::rows::largest;

/// The share by which a join is shaken. It is many roundings, so that it is seldom rounded away.
const SHAKE: f64 = 1024.0 * f64::EPSILON;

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
        decompose(&Self::identity(matrix.size), matrix.numbers().collect()).0
    }

    pub fn size(&self) -> usize {
        self.scales.len()
    }

    pub fn is_defined(&self) -> bool {
        self.scales.iter().all(|scale| scale.mantissa.is_finite())
    }

    /// The bits between the largest scale and the least that is not zero.
    pub fn spread(&self) -> i64 {
        extent(self.scales.iter().copied()).map_or(0, |(least, greatest)| greatest - least)
    }

    /// The product with `block × 2^exponent`. It also gives the least length that a row of `Q·block` has beyond
    /// the rows before it, which says how well it is conditioned.
    pub fn moved(&self, block: &[f64], exponent: i64) -> (Self, f64) {
        let (mut product, least) = decompose(self, product(&self.basis, block));
        product.scales.iter_mut().for_each(|scale| *scale = *scale * Number::new(1.0, exponent));
        (product, least)
    }

    /// `self · later`, with no check. That suits a `later` of one factor, which a loop of QR would take so too.
    pub fn then(&self, later: &Self) -> Self {
        self.through(product(&self.basis, &later.mixer), later)
    }

    /// `self · later`, and the bits that the join may have cost a singular value.
    ///
    /// The entries of `Q·T` in the middle are good only to a rounding of their column, and the scales on both sides
    /// can make much of one that should be tiny. So the join is made again with every entry shaken.
    pub fn joined(&self, later: &Self) -> (Self, u32) {
        let (size, mut draws) = (self.size(), Draws::default());
        let peak = |column: usize| largest(later.mixer[column..].iter().step_by(size));
        let roundings: Vec<_> = (0..size).map(|column| peak(column) * SHAKE).collect();
        let middle = product(&self.basis, &later.mixer);
        let shaken = middle
            .iter()
            .zip(roundings.iter().cycle())
            .map(|(x, by)| x + by * draws.draw())
            .collect();
        let [found, shaken] = [middle, shaken].map(|middle| self.through(middle, later));
        let pairs = found.singular_values().into_iter().zip(shaken.singular_values());
        let gaps = pairs.filter(|_| found.is_defined()).map(|(x, y)| gap(x, y));
        let lost = (gaps.fold(0.0, f64::max) / SHAKE).log2().ceil() as u32;
        (found, lost.min(f64::MANTISSA_DIGITS))
    }

    /// `self · later`, given the `middle`: this basis times the mixer of `later`. The scales of
    /// both meet there, so each entry has an exponent of its own.
    fn through(&self, middle: Vec<f64>, later: &Self) -> Self {
        if !(self.is_defined() && later.is_defined()) {
            return Self::undefined(self.size());
        }
        let (own, _) = decompose(self, later.times_scales(&middle).collect());
        let flips = [own.flips[0], own.flips[1] ^ later.flips[1]];
        Self { basis: product(&own.basis, &later.basis), flips, ..own }
    }

    /// The entries of `matrix·D`, each with an exponent of its own.
    pub fn times_scales(&self, matrix: &[f64]) -> impl Iterator<Item = Number<f64>> {
        matrix.iter().zip(self.scales.iter().cycle()).map(|(&x, &scale)| Number::new(x, 0) * scale)
    }

    pub fn determinant(&self) -> Number<f64> {
        let sign = if self.flips[0] == self.flips[1] { 1.0 } else { -1.0 };
        self.scales.iter().fold(Number::new(sign, 0), |product, &scale| product * scale)
    }
}

/// How far `y` is from `x`, as a share of the smaller. It is never NaN.
pub fn gap(x: Number<f64>, y: Number<f64>) -> f64 {
    let share = ((x - y) / if x.size() < y.size() { x } else { y }).over(0).abs();
    if x == y { 0.0 } else { share.min(f64::INFINITY) }
}

pub fn product(left: &[f64], right: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; left.len()];
    multiply(&mut out, left, right, left.len().isqrt());
    out
}

/// Swaps two rows of a square matrix.
pub fn swap_rows<T>(matrix: &mut [T], size: usize, first: usize, second: usize) {
    if first != second {
        (0..size).for_each(|column| matrix.swap(first * size + column, second * size + column));
    }
}

/// The first of some places that has the greatest key.
pub fn greatest<K: PartialOrd>(places: core::ops::Range<usize>, key: impl Fn(usize) -> K) -> usize {
    let keyed = places.map(|place| (place, key(place)));
    keyed
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .expect("there is a place")
        .0
}
