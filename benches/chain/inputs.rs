//! The seeded inputs of a workload.

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use rayon::prelude::*;

use crate::workload::{Kind, Workload};
use crate::{hard, mixing};

/// Where the entries of factors, transitions and emissions lie in log space.
pub const SCORES: Range<f32> = -3.0..3.0;

/// Stochastic factors would leave no trace of any but the last few in a result. So half of them gain this
/// much, and half lose it.
const GAIN: f32 = 1.001;

/// A workload with its inputs.
pub struct Case {
    pub workload: Workload,
    pub inputs: Inputs,
}

impl Case {
    pub fn new(workload: Workload) -> Self {
        Self { inputs: Inputs::new(&workload), workload }
    }
}

/// Each is row-major, and empty where the workload has no use for it.
#[derive(Default)]
pub struct Inputs {
    /// `[table_len, d, d]`, rounded to f32: random orthogonal matrices, the real parts of unitary
    /// ones, the [`hard`] or [`mixing`] ones that the workload names, or in log space random scores.
    pub table: Vec<f32>,
    /// The imaginary parts of the table.
    pub imaginary: Vec<f32>,
    /// The table entry at each position of each chain: `[batch, n]`.
    pub indices: Vec<u8>,
    /// `[batch, d]`.
    pub start: Vec<f32>,
    /// `[batch, n, d]`.
    pub bias: Vec<f32>,
    /// What the result is multiplied by, entry by entry, to make the losses.
    pub weights: Vec<f32>,
    /// A Markov chain's scores, `[batch, n, d]`. Its transition is the table's one entry.
    pub emissions: Vec<f32>,
    /// The right tags, one-hot: `[batch, n, d]`.
    pub tags: Vec<f32>,
    /// How often each right tag comes before each: `[batch, d, d]`.
    pub pairs: Vec<f32>,
}

impl Inputs {
    fn new(workload: &Workload) -> Self {
        let &Workload { kind, size, batch, len, table_len, .. } = workload;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let drawn =
            if kind.is_mixing() && len > mixing::PERIOD { mixing::PERIOD } else { batch * len };
        let indices: Vec<u8> = (0..drawn).map(|_| rng.random_range(0..table_len as u8)).collect();
        let mut indices = indices.repeat((batch * len).div_ceil(drawn));
        indices.truncate(batch * len);
        let mut inputs = Self { indices, ..Self::default() };
        let mut rows = |count: usize, range: Range<f32>| -> Vec<f32> {
            (0..count * size).map(|_| rng.random_range(range.clone())).collect()
        };

        let seeds = (1..=table_len as u64).into_par_iter();
        let table_of = |draw: fn(usize, &mut Xoshiro256PlusPlus) -> Vec<f64>| {
            let matrix = |seed| draw(size, &mut Xoshiro256PlusPlus::seed_from_u64(seed));
            (1..=table_len as u64).flat_map(matrix).map(|entry| entry as f32).collect()
        };
        match kind {
            Kind::Viswanath => inputs.table = hard::VISWANATH.into(),
            Kind::Gaussian | Kind::Signed => inputs.table = table_of(hard::gaussian),
            Kind::Positive => inputs.table = table_of(mixing::positive),
            Kind::Apply | Kind::Lookup => {
                inputs.table = table_of(mixing::stochastic);
                for (at, matrix) in inputs.table.chunks_mut(size * size).enumerate() {
                    let scale = if at % 2 == 0 { GAIN } else { GAIN.recip() };
                    matrix.iter_mut().for_each(|entry| *entry *= scale);
                }
            }
            Kind::Sticky | Kind::Likelihood => {
                let table = mixing::hmm(size, table_len, &mut Xoshiro256PlusPlus::seed_from_u64(1));
                inputs.table = table.into_iter().map(|entry| entry as f32).collect();
            }
            Kind::Total | Kind::Marginals | Kind::Path => {
                let transition: Vec<f32> = table_of(|size, rng| mixing::sticky(size, 0.9, rng));
                inputs.table = transition.into_iter().map(f32::ln).collect();
            }
            Kind::Triangular => inputs.table = table_of(hard::triangular),
            Kind::Companion => inputs.table = table_of(hard::companion),
            Kind::Log | Kind::Crf => inputs.table = rows(table_len * size, SCORES),
            Kind::Complex => {
                let unitary: Vec<_> =
                    seeds.flat_map_iter(|seed| unitary_rows(size, seed)).collect();
                let part = |first| unitary.chunks(size).skip(first).step_by(2).flatten();
                [inputs.table, inputs.imaginary] =
                    [0, 1].map(|first| part(first).map(|&entry| entry as f32).collect());
            }
            _ => {
                let matrices = seeds.flat_map_iter(|seed| orthonormal_rows(size, size, seed));
                inputs.table = matrices.map(|entry| entry as f32).collect();
            }
        }
        match kind {
            Kind::Train => inputs.weights = rows(batch * size, -1.0..1.0),
            // Weights of both signs would cancel, since every entry has much the same gradient.
            Kind::Log => inputs.weights = rows(batch * size, 0.0..1.0),
            Kind::Affine => {
                [inputs.start, inputs.bias, inputs.weights] =
                    [1, len, len].map(|count| rows(batch * count, -1.0..1.0));
            }
            Kind::Apply | Kind::Lookup | Kind::Likelihood => inputs.start = rows(batch, 0.1..1.0),
            Kind::Total | Kind::Marginals | Kind::Path => {
                let scores = (0..batch * len * size).map(|_| hard::normal(&mut rng) as f32);
                inputs.emissions = scores.collect();
            }
            Kind::Crf => {
                inputs.emissions = rows(batch * len, SCORES);
                inputs.add_tags(workload, &mut rng);
            }
            _ => {}
        }
        inputs
    }

