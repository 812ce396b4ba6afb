//! The chains that are timed.

use burn::tensor::DType;
use serde::Serialize;

/// The size, and log2 of the length, of each stack of about 1 GB. All fit wgpu's 2 GiB bindings.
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
/// The size and log2 of the length of stacks whose sizes lie just past those that suit a kernel.
const ODD_STACKS: [(usize, u32); 6] = [(5, 23), (17, 20), (33, 18), (65, 16), (101, 15), (129, 14)];
/// The sizes of the stacks whose prefixes are timed too.
const PREFIX_SIDES: [usize; 4] = [2, 4, 16, 64];
/// The size, and log2 of the length, of each complex stack.
const COMPLEX_STACKS: [(usize, u32); 2] = [(2, 25), (16, 19)];
/// The sizes of the stacks that are timed with Gaussian factors too.
const GAUSSIAN_SIDES: [usize; 4] = [2, 4, 16, 64];
/// The sizes at which a million triangular and companion factors are timed beside orthogonal ones.
const HARD_SIDES: [usize; 6] = [2, 4, 8, 16, 32, 100];
/// The kind, batch, size and log2 of the length of each job that carries vectors.
const VECTORS: [(Kind, usize, (usize, u32)); 23] = [
    (Kind::Apply, 1, (32, 18)),
    (Kind::Apply, 1, (100, 15)),
    (Kind::Apply, 1, (256, 12)),
    (Kind::Apply, 1, (1000, 8)),
    (Kind::Lookup, 1, (100, 22)),
    (Kind::Lookup, 256, (100, 12)),
    (Kind::Lookup, 16384, (100, 8)),
    (Kind::Total, 1, (8, 23)),
    (Kind::Marginals, 1, (8, 23)),
    (Kind::Path, 1, (8, 23)),
    (Kind::Total, 1, (64, 20)),
    (Kind::Total, 1, (256, 16)),
    (Kind::Marginals, 1, (256, 16)),
    (Kind::Path, 1, (256, 16)),
    (Kind::Total, 1, (1024, 12)),
    (Kind::Total, 64, (128, 9)),
    (Kind::Total, 64, (256, 9)),
    (Kind::Marginals, 64, (256, 9)),
    (Kind::Path, 64, (256, 9)),
    (Kind::Total, 64, (1024, 9)),
    (Kind::Total, 1024, (256, 8)),
    (Kind::Crf, 64, (128, 9)),
    (Kind::Crf, 64, (512, 8)),
];
/// The same of each job that a CPU does at its full length, beside a plain loop.
const ON_CPU: [(Kind, usize, (usize, u32)); 12] = [
    (Kind::Likelihood, 1, (100, 19)),
    (Kind::Table, 1, (100, 14)),
    (Kind::Stack, 1, (2, 24)),
    (Kind::Stack, 1, (4, 24)),
    (Kind::Prefixes, 1, (2, 24)),
    (Kind::Prefixes, 1, (4, 24)),
    (Kind::Apply, 1, (2, 24)),
    (Kind::Apply, 1, (4, 24)),
    (Kind::Affine, 64, (1, 16)),
    (Kind::Affine, 64, (4, 14)),
    (Kind::Affine, 64, (16, 11)),
    (Kind::Complex, 1, (2, 22)),
];
const CPU_PREFIX: &str = "cpu-";
/// The length of the longest streams, on a GPU and on a CPU.
const BILLION: [usize; 2] = [1_000_000_000, 1_000_000];
/// A CPU's other chains are 2 to this power times shorter than a GPU's.
const CPU_SHRINK: u32 = 6;

/// How many prefixes are checked, and how many chains of a batch.
const PICKED_PREFIXES: usize = 64;
const PICKED_CHAINS: usize = 8;
/// How many steps of each picked chain's marginals are checked.
const PICKED_STEPS: usize = 16;
/// Fewer, since a chain's gradient has up to two million entries, and each run's is read back.
const PICKED_LOG_CHAINS: usize = 2;

