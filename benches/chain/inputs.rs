//! The seeded inputs of a workload.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use crate::workload::{Kind, Workload};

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
pub struct Inputs {
    /// Random orthogonal matrices, rounded to f32: `[table_len, d, d]`.
    pub table: Vec<f32>,
    /// The table entry at each position of each chain: `[batch, n]`.
    pub indices: Vec<u8>,
    /// `[batch, d]`.
    pub start: Vec<f32>,
    /// `[batch, n, d]`.
    pub bias: Vec<f32>,
    /// What the result is multiplied by, entry by entry, to make the losses.
    pub weights: Vec<f32>,
}

impl Inputs {
    fn new(workload: &Workload) -> Self {
        let &Workload { kind, size, batch, len, table_len, .. } = workload;
        let seeds = (1..=table_len as u64).into_par_iter();
        let matrices = seeds.flat_map_iter(|seed| orthonormal_rows(size, size, seed));
        let table = matrices.map(|entry| entry as f32).collect();

        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let indices = (0..batch * len).map(|_| rng.random_range(0..table_len as u8)).collect();
        let rows_per_chain = match kind {
            Kind::Train => [0, 0, size],
            Kind::Affine => [1, len, len],
            _ => [0, 0, 0],
        };
        let [start, bias, weights] = rows_per_chain
            .map(|rows| (0..batch * rows * size).map(|_| rng.random_range(-1.0..1.0)).collect());
        Self { table, indices, start, bias, weights }
    }

    /// The factors of one chain, in order.
    pub fn factors(&self, workload: &Workload, chain: usize) -> impl Iterator<Item = &[f32]> {
        let area = workload.size.pow(2);
        let indices = self.indices[chain * workload.len..][..workload.len].iter();
        indices.map(move |&index| &self.table[usize::from(index) * area..][..area])
    }
}

/// `count` random orthonormal rows of `size` entries, by modified Gram–Schmidt.
pub fn orthonormal_rows(count: usize, size: usize, seed: u64) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut rows = Vec::with_capacity(count * size);
    for _ in 0..count {
        let mut row: Vec<f64> = (0..size).map(|_| rng.random_range(-1.0..1.0)).collect();
        for earlier in rows.chunks(size) {
            let overlap = dot(&row, earlier);
            row.iter_mut().zip(earlier).for_each(|(x, y)| *x -= overlap * y);
        }
        let norm = dot(&row, &row).sqrt();
        rows.extend(row.iter().map(|x| x / norm));
    }
    rows
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}
