//! The right answer, from an f64 loop over the stored f32 inputs, and how far off a result may be.

use burn::tensor::DType;
use rayon::prelude::*;

use crate::inputs::{Case, Inputs, SCORES};
use crate::probes::{self, PROBES, Part, products};
use crate::scaled::ScaledRows;
use crate::workload::{Kind, Workload};
use crate::{logs, recurrence};

/// The longest chain of the workloads that never forget a direction's errors.
const LONGEST_MEMORY: usize = 1 << 20;

/// The answer for a sample: the workload's picks of each result, one after another.
pub struct Reference {
    /// How many factors of each chain this is the answer for.
    pub len: usize,
    /// The largest error allowed of a result in `Full` precision.
    pub bound: f64,
    parts: Vec<Part>,
    /// Whether the first part is of logarithms.
    is_log: bool,
    /// In place of the parts, for a scaled product.
    scaled: Option<ScaledRows>,
}

impl Reference {
    pub fn new(case: &Case) -> Self {
        let Case { workload, inputs } = case;
        let &Workload { size, len, .. } = workload;
        if workload.kind.is_scaled() {
            let scaled = Some(ScaledRows::new(case, bound(workload, len.min(LONGEST_MEMORY))));
            return Self { len, bound: 1.0, parts: Vec::new(), is_log: false, scaled };
        }
        let parts = match workload.kind {
            Kind::Train => training(workload, inputs, recurrence::product),
            Kind::Affine => training(workload, inputs, recurrence::affine),
            Kind::Log => training(workload, inputs, logs::product),
            Kind::Crf => logs::crf(workload, inputs).map(Part::whole).into(),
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
        let is_log = matches!(workload.kind, Kind::Log | Kind::Crf);
        let bound = match workload.kind {
            _ if is_log => log_bound(workload),
            // A gradient is a forward row times a backward one, and has the errors of both. Each
            // part of a complex product is the sum of two real ones.
            Kind::Train | Kind::Affine | Kind::Complex => 2.0 * bound(workload, len),
            _ => bound(workload, len),
        };
        Self { len, bound, parts, is_log, scaled: None }
    }

    /// The product of the first chain's first `len` factors.
    pub fn prefix(Case { workload, inputs }: &Case, len: usize) -> Self {
        let parts = products(workload.size, PROBES, || inputs.factors(workload, 0), &[len]);
        Self { len, bound: bound(workload, len), parts, is_log: false, scaled: None }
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
            if self.is_log && at == 0 { part.distance(matrix) } else { part.error(matrix) }
        });
        errors.fold(0.0, f64::max)
    }

    /// If a sample is one product, the mean relative change in its rows' lengths that each factor
    /// brought, beyond the true change.
    pub fn drift(&self, sample: &[f64]) -> Option<f64> {
        let [part] = self.parts.as_slice() else { return None };
        (sample.len() == part.area()).then(|| part.log_stretch(sample) / self.len as f64)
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
fn log_bound(workload: &Workload) -> f64 {
    // A CRF's factor is a transition plus an emission.
    let terms = if workload.kind == Kind::Crf { 2.0 } else { 1.0 };
    let step = terms * f64::from(SCORES.end) + (workload.size as f64).ln();
    4.0 * workload.len as f64 * f64::from(f32::EPSILON / 2.0) * step
}
