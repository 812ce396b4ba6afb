//! The right answer, from an f64 loop over the stored f32 inputs.
//!
//! A whole product would cost n·d³. A few random rows pushed through the chain cost n·d² each, and
//! estimate the relative Frobenius error of any claimed product.

use rayon::prelude::*;

use crate::inputs::{Inputs, orthonormal_rows};
use crate::recurrence::{self, multiply};
use crate::workload::{Kind, Workload};

const PROBES: usize = 4;
const PROBE_SEED: u64 = u64::MAX;
const UNIT_ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

/// A workload with its inputs and its answer.
pub struct Case {
    pub workload: Workload,
    pub inputs: Inputs,
    pub reference: Reference,
}

impl Case {
    pub fn new(workload: Workload) -> Self {
        let inputs = Inputs::new(&workload);
        let reference = match workload.kind {
            Kind::Table | Kind::Stack => Reference::products(&workload, &inputs, &[workload.len]),
            Kind::Prefixes => {
                let lens: Vec<_> = workload.picks.iter().map(|position| position + 1).collect();
                Reference::products(&workload, &inputs, &lens)
            }
            Kind::Train => Reference::training(&workload, &inputs, recurrence::product),
            Kind::Affine => Reference::training(&workload, &inputs, recurrence::affine),
        };
        Self { workload, inputs, reference }
    }

    /// Some bytes, as a multiple of the size of the stacked factors, the start and the bias.
    pub fn times_the_input(&self, bytes: u64) -> f64 {
        let Inputs { indices, start, bias, .. } = &self.inputs;
        let entries = indices.len() * self.workload.size.pow(2) + start.len() + bias.len();
        bytes as f64 / (entries * size_of::<f32>()) as f64
    }
}

/// The answer for a sample: the workload's picks of each result, one after another.
pub struct Reference {
    /// How many factors of each chain this is the answer for.
    pub len: usize,
    /// The largest error allowed of an f32 result.
    pub bound: f64,
    parts: Vec<Part>,
}

impl Reference {
    /// The products of the first chain's first `lens[i]` factors, for one or more rising lengths.
    pub fn products(workload: &Workload, inputs: &Inputs, lens: &[usize]) -> Self {
        let size = workload.size;
        let through_chain = |probe: &[f64]| {
            let (mut row, mut next) = (probe.to_vec(), probe.to_vec());
            let (mut factors, mut done) = (inputs.factors(workload, 0), 0);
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
        let part = |at: usize| Part(paths.iter().map(|path| path[at].clone()).collect());
        let len = lens[lens.len() - 1];
        Self { len, bound: bound(workload, len), parts: (0..lens.len()).map(part).collect() }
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
    pub fn error(&self, mut sample: &[f32]) -> f64 {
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
}

/// A matrix, known by some probe rows, each with its product with the matrix. The one probe `[1]`
/// gives every entry of a matrix of one row.
struct Part(Vec<(Vec<f64>, Vec<f64>)>);

impl Part {
    fn area(&self) -> usize {
        let (probe, exact) = &self.0[0];
        probe.len() * exact.len()
    }

    fn error(&self, matrix: &[f32]) -> f64 {
        let (mut difference, mut norm) = (0.0, 0.0);
        for (probe, exact) in &self.0 {
            let mut found = vec![0.0; exact.len()];
            multiply(probe, matrix, &mut found);
            for (x, y) in found.iter().zip(exact) {
                difference += (x - y).powi(2);
                norm += y * y;
            }
        }
        if difference.is_nan() { f64::INFINITY } else { (difference / norm).sqrt() }
    }
}

/// The largest error allowed of an f32 product of `len` factors: u·(√(nd) + n/(kd)) for a table of
/// k.
///
/// The first term is the promise for independent orthogonal factors. These are drawn from a table,
/// so the same k² pairs recur with the same rounding errors, whose mean of about u/(kd) adds up
/// linearly. The promise for repeated factors, n·d·u, would pass any matrix at all on the longest
/// chains.
fn bound(workload: &Workload, len: usize) -> f64 {
    let (n, d, k) = (len as f64, workload.size as f64, workload.table_len as f64);
    UNIT_ROUNDOFF * ((n * d).sqrt() + n / (k * d))
}
