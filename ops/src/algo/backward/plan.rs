//! The plan of a backward pass: its method, its scan and its scratch.

use std::fmt;

use super::emissions::Emissions;
use super::terms::{Sharing, TermSums};
use crate::algo::common::{Chains, Context, Fold};
use crate::algo::forward_backward;
use crate::algo::scan::{ScanMethod, ScanPlan};
use crate::algo::trellis::TrellisPlan;
use crate::kernels::staged::StagedShape;
use crate::kernels::tiled::TiledShape;
use crate::spec::{Error, Factors, Grads, Limits, Problem, Request, Semiring, count};

/// How the factors' gradient is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BackwardMethod {
    InPlace(TiledShape),
    Adjoint,
    Fused(StagedShape),
    LogInPlace,
    Log,
}

/// What the planner needs to know of the gradients that are wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Wanted {
    /// Whether the gradient by the stored matrices is among them.
    pub matrices: bool,
    pub sharing: Sharing,
    /// The values of gradients that are not returned as they are first written.
    pub unfinished: u128,
}

impl Wanted {
    /// Each chain has its own gradient of its rows until those are summed over the batch axes that they
    /// broadcast along. A complex factor has the gradient of its real form until that is taken apart.
    pub fn new(chains: &Chains, wanted: Grads<bool>, limits: &Limits) -> Self {
        let (batch, floats) = (&chains.options.batch, chains.floats().zip(wanted));
        let Grads { matrices, imaginary, weights, start, bias, end } =
            floats.map(|(view, wanted)| view.filter(|_| wanted));
        let emissions = Emissions::of(chains, limits).filter(|_| weights.is_some());
        let summed = [weights.filter(|_| emissions.is_none()), start, bias, end]
            .into_iter()
            .flatten()
            .filter(|view| view.shape[..batch.len()] != batch[..]);
        let rows: u128 = summed.map(|view| count(batch) * count(&view.shape[batch.len()..])).sum();
        let complex = matches!(chains.factors, Factors::Complex { .. });
        let stack = matrices.or(imaginary).filter(|_| complex).map_or(0, |view| count(&view.shape));
        let by_position = count(batch) * count(&[chains.options.length, chains.options.size]);
        let emissions = emissions.map_or(0, |sums| by_position + sums.scratch_values());
        // The sums on the way take less than their terms, and a part that is not wanted is made too.
        Self {
            matrices: matrices.or(imaginary).is_some(),
            sharing: Sharing::of(chains),
            unfinished: 2 * rows + 5 * stack + emissions,
        }
    }
}

/// How gradients are computed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BackwardPlan {
    pub(crate) method: BackwardMethod,
    pub(crate) scan: ScanPlan,
    /// What finds all the gradients in the place of the method and the scan, if anything does.
    pub(crate) trellis: Option<TrellisPlan>,
    pub(super) sums: TermSums,
    request: Request,
    wanted: Wanted,
}

impl BackwardPlan {
    pub(crate) fn new(context: Context, request: Request, wanted: Wanted) -> Result<Self, Error> {
        let Context { problem, limits, tuning } = context;
        let plan = |keeps| ScanPlan::new(context, request.rows, keeps);
        // If the states wait in the gradient's place, only an adjoint's biases take a step's scratch.
        let lean = plan(is_biased(problem, request))?;
        let own_factors = wanted.matrices && wanted.sharing.is_none();
        let in_place = match lean.fold().filter(|_| own_factors && request.rows == problem.size) {
            Some(Fold::Tiled(shape))
                if !request.has_start
                    && shape.contracts(problem.size, problem.scalar.bytes(), limits) =>
            {
                Some(BackwardMethod::InPlace(shape))
            }
            Some(Fold::Log(shape)) if shape.contracts() => Some(BackwardMethod::LogInPlace),
            _ => None,
        };
        let scan = match problem.semiring {
            _ if in_place.is_some() && !request.has_start => lean,
            // The gradients by the states add up, and a logarithm's adjoint never forgets their sum.
            Semiring::Log if is_biased(problem, request) => plan(true)?,
            Semiring::Real if in_place.is_none() && request.result.is_scan() => {
                ScanPlan::guessing(context, request.rows, true)?.or_in_panels(context)
            }
            _ => ScanPlan::guessing(context, request.rows, true)?,
        };
        let method = in_place.unwrap_or(match scan.method {
            _ if problem.semiring != Semiring::Real => BackwardMethod::Log,
            ScanMethod::Staged(shape) if own_factors && shape.contracts() => {
                BackwardMethod::Fused(shape)
            }
            _ => BackwardMethod::Adjoint,
        });
        let sums = TermSums::new(wanted.sharing, limits, tuning);
        Ok(Self { method, scan, trellis: None, sums, request, wanted })
    }

