//! The right answer, from an f64 loop over the stored f32 factors.
//!
//! The whole product would cost n·d³. A few random rows pushed through the chain cost n·d² each,
//! and estimate the relative Frobenius error of any claimed product.

use rayon::prelude::*;

use crate::workload::{Workload, orthonormal_rows};

const PROBES: usize = 4;
const PROBE_SEED: u64 = u64::MAX;
const UNIT_ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;
/// A loop of `matmul` would take half an hour over the longest chain, so it gets only the start.
const PREFIX_LEN: usize = 2048;

/// A workload with its inputs and its answers.
pub struct Case {
    pub workload: Workload,
    pub table: Vec<f32>,
    pub indices: Vec<u8>,
    /// The answer for all the factors.
    pub whole: Reference,
    /// The answer for the first few, for methods too slow for more.
    pub prefix: Reference,
}

impl Case {
    pub fn new(workload: Workload) -> Self {
        let (table, indices) = (workload.table(), workload.indices());
        let answer = |len: usize| Reference::new(workload.size, &table, &indices[..len]);
        let (whole, prefix) = (answer(workload.len), answer(workload.len.min(PREFIX_LEN)));
        Self { workload, table, indices, whole, prefix }
    }
}

/// Where a chain takes a few probe rows.
pub struct Reference {
    /// How many factors this is the answer for.
    pub len: usize,
    size: usize,
    table_len: usize,
    /// Each probe, and its product with the chain.
    rows: Vec<(Vec<f64>, Vec<f64>)>,
}

impl Reference {
    fn new(size: usize, table: &[f32], indices: &[u8]) -> Self {
        let matrices: Vec<&[f32]> = table.chunks(size * size).collect();
        let through_chain = |probe: &[f64]| {
            let (mut row, mut next) = (probe.to_vec(), probe.to_vec());
            for &index in indices {
                multiply(&row, matrices[usize::from(index)], &mut next);
                std::mem::swap(&mut row, &mut next);
            }
            (probe.to_vec(), row)
        };
        let probes = orthonormal_rows(PROBES.min(size), size, PROBE_SEED);
        let rows = probes.par_chunks(size).map(through_chain).collect();
        Self { len: indices.len(), size, table_len: matrices.len(), rows }
    }

    /// The relative error of a row-major product on the probes. A NaN or a wrong size gives
    /// infinity, which no maximum drops and no bound passes.
    pub fn error(&self, product: &[f32]) -> f64 {
        if product.len() != self.size * self.size {
            return f64::INFINITY;
        }
        let mut found = vec![0.0; self.size];
        let (mut difference, mut norm) = (0.0, 0.0);
        for (probe, exact) in &self.rows {
            multiply(probe, product, &mut found);
            for (x, y) in found.iter().zip(exact) {
                difference += (x - y).powi(2);
                norm += y * y;
            }
        }
        if difference.is_nan() { f64::INFINITY } else { (difference / norm).sqrt() }
    }

    /// The largest error allowed of an f32 product: u·(√(nd) + n/(kd)) for a table of k.
    ///
    /// The first term is the promise for independent orthogonal factors. These are drawn from a
    /// table, so the same k² pairs recur with the same rounding errors, whose mean of about u/(kd)
    /// adds up linearly. The promise for repeated factors, n·d·u, would pass any matrix at all on
    /// the longest chains.
    pub fn bound(&self) -> f64 {
        let (n, d, k) = (self.len as f64, self.size as f64, self.table_len as f64);
        UNIT_ROUNDOFF * ((n * d).sqrt() + n / (k * d))
    }
}

/// `out = row · matrix`.
fn multiply(row: &[f64], matrix: &[f32], out: &mut [f64]) {
    out.fill(0.0);
    for (x, matrix_row) in row.iter().zip(matrix.chunks_exact(row.len())) {
        for (sum, &entry) in out.iter_mut().zip(matrix_row) {
            *sum += x * f64::from(entry);
        }
    }
}
