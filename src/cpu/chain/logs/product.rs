//! Normalised rows of logarithms times a square matrix, and the derivative of that.
//!
//! In log space both operands are exponentiated, with each of the matrix's columns shifted by its
//! largest entry, and multiplied as real numbers. A sum so small that it may have lost a term to
//! underflow is taken again from the logarithms.

use burn_chain_ops::{Options, Semiring};
use rayon::prelude::*;

use super::pair::Terms;
use super::rows::OffsetRows;
use super::sum;
use crate::cpu::chain::state::Factor;
use crate::types::host::matmul::for_size;

/// Beside a sum of at least this, a term that underflowed is under 1e-200.
const SAFE: f64 = 1e-100;
/// The most entries, and the most matrices, whose exponentials are kept for their next use.
const KEPT_ENTRIES: usize = 1 << 18;
const KEPT_MATRICES: usize = 256;
/// From this many terms, the rows of a max-plus product go to different cores.
const PARALLEL_TERMS: usize = 1 << 21;

/// The buffers are scratch, kept so that a step need not allocate.
pub struct Multiplier {
    semiring: Semiring,
    size: usize,
    kept: Vec<Exponentials>,
    /// The exponentials of the rows, and their product with those of the matrix.
    left: Vec<f64>,
    sums: Vec<f64>,
    /// Each entry's adjoint over its sum.
    ratios: Vec<f64>,
    transposed: Vec<f64>,
    far: Terms,
}

/// `exp(matrix[i][j] − shifts[j])`, and once a derivative has needed it, its transpose.
#[derive(Clone, Default)]
pub struct Exponentials {
    key: Option<usize>,
    pub shifts: Vec<f64>,
    pub entries: Vec<f64>,
    transposed: Vec<f64>,
}

impl Multiplier {
    pub fn new(&Options { semiring, size, .. }: &Options) -> Self {
        let [left, sums, ratios, transposed] = Default::default();
        Self {
            semiring,
            size,
            kept: Vec::new(),
            left,
            sums,
            ratios,
            transposed,
            far: Terms::default(),
        }
    }

    /// Sets `out` to `rows · factor`.
    pub fn forward(&mut self, out: &mut [f64], rows: &[f64], factor: Factor<f64>) {
        let size = self.size;
        if self.semiring == Semiring::MaxPlus {
            return max_plus(out, rows, factor.entries, size);
        }
        let slot = self.multiply(rows, factor);
        let rows = rows.chunks_exact(size).zip(self.sums.chunks_exact(size));
        for (out, (row, sums)) in out.chunks_exact_mut(size).zip(rows) {
            take_logarithms(out, (row, factor.entries), sums, &self.kept[slot].shifts);
        }
    }

    /// From the gradient by `rows · factor`, sets the gradients by the rows and by the factor.
    pub fn backward(
        &mut self,
        (rows, factor): (&OffsetRows, Factor<f64>),
        after: &[f64],
        (by_rows, mut by_factor): (&mut [f64], Option<&mut [f64]>),
    ) {
        let (size, semiring) = (self.size, self.semiring);
        let exponentiated = semiring == Semiring::Log && !rows.has_pairs();
        if exponentiated {
            let slot = self.multiply(&rows.values, factor);
            self.differentiate_safe_sums(slot, after, by_rows, by_factor.as_deref_mut());
        } else {
            by_rows.fill(0.0);
            by_factor.iter_mut().for_each(|by_factor| by_factor.fill(0.0));
        }
        for (at, &adjoint) in after.iter().enumerate() {
            if adjoint != 0.0 && (!exponentiated || self.sums[at] < SAFE) {
                let (first, column) = (at - at % size, at % size);
                let give = |term: usize, weight: f64| {
                    by_rows[first + term] += adjoint * weight;
                    if let Some(by_factor) = &mut by_factor {
                        by_factor[term * size + column] += adjoint * weight;
                    }
                };
                if rows.has_pairs() {
                    let pairs =
                        rows.row(at / size).zip(factor.entries[column..].iter().step_by(size));
                    self.far.set(pairs.map(|(x, &y)| x + y.into())).softmax(semiring, give);
                } else {
                    let row = &rows.values[first..][..size];
                    sum::softmax(semiring, terms(row, factor.entries, column), give);
                }
            }
        }
    }