    /// The plan that finds the same gradients again if a chain is marked.
    pub(crate) fn extended(&self, context: Context) -> Result<Self, Error> {
        let real = context.problem.semiring == Semiring::Real;
        let method = if real { BackwardMethod::Adjoint } else { BackwardMethod::Log };
        let scan = ScanPlan::extended(context, self.request.rows, true)?;
        Ok(Self { method, scan, trellis: None, ..*self })
    }

    /// A bound on the memory in use at once, beyond the arguments and the gradients.
    pub(crate) fn scratch_bytes(&self) -> u128 {
        let (scan, problem) = (&self.scan, &self.scan.problem);
        if let Some(trellis) = &self.trellis {
            return trellis.scratch_bytes()
                + self.wanted.unfinished * problem.scalar.bytes() as u128;
        }
        let biased = is_biased(problem, self.request);
        // The forward states' codes are held while the adjoints are scanned.
        let scans = scan.scratch_bytes(self.request.has_bias) + scan.scratch_bytes(biased);
        let passes = match self.method {
            BackwardMethod::InPlace(_) => {
                let exponents =
                    8 * problem.chains as u128 * problem.steps as u128 * problem.size as u128;
                // The states' partial products are held until they have been mirrored.
                let held = scan.mirrors() && scan.segment_count() == 1;
                exponents
                    + scan.scratch_bytes(biased)
                    + u128::from(held) * scan.scratch_bytes(false)
            }
            BackwardMethod::Adjoint => scans + scan.kept_bytes(2),
            BackwardMethod::Fused(_) => scans + scan.kept_bytes(1),
            BackwardMethod::LogInPlace => {
                forward_backward::scratch_bytes(scan, usize::from(biased))
            }
            BackwardMethod::Log => forward_backward::scratch_bytes(scan, 3 + usize::from(biased)),
        };
        let sums = if self.wanted.matrices { self.sums.scratch_bytes(scan) } else { 0 };
        passes + sums + self.wanted.unfinished * problem.scalar.bytes() as u128
    }
}

/// Whether states before the last are returned, whose gradients are then the adjoints' biases.
fn is_biased(problem: &Problem, request: Request) -> bool {
    request.result.is_scan() && problem.steps > problem.source.steps_per_factor()
}

impl fmt::Display for BackwardPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(trellis) = &self.trellis {
            return write!(formatter, "gradients by {trellis}");
        }
        let method = match self.method {
            BackwardMethod::InPlace(_) => "adjoints, contracted in place",
            BackwardMethod::Adjoint => "adjoints, stored and contracted",
            BackwardMethod::Fused(_) => "adjoints, contracted in their scan",
            BackwardMethod::LogInPlace => "forward-backward in place",
            BackwardMethod::Log if self.scan.problem.semiring == Semiring::MaxPlus => {
                "Viterbi's traceback"
            }
            BackwardMethod::Log => "forward-backward",
        };
        let sums = if self.wanted.matrices { self.sums.describe(&self.scan) } else { "" };
        write!(formatter, "gradients by {method}{sums}, with the {}", self.scan)
    }
}
