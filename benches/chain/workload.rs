//! A job at its sizes: one row of the benchmark.

use burn::tensor::DType;
use serde::Serialize;

use crate::job::{Family, Float, Job, Output, Source};
use crate::kind::Kind;
use crate::picks;

/// The length of the longest chains, on a GPU and on a CPU.
pub const BILLION: [usize; 2] = [1_000_000_000, 1_000_000];

/// How many chains of a batch are checked.
const PICKED_CHAINS: usize = 8;
/// Fewer, where each chain's answer takes long to find or to read back.
const PICKED_LARGE_CHAINS: usize = 2;
/// From this size a matrix is large.
const LARGE: usize = 512;

/// A set of rows: their names have a `prefix`, and their work is 2 to the power `shrink` times less
/// than on a GPU.
#[derive(Clone, Copy)]
pub struct Scale {
    pub prefix: &'static str,
    pub shrink: u32,
}

impl Scale {
    /// The rows that a CPU does at their full length.
    pub const CPU: Self = Self { prefix: "cpu-", shrink: 0 };

    pub fn new(for_gpu: bool) -> Self {
        if for_gpu { Self { prefix: "", shrink: 0 } } else { Self { prefix: "small-", shrink: 6 } }
    }
}

#[derive(Clone, Serialize)]
pub struct Workload {
    pub name: String,
    pub kind: Kind,
    pub job: Job,
    pub size: usize,
    pub batch: usize,
    pub len: usize,
    /// How many different matrices or symbols the chains draw from.
    pub table_len: usize,
    /// Only for factors of different shapes: factor `i` has shape `[sides[i], sides[i + 1]]`.
    pub sides: Vec<usize>,
    /// The chains that are checked, in rising order. For a scaled product, these are its rows.
    pub picks: Vec<usize>,
}

impl Workload {
    /// Without a `table_len` it draws from a hundred matrices, or fewer where each takes long to make.
    pub fn new(
        name: String,
        kind: Kind,
        job: Job,
        [batch, len, size]: [usize; 3],
        table_len: Option<usize>,
    ) -> Self {
        let picks = match job.output {
            Output::Scaled => vec![0, size / 2],
            _ if job.gives_matrices() && (job.family == Family::Scores || size >= LARGE) => {
                picks::spread(PICKED_LARGE_CHAINS, batch)
            }
            _ => picks::spread(PICKED_CHAINS, batch),
        };
        let table_len = table_len.unwrap_or(match job.source {
            Source::Markov | Source::List => 1,
            _ => len.min(if size < LARGE { 100 } else { 16 }),
        });
        Self { name, kind, job, size, batch, len, table_len, sides: Vec::new(), picks }
    }

    /// The same, with each chain cut to at most `len` factors.
    pub fn prefix(&self, len: usize) -> Self {
        Self { len: self.len.min(len), ..self.clone() }
    }

    /// Whether its rival is what a user would run on the CPU: a plain loop in Rust, NumPy or hmmlearn.
    pub fn faces_a_loop(&self) -> bool {
        self.name.starts_with(Scale::CPU.prefix)
    }

    /// How many matrices or vectors each chain's result has.
    pub fn result_steps(&self) -> usize {
        if self.job.is_scan() { self.len } else { 1 }
    }

    /// The type of the factors.
    pub fn dtype(&self) -> DType {
        match self.job.float {
            Float::F16 => DType::F16,
            Float::F32 => DType::F32,
            Float::F64 => DType::F64,
        }
    }
}
