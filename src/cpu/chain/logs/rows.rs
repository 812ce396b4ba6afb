//! How a state of logarithms is stored: with an offset for each row, or if need be for each entry.
//!
//! A plain loop rounds an entry in proportion to its own magnitude. Under an offset, it is rounded
//! in proportion to its distance from the row's largest. That is much better for most entries, but
//! worse for a *far* one: one that is near zero while the largest is not.

use super::pair::Pair;
use super::sum;
use crate::types::host::Float;

/// A distance up to this is rounded no worse than an ordinary score is.
pub const NEAR: f64 = 16.0;

/// Whether rounding `distance` in f64 costs more than rounding `entry` in `T` does, with a margin.
#[inline]
pub fn is_far<T: Float>(distance: f64, entry: f64) -> bool {
    distance.abs() > NEAR && distance.abs() > far_ratio::<T>() * entry.abs()
}

/// How many times its own magnitude an entry of a chain of `T`s may be rounded by, in f64.
#[inline]
pub fn far_ratio<T: Float>() -> f64 {
    // An f64 has 29 more bits than an f32. Keeping 13 of them hides the errors of a long chain.
    if size_of::<T>() == size_of::<f64>() { 4.0 } else { 65_536.0 }
}

/// Rows in one of two forms.
///
/// - With an offset for each row, entry `j` of row `i` is worth `values[i][j] + offsets[i]`. An
///   offset is a whole number, and a row's largest finite value is within 0.5 of zero.
/// - While any entry is far, each is the [`Pair`] of its own offset and its value.
#[derive(Clone)]
pub struct OffsetRows {
    pub values: Vec<f64>,
    pub offsets: Vec<f64>,
    pub size: usize,
}

impl OffsetRows {
    /// Whether each entry has its own offset.
    #[inline]
    pub fn has_pairs(&self) -> bool {
        self.size > 1 && self.offsets.len() == self.values.len()
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.size
    }

    #[inline]
    pub fn pair(&self, row: usize, column: usize) -> Pair {
        let at = row * self.size + column;
        match self.has_pairs() {
            true => Pair { high: self.offsets[at], low: self.values[at] },
            false => Pair::sum(self.offsets[row], self.values[at]),
        }
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = Pair> {
        (0..self.size).map(move |column| self.pair(row, column))
    }

    /// Every entry, row after row.
    pub fn pairs(&self) -> impl Iterator<Item = Pair> {
        (0..self.count()).flat_map(|row| self.row(row))
    }

    /// Sets every entry, with an offset for each row unless one is far for a chain of `T`s.
    pub fn set<T: Float>(&mut self, pairs: &[Pair]) {
        self.offsets.clear();
        let mut far = false;
        for (values, row) in self.values.chunks_exact_mut(self.size).zip(pairs.chunks(self.size)) {
            let Pair { high, low } = Pair::largest(row);
            let base = Pair { high: high.round(), low: (high - high.round() + low).round() };
            self.offsets.push(base.high + base.low);
            for (value, pair) in values.iter_mut().zip(row) {
                *value = pair.above(base);
                far |= is_far::<T>(*value, pair.high);
            }
        }
        if far && self.size > 1 {
            self.offsets.clear();
            self.offsets.extend(pairs.iter().map(|pair| pair.high));
            self.values.iter_mut().zip(pairs).for_each(|(value, pair)| *value = pair.low);
        }
    }

    /// Moves the whole part of each row's largest value into the row's offset. At a row in which
    /// that would leave an entry far, it stops and fails, with every entry's worth unchanged.
    pub fn normalise<T: Float>(&mut self) -> bool {
        for (row, offset) in self.values.chunks_exact_mut(self.size).zip(&mut self.offsets) {
            let whole = whole_part(sum::peak(row.iter().copied()));
            // If the largest entry is not above zero, none is further from it than from zero.
            if *offset + whole > 0.0 && row.iter().any(|x| is_far::<T>(x - whole, x + *offset)) {
                return false;
            }
            row.iter_mut().for_each(|x| *x -= whole);
            *offset += whole;
        }
        true
    }
}

/// The nearest whole number, or zero for what is not finite.
pub fn whole_part(x: f64) -> f64 {
    if x.is_finite() { x.round() } else { 0.0 }
}
