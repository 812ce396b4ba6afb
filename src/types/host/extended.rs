//! A matrix with a power-of-two exponent for each entry.

use burn_chain_ops::exponent;

use super::aligned::Aligned;
use super::cancellation::lost_bits;
use super::float::Float;
use super::matmul::identity;
use super::number::Number;
use super::rows::ScaledRows;

/// The exponents of two operands may add up to this, so that differences of such sums fit too.
const REACH: u64 = (1 << 62) - 1;

/// Row-major entries, each worth `mantissas[i] × 2^exponents[i]`. A mantissa's magnitude is in
/// `[0.5, 1)`, or else it is zero or not finite and its exponent is 0.
#[derive(Debug, Clone, PartialEq)]
pub struct Extended<T> {
    pub mantissas: Vec<T>,
    pub exponents: Vec<i64>,
    /// The entries in a row.
    pub size: usize,
}

/// A product, and what it cost in accuracy.
#[derive(Debug, Clone)]
pub struct Joined<T> {
    pub product: Extended<T>,
    /// `log2` of the factor by which the terms exceed their sums, in the row, column or block that
    /// cancelled most. It is infinite if one cancelled to zeros. [`lost_bits`] has the details.
    pub lost_bits: f64,
}

impl<T: Float> Extended<T> {
    pub fn from_numbers(numbers: impl Iterator<Item = Number<T>>, size: usize) -> Self {
        let (mantissas, exponents) = numbers.map(|x| (x.mantissa, x.exponent)).unzip();
        Self { mantissas, exponents, size }
    }

    /// The `values`, each times `2^exponent`.
    pub fn from_plain(values: &[T], exponent: i64, size: usize) -> Self {
        Self::from_numbers(values.iter().map(|&x| Number::new(x, exponent)), size)
    }

    /// From mantissas of any scale, and a pair for each as a device stores exponents.
    pub fn from_stored(mantissas: &[T], stored: &[i32], size: usize) -> Self {
        let exponents = stored.as_chunks().0.iter().map(|&pair| exponent::join(pair).unwrap_or(0));
        Self::from_numbers(mantissas.iter().zip(exponents).map(|(&x, e)| Number::new(x, e)), size)
    }

    pub fn identity(size: usize) -> Self {
        Self::from_numbers(identity(size).map(|x| Number::new(x, 0)), size)
    }

    pub fn rows(&self) -> usize {
        self.mantissas.len() / self.size
    }

    /// The entry at a row-major offset.
    #[inline]
    pub fn at(&self, at: usize) -> Number<T> {
        Number { mantissa: self.mantissas[at], exponent: self.exponents[at] }
    }

    /// Every entry, row after row.
    pub fn numbers(&self) -> impl Iterator<Item = Number<T>> + Clone {
        numbers(&self.mantissas, &self.exponents)
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = Number<T>> + Clone {
        let span = row * self.size..(row + 1) * self.size;
        numbers(&self.mantissas[span.clone()], &self.exponents[span])
    }

    /// Rounds every entry to another type.
    pub fn cast<U: Float>(&self) -> Extended<U> {
        Extended::from_numbers(self.numbers().map(Number::cast), self.size)
    }

    pub fn transposed(&self) -> Self {
        let (rows, size) = (self.rows(), self.size);
        let offsets = (0..size).flat_map(|column| (0..rows).map(move |row| row * size + column));
        Self::from_numbers(offsets.map(|at| self.at(at)), rows)
    }

    /// The magnitudes of the entries.
    pub fn abs(&self) -> Self {
        let mantissas = self.mantissas.iter().map(|x| x.abs()).collect();
        Self { mantissas, exponents: self.exponents.clone(), size: self.size }
    }

    /// Combines each entry with its counterpart in a matrix of the same shape.
    pub fn zip_with(&self, other: &Self, f: impl Fn(Number<T>, Number<T>) -> Number<T>) -> Self {
        Self::from_numbers(self.numbers().zip(other.numbers()).map(|(x, y)| f(x, y)), self.size)
    }

    /// The true values, which may overflow or underflow.
    pub fn plain(&self) -> impl Iterator<Item = T> {
        self.numbers().map(|x| x.over(0))
    }

    /// Rows that each have one exponent. An entry far below its row's largest becomes zero.
    pub fn to_rows(&self) -> ScaledRows<T> {
        let largest = |row| self.row(row).filter_map(Number::scale).max().unwrap_or(0);
        let exponents: Vec<_> = (0..self.rows()).map(largest).collect();
        let mut values = Vec::with_capacity(self.mantissas.len());
        for (row, &base) in exponents.iter().enumerate() {
            values.extend(self.row(row).map(|x| x.over(base)));
        }
        ScaledRows { values, exponents }
    }

    /// The exponents as a device stores them.
    pub fn stored_exponents(&self) -> impl Iterator<Item = i32> {
        self.numbers().flat_map(|x| exponent::split((!x.mantissa.is_zero()).then_some(x.exponent)))
    }

    /// `self · later`, and how much it cancelled. None if exponents would pass 2^62.
    pub fn times(&self, later: &Self) -> Option<Joined<T>> {
        let reach = |matrix: &Self| matrix.exponents.iter().map(|e| e.unsigned_abs()).max();
        if reach(self)?.saturating_add(reach(later)?) > REACH {
            return None;
        }
        let aligned = Aligned::new(self, later);
        let product = aligned.product();
        Some(Joined { lost_bits: lost_bits(&aligned, &product), product })
    }

    /// `self · later` with no checks, for exponents that are far from the limit.
    pub fn product(&self, later: &Self) -> Self {
        Aligned::new(self, later).product()
    }
}

fn numbers<T: Copy>(mantissas: &[T], exponents: &[i64]) -> impl Iterator<Item = Number<T>> + Clone {
    mantissas.iter().zip(exponents).map(|(&mantissa, &exponent)| Number { mantissa, exponent })
}
