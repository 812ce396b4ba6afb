//! How far off a result may be.

use crate::job::{Family, Float, Output, Source};
use crate::kind::Kind;
use crate::spectrum;
use crate::tables::SCORES;
use crate::workload::Workload;

/// The longest chain of the workloads that never forget a direction's errors.
pub const LONGEST_MEMORY: usize = 1 << 20;
/// An HMM's marginals have forgotten any error within this many steps.
const HMM_MEMORY: usize = 256;
/// So have a damped recurrence and a gradient in log space, with room for their sums.
const FADING_MEMORY: usize = 2048;
const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;
const F16_ROUNDOFF: f64 = 1.0 / 2048.0;

/// The largest relative error allowed of each result.
pub fn relative(workload: &Workload) -> f64 {
    let &Workload { kind, job, size, batch, len, table_len, ref sides, .. } = workload;
    let (plain, logs) = (product(workload, len), absolute(workload));
    match job.output {
        // Their errors are given as a share of what they are allowed.
        _ if kind.is_scaled() => 1.0,
        _ if kind.is_billion() => product(workload, LONGEST_MEMORY),
        Output::Marginals => in_logs(workload, len.min(HMM_MEMORY)),
        Output::Dot => 2.0 * ROUNDOFF * (sides.iter().sum::<usize>() as f64).sqrt(),
        _ if job.gradient && logs.is_some() => in_logs(workload, len.min(FADING_MEMORY)),
        // It is accumulated in f32, and rounded once.
        _ if job.float == Float::F16 => plain + F16_ROUNDOFF,
        // A gradient is a forward row times a backward one, and has the errors of both. Each part of a
        // complex product is the sum of two real ones. A random job may have too few entries for
        // their errors to average out.
        _ if job.gradient
            || job.family == Family::Unitary
            || kind == Kind::Random && logs.is_none() =>
        {
            let memory = if job.family == Family::Damped { FADING_MEMORY } else { len };
            let is_summed = job.gradient && job.source == Source::Table;
            let terms = if is_summed { batch * len / table_len } else { 0 };
            let few = if kind == Kind::Random && size < 4 { 2.0 } else { 1.0 };
            2.0 * few * product(workload, len.min(memory)) + ROUNDOFF * (terms as f64).sqrt()
        }
        _ => logs.unwrap_or(plain),
    }
}

/// If the first result is of logarithms, their largest absolute error.
pub fn absolute(workload: &Workload) -> Option<f64> {
    let &Workload { kind, job, len, .. } = workload;
    match job.output {
        _ if kind == Kind::Positive => Some(product(workload, len)),
        // A plain loop's sums drop an HMM's smallest terms, and a signed step may lose every digit.
        _ if kind.is_billion() => Some(4.0 * len as f64 * ROUNDOFF),
        Output::Total | Output::Score | Output::Loss | Output::Path => Some(in_logs(workload, len)),
        Output::Spectrum => Some(spectrum::OFFSET + in_logs(workload, len)),
        _ => (job.family == Family::Scores).then(|| in_logs(workload, len)),
    }
}

/// What a peer is allowed on top, where it keeps less precision on the way than burn-chain does.
pub fn rival_slack(workload: &Workload) -> f64 {
    let (n, d) = (workload.len as f64, workload.size as f64);
    match (workload.job.output, workload.job.float) {
        // Its first square's rounding is raised to the power n/2.
        (Output::Power, _) => roundoff(workload) * d.sqrt() * n / 2.0,
        // It rounds every partial product.
        (_, Float::F16) => F16_ROUNDOFF * n.sqrt(),
        _ => 0.0,
    }
}

/// In f64 the reference errs as much as what it checks, so u counts twice.
fn roundoff(workload: &Workload) -> f64 {
    if workload.job.float == Float::F64 { f64::EPSILON } else { ROUNDOFF }
}

/// The largest error allowed of a product of `len` factors: u·(√(nd) + n/(kd)) for a table of k.
///
/// The first term is the promise for independent orthogonal factors. These are drawn from a table,
/// so the same k² pairs recur with the same rounding errors, whose mean of about u/(kd) adds up
/// linearly. The promise for repeated factors, n·d·u, would pass any matrix at all on the longest
/// chains.
pub fn product(workload: &Workload, len: usize) -> f64 {
    let (n, d, k) = (len as f64, workload.size as f64, workload.table_len as f64);
    roundoff(workload) * ((n * d).sqrt() + n / (k * d))
}

/// The largest error allowed in log space: 4·n·u times the most that one step adds to a logarithm.
/// That covers the rounding of the result itself, which may be n times that step.
fn in_logs(workload: &Workload, len: usize) -> f64 {
    // A Markov chain's factor is a transition plus an emission.
    let terms = if workload.job.is_markov() { 2.0 } else { 1.0 };
    let step = terms * f64::from(SCORES.end) + (workload.size as f64).ln();
    4.0 * len as f64 * ROUNDOFF * step
}
