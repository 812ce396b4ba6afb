//! The right answer, from an f64 loop over the stored f32 inputs, and how far off a result may be.

use burn::tensor::DType;
use rayon::prelude::*;

use crate::inputs::{Case, Inputs, SCORES};
use crate::markov::{self, Markov};
use crate::mixing::Polar;
use crate::probes::{self, PROBES, Part, products};
use crate::recurrence::share_of;
use crate::scaled::ScaledRows;
use crate::workload::{Kind, Workload};
use crate::{logs, recurrence};

/// The longest chain of the workloads that never forget a direction's errors.
const LONGEST_MEMORY: usize = 1 << 20;
/// An HMM's marginals have forgotten any error within this many steps.
const HMM_MEMORY: usize = 256;

/// The answer for a sample: the workload's picks of each result, one after another.
pub struct Reference {
    /// How many factors of each chain this is the answer for.
    pub len: usize,
    /// The largest error allowed of a result in `Full` precision.
    pub bound: f64,
    parts: Vec<Part>,
    /// If the first part is of logarithms, their largest absolute error. It counts as `bound`.
    log_bound: Option<f64>,
    /// Whether the sample is of a product's rows, and so has a drift.
    is_product: bool,
    /// In place of the parts, for a scaled product.
    scaled: Option<ScaledRows>,
}

impl Reference {
    pub fn new(case: &Case) -> Self {
        Self::prefix(case, case.workload.len)
    }

    /// The answer for each chain's first `len` factors. Only a product or a vector's result can be
    /// cut short.
    pub fn prefix(case: &Case, len: usize) -> Self {
        let Case { workload, inputs } = case;
        let &Workload { kind, size, .. } = workload;
        if kind.is_scaled() {
            let scaled = Some(ScaledRows::new(case, bound(workload, len.min(LONGEST_MEMORY))));
            return Self {
                len,
                bound: 1.0,
                parts: Vec::new(),
                log_bound: None,
                is_product: true,
                scaled,
            };
        }
        let parts = match kind {
            Kind::Train => training(workload, inputs, recurrence::product),
            Kind::Affine => training(workload, inputs, recurrence::affine),
            Kind::Log => training(workload, inputs, logs::product),
            Kind::Crf => markov::crf(case).map(Part::whole).into(),
            _ if kind.is_markov() => vec![hmm(case, len)],
            _ if kind.is_mixing() => mixed(case, len),
            Kind::Words => probes::by_words(case),
            Kind::Complex => vec![probes::complex(case)],
            Kind::Prefixes => {
                let lens: Vec<_> = workload.picks.iter().map(|position| position + 1).collect();
                products(size, PROBES, || inputs.factors(workload, 0), &lens)
            }
            // Each probe takes over a minute here, and one already gives a hundred errors.
            Kind::Tenfold => products(size, 1, || inputs.factors(workload, 0), &[len]),
            _ => {
                let whole = |&chain: &usize| {
                    products(size, PROBES, || inputs.factors(workload, chain), &[len])
                };
                workload.picks.iter().flat_map(whole).collect()
            }
        };
        let logs = match kind {
            Kind::Log | Kind::Crf | Kind::Total | Kind::Path | Kind::Likelihood => {
                Some(log_bound(workload, len))
            }
            Kind::Positive => Some(bound(workload, len)),
            // A plain loop's sums drop an HMM's smallest terms, and a signed step may lose every digit.
            _ if kind.is_billion() => Some(4.0 * len as f64 * f64::from(f32::EPSILON / 2.0)),
            _ => None,
        };
        let bound = match kind {
            Kind::Marginals => log_bound(workload, len.min(HMM_MEMORY)),
            _ if kind.is_billion() => bound(workload, LONGEST_MEMORY),
            _ if logs.is_some() => log_bound(workload, len),
            // A gradient is a forward row times a backward one, and has the errors of both. Each
            // part of a complex product is the sum of two real ones.
            Kind::Train | Kind::Affine | Kind::Complex => 2.0 * bound(workload, len),
            _ => bound(workload, len),
        };
        let is_product =
            kind.is_billion() || !(logs.is_some() || kind.is_markov() || kind.is_mixing());
        Self { len, bound, parts, log_bound: logs, is_product, scaled: None }
    }

    /// The worst relative error of a sample's parts. A NaN or a wrong size gives infinity, which no
    /// maximum drops and no bound passes.
    pub fn error(&self, mut sample: &[f64]) -> f64 {
        if let Some(scaled) = &self.scaled {
            return scaled.error(sample);
        }
        if sample.len() != self.parts.iter().map(Part::area).sum::<usize>() {
            return f64::INFINITY;
        }
        let errors = self.parts.iter().enumerate().map(|(at, part)| {
            let matrix;
            (matrix, sample) = sample.split_at(part.area());
            match self.log_bound.filter(|_| at == 0) {
                Some(log_bound) => part.distance(matrix) * (self.bound / log_bound),
                None => part.error(matrix),
            }
        });
        errors.fold(0.0, f64::max)
    }

