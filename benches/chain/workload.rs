//! The chains that are timed, and their seeded inputs.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

/// The side, and log2 of the length, of each stack of about 1 GB. All fit wgpu's 2 GiB bindings.
const STACKS: [(usize, u32); 12] = [
    (2, 26),
    (3, 25),
    (4, 24),
    (8, 22),
    (16, 20),
    (32, 18),
    (64, 16),
    (100, 15),
    (128, 14),
    (256, 12),
    (512, 10),
    (1000, 8),
];
const TABLE_JOB: (usize, u32) = (100, 20);
/// A CPU's chains are 2 to this power times shorter than a GPU's.
const CPU_SHRINK: u32 = 6;

/// The form in which a method receives the factors.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// As a table and indices. Any gathering is timed.
    Table,
    /// As an `[n, d, d]` tensor, gathered on the device before the clock starts.
    Stack,
}

/// The sizes of one chain. Its length is a power of two, so a pair tree has no odd factor out.
pub struct Workload {
    pub name: String,
    pub source: Source,
    pub size: usize,
    pub len: usize,
}

impl Workload {
    /// Every workload, at a GPU's lengths or at a CPU's.
    pub fn all(for_gpu: bool) -> impl Iterator<Item = Self> {
        let (prefix, shrink) = if for_gpu { ("", 0) } else { ("small-", CPU_SHRINK) };
        let workload = move |kind, source, (size, log2_len): (usize, u32)| Self {
            name: format!("{prefix}{kind}-{size}x{size}"),
            source,
            size,
            len: 1 << (log2_len - shrink),
        };
        let stacks = STACKS.map(|stack| workload("stack", Source::Stack, stack));
        [workload("table", Source::Table, TABLE_JOB)].into_iter().chain(stacks)
    }

    /// How many different matrices the chain draws from: fewer where each takes long to make.
    pub fn table_len(&self) -> usize {
        self.len.min(if self.size < 512 { 100 } else { 16 })
    }

    /// Random orthogonal matrices, rounded to f32, in row-major order.
    pub fn table(&self) -> Vec<f32> {
        let seeds = (1..=self.table_len() as u64).into_par_iter();
        let matrices = seeds.flat_map_iter(|seed| orthonormal_rows(self.size, self.size, seed));
        matrices.map(|entry| entry as f32).collect()
    }

    /// The table entry at each position of the chain.
    pub fn indices(&self) -> Vec<u8> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let table_len = self.table_len() as u8;
        (0..self.len).map(|_| rng.random_range(0..table_len)).collect()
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
