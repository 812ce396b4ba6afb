//! How a call cuts its chains once it knows their lead, what it may spend, and its scratch.

use std::fmt;

use super::cost::StepCost;
use super::pilot::{Pilot, SHORTEST};
use crate::algo::common::{ForcedRuns, ForgetParams};
use crate::device::Marks;
use crate::kernels::grouped::{GroupedShape, Lanes, RunGrid, Schedule, Table};
use crate::spec::{Problem, Semiring, SourceKind};

/// The most steps that are sorted at once. Each has a cube, and so many fill a device.
const MOST_SORTED: usize = 264;
/// The copies of each lane that a repair holds at its peak: the ends and the starts, and two sets of
/// pairs.
const COPIES: u128 = 6;
/// The lists and the verdicts that go with a lane take less than this.
const LIST_BYTES: u128 = 64;

/// Where the runs' lead comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Lead {
    /// Each chain is one run, which needs none.
    Needless,
    Piloted(Pilot),
    /// The runs are cheap enough to be tried blind.
    Assumed(usize),
    Forced(ForcedRuns),
}

/// How the rows of some chains take their steps together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ForgetPlan {
    pub(super) problem: Problem,
    /// The rows in a state.
    pub(super) rows: usize,
    /// The matrices in the table.
    pub(super) entries: usize,
    /// The grouped steps in a chain.
    pub(super) steps: usize,
    pub(super) shape: GroupedShape,
    pub(super) lead: Lead,
    /// The most chains taken at once, and the most lanes of them all.
    pub(super) group: usize,
    pub(super) lanes: usize,
    /// The size of the largest schedule.
    pub(super) schedule_bytes: usize,
    /// The most steps of all lanes together that one launch sorts.
    pub(super) sortable: usize,
    pub(super) cost: StepCost,
    /// What a group costs by the other route.
    pub(super) other: u128,
    pub(super) params: ForgetParams,
}

impl ForgetPlan {
    /// Cuts so many `chains` into runs, each of which takes `lead` steps and then its own.
    pub(super) fn grid(&self, chains: usize, lead: usize) -> RunGrid {
        let (rows, steps, StepCost { fixed, lane, .. }) = (self.rows, self.steps, self.cost);
        let rest = steps - lead;
        // More runs take fewer launches, and each pays for a lead. So many make the sum least.
        let best = (rest as u128 * fixed / (lead.max(1) * chains) as u128 / lane).isqrt() as usize;
        let length = match self.lead {
            Lead::Forced(forced) => forced.length,
            _ if lead == 0 => steps,
            _ => rest.div_ceil(best.max(2)).max(lead),
        };
        let length = length.max(rest.div_ceil(self.lanes / chains + 1 - rows));
        RunGrid { chains, steps, rows, runs: rest.div_ceil(length), length }
    }

    /// What a group's runs cost with this lead.
    pub(super) fn cost_of(&self, lead: usize) -> u128 {
        let grid = self.grid(self.group, lead);
        self.cost.of(lead + grid.length, grid.lanes())
    }

    /// One part in so many of what a group costs by the other route.
    pub(super) fn part(&self, share: u64) -> u128 {
        self.other / u128::from(share)
    }

    /// Whether runs with this lead are worth taking.
    pub(super) fn pays(&self, lead: usize) -> bool {
        !matches!(self.lead, Lead::Piloted(_))
            || (2 * lead < self.steps && self.cost_of(lead) <= self.part(self.params.least_gain))
    }

    /// The most that a group's repairs may cost. Until one join has `passed`, only a pilot can have
    /// shown that any will.
    pub(super) fn repair_allowance(&self, passed: bool) -> u128 {
        let ForgetParams { repair_share, blind_share, .. } = self.params;
        let hopeful = passed || matches!(self.lead, Lead::Piloted(_));
        self.part(if hopeful { repair_share } else { 2 * blind_share })
    }

    fn schedule_step_bytes(&self, lanes: usize) -> usize {
        let weights = (self.problem.source == SourceKind::Markov).then_some(self.problem.scalar);
        Schedule::bytes(self.shape, [lanes, self.entries + 1], weights)
    }

    /// The most steps of so many lanes that are sorted at once.
    pub(super) fn sorted_steps(&self, lanes: usize) -> usize {
        let room = self.schedule_bytes / self.schedule_step_bytes(lanes);
        room.min(self.sortable / lanes).clamp(1, MOST_SORTED)
    }

    pub(super) fn takes_logs(&self) -> bool {
        self.problem.semiring == Semiring::Log
    }

    /// Whether the call waits for the device, and may then turn out to need its other route.
    pub(crate) fn may_give_up(&self) -> bool {
        self.lead != Lead::Needless || self.takes_logs()
    }

    /// A bound on the memory in use at once, beyond the arguments and the result.
    pub(crate) fn scratch_bytes(&self) -> u128 {
        let Problem { size, scalar, .. } = self.problem;
        let (lead, pilot) = match &self.lead {
            Lead::Needless => (0, 0),
            Lead::Piloted(pilot) => (SHORTEST, pilot.scratch_bytes()),
            Lead::Assumed(lead) => (*lead, 0),
            Lead::Forced(forced) => (forced.lead, 0),
        };
        // The shortest lead gives the most lanes, but for the rounding of the runs' length.
        let grid = self.grid(self.group, lead);
        let (lanes, stepping, copies) = match self.lead {
            Lead::Needless => (grid.lanes(), grid.lanes(), 2),
            _ => {
                let lanes = grid.lanes() + grid.lanes() / grid.length + self.group;
                (lanes.min(self.lanes), 2 * lanes.min(self.lanes), COPIES)
            }
        };
        let each = copies * Lanes::bytes(size, scalar) as u128 + LIST_BYTES;
        let step = self.schedule_step_bytes(stepping);
        let schedule = (step * MOST_SORTED.min(self.steps)).min(self.schedule_bytes.max(step));
        let table = Table::bytes(self.entries, size, scalar);
        pilot.max(table + Marks::bytes(self.group, 1) + lanes as u128 * each + schedule as u128)
    }
}

impl fmt::Display for ForgetPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, groups) = (self.shape, self.problem.chains.div_ceil(self.group));
        match &self.lead {
            Lead::Needless => write!(formatter, "whole chains by {shape}, groups {groups}"),
            Lead::Piloted(pilot) => write!(formatter, "runs from a guess by {shape}, {pilot}"),
            Lead::Assumed(lead) | Lead::Forced(ForcedRuns { lead, .. }) => {
                write!(
                    formatter,
                    "runs from a guess by {shape}, if they meet after a lead of {lead}"
                )
            }
        }
    }
}