    /// If a sample is one product, the mean relative change in its rows' lengths that each factor
    /// brought, beyond the true change.
    pub fn drift(&self, sample: &[f64]) -> Option<f64> {
        let stretch = match (self.parts.as_slice(), self.log_bound) {
            _ if !self.is_product => return None,
            ([part], None) if sample.len() == part.area() => part.log_stretch(sample),
            ([logs, _], Some(_)) => logs.mean_excess(sample),
            _ => return None,
        };
        Some(stretch / self.len as f64)
    }
}

/// Every entry of the losses and the gradients of the picked chains.
fn training<const N: usize>(
    workload: &Workload,
    inputs: &Inputs,
    results: fn(&Workload, &Inputs, usize) -> [Vec<f64>; N],
) -> Vec<Part> {
    let chains: Vec<_> =
        workload.picks.par_iter().map(|&chain| results(workload, inputs, chain)).collect();
    let entries = |result: usize| chains.iter().flat_map(|chain| &chain[result]).copied().collect();
    (0..N).map(entries).map(Part::whole).collect()
}

/// Each picked chain's log-likelihood, its marginals at the picked steps, or its best score.
fn hmm(case: &Case, len: usize) -> Part {
    let Workload { kind, size, ref picks, .. } = case.workload;
    let result = |&chain: &usize| {
        let markov = Markov::new(case, chain, len);
        if kind == Kind::Path {
            return vec![markov.best_score()];
        }
        let (total, mut states) = markov.forward();
        if kind == Kind::Total {
            return vec![total];
        }
        markov.smooth(&mut states, None);
        let steps = Workload::picked_steps(len).into_iter();
        steps.flat_map(|step| &states[step * size..][..size]).copied().collect()
    };
    Part::whole(picks.par_iter().flat_map_iter(result).collect())
}

/// Each picked chain's last vector, or the logarithm of its sum. For a product, the logarithms of the
/// picked rows' lengths, then their directions.
fn mixed(case: &Case, len: usize) -> Vec<Part> {
    let Workload { kind, size, ref picks, .. } = case.workload;
    let last = |&pick: &usize| {
        if kind.is_billion() {
            let row = (0..size).map(|column| f64::from(column == pick));
            return Polar::new(row.collect(), 0.0).through(case, 0, len);
        }
        let start = share_of(&case.inputs.start, &case.workload, pick);
        Polar::new(start.iter().map(|&entry| entry.into()).collect(), 0.0).through(case, pick, len)
    };
    let rows: Vec<_> = picks.par_iter().map(last).collect();
    let part =
        |entries: fn(&Polar) -> Vec<f64>| Part::whole(rows.iter().flat_map(entries).collect());
    match kind {
        Kind::Likelihood => vec![part(|row| vec![row.log + row.unit.iter().sum::<f64>().ln()])],
        _ if kind.is_billion() => vec![part(|row| vec![row.log]), part(|row| row.unit.clone())],
        _ => vec![part(|row| row.unit.iter().map(|entry| entry * row.log.exp()).collect())],
    }
}

/// The largest error allowed of a product of `len` factors: u·(√(nd) + n/(kd)) for a table of k.
///
/// The first term is the promise for independent orthogonal factors. These are drawn from a table,
/// so the same k² pairs recur with the same rounding errors, whose mean of about u/(kd) adds up
/// linearly. The promise for repeated factors, n·d·u, would pass any matrix at all on the longest
/// chains.
fn bound(workload: &Workload, len: usize) -> f64 {
    let (n, d, k) = (len as f64, workload.size as f64, workload.table_len as f64);
    // In f64 the reference errs as much as what it checks, so u counts twice.
    let u = if workload.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON as f64 / 2.0 };
    u * ((n * d).sqrt() + n / (k * d))
}

/// The largest error allowed in log space: 4·n·u times the most that one step adds to a logarithm.
/// That covers the rounding of the result itself, which may be n times that step.
fn log_bound(workload: &Workload, len: usize) -> f64 {
    // A Markov chain's factor is a transition plus an emission.
    let terms = if workload.kind.is_markov() { 2.0 } else { 1.0 };
    let step = terms * f64::from(SCORES.end) + (workload.size as f64).ln();
    4.0 * len as f64 * f64::from(f32::EPSILON / 2.0) * step
}