/// What a method computes. Unless they come from a table, the factors are gathered into a stack on
/// the device before the clock starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The product, from a table and indices. Any gathering is timed.
    Table,
    /// The same, with the table widened to f64.
    Double,
    /// The same as `Table`, ten times as long.
    Tenfold,
    /// The product from a table of four, whose words are long.
    Words,
    /// The product.
    Stack,
    /// The product, at a size that is compared with the next `Stack` up and not with the peers.
    Odd,
    /// The products of many short chains.
    Batch,
    /// The products times their weights, then the gradient by the factors.
    Train,
    /// Every prefix product.
    Prefixes,
    /// The states of an affine recurrence times their weights, then the gradients by the factors,
    /// the start and the bias.
    Affine,
    /// The same as `Train`, in log space.
    Log,
    /// A CRF's losses: the log partition function, less the score of the right tags, which are given
    /// as counts. Then the gradients by the emissions, and by the transition that the batch shares.
    Crf,
    /// The product of unitary factors: its real part, then its imaginary part.
    Complex,
    /// The scaled product of the random Fibonacci sequence's steps, from a stream of indices.
    Viswanath,
    /// The scaled product of factors with standard normal entries, whose joins now and then cancel.
    Gaussian,
    /// The scaled product, beside which the next two are timed.
    Orthogonal,
    /// The scaled product of factors that need an exponent for each entry.
    Triangular,
    /// The scaled product of filters in companion form, whose joins all cancel.
    Companion,
    /// A vector times nearly stochastic factors.
    Apply,
    /// The same, from a table and indices.
    Lookup,
    /// The log-likelihood of an HMM that stays with probability 0.9, and whose log emissions are
    /// standard normal.
    Total,
    /// That HMM's marginals.
    Marginals,
    /// That HMM's best path.
    Path,
    /// The log-likelihood of an HMM that stays with probability 0.99, from a table with a factor for
    /// each symbol.
    Likelihood,
    /// The scaled product of a billion positive factors, from a stream of indices.
    Positive,
    /// The same, from the table of `Likelihood`.
    Sticky,
    /// The same, for factors with standard normal entries.
    Signed,
}

impl Kind {
    pub fn is_scaled(self) -> bool {
        use Kind::*;
        matches!(self, Viswanath | Gaussian | Orthogonal | Triangular | Companion)
    }

    pub fn is_billion(self) -> bool {
        matches!(self, Self::Positive | Self::Sticky | Self::Signed)
    }

    /// Whether its factors are a transition and emissions, in logarithms.
    pub fn is_markov(self) -> bool {
        matches!(self, Self::Crf | Self::Total | Self::Marginals | Self::Path)
    }

    /// Whether its factors are matrices whose products forget their start.
    pub fn is_mixing(self) -> bool {
        self.is_billion() || matches!(self, Self::Apply | Self::Lookup | Self::Likelihood)
    }
}

/// The sizes of a batch of chains.
#[derive(Serialize)]
pub struct Workload {
    pub name: String,
    pub kind: Kind,
    pub size: usize,
    pub batch: usize,
    /// A power of two wherever a pair tree runs, so that it has no odd factor out.
    pub len: usize,
    /// How many different matrices the chains draw from: fewer where each takes long to make.
    pub table_len: usize,
    /// The positions on each result's first axis that are checked, in rising order.
    pub picks: Vec<usize>,
}

