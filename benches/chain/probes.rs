//! Products in f64, known by what they do to a few rows.
//!
//! A whole product would cost n·d³. A few random rows pushed through the chain cost n·d² each, and
//! estimate the relative Frobenius error of any claimed product.

use rayon::prelude::*;

use crate::inputs::Case;
use crate::recurrence::{multiply, times};
use crate::tables::orthonormal_rows;
use crate::workload::Workload;

pub const PROBES: usize = 4;
const PROBE_SEED: u64 = u64::MAX;
/// The factors that the loop takes in one step, where the table is small and the chain very long.
const WORD_LEN: usize = 4;

/// The products of a chain's first `lens[i]` factors, for one or more rising lengths.
pub fn products<'a, T: Copy + Into<f64> + 'a, Factors: Iterator<Item = &'a [T]>>(
    size: usize,
    probes: usize,
    factors: impl Fn() -> Factors + Sync,
    lens: &[usize],
) -> Vec<Part> {
    let through_chain = |probe: &[f64]| {
        let (mut row, mut next) = (probe.to_vec(), probe.to_vec());
        let (mut factors, mut done) = (factors(), 0);
        let row_after = |&len: &usize| {
            for factor in factors.by_ref().take(len - done) {
                multiply(&row, factor, &mut next);
                std::mem::swap(&mut row, &mut next);
            }
            done = len;
            (probe.to_vec(), row.clone())
        };
        lens.iter().map(row_after).collect::<Vec<_>>()
    };
    let probes = orthonormal_rows(probes.min(size), size, PROBE_SEED);
    let paths: Vec<_> = probes.par_chunks(size).map(through_chain).collect();
    (0..lens.len()).map(|at| Part(paths.iter().map(|path| path[at].clone()).collect())).collect()
}

/// The product of the one chain, from an f64 table of every word.
pub fn by_words(Case { workload, inputs }: &Case) -> Vec<Part> {
    let &Workload { size, len, table_len, .. } = workload;
    let area = size * size;
    let mut words: Vec<f64> = inputs.table.iter().map(|&entry| entry.into()).collect();
    for _ in 1..WORD_LEN {
        let mut longer = Vec::with_capacity(words.len() * table_len);
        for word in words.chunks(area) {
            longer.extend(inputs.table.chunks(area).flat_map(|letter| times(word, letter, size)));
        }
        words = longer;
    }
    let word = |letters: &[u8]| {
        let code = letters.iter().fold(0, |code, &letter| code * table_len + usize::from(letter));
        &words[code * area..][..area]
    };
    products(size, PROBES, || inputs.indices.chunks_exact(WORD_LEN).map(word), &[len / WORD_LEN])
}

/// The product of the one complex chain, as a matrix with the real part above the imaginary.
pub fn complex(Case { workload, inputs }: &Case) -> Part {
    let size = workload.size;
    let area = size * size;
    // A row [x, y] times [[re, im], [-im, re]] is the complex product.
    let real_form = |(re, im): (&[f32], &[f32])| {
        let minus: Vec<_> = im.iter().map(|entry| -entry).collect();
        let lefts = re.chunks(size).chain(minus.chunks(size));
        let rows = lefts.zip(im.chunks(size).chain(re.chunks(size)));
        rows.flat_map(|(left, right)| [left, right].concat()).collect::<Vec<_>>()
    };
    let table = inputs.table.chunks(area).zip(inputs.imaginary.chunks(area));
    let table: Vec<_> = table.map(real_form).collect();
    let factors = || inputs.indices.iter().map(|&index| &table[usize::from(index)][..]);

    // Each complex probe gives two real ones.
    let Part(probes) = products(2 * size, PROBES / 2, factors, &[workload.len]).remove(0);
    let halves = probes.iter().flat_map(|(probe, exact)| {
        let ((x, y), (re, im)) = (probe.split_at(size), exact.split_at(size));
        let conjugate = x.iter().copied().chain(y.iter().map(|entry| -entry)).collect();
        [(conjugate, re.to_vec()), ([y, x].concat(), im.to_vec())]
    });
    Part(halves.collect())
}

/// A matrix, known by some probe rows, each with its product with the matrix. The one probe `[1]`
/// gives every entry of a matrix of one row.
pub struct Part(Vec<(Vec<f64>, Vec<f64>)>);

impl Part {
    pub fn whole(entries: Vec<f64>) -> Self {
        Self(vec![(vec![1.0], entries)])
    }

    /// Multiplies the matrix's rows by `signs`, and its columns by `weights`.
    pub fn weigh(&mut self, signs: &[f32], weights: &[f32]) {
        for (probe, exact) in &mut self.0 {
            let pairs = probe.iter_mut().zip(signs).chain(exact.iter_mut().zip(weights));
            pairs.for_each(|(entry, &weight)| *entry *= f64::from(weight));
        }
    }

    pub fn area(&self) -> usize {
        let (probe, exact) = &self.0[0];
        probe.len() * exact.len()
    }

    pub fn error(&self, matrix: &[f64]) -> f64 {
        let error = self.relative_norm(matrix, |found, exact| found - exact);
        if error.is_nan() { f64::INFINITY } else { error }
    }

    /// The worst difference from a [`whole`](Self::whole) part. In logarithms, that is a relative
    /// error.
    pub fn distance(&self, entries: &[f64]) -> f64 {
        let differences = entries.iter().zip(&self.0[0].1).map(|(x, y)| (x - y).abs());
        differences.map(|gap| if gap.is_nan() { f64::INFINITY } else { gap }).fold(0.0, f64::max)
    }

    /// The mean by which some entries exceed those of a [`whole`](Self::whole) part.
    pub fn mean_excess(&self, entries: &[f64]) -> f64 {
        entries.iter().zip(&self.0[0].1).map(|(x, y)| x - y).sum::<f64>() / self.area() as f64
    }

    pub fn log_stretch(&self, matrix: &[f64]) -> f64 {
        self.relative_norm(matrix, |found, _| found).ln()
    }

    /// The norm of `entry(found, exact)` over the probes' products, relative to the exact ones'.
    fn relative_norm(&self, matrix: &[f64], entry: fn(f64, f64) -> f64) -> f64 {
        let (mut squares, mut exact_squares) = (0.0, 0.0);
        for (probe, exact) in &self.0 {
            let mut found = vec![0.0; exact.len()];
            multiply(probe, matrix, &mut found);
            for (&x, &y) in found.iter().zip(exact) {
                squares += entry(x, y).powi(2);
                exact_squares += y * y;
            }
        }
        (squares / exact_squares).sqrt()
    }
}
