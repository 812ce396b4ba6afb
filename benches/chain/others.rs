//! The rows that each name a job of their own.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::job::Family::{Damped, Gaussian, Hidden, Orthogonal, Rectangular};
use crate::job::Float::{F16, F64};
use crate::job::Source::{Hmm, List, Stack, Table};
use crate::job::{Job, Output};
use crate::kind::Kind;
use crate::workload::{BILLION, Scale, Workload};

/// A job, its batch, length and size, and the length of its table if that matters.
type Row = (Job, [usize; 3], Option<usize>);

const PRODUCT: Job = Job::new(Output::Product, Stack, Orthogonal);
const STATES: Job = Job::new(Output::States, Table, Orthogonal);
const AFFINE: Job = Job::new(Output::Affine, Stack, Damped);
const POWER: Job = Job::new(Output::Power, List, Orthogonal);

const OTHERS: [Row; 21] = [
    (PRODUCT.step(), [256, 1024, 4], None),
    (PRODUCT.step(), [16, 512, 64], None),
    (PRODUCT.step(), [4, 512, 100], None),
    (PRODUCT.step(), [1, 512, 256], None),
    (PRODUCT.step(), [1, 64, 1000], None),
    (STATES.step(), [64, 1024, 16], Some(120)),
    (STATES.step(), [64, 1024, 64], Some(100)),
    (STATES.step(), [64, 1024, 32], Some(8192)),
    (AFFINE.step(), [16384, 2048, 1], None),
    (AFFINE.step(), [256, 2048, 16], None),
    (AFFINE.step(), [16, 2048, 64], None),
    (PRODUCT.of(F16), [1, 16384, 64], None),
    (PRODUCT.of(F16), [1, 1024, 256], None),
    (PRODUCT.of(F16), [1, 64, 1000], None),
    (PRODUCT.of(F64), [1, 16384, 64], None),
    (PRODUCT.of(F64), [1, 1024, 256], None),
    (PRODUCT.of(F64), [1, 64, 1000], None),
    (PRODUCT, [1 << 20, 8, 4], Some(100)),
    (PRODUCT, [4096, 4, 64], Some(100)),
    (Job::new(Output::Prefixes, Stack, Orthogonal), [1, 1024, 256], None),
    (POWER, [1, 1 << 20, 100], None),
];
/// At d = 64 a stack of a million factors would take 16 GiB, so they come from a table.
const SPECTRA: [Row; 3] = [
    (Job::new(Output::Spectrum, Stack, Gaussian), [1, 1 << 20, 2], None),
    (Job::new(Output::Spectrum, Stack, Gaussian), [1, 1 << 20, 16], None),
    (Job::new(Output::Spectrum, Table, Gaussian), [1, 1 << 20, 64], None),
];
const ON_CPU: [Row; 4] = [
    (Job::new(Output::Score, Hmm, Hidden), [1, 1 << 22, 2], Some(4)),
    (Job::new(Output::Marginals, Hmm, Hidden), [1, 1 << 22, 2], Some(4)),
    (Job::new(Output::Path, Hmm, Hidden), [1, 1 << 22, 2], Some(4)),
    // In f32, NumPy's billionth power has no right digit.
    (POWER.of(F64), [1, BILLION[0], 2], None),
];
const LARGE_SIDES: [usize; 6] = [4096, 512, 4096, 1024, 2048, 4096];
/// A chain is shrunk to no fewer factors than this. Its batch takes the rest of the shrinking.
const SHORTEST: usize = 4;

/// The rows for any device.
pub fn anywhere(scale: Scale) -> Vec<Workload> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let small_sides = (0..=100).map(|_| rng.random_range(8..=200)).collect();
    let large_sides = LARGE_SIDES.map(|side| side >> (scale.shrink / 2)).into();
    let symbols = BILLION[usize::from(scale.shrink > 0)];
    let score = (Job::new(Output::Score, Hmm, Hidden), [1, symbols, 16], Some(100));

    let mut all = Vec::from(OTHERS.map(|row| workload(scale, Kind::Other, row)));
    all.extend([large_sides, small_sides].map(|sides| dot(scale, sides)));
    all.extend(SPECTRA.map(|row| workload(scale, Kind::Long, row)));
    all.push(workload(Scale { shrink: 0, ..scale }, Kind::Long, score));
    all
}

pub fn on_cpu() -> [Workload; 4] {
    ON_CPU.map(|row| workload(Scale::CPU, Kind::Other, row))
}

fn workload(scale: Scale, kind: Kind, (job, [batch, len, size], table_len): Row) -> Workload {
    let name = format!("{}{kind:?}-{}-{size}x{size}", scale.prefix, job.name()).to_lowercase();
    let shorter = (len >> scale.shrink).max(SHORTEST);
    let fewer = (((batch * len) >> scale.shrink) / shorter).max(1);
    Workload::new(name, kind, job, [fewer, shorter, size], table_len)
}

fn dot(scale: Scale, sides: Vec<usize>) -> Workload {
    let (len, size) = (sides.len() - 1, sides.iter().copied().fold(0, usize::max));
    let name = format!("{}other-dot-{len}-factors", scale.prefix);
    let job = Job::new(Output::Dot, List, Rectangular);
    Workload { sides, ..Workload::new(name, Kind::Other, job, [1, len, size], None) }
}