impl Workload {
    /// Every workload, at a GPU's lengths or at a CPU's.
    pub fn all(for_gpu: bool) -> Vec<Self> {
        let (prefix, shrink) = if for_gpu { ("", 0) } else { ("small-", CPU_SHRINK) };
        let workload = |kind, batch, sizes| Self::new((prefix, shrink), kind, batch, sizes);
        let scanned = STACKS.into_iter().filter(|(size, _)| PREFIX_SIDES.contains(size));

        let tables = [Kind::Table, Kind::Double, Kind::Tenfold];
        let mut all = Vec::from(tables.map(|kind| workload(kind, 1, (100, 20))));
        all.push(workload(Kind::Words, 1, (16, 28)));
        all.extend(STACKS.map(|stack| workload(Kind::Stack, 1, stack)));
        all.extend(ODD_STACKS.map(|stack| workload(Kind::Odd, 1, stack)));
        all.push(workload(Kind::Batch, 64, (16, 7)));
        all.push(workload(Kind::Train, 64, (16, 10)));
        all.extend(scanned.map(|stack| workload(Kind::Prefixes, 1, stack)));
        all.push(workload(Kind::Affine, 32 * 64, (4, 11)));
        all.push(workload(Kind::Log, 64, (16, 10)));
        all.push(workload(Kind::Log, 32, (64, 9)));
        all.push(workload(Kind::Crf, 64, (32, 9)));
        all.extend(COMPLEX_STACKS.map(|stack| workload(Kind::Complex, 1, stack)));
        all.push(workload(Kind::Viswanath, 1, (2, 28)));
        let gaussian = STACKS.into_iter().filter(|(size, _)| GAUSSIAN_SIDES.contains(size));
        all.extend(gaussian.map(|stack| workload(Kind::Gaussian, 1, stack)));
        for kind in [Kind::Orthogonal, Kind::Triangular, Kind::Companion] {
            all.extend(HARD_SIDES.map(|size| workload(kind, 1, (size, 20))));
        }
        all.extend(VECTORS.map(|(kind, batch, sizes)| workload(kind, batch, sizes)));
        let billions = [Kind::Positive, Kind::Sticky, Kind::Signed];
        all.extend(billions.map(|kind| workload(kind, 1, (100, 0))));
        if !for_gpu {
            all.extend(
                ON_CPU.map(|(kind, batch, sizes)| Self::new((CPU_PREFIX, 0), kind, batch, sizes)),
            );
        }
        all
    }

    /// Its name has a `prefix`, and its chains are 2 to the power `shrink` times shorter than `sizes` says.
    fn new((prefix, shrink): (&str, u32), kind: Kind, batch: usize, sizes: (usize, u32)) -> Self {
        let (size, log2_len) = sizes;
        let len = match kind {
            Kind::Tenfold => 10 << (log2_len - shrink),
            _ if kind.is_billion() => BILLION[usize::from(shrink > 0)],
            _ => 1 << (log2_len - shrink),
        };
        let picks = match kind {
            Kind::Prefixes => spread(PICKED_PREFIXES, len),
            Kind::Log => spread(PICKED_LOG_CHAINS, batch),
            _ if batch > 1 => spread(PICKED_CHAINS, batch),
            _ if kind.is_scaled() || kind.is_billion() => vec![0, size / 2],
            _ => vec![0],
        };
        let table_len = match kind {
            Kind::Words => 4,
            Kind::Viswanath => 2,
            Kind::Lookup => 100,
            _ if kind.is_markov() => 1,
            _ => len.min(if size < 512 { 100 } else { 16 }),
        };
        let mut name = format!("{prefix}{kind:?}-{size}x{size}").to_lowercase();
        // These kinds have one size at several batches.
        if batch > 1 && matches!(kind, Kind::Lookup | Kind::Total | Kind::Marginals | Kind::Path) {
            name += &format!("-batch-{batch}");
        }
        Self { name, kind, size, batch, len, table_len, picks }
    }

    /// Whether its rival is a plain loop on the CPU, in Rust or in NumPy.
    pub fn faces_a_loop(&self) -> bool {
        self.name.starts_with(CPU_PREFIX)
    }

    /// The steps at which the marginals of a chain of `len` are checked.
    pub fn picked_steps(len: usize) -> Vec<usize> {
        spread(PICKED_STEPS, len)
    }

    /// The type of the factors.
    pub fn dtype(&self) -> DType {
        if self.kind == Kind::Double { DType::F64 } else { DType::F32 }
    }
}

/// `count` evenly spaced positions in `0..len`, with both ends.
fn spread(count: usize, len: usize) -> Vec<usize> {
    (0..count).map(|pick| pick * (len - 1) / (count - 1)).collect()
}
