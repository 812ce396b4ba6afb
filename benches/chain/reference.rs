//! The right answer, from an f64 loop over the stored f32 inputs.
//!
//! A whole product would cost n·d³. A few random rows pushed through the chain cost n·d² each, and
//! estimate the relative Frobenius error of any claimed product.

use burn::tensor::DType;
use rayon::prelude::*;

use crate::inputs::{Case, Inputs, orthonormal_rows};
use crate::recurrence::{self, multiply};
use crate::workload::{Kind, Workload};

const PROBES: usize = 4;
const PROBE_SEED: u64 = u64::MAX;
/// The factors that the loop takes in one step, where the table is small and the chain very long.
const WORD_LEN: usize = 4;

/// The answer for a sample: the workload's picks of each result, one after another.
pub struct Reference {
    /// How many factors of each chain this is the answer for.
    pub len: usize,
    /// The largest error allowed of a result in `Full` precision.
    pub bound: f64,
    parts: Vec<Part>,
}

impl Reference {
    pub fn new(case: &Case) -> Self {
        let Case { workload, inputs } = case;
        let len = workload.len;
        let parts = match workload.kind {
            Kind::Train => return Self::training(workload, inputs, recurrence::product),
            Kind::Affine => return Self::training(workload, inputs, recurrence::affine),
            Kind::Words => by_words(case),
            Kind::Prefixes => {
                let lens: Vec<_> = workload.picks.iter().map(|position| position + 1).collect();
                products(workload.size, || inputs.factors(workload, 0), &lens)
            }
            _ => {
                let whole = |&chain: &usize| {
                    products(workload.size, || inputs.factors(workload, chain), &[len])
                };
                workload.picks.iter().flat_map(whole).collect()
            }
        };
        Self { len, bound: bound(workload, len), parts }
    }

    /// The product of the first chain's first `len` factors.
    pub fn prefix(Case { workload, inputs }: &Case, len: usize) -> Self {
        let parts = products(workload.size, || inputs.factors(workload, 0), &[len]);
        Self { len, bound: bound(workload, len), parts }
    }

    /// Every entry of the losses and the gradients of the picked chains.
    fn training<const N: usize>(
        workload: &Workload,
        inputs: &Inputs,
        results: fn(&Workload, &Inputs, usize) -> [Vec<f64>; N],
    ) -> Self {
        let chains: Vec<_> =
            workload.picks.par_iter().map(|&chain| results(workload, inputs, chain)).collect();
        let part = |result: usize| {
            let entries = chains.iter().flat_map(|chain| &chain[result]);
            Part(vec![(vec![1.0], entries.copied().collect())])
        };
        // A gradient is a forward row times a backward one, and has the errors of both.
        let bound = 2.0 * bound(workload, workload.len);
        Self { len: workload.len, bound, parts: (0..N).map(part).collect() }
    }

    /// The worst relative error of a sample's parts. A NaN or a wrong size gives infinity, which no
    /// maximum drops and no bound passes.
    pub fn error(&self, mut sample: &[f64]) -> f64 {
        if sample.len() != self.parts.iter().map(Part::area).sum::<usize>() {
            return f64::INFINITY;
        }
        let errors = self.parts.iter().map(|part| {
            let matrix;
            (matrix, sample) = sample.split_at(part.area());
            part.error(matrix)
        });
        errors.fold(0.0, f64::max)
    }

    /// If a sample is one product, the mean relative change in its rows' lengths that each factor
    /// brought, beyond the true change.
    pub fn drift(&self, sample: &[f64]) -> Option<f64> {
        let [part] = self.parts.as_slice() else { return None };
        (sample.len() == part.area()).then(|| part.log_stretch(sample) / self.len as f64)
    }
}

/// The products of a chain's first `lens[i]` factors, for one or more rising lengths.
fn products<'a, T: Copy + Into<f64> + 'a, Factors: Iterator<Item = &'a [T]>>(
    size: usize,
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
    let probes = orthonormal_rows(PROBES.min(size), size, PROBE_SEED);
    let paths: Vec<_> = probes.par_chunks(size).map(through_chain).collect();
    (0..lens.len()).map(|at| Part(paths.iter().map(|path| path[at].clone()).collect())).collect()
}

/// The product of the one chain, from an f64 table of every word.
fn by_words(Case { workload, inputs }: &Case) -> Vec<Part> {
    let &Workload { size, len, table_len, .. } = workload;
    let area = size * size;
    let mut words: Vec<f64> = inputs.table.iter().map(|&entry| entry.into()).collect();
    for _ in 1..WORD_LEN {
        let mut longer = vec![0.0; words.len() * table_len];
        for (code, product) in longer.chunks_mut(area).enumerate() {
            let word = &words[code / table_len * area..][..area];
            let letter = &inputs.table[code % table_len * area..][..area];
            for (row, out) in word.chunks(size).zip(product.chunks_mut(size)) {
                multiply(row, letter, out);
            }
        }
        words = longer;
    }
    let word = |letters: &[u8]| {
        let code = letters.iter().fold(0, |code, &letter| code * table_len + usize::from(letter));
        &words[code * area..][..area]
    };
    products(size, || inputs.indices.chunks_exact(WORD_LEN).map(word), &[len / WORD_LEN])
}

/// A matrix, known by some probe rows, each with its product with the matrix. The one probe `[1]`
/// gives every entry of a matrix of one row.
struct Part(Vec<(Vec<f64>, Vec<f64>)>);

impl Part {
    fn area(&self) -> usize {
        let (probe, exact) = &self.0[0];
        probe.len() * exact.len()
    }

    fn error(&self, matrix: &[f64]) -> f64 {
        let error = self.relative_norm(matrix, |found, exact| found - exact);
        if error.is_nan() { f64::INFINITY } else { error }
    }

    fn log_stretch(&self, matrix: &[f64]) -> f64 {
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

/// The largest error allowed of a product of `len` factors: u·(√(nd) + n/(kd)) for a table of k.
///
/// The first term is the promise for independent orthogonal factors. These are drawn from a table,
/// so the same k² pairs recur with the same rounding errors, whose mean of about u/(kd) adds up
/// linearly. The promise for repeated factors, n·d·u, would pass any matrix at all on the longest
/// chains.
fn bound(workload: &Workload, len: usize) -> f64 {
    let (n, d, k) = (len as f64, workload.size as f64, workload.table_len as f64);
    // In f64 the reference errs as much as what it checks, so u counts twice.
    let u = if workload.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON as f64 / 2.0 };
    u * ((n * d).sqrt() + n / (k * d))
}
