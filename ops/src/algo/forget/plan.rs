//! How a call cuts its chains once it knows their lead, what it may spend, and its scratch.

use std::fmt;

use super::cost::StepCost;
use super::grouping::Grouping;
use super::pilot::{Pilot, SHORTEST};
use crate::algo::common::{ForcedRuns, ForgetParams};
use crate::device::Marks;
use crate::kernels::grouped::{Lanes, RunGrid, SmallShape, StackShape, Table};
use crate::spec::{Problem, Semiring};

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
    /// A stack's comes from [two rows](super::two_rows).
    TwoRows,
    /// The runs are cheap enough to be tried blind.
    Assumed(usize),
    Forced(ForcedRuns),
}

/// The kernels that take the lanes through their steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stepper {
    Grouped(Grouping),
    Small(SmallShape),
    Stack(StackShape),
}

impl Stepper {
    /// The launches that the other route must be worth for a call to make a guess. Steps that share their launches are cheap to try.
    pub(super) fn least_launches(&self, params: &ForgetParams) -> u128 {
        (params.short_launches / if matches!(self, Self::Grouped(_)) { 1 } else { 10 }).into()
    }

    /// With no pilot, a guess and its first repairs may each cost one in so many parts of the other route. Small lanes never
    /// gain much more than the least gain, and nearly all of them forget, so they get the benefit of the doubt.
    pub(super) fn blind_shares(&self, params: &ForgetParams) -> [u64; 2] {
        match self {
            Self::Small(_) => [params.least_gain, params.repair_share],
            Self::Grouped(_) | Self::Stack(..) => [params.blind_share, 2 * params.blind_share],
        }
    }
}

/// How the rows of some chains take their steps together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ForgetPlan {
    pub(super) problem: Problem,
    /// The rows in a state.
    pub(super) rows: usize,
    /// The grouped steps in a chain.
    pub(super) steps: usize,
    pub(super) stepper: Stepper,
    pub(super) lead: Lead,
    /// The most chains taken at once, and the most lanes of them all.
    pub(super) group: usize,
    pub(super) lanes: usize,
    pub(super) cost: StepCost,
    /// What a group costs by the other route.
    pub(super) other: u128,
    pub(super) params: ForgetParams,
}

impl ForgetPlan {
    /// Cuts so many `chains` into runs, each of which takes `lead` steps and then its own.
    pub(super) fn grid(&self, chains: usize, lead: usize) -> RunGrid {
        let (rows, steps, StepCost { fixed, lane, join, .. }) = (self.rows, self.steps, self.cost);
        let rest = steps - lead;
        // More runs take fewer launches, and each pays for a lead and a join. So many make the sum least.
        let each = chains as u128 * (lead.max(1) as u128 * lane + join);
        let best = (rest as u128 * fixed / each).isqrt() as usize;
        let best = self.cost.whole_waves(best * chains) / chains;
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
        self.cost.of(lead + grid.length, grid.lanes()) + self.cost.join * grid.lanes() as u128
    }

    /// One part in so many of what a group costs by the other route.
    pub(super) fn part(&self, share: u64) -> u128 {
        self.other / u128::from(share)
    }

    /// Whether runs with this lead are worth taking.
    pub(super) fn pays(&self, lead: usize) -> bool {
        !self.is_piloted()
            || (2 * lead < self.steps && self.cost_of(lead) <= self.part(self.params.least_gain))
    }

    /// The most that a group's repairs may cost. Until one join has `passed`, only a pilot can have shown that any will.
    pub(super) fn repair_allowance(&self, passed: bool) -> u128 {
        let [_, blind_share] = self.stepper.blind_shares(&self.params);
        self.part(if passed || self.is_piloted() { self.params.repair_share } else { blind_share })
    }

    /// Whether the lead comes from a look at the chain.
    fn is_piloted(&self) -> bool {
        matches!(self.lead, Lead::Piloted(_) | Lead::TwoRows)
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
            Lead::TwoRows => (1, 0),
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
        let own = match self.stepper {
            Stepper::Grouped(grouping) => grouping.scratch_bytes(stepping, self.steps),
            Stepper::Small(_) => Table::bytes(1, size, scalar),
            Stepper::Stack(shape) if shape.is_spread() => {
                (stepping * Lanes::bytes(size, scalar)) as u128
            }
            Stepper::Stack(_) => 0,
        };
        pilot.max(own + Marks::bytes(self.group, 1) + lanes as u128 * each)
    }
}

impl fmt::Display for ForgetPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = self.problem.chains.div_ceil(self.group);
        let shape: &dyn fmt::Display = match &self.stepper {
            Stepper::Grouped(grouping) => &grouping.shape,
            Stepper::Small(shape) => shape,
            Stepper::Stack(shape) => shape,
        };
        match &self.lead {
            Lead::Needless => write!(formatter, "whole chains by {shape}, groups {groups}"),
            Lead::Piloted(pilot) => write!(formatter, "runs from a guess by {shape}, {pilot}"),
            Lead::TwoRows => {
                write!(formatter, "runs from a guess by {shape}, if two rows soon become parallel")
            }
            Lead::Assumed(lead) | Lead::Forced(ForcedRuns { lead, .. }) => {
                write!(
                    formatter,
                    "runs from a guess by {shape}, if they meet after a lead of {lead}"
                )
            }
        }
    }
}