    /// Fills `left` and `sums`, and returns where the factor's exponentials are kept.
    fn multiply(&mut self, rows: &[f64], factor: Factor<f64>) -> usize {
        let slots = (KEPT_ENTRIES / factor.entries.len()).clamp(1, KEPT_MATRICES);
        let slot = factor.key.map_or(0, |key| key % slots);
        if self.kept.len() <= slot {
            self.kept.resize(slot + 1, Exponentials::default());
        }
        let right = &mut self.kept[slot];
        if factor.key.is_none() || right.key != factor.key {
            right.set(factor, self.size);
        }
        self.left.clear();
        self.left.extend(rows.iter().map(|x| x.exp()));
        self.sums.resize(rows.len(), 0.0);
        for_size(self.size)(&mut self.sums, &self.left, &right.entries, self.size);
        slot
    }

    /// [`backward`](Self::backward), for the sums that are safe. A term's softmax weight is
    /// `left[r][i] × right[i][j] / sums[r][j]`.
    fn differentiate_safe_sums(
        &mut self,
        slot: usize,
        after: &[f64],
        by_rows: &mut [f64],
        by_factor: Option<&mut [f64]>,
    ) {
        let (size, right, multiply) = (self.size, &mut self.kept[slot], for_size(self.size));
        let ratio = |(adjoint, &sum): (&f64, &f64)| if sum < SAFE { 0.0 } else { adjoint / sum };
        self.ratios.clear();
        self.ratios.extend(after.iter().zip(&self.sums).map(ratio));
        if right.transposed.is_empty() {
            transpose(&mut right.transposed, &right.entries, size);
        }
        multiply(by_rows, &self.ratios, &right.transposed, size);
        by_rows.iter_mut().zip(&self.left).for_each(|(out, x)| *out *= x);

        let Some(by_factor) = by_factor else { return };
        if self.left.len() == size {
            for (out, x) in by_factor.chunks_exact_mut(size).zip(&self.left) {
                out.iter_mut().zip(&self.ratios).for_each(|(out, ratio)| *out = x * ratio);
            }
        } else {
            transpose(&mut self.transposed, &self.left, size);
            multiply(by_factor, &self.transposed, &self.ratios, size);
        }
        by_factor.iter_mut().zip(&right.entries).for_each(|(out, x)| *out *= x);
    }
}

impl Exponentials {
    pub fn set(&mut self, Factor { entries, key }: Factor<f64>, size: usize) {
        self.key = key;
        // The least finite number, so that a column of −∞ gives zeros.
        self.shifts.clear();
        self.shifts.resize(size, f64::MIN);
        for row in entries.chunks_exact(size) {
            self.shifts.iter_mut().zip(row).for_each(|(shift, &x)| *shift = shift.max(x));
        }
        self.entries.clear();
        for row in entries.chunks_exact(size) {
            self.entries.extend(row.iter().zip(&self.shifts).map(|(x, shift)| (x - shift).exp()));
        }
        self.transposed.clear();
    }
}

/// Sets `out` to `row · matrix` in log space, from the product of their [`Exponentials`].
#[inline]
pub fn take_logarithms(
    out: &mut [f64],
    (row, matrix): (&[f64], &[f64]),
    sums: &[f64],
    shifts: &[f64],
) {
    for (column, (&sum, shift)) in sums.iter().zip(shifts).enumerate() {
        out[column] = match sum < SAFE {
            true => sum::of(Semiring::Log, terms(row, matrix, column)),
            false => sum.ln() + shift,
        };
    }
}

/// Sets `out` to the transpose of a square matrix.
pub fn transpose(out: &mut Vec<f64>, matrix: &[f64], size: usize) {
    out.clear();
    (0..size).for_each(|column| out.extend(matrix[column..].iter().step_by(size)));
}

/// The terms of one entry of `row · matrix`.
fn terms(row: &[f64], matrix: &[f64], column: usize) -> impl Iterator<Item = f64> + Clone {
    row.iter().zip(matrix[column..].iter().step_by(row.len())).map(|(x, y)| x + y)
}

fn max_plus(out: &mut [f64], rows: &[f64], matrix: &[f64], size: usize) {
    let product = |(out, row): (&mut [f64], &[f64])| {
        out.fill(f64::NEG_INFINITY);
        for (x, entries) in row.iter().zip(matrix.chunks_exact(size)) {
            out.iter_mut().zip(entries).for_each(|(out, y)| *out = sum::larger(*out, x + y));
        }
    };
    if rows.len() * size < PARALLEL_TERMS {
        out.chunks_exact_mut(size).zip(rows.chunks_exact(size)).for_each(product);
    } else {
        out.par_chunks_exact_mut(size).zip(rows.par_chunks_exact(size)).for_each(product);
    }
}
