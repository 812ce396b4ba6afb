//! The rows of each kind that has one job, with their sizes.

use crate::kind::Kind;
use crate::others;
use crate::workload::{BILLION, Scale, Workload};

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
const ON_CPU: [(Kind, usize, (usize, u32)); 13] = [
    (Kind::Likelihood, 1, (100, 19)),
    (Kind::Table, 1, (100, 14)),
    (Kind::Longer, 1, (100, 14)),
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

/// Every workload but the random ones, at a GPU's lengths or at a CPU's.
pub fn all(for_gpu: bool) -> Vec<Workload> {
    let scale = Scale::new(for_gpu);
    let workload = |kind, batch, sizes| row(scale, kind, batch, sizes);
    let scanned = STACKS.into_iter().filter(|(size, _)| PREFIX_SIDES.contains(size));

    let tables = [Kind::Table, Kind::Double, Kind::Longer];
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
    all.extend(others::anywhere(scale));
    if !for_gpu {
        all.extend(ON_CPU.map(|(kind, batch, sizes)| row(Scale::CPU, kind, batch, sizes)));
        all.extend(others::on_cpu());
    }
    all
}

fn row(scale: Scale, kind: Kind, batch: usize, (size, log2_len): (usize, u32)) -> Workload {
    let Scale { prefix, shrink } = scale;
    let len = match kind {
        Kind::Longer => 16 << (log2_len - shrink),
        _ if kind.is_billion() => BILLION[usize::from(shrink > 0)],
        _ => 1 << (log2_len - shrink),
    };
    let table_len = match kind {
        Kind::Words => Some(4),
        Kind::Viswanath => Some(2),
        Kind::Lookup => Some(100),
        _ => None,
    };
    let mut name = format!("{prefix}{kind:?}-{size}x{size}").to_lowercase();
    // These kinds have one size at several batches.
    if batch > 1 && matches!(kind, Kind::Lookup | Kind::Total | Kind::Marginals | Kind::Path) {
        name += &format!("-batch-{batch}");
    }
    Workload::new(name, kind, kind.job(), [batch, len, size], table_len)
}
