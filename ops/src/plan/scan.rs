//! The plan for carrying given rows through chains.
//!
//! If the batch fills the device, each chain is one run at a time, and a vector costs d² a step.
//! Otherwise a segment is parallel in time: fold its runs into partial products, carry the rows
//! through those in the same way, and fold each run again from the state that it starts in.

use super::{Fold, Runs, Segment, UnitShape, choice, cut};
use crate::{Error, Limits, Problem, Tuning};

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
        let shapes = |rows| match choice::folds(size, rows, bytes, limits, tuning) {
            Some(folds) => Ok(folds),
            None => {
                let shape = choice::direct(size, rows, bytes, limits);
                let (bytes, limit) =
                    (shape.fold_bytes(size, bytes) as u128, limits.shared_bytes as u64);
                let refusal = Error::TooLarge {
                    what: "row that a scan keeps in shared memory",
                    bytes,
                    limit,
                };
                if bytes <= limit.into() { Ok([Fold::Cube(shape); 2]) } else { Err(refusal) }
            }
        };
        let partials = shapes(size)?;
        let carry = if rows == size { partials } else { shapes(rows)? };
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
        let parallel = team.is_none()
            && group * spare <= runs.filling[0]
            && 2 * group <= runs.room
            && problem.length > tuning.scan_run;
        let mut segment = match team {
            Some(shape) => runs.codes(problem, group).min(shape.team * shape.depth * runs.longest),
            None if parallel => runs.segment(problem, group),
            None => runs.segment(problem, group).min(runs.longest),
        };
        if keeps {
            segment = segment.min((states / group / 2 * 2).max(2));
        }

        let writers = carry.map(|fold| choice::writing(fold, rows, bytes));
        let contracts = matches!(carry[0], Fold::Cube(shape) if shape.staged
            && shape.height() >= size.next_multiple_of(shape.slab)
            && shape.fold_bytes(size, bytes) + shape.contraction_bytes(bytes) <= limits.shared_bytes);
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

    /// The length of the runs in a pass over `chains` chains of `steps` steps.
    pub fn run_length(&self, chains: usize, steps: usize, first_pass: bool) -> usize {
        let run = self.runs.length(chains, steps, first_pass);
        // Cutting takes two more passes of a run each, so up to three runs are better left whole.
        if !self.parallel || steps <= (3 * run).min(self.runs.longest) { steps } else { run }
    }
}
