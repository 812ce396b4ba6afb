//! The chains that are timed.

use serde::Serialize;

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
/// The sides of the stacks whose prefixes are timed too.
const PREFIX_SIDES: [usize; 4] = [2, 4, 16, 64];
/// A CPU's chains are 2 to this power times shorter than a GPU's.
const CPU_SHRINK: u32 = 6;

/// How many prefixes are checked, and how many chains of a batch.
const PICKED_PREFIXES: usize = 64;
const PICKED_CHAINS: usize = 8;

/// What a method computes. But for `Table`, the factors are gathered into a stack on the device
/// before the clock starts.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The product, from a table and indices. Any gathering is timed.
    Table,
    /// The product.
    Stack,
    /// The products times their weights, then the gradient by the factors.
    Train,
    /// Every prefix product.
    Prefixes,
    /// The states of an affine recurrence times their weights, then the gradients by the factors,
    /// the start and the bias.
    Affine,
}

/// The sizes of a batch of chains.
#[derive(Serialize)]
pub struct Workload {
    pub name: String,
    pub kind: Kind,
    pub size: usize,
    pub batch: usize,
    /// A power of two, so that a pair tree has no odd factor out.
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
        let workload = |name, kind, batch, (size, log2_len): (usize, u32)| {
            let len: usize = 1 << (log2_len - shrink);
            let picks = match kind {
                Kind::Table | Kind::Stack => vec![0],
                Kind::Prefixes => spread(PICKED_PREFIXES, len),
                Kind::Train | Kind::Affine => spread(PICKED_CHAINS, batch),
            };
            let table_len = len.min(if size < 512 { 100 } else { 16 });
            let name = format!("{prefix}{name}-{size}x{size}");
            Self { name, kind, size, batch, len, table_len, picks }
        };
        let scanned = STACKS.into_iter().filter(|(size, _)| PREFIX_SIDES.contains(size));

        let mut all = vec![workload("table", Kind::Table, 1, (100, 20))];
        all.extend(STACKS.map(|stack| workload("stack", Kind::Stack, 1, stack)));
        all.push(workload("train", Kind::Train, 64, (16, 10)));
        all.extend(scanned.map(|stack| workload("prefixes", Kind::Prefixes, 1, stack)));
        all.push(workload("affine", Kind::Affine, 32 * 64, (4, 11)));
        all
    }
}

/// `count` evenly spaced positions in `0..len`, with both ends.
fn spread(count: usize, len: usize) -> Vec<usize> {
    (0..count).map(|pick| pick * (len - 1) / (count - 1)).collect()
}
