//! Jobs drawn from a seed, and how our speed on them compares with the best peer's.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use crate::devices::BackendName;
use crate::job::{Family, Job, Output, Source};
use crate::kind::Kind;
use crate::results::Results;
use crate::workload::{Scale, Workload};

const JOBS: usize = 40;
const OUTPUTS: [Output; 8] = {
    use Output::*;
    [Product, Prefixes, Apply, States, Affine, Total, Marginals, Path]
};
const LARGEST_SIZE: usize = 1024;
/// The least and the most entries in a job's factors, written out as a stack. At up to 1 GiB, a peer's
/// tree or scan has room for its levels and their gradients, and takes milliseconds.
const ENTRIES: [usize; 2] = [1 << 26, 1 << 28];
/// A shorter row counts as this many entries, since the host makes inputs for every row.
const SHORTEST_ROW: usize = 8;
/// The least and the most factors in a chain.
const LENGTHS: [usize; 2] = [8, 1 << 22];
/// The same for a table. One of large matrices has fewer, since they take long to make.
const TABLE_LENS: [usize; 2] = [4, 8192];
const TABLE_ENTRIES: usize = 1 << 22;

/// A seed's jobs. Those without a GPU are smaller.
pub fn workloads(seed: u64, for_gpu: bool) -> Vec<Workload> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..JOBS).map(|number| workload(Scale::new(for_gpu), number, &mut rng)).collect()
}

fn workload(Scale { prefix, shrink }: Scale, number: usize, rng: &mut impl Rng) -> Workload {
    let job = job(rng);
    let size = log_uniform([1, LARGEST_SIZE >> (shrink / 2)], rng);
    let factors = (log_uniform(ENTRIES, rng) >> shrink) / (size * size.max(SHORTEST_ROW));
    // A third of the jobs have as few chains as they can.
    let batches = [factors.div_ceil(LENGTHS[1]), factors / LENGTHS[0]];
    let batch = if rng.random_ratio(1, 3) { batches[0] } else { log_uniform(batches, rng) };

    let most_matrices = (TABLE_ENTRIES / size.pow(2)).clamp(16, TABLE_LENS[1]);
    let table_len = match job.source {
        Source::Table => Some(log_uniform([TABLE_LENS[0], most_matrices], rng)),
        Source::Hmm => Some(log_uniform(TABLE_LENS, rng)),
        Source::Stack => Some(most_matrices.min(100)),
        Source::Markov | Source::List => None,
    };
    // Half of a table's matrices gain what the other half lose.
    let table_len = table_len.map(|len| len.next_multiple_of(2));
    let name = format!("{prefix}random-{number:02}-{}-{size}x{size}", job.name());
    Workload::new(name, Kind::Random, job, [batch, factors / batch, size], table_len)
}

fn job(rng: &mut impl Rng) -> Job {
    let output = OUTPUTS[rng.random_range(0..OUTPUTS.len())];
    let (has_indices, gradient, forgets): (bool, bool, bool) = rng.random();
    let family = match output {
        Output::Total | Output::Marginals | Output::Path => Family::Hidden,
        Output::Affine => Family::Damped,
        Output::Apply if forgets => Family::Stochastic,
        _ => Family::Orthogonal,
    };
    let source = match (family, has_indices) {
        (Family::Hidden, true) => Source::Hmm,
        (Family::Hidden, false) => Source::Markov,
        (_, true) => Source::Table,
        (_, false) => Source::Stack,
    };
    let gradient = gradient && !matches!(output, Output::Marginals | Output::Path);
    Job { gradient, ..Job::new(output, source, family) }
}

/// A whole number within both ends, whose logarithm is uniform.
fn log_uniform([least, most]: [usize; 2], rng: &mut impl Rng) -> usize {
    let log = rng.random_range((least as f64).ln()..(most as f64 + 1.0).ln());
    (log.exp() as usize).clamp(least, most)
}

/// Prints our speed over the best peer's for each job, then the least and the geometric mean.
pub fn compare(workloads: &[Workload], backend: BackendName, results: &Results) {
    println!("\nOur speed on {backend} over the best peer's:");
    let mut ratios = Vec::new();
    for Workload { name, batch, len, .. } in workloads {
        let figures = match (results.best(name, Some(backend)), results.best(name, None)) {
            (Some(ours), Some(peer)) if ours.is_right => {
                let ratio = peer.seconds / ours.seconds;
                ratios.push((ratio, name));
                let [own, its] = [ours, peer].map(|timing| 1e3 * timing.seconds);
                let remark = if peer.is_right { "" } else { ", past its bound" };
                format!("{ratio:8.2}  {own:9.3} ms against {its:9.3} by {}{remark}", peer.method)
            }
            (Some(ours), None) if ours.is_right => "no peer ran".into(),
            _ => "ours gave no right result".into(),
        };
        println!("{name:<46} batch {batch:<8} n {len:<8} {figures}");
    }
    if let Some((least, name)) = ratios.iter().min_by(|a, b| a.0.total_cmp(&b.0)) {
        let mean = ratios.iter().map(|(ratio, _)| ratio.ln()).sum::<f64>() / ratios.len() as f64;
        println!("Least: {least:.2}, on {name}");
        println!("Geometric mean: {:.2}, over {} of {JOBS} jobs", mean.exp(), ratios.len());
    }
}