    fn add_tags(&mut self, &Workload { size, batch, len, .. }: &Workload, rng: &mut impl Rng) {
        for _ in 0..batch {
            let tags: Vec<_> = (0..len).map(|_| rng.random_range(0..size)).collect();
            let one_hot = |&tag: &usize| (0..size).map(move |other| f32::from(other == tag));
            self.tags.extend(tags.iter().flat_map(one_hot));
            let mut counts = vec![0.0; size * size];
            tags.windows(2).for_each(|pair| counts[pair[0] * size + pair[1]] += 1.0);
            self.pairs.extend(counts);
        }
    }

    /// The factors of one chain, in order.
    pub fn factors(&self, workload: &Workload, chain: usize) -> impl Iterator<Item = &[f32]> {
        let area = workload.size.pow(2);
        let indices = self.indices[chain * workload.len..][..workload.len].iter();
        indices.map(move |&index| &self.table[usize::from(index) * area..][..area])
    }
}

/// `count` random orthonormal rows of `size` entries.
pub fn orthonormal_rows(count: usize, size: usize, seed: u64) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut rows = Vec::with_capacity(count * size);
    for _ in 0..count {
        rows.extend(another_row(&rows, size, &mut rng));
    }
    rows
}

/// The rows of a random unitary matrix, each as its real parts and then its imaginary parts.
fn unitary_rows(size: usize, seed: u64) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (mut rows, mut spanned) = (Vec::new(), Vec::new());
    for _ in 0..size {
        let row = another_row(&spanned, 2 * size, &mut rng);
        // Later rows must be orthogonal to i times this one, too.
        let (re, im) = row.split_at(size);
        spanned.extend(im.iter().map(|x| -x).chain(re.iter().chain(&row).copied()));
        rows.extend(row);
    }
    rows
}

/// A random unit row that is orthogonal to some orthonormal ones, by modified Gram–Schmidt.
fn another_row(rows: &[f64], size: usize, rng: &mut impl Rng) -> Vec<f64> {
    let mut row: Vec<f64> = (0..size).map(|_| rng.random_range(-1.0..1.0)).collect();
    for earlier in rows.chunks(size) {
        let overlap = dot(&row, earlier);
        row.iter_mut().zip(earlier).for_each(|(x, y)| *x -= overlap * y);
    }
    let norm = dot(&row, &row).sqrt();
    row.iter().map(|x| x / norm).collect()
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}
