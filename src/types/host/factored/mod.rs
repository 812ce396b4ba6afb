//! A product that keeps every direction.
//!
//! The [stratified](Stratified) form keeps scales that lie any distance apart, but its rotations spread each rounding
//! over every entry. That is harmless unless a result hangs on entries that are zero or tiny, as with triangular
//! factors, and there the plain product is right. So that is kept too, with a shadow that is shaken at every step.
//! A result on which those two agree far better than the stratified form does is taken from the plain product.

mod decompose;
mod one_plus;
mod singular;
mod stratified;

use super::draws::Draws;
use super::extended::Extended;
use super::number::Number;
use super::rows::largest;
pub use stratified::MOST_LOST;
use stratified::Stratified;

/// The most by which an entry of the shadow is shaken, as a share of itself. It is far more than a
/// rounding, so that chance cannot hide an error of the plain product.
const SHAKE: f64 = 1024.0 * f64::EPSILON;
/// The plain product is believed if its shadow is nearer than this, and the stratified form this much further.
const MOST_GAP: f64 = 1.0 / 64.0;
const MARGIN: f64 = 64.0;

#[derive(Debug, Clone)]
pub struct Product {
    stratified: Stratified,
    /// The plain product, and its shadow.
    plain: [Extended<f64>; 2],
}

impl Product {
    pub fn identity(size: usize) -> Self {
        let plain = [(); 2].map(|()| Extended::identity(size));
        Self { stratified: Stratified::identity(size), plain }
    }

    /// What stands for a product with a factor that is not finite.
    pub fn undefined(size: usize) -> Self {
        Self { stratified: Stratified::undefined(size), ..Self::identity(size) }
    }

    /// One finite matrix, however far apart its entries lie.
    pub fn of(matrix: Extended<f64>) -> Self {
        Self { stratified: Stratified::of(&matrix), plain: with_shadow(matrix) }
    }

    pub fn is_defined(&self) -> bool {
        self.stratified.is_defined()
    }

    /// Goes on through a block of factors whose product is `block × 2^exponent`, unless that loses more than
    /// `spare_bits`. The block's roundings are those of a matrix of norm `2^bound`. It gives the bits lost.
    pub fn cross(&mut self, block: &[f64], exponent: i64, bound: f64, spare_bits: f64) -> f64 {
        let (stratified, least) = self.stratified.moved(block, exponent);
        // Rows that have become zeros have lost everything.
        let lost = if least > 0.0 { bound - least.log2() } else { f64::INFINITY };
        if lost <= spare_bits {
            let entries = block.iter().map(|&x| Number::new(x, exponent));
            let block = with_shadow(Extended::from_numbers(entries, stratified.size()));
            *self = Self { stratified, plain: self.plain_times(&block) };
        }
        lost
    }

    fn plain_times(&self, later: &[Extended<f64>; 2]) -> [Extended<f64>; 2] {
        [self.plain[0].product(&later[0]), shaken(&self.plain[1].product(&later[1]))]
    }

    /// `self · later`, with no check. That suits a `later` of one factor, which a loop of QR would take so too.
    pub fn then(&self, later: &Self) -> Self {
        let stratified = self.stratified.then(&later.stratified);
        Self { stratified, plain: self.plain_times(&later.plain) }
    }

    /// `self · later`, unless that loses more than [`MOST_LOST`] bits in both forms. Then it gives the bits.
    pub fn joined(&self, later: &Self) -> Result<Self, u32> {
        let plain = self.plain_times(&later.plain);
        let stratified = self.stratified.joined(&later.stratified).or_else(|lost| {
            let mut doubts = doubted_singular_values(&plain).map(|(_, doubt)| doubt);
            let is_whole = doubts.all(|doubt| doubt <= SHAKE * f64::from(1 << MOST_LOST));
            if is_whole { Ok(Stratified::of(&plain[0])) } else { Err(lost) }
        })?;
        Ok(Self { stratified, plain })
    }

    pub fn determinant(&self) -> Number<f64> {
        self.stratified.determinant()
    }

    /// The singular values, from the largest.
    pub fn singular_values(&self) -> Vec<Number<f64>> {
        let pairs =
            self.stratified.singular_values().into_iter().zip(doubted_singular_values(&self.plain));
        let mut values: Vec<_> =
            pairs.map(|(own, (plain, doubt))| choose(own, plain, doubt, gap)).collect();
        values.sort_by(|x, y| y.log_abs().total_cmp(&x.log_abs()));
        values
    }

    /// The determinant of `I + P`, and its inverse, row-major. If there is none, every entry of that is infinite.
    pub fn one_plus(&self) -> (Number<f64>, Vec<f64>) {
        if !self.is_defined() {
            return (Number::new(f64::NAN, 0), vec![f64::NAN; self.stratified.size().pow(2)]);
        }
        let (own, [plain, shadow]) =
            (self.stratified.one_plus(), self.plain.each_ref().map(one_plus::of_plain));
        let inverse = choose(&own.1[..], &plain.1, gap_by_norm(&plain.1, &shadow.1), gap_by_norm);
        (choose(own.0, plain.0, gap(plain.0, shadow.0), gap), inverse.to_vec())
    }
}

fn with_shadow(matrix: Extended<f64>) -> [Extended<f64>; 2] {
    let shadow = shaken(&matrix);
    [matrix, shadow]
}

fn shaken(matrix: &Extended<f64>) -> Extended<f64> {
    let mut draws = Draws::default();
    let entries = matrix.numbers().map(|x| x * Number::new(1.0 + SHAKE * draws.draw(), 0));
    Extended::from_numbers(entries, matrix.size)
}

/// The plain product's singular values, from the largest, each with its gap from the shadow's.
///
/// Decomposing a matrix can lose the same digits however it is shaken, so the shadow's transpose is decomposed too.
/// A value that is mere rounding can push true ones down the list, so each is as doubtful as any before it.
fn doubted_singular_values(
    [plain, shadow]: &[Extended<f64>; 2],
) -> impl Iterator<Item = (Number<f64>, f64)> + use<> {
    let [values, shaken, transposed] =
        [plain, shadow, &shadow.transposed()].map(|x| Stratified::of(x).singular_values());
    values.into_iter().enumerate().scan(0.0, move |doubt, (at, value)| {
        *doubt = gap(value, shaken[at]).max(gap(value, transposed[at])).max(*doubt);
        Some((value, *doubt))
    })
}

/// The `stratified` result, unless the `plain` one outvotes it, whose gap from its shadow is `doubt`. A gap of NaN
/// outvotes nothing.
fn choose<T: Copy>(stratified: T, plain: T, doubt: f64, gap: fn(T, T) -> f64) -> T {
    if doubt < MOST_GAP && gap(plain, stratified) > MARGIN * doubt.max(SHAKE) {
        plain
    } else {
        stratified
    }
}

/// How far `y` is from `x`, as a share of the smaller.
fn gap(x: Number<f64>, y: Number<f64>) -> f64 {
    let share = |of: Number<f64>| ((x - y) / of).over(0).abs();
    if x == y { 0.0 } else { share(x).max(share(y)) }
}

/// The same of matrices, by their largest entries. It is infinite if either has an entry that is not finite.
fn gap_by_norm(x: &[f64], y: &[f64]) -> f64 {
    if !x.iter().chain(y).all(|entry| entry.is_finite()) {
        return f64::INFINITY;
    }
    largest(&x.iter().zip(y).map(|(x, y)| x - y).collect::<Vec<_>>()) / largest(x).min(largest(y))
}
