//! The QR method, parallel in time: each run of a chain is folded from the identity into a [form](crate::kernels::qr) that
//! keeps every direction. The caller joins those in order.
//!
//! Each run is folded twice, once with noise. A result that hangs on the roundings hangs on the noise too, so the
//! caller can tell which to believe.

use std::fmt;

use cubecl::prelude::*;

use super::common::{Chains, Group, Segment, Tuning, segments};
use crate::device::{Gpu, Marks};
use crate::kernels::common::{Input, Pass};
use crate::kernels::qr::{self, COPIES, Forms, QrShape};
use crate::spec::{Error, Factors, Limits, Scalar, Semiring, Step};

/// The largest size. A unit keeps three rows in local memory, which CUDA reserves for every unit that a card can hold:
/// 1.7 GB on an H100 at this size.
const LARGEST_SIZE: usize = 256;
/// The most steps in a block.
const LONGEST_BLOCK: usize = 64;
/// The fewest steps that are worth a run, whose join costs the host as much as some blocks.
const SHORTEST_RUN: usize = 256;
/// The rows that keep one multiprocessor busy in each copy, and the most cubes that they are spread over.
const BUSY_ROWS: usize = 64;
const MOST_CUBES: usize = 8;

/// The product `T·D·Q` of one run. `T` has a determinant of 1, and `Q` is only nearly orthogonal.
#[derive(Debug, Clone, PartialEq)]
pub struct Strata {
    /// `T`, row-major.
    pub mixer: Vec<f64>,
    /// The mantissa and the exponent of each entry of `D`.
    pub scales: Vec<(f64, i64)>,
    /// `Q`, row-major.
    pub basis: Vec<f64>,
}

/// The runs of a chain in order, and then those of its twin.
pub type Twins = [Vec<Strata>; COPIES];

/// Waits for the runs of each chain, and their twins. A chain has none if its lone factors cost more
/// than a block may on average, or if one is not finite. No chain has any if the device or the source does not suit.
pub fn stratify<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    chains: &Chains,
) -> Result<Vec<Option<Twins>>, Error> {
    let problem = chains.problem();
    let Some(plan) = StratifyPlan::new(chains, &gpu.limits, tuning) else {
        return Ok(vec![None; problem.chains]);
    };
    log::debug!("{plan}");
    let mut found = vec![(Twins::default(), 0.0); problem.chains];
    let marks = gpu.checked(|| Ok(Marks::raised(gpu, false)))?;
    for group in Group::all(gpu, chains, &marks).split(plan.group) {
        for segment in segments(0, problem.steps, 1, plan.segment) {
            plan.fold(&group, segment, &mut found[group.first..][..group.len])?;
        }
    }
    Ok(found
        .into_iter()
        .map(|(twins, excess)| (excess <= problem.steps as f64).then_some(twins))
        .collect())
}

#[derive(Debug, Clone, Copy)]
struct StratifyPlan {
    shape: QrShape,
    /// The most chains taken at once, and the most runs and steps of each.
    group: usize,
    runs: usize,
    segment: usize,
    /// The loop iterations of a unit in one launch, and the most steps in a block.
    turn: [usize; 2],
}

impl StratifyPlan {
    fn new(chains: &Chains, limits: &Limits, tuning: &Tuning) -> Option<Self> {
        let (problem, budget) = (chains.problem(), tuning.scratch_budget(limits));
        let shape = QrShape { size: problem.size };
        let (step, block) = (shape.step_loops(), shape.block_loops());
        // What a launch may do, in loop iterations of one unit of each cube.
        let work =
            limits.launch_steps(Step::real([shape.size; 3], Scalar::F64)).saturating_mul(step);
        let longest =
            LONGEST_BLOCK.min(limits.launch_loops().min(work / COPIES).checked_sub(block)? / step);
        let filling = limits.processors() * (BUSY_ROWS / shape.size).clamp(1, MOST_CUBES);
        let most = filling
            .min(budget / (COPIES * 8 * shape.form_len()))
            .min(work / COPIES / (longest * step + block));
        let is_plain = matches!(
            chains.factors,
            Factors::Stack(_) | Factors::Table { .. } | Factors::Markov { .. }
        );
        let suits = limits.f64
            && shape.units() <= limits.units.min(LARGEST_SIZE)
            && longest > 0
            && most > 0;
        (suits && is_plain && problem.semiring == Semiring::Real).then(|| {
            let group = problem.chains.min(most);
            let runs = (most / group).min(problem.steps.div_ceil(SHORTEST_RUN));
            let loops =
                limits.launch_loops().min(work / (COPIES * group * runs)).min(i32::MAX as usize);
            Self {
                shape,
                group,
                runs,
                segment: (budget / (8 * group)).max(1) * 2,
                turn: [loops, longest],
            }
        })
    }

    /// Adds the runs of a segment to those `found` for each chain of a group, and their excess to its own.
    fn fold<R: Runtime>(
        &self,
        group: &Group<R>,
        segment: Segment,
        found: &mut [(Twins, f64)],
    ) -> Result<(), Error> {
        let (gpu, steps) = (group.gpu, segment.steps);
        let pass =
            Pass { chains: group.len, steps, run: steps.div_ceil(self.runs), scalar: Scalar::F64 };
        let (factors, mut forms) =
            gpu.checked(|| Ok((group.operand(segment), Forms::new(gpu, pass, self.shape))))?;
        let progress = loop {
            gpu.checked(|| {
                qr::advance(&Input { gpu, pass, factors: &factors }, &mut forms, self.turn);
                Ok(())
            })?;
            let progress = forms.progress(gpu)?;
            if progress.iter().map(|(done, _)| done).sum::<usize>() == group.len * COPIES * steps {
                break progress;
            }
        };
        let [values] = gpu.read([forms.values])?;
        let runs = f64::from_bytes(&values).chunks(self.shape.form_len()).zip(progress);
        for (job, (form, (_, excess))) in runs.enumerate() {
            let (twins, all) = &mut found[job / pass.runs() / COPIES];
            twins[job / pass.runs() % COPIES].push(strata(form, self.shape.size));
            *all += excess / COPIES as f64;
        }
        Ok(())
    }
}

impl fmt::Display for StratifyPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shape: QrShape { size }, group, runs, segment, turn: [loops, block] } = *self;
        write!(formatter, "factored product by qr at size {size}, runs {runs}")?;
        write!(formatter, ", with at most {block} steps in a block, {segment} in a segment")?;
        write!(formatter, ", {group} chains in a group and {loops} loops in a launch")
    }
}

fn strata(form: &[f64], size: usize) -> Strata {
    let area = size * size;
    let matrix =
        |first: usize| (0..area).map(|at| form[first + at % size * size + at / size]).collect();
    let (mantissas, exponents) = form[2 * area..].split_at(size);
    let scales =
        mantissas.iter().zip(exponents).map(|(&mantissa, &exponent)| (mantissa, exponent as i64));
    Strata { mixer: matrix(0), scales: scales.collect(), basis: matrix(area) }
}
