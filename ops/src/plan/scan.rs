//! The plan for carrying given rows through chains.
//!
//! If the batch fills the device, or a trellis takes it, each chain is one run at a time, and a vector
//! costs d² a step.
//! Otherwise a segment is parallel in time: fold its runs into partial products, carry the rows
//! through those in the same way, and fold each run again from the state that it starts in.

use super::{Fold, LogShape, Runs, Segment, TrellisShape, UnitShape, choice, cut};
use crate::{Error, Limits, Problem, Semiring, Tuning};

/// How rows are carried through a batch of chains.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScanPlan {
    /// The rows in a state.
    pub rows: usize,
    /// The shapes that carry a state through the factors, and through partial products.
    pub carry: [Fold; 2],
    /// The shapes that do so and write the states on the way.
    pub writers: [Fold; 2],
    /// The shapes that make partial products, likewise.
    pub partials: [Fold; 2],
    /// The shape in which one cube carries each chain through a whole segment, in place of those.
    pub team: Option<UnitShape>,
    /// Whether a chain is cut into runs that are folded side by side.
    pub parallel: bool,
    /// The most chains taken at once.
    pub group: usize,
    /// The most steps in a segment.
    pub segment: usize,
    /// Whether the fold that carries an adjoint can turn states into gradients as it goes.
    pub contracts: bool,
    runs: Runs,
    length: usize,
}

/// The shapes that carry `rows` rows through the factors, and through partial products.
fn shapes(
    problem: &Problem,
    rows: usize,
    limits: &Limits,
    tuning: &Tuning,
) -> Result<[Fold; 2], Error> {
    let (size, bytes) = (problem.size, problem.scalar.bytes());
    if problem.semiring != Semiring::Real {
        return Ok([Fold::Log(LogShape::choose(problem, rows, limits)?); 2]);
    }
    if let Some(folds) = choice::folds(size, rows, bytes, limits, tuning) {
        return Ok(folds);
    }
    let shape = choice::direct(size, rows, bytes, limits);
    let (bytes, limit) = (shape.fold_bytes(size, bytes) as u128, limits.shared_bytes as u64);
    let refusal = Error::TooLarge { what: "row that a scan keeps in shared memory", bytes, limit };
    if bytes <= limit.into() { Ok([Fold::Cube(shape); 2]) } else { Err(refusal) }
}

impl ScanPlan {
    /// Plans carrying `rows` rows. If it `keeps`, a state's worth for each step of a segment is to
    /// fit one scratch buffer.
    pub fn new(
        problem: &Problem,
        rows: usize,
        keeps: bool,
        limits: &Limits,
        tuning: &Tuning,
    ) -> Result<Self, Error> {
        limits.admit(problem)?;
        let (size, bytes) = (problem.size, problem.scalar.bytes());
        let shapes = |rows| shapes(problem, rows, limits, tuning);
        let (partials, mut carry) = (shapes(problem.folded_rows())?, shapes(rows)?);
        let mut runs = Runs::new(problem, partials, &[partials, carry].concat(), limits, tuning);
        runs.shortest[0] = tuning.scan_run;

        let states = (runs.scratch_bytes / (problem.row_bytes() as usize * rows)).max(2);
        let least = if keeps { problem.length.clamp(2, runs.longest) } else { 2 };
        let group = problem.chains.min(states / least).max(1);
        let spare = if matches!(partials[0], Fold::Unit(_)) {
            tuning.unit_spare
        } else {
            tuning.cube_spare
        };
        let team = choice::scan_team(problem, rows, limits, tuning);
        let trellis = TrellisShape::choose(problem, rows, [group, runs.filling[0]], limits, tuning);
        carry[0] = trellis.map_or(carry[0], Fold::Trellis);
        let parallel = team.is_none()
            && trellis.is_none()
            && group * spare <= runs.filling[0]
            && 2 * group <= runs.room
            && problem.length > tuning.scan_run;
        let codes = runs.codes(problem, group);
        let mut segment = match (team, trellis) {
            (Some(shape), _) => codes.min(shape.team * shape.depth * runs.longest),
            (_, Some(shape)) => {
                let steps = tuning.trellis_run.min(limits.loops / shape.loops_per_step());
                codes.min((steps / 2 * 2).max(2))
            }
            _ if parallel => runs.segment(problem, group),
            _ => runs.segment(problem, group).min(runs.longest),
        };
        if keeps {
            segment = segment.min((states / group / 2 * 2).max(2));
        }

        let writers = carry.map(|fold| choice::writing(fold, rows, bytes));
        let contracts = match carry[0] {
            Fold::Cube(shape) => {
                let shared = shape.fold_bytes(size, bytes) + shape.contraction_bytes(bytes);
                let whole = shape.staged && shape.height() >= size.next_multiple_of(shape.slab);
                rows == size && whole && shared <= limits.shared_bytes
            }
            Fold::Log(shape) => shape.contracts(),
            Fold::Unit(_) | Fold::Team(_) | Fold::Trellis(_) => false,
        };
        Ok(Self {
            rows,
            carry,
            writers,
            partials,
            team,
            parallel,
            group,
            segment,
            contracts,
            runs,
            length: problem.length,
        })
    }

    /// The segments of a chain, in order.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = Segment> + use<> {
        cut(0, self.length, 1, self.segment)
    }

    /// The same steps, as a walk from the other end counts them.
    pub fn mirror(&self, segment: Segment) -> Segment {
        Segment { start: self.length - segment.start - segment.steps, ..segment }
    }

    /// The length of the runs in a pass over `chains` chains of `steps` steps.
    pub fn run_length(&self, chains: usize, steps: usize, first_pass: bool) -> usize {
        // A best path and its gradient must round alike, however they group the chains.
        let chains = if matches!(self.carry[0], Fold::Log(_)) { self.group } else { chains };
        let run = self.runs.length(chains, steps, first_pass);
        // Cutting takes two more passes of a run each, so up to three runs are better left whole.
        if !self.parallel || steps <= (3 * run).min(self.runs.longest) { steps } else { run }
    }
}
