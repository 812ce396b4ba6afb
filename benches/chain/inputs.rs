//! The seeded inputs of a workload.

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use crate::job::{Family, Output, Source};
use crate::tables::{self, SCORES};
use crate::workload::Workload;
use crate::{hard, mixing, spectrum};

/// A workload with its inputs.
pub struct Case {
    pub workload: Workload,
    pub inputs: Inputs,
}

impl Case {
    pub fn new(workload: Workload) -> Self {
        Self { inputs: Inputs::new(&workload), workload }
    }

    /// The first `len` factors of each chain, for a rival that would take too long over them all.
    pub fn prefix(&self, len: usize) -> Self {
        let Self { workload: whole, inputs } = self;
        assert!(inputs.pairs.is_empty(), "a CRF's counts are for its whole chains");
        let workload = whole.prefix(len);
        let steps = |input: &[f32]| heads(input, whole, workload.len);
        let inputs = Inputs {
            table: inputs.table.clone(),
            imaginary: inputs.imaginary.clone(),
            indices: heads(&inputs.indices, whole, workload.len),
            high_bytes: heads(&inputs.high_bytes, whole, workload.len),
            start: inputs.start.clone(),
            bias: steps(&inputs.bias),
            weights: match whole.job.is_scan() {
                true => steps(&inputs.weights),
                false => inputs.weights.clone(),
            },
            emissions: match whole.job.source {
                Source::Markov => steps(&inputs.emissions),
                _ => inputs.emissions.clone(),
            },
            ..Inputs::default()
        };
        Self { workload, inputs }
    }
}

/// The first `len` steps of each chain, from an input that is empty or has a part for every step.
fn heads<T: Copy>(input: &[T], workload: &Workload, len: usize) -> Vec<T> {
    let kept = input.len() / (workload.batch * workload.len) * len;
    let head = |chain| &share_of(input, workload, chain)[..kept];
    (0..workload.batch).flat_map(head).copied().collect()
}

/// One chain's part of an input whose first axis is the batch.
pub fn share_of<'a, T>(input: &'a [T], workload: &Workload, chain: usize) -> &'a [T] {
    let len = input.len() / workload.batch;
    &input[chain * len..][..len]
}

/// Each is row-major, and empty where the workload has no use for it.
#[derive(Default)]
pub struct Inputs {
    /// The matrices, one after another, with entries that both f32 and the workload's type can hold.
    pub table: Vec<f32>,
    /// The imaginary parts of the table.
    pub imaginary: Vec<f32>,
    /// The table entry or the symbol at each position of each chain: `[batch, n]`.
    pub indices: Vec<u8>,
    /// The indices' second bytes, for a table of over 256.
    pub high_bytes: Vec<u8>,
    /// `[batch, d]`. Where the results are matrices, it holds the weights of their rows.
    pub start: Vec<f32>,
    /// `[batch, n, d]`.
    pub bias: Vec<f32>,
    /// What the results are multiplied by, entry by entry, to make the losses: a row for each vector or
    /// matrix. A matrix's weights so have rank one, and its gradient's check costs only d² a step.
    pub weights: Vec<f32>,
    /// A Markov chain's scores: `[batch, n, d]`, or `[table_len, d]` if it has symbols.
    pub emissions: Vec<f32>,
    /// The right tags, one-hot: `[batch, n, d]`.
    pub tags: Vec<f32>,
    /// How often each right tag comes before each: `[batch, d, d]`.
    pub pairs: Vec<f32>,
}

impl Inputs {
    fn new(workload: &Workload) -> Self {
        let &Workload { job, size, batch, len, table_len, .. } = workload;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let [table, imaginary] = tables::draw(workload);
        let mut inputs = Self { table, imaginary, ..Self::default() };
        if !matches!(job.source, Source::Markov | Source::List) {
            inputs.add_indices(workload, &mut rng);
        }
        let mut rows = |count: usize, range: Range<f32>| -> Vec<f32> {
            (0..count * size).map(|_| rng.random_range(range.clone())).collect()
        };
        // Where every entry has much the same part in a result, both signs would cancel.
        let is_signed = matches!(job.family, Family::Orthogonal | Family::Damped);
        let range = if is_signed { -1.0..1.0 } else { 0.1..1.0 };
        if job.has_start() || job.family == Family::Sticky || job.gives_matrices() && job.gradient {
            inputs.start = rows(batch, range.clone());
        }
        if job.gives_matrices() {
            // Signs alone multiply the other weights with no rounding.
            inputs.start.iter_mut().for_each(|weight| *weight = weight.signum());
        }
        if job.output == Output::Affine {
            inputs.bias = rows(batch * len, range.clone());
        }
        if job.gradient && !job.is_markov() {
            inputs.weights = rows(batch * workload.result_steps(), range);
        }
        if job.output == Output::Loss {
            inputs.emissions = rows(batch * len, SCORES);
            inputs.add_tags(workload, &mut rng);
        } else if job.source == Source::Markov {
            let scores = (0..batch * len * size).map(|_| hard::normal(&mut rng) as f32);
            inputs.emissions = scores.collect();
        } else if job.source == Source::Hmm {
            inputs.emissions = mixing::log_emissions(size, table_len, &mut rng);
        }
        inputs
    }

    /// A chain that is too long for the f64 loop repeats a random stretch.
    fn add_indices(&mut self, workload: &Workload, rng: &mut impl Rng) {
        let &Workload { kind, job, batch, len, table_len, .. } = workload;
        let period = match job.output {
            Output::Spectrum => spectrum::PERIOD,
            _ if kind.is_mixing() || job.output == Output::Score => mixing::PERIOD,
            _ => len,
        };
        let count = if len > period { period } else { batch * len };
        let drawn: Vec<u16> = (0..count).map(|_| rng.random_range(0..table_len as u16)).collect();
        let bytes = |at: usize| {
            let once: Vec<_> = drawn.iter().map(|index| index.to_le_bytes()[at]).collect();
            let mut all = once.repeat((batch * len).div_ceil(count));
            all.truncate(batch * len);
            all
        };
        self.indices = bytes(0);
        if table_len > 256 {
            self.high_bytes = bytes(1);
        }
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

    /// The indices at some positions of the chains, which lie end to end.
    pub fn indices_at(&self, positions: Range<usize>) -> impl Iterator<Item = usize> {
        positions.map(|at| {
            let high = self.high_bytes.get(at).copied().unwrap_or(0);
            u16::from_le_bytes([self.indices[at], high]).into()
        })
    }

    /// The indices of one chain, in order.
    pub fn indices_of(&self, workload: &Workload, chain: usize) -> impl Iterator<Item = usize> {
        self.indices_at(chain * workload.len..(chain + 1) * workload.len)
    }

    /// The factors of one chain, in order.
    pub fn factors(&self, workload: &Workload, chain: usize) -> impl Iterator<Item = &[f32]> {
        let area = workload.size.pow(2);
        self.indices_of(workload, chain).map(move |index| &self.table[index * area..][..area])
    }

    /// The matrices of a list, each with its shape.
    pub fn list(&self, workload: &Workload) -> Vec<(&[f32], [usize; 2])> {
        let (square, mut rest) = ([workload.size; 2], &self.table[..]);
        let sides = if workload.sides.is_empty() { &square[..] } else { &workload.sides };
        let matrix = |shape: &[usize]| {
            let entries = rest.split_off(..shape[0] * shape[1]).expect("the table holds them all");
            (entries, [shape[0], shape[1]])
        };
        sides.windows(2).map(matrix).collect()
    }
}
