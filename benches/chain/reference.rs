//! The right answer, from an f64 loop over the stored f32 inputs, and how far off a result may be.

use rayon::prelude::*;

use crate::bounds::{self, LONGEST_MEMORY};
use crate::inputs::{Case, share_of};
use crate::job::{Family, Output};
use crate::kind::Kind;
use crate::mixing::Polar;
use crate::probes::{self, Part, products};
use crate::scaled::ScaledRows;
use crate::workload::Workload;
use crate::{lists, logs, markov, recurrence, spectrum};

/// The answer for a sample: the workload's picks of each result, one after another.
pub struct Reference {
    /// How many factors of each chain this is the answer for.
    pub len: usize,
    /// The largest error allowed of a result in `Full` precision.
    pub bound: f64,
    /// How much more a Python peer is allowed.
    pub rival_slack: f64,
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
        let Case { workload, inputs } = case;
        let &Workload { kind, job, size, len, .. } = workload;
        let parts = match (kind, job.output, job.family) {
            _ if kind.is_scaled() => Vec::new(),
            _ if kind.is_mixing() => mixed(case),
            _ if job.is_markov() => markov::parts(case),
            (Kind::Words, ..) => probes::by_words(case),
            // Each probe takes over a minute here, and one already gives a hundred errors.
            (Kind::Longer, ..) => products(size, 1, || inputs.factors(workload, 0), &[len]),
            (_, Output::Spectrum, _) => vec![Part::whole(spectrum::logs(case))],
            (_, Output::Power, _) => vec![lists::power(case)],
            (_, Output::Dot, _) => vec![lists::product(case)],
            (.., Family::Scores) => logs::parts(case),
            (.., Family::Unitary) => vec![probes::complex(case)],
            _ => recurrence::parts(case),
        };
        let rows = || ScaledRows::new(case, bounds::product(workload, len.min(LONGEST_MEMORY)));
        Self {
            len,
            bound: bounds::relative(workload),
            rival_slack: bounds::rival_slack(workload),
            parts,
            log_bound: bounds::absolute(workload),
            is_product: kind.is_billion() || job.output == Output::Product && !job.gradient,
            scaled: kind.is_scaled().then(rows),
        }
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

/// Each picked chain's last vector, or the logarithm of its sum. For a product, the logarithms of the
/// picked rows' lengths, then their directions.
fn mixed(case: &Case) -> Vec<Part> {
    let Workload { kind, size, len, ref picks, .. } = case.workload;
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
