//! Whether a call may take this route, how it cuts its chains once it knows their lead, and its scratch.

use std::fmt;

use super::cost::{OtherRoute, StepCost};
use super::pilot::{Pilot, SHORTEST};
use crate::algo::common::{Context, ForcedRuns};
use crate::device::Marks;
use crate::kernels::grouped::{GroupedShape, Lanes, MOST_SYMBOLS, RunGrid, Schedule, Table};
use crate::spec::{Problem, Request, Step, Yield};

/// Positions within a chain are 32-bit.
const MOST_STEPS: usize = 1 << 31;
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
    Forced(ForcedRuns),
}

/// How the rows of a table's chains go through it together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ForgetPlan {
    pub(super) problem: Problem,
    /// The rows in a state.
    pub(super) rows: usize,
    /// The matrices in the table.
    pub(super) entries: usize,
    pub(super) shape: GroupedShape,
    pub(super) lead: Lead,
    /// The most chains taken at once, and the most lanes of them all.
    pub(super) group: usize,
    lanes: usize,
    /// The size of the largest schedule.
    schedule_bytes: usize,
    /// The most steps of all lanes together that one launch sorts.
    sortable: usize,
    pub(super) cost: StepCost,
    /// The most that a group's runs may cost, and their repairs.
    pub(super) allowance: [u128; 2],
}

impl ForgetPlan {
    /// The plan, if the route serves the request and may be quicker than the `other`.
    pub(crate) fn new(context: Context, request: Request, other: OtherRoute) -> Option<Self> {
        let Context { problem, limits, tuning } = context;
        let (&Problem { size, chains, steps, scalar, .. }, params) = (problem, &tuning.forget);
        let entries = problem.word_table().filter(|table| table.count == 1)?.entries;
        let serves = matches!(request.result, Yield::Last | Yield::Scaled)
            && entries <= MOST_SYMBOLS
            && steps < MOST_STEPS
            && Table::bytes(entries, size, scalar) <= tuning.word_budget(limits) as u128;
        if !serves {
            return None;
        }
        let shape =
            tuning.forced.grouped.or_else(|| GroupedShape::choose(size, scalar.bytes(), limits))?;
        let (rows, lanes) = (request.rows, most_lanes(context, shape, entries + 1)?);
        let (cost, other) = (StepCost::new(context, shape, entries), other.cost(problem));
        let plan = |lead, most: usize| {
            let group = chains.div_ceil(chains.div_ceil(most));
            let other = other / chains as u128 * group as u128;
            let allowance = [params.least_gain, params.repair_share].map(|n| other / u128::from(n));
            let (problem, schedule_bytes) = (*problem, tuning.scratch_budget(limits));
            Self {
                problem,
                rows,
                entries,
                shape,
                lead,
                group,
                lanes,
                schedule_bytes,
                sortable: limits.launch_steps(Schedule::sorting()),
                cost,
                allowance,
            }
        };
        if lanes <= rows {
            return None;
        }
        if let Some(forced) = tuning.forced.runs {
            let runs = steps.saturating_sub(forced.lead).div_ceil(forced.length).max(1);
            let lead = if runs == 1 { Lead::Needless } else { Lead::Forced(forced) };
            return Some(plan(lead, (lanes / (rows + runs - 1)).max(1)));
        }

        let whole = plan(Lead::Needless, lanes / rows);
        let unguessed = cost.of(steps, whole.group * rows);
        let is_long = other >= cost.launch * u128::from(params.short_launches);
        if is_long && steps >= 4 * SHORTEST && chains * (rows + 1) <= lanes {
            // The best that a guess can do is what it does with the shortest lead.
            let guessed = whole.cost_of(whole.grid(chains, SHORTEST), SHORTEST);
            let quicker = guessed * u128::from(params.least_gain) <= unguessed;
            if quicker && guessed <= whole.allowance[0] {
                let pilot =
                    Pilot::new(context, other / u128::from(params.pilot_share), cost.launch);
                return pilot.map(|pilot| Self { lead: Lead::Piloted(pilot), ..whole });
            }
        }
        (unguessed <= whole.allowance[0]).then_some(whole)
    }

    /// Cuts so many `chains` into runs, each of which takes `lead` steps and then its own.
    pub(super) fn grid(&self, chains: usize, lead: usize) -> RunGrid {
        let (rows, steps) = (self.rows, self.problem.steps);
        let rest = steps - lead;
        // More runs take fewer launches, and each pays for a lead. These make the sum least.
        let best =
            (rest as u128 * self.cost.fixed / (lead.max(1) * chains) as u128 / self.cost.lane)
                .isqrt() as usize;
        let length = match self.lead {
            Lead::Forced(forced) => forced.length,
            _ if lead == 0 => steps,
            _ => rest.div_ceil(best.max(2)).max(lead),
        };
        let length = length.max(rest.div_ceil(self.lanes / chains + 1 - rows));
        RunGrid { chains, steps, rows, runs: rest.div_ceil(length), length }
    }

    /// Whether runs with this lead are worth taking.
    pub(super) fn pays(&self, lead: usize) -> bool {
        let is_cheap = || self.cost_of(self.grid(self.group, lead), lead) <= self.allowance[0];
        !matches!(self.lead, Lead::Piloted(_)) || (2 * lead < self.problem.steps && is_cheap())
    }

    fn cost_of(&self, grid: RunGrid, lead: usize) -> u128 {
        self.cost.of(lead + grid.length, grid.lanes())
    }

    /// The most steps of so many lanes that are sorted at once.
    pub(super) fn sorted_steps(&self, lanes: usize) -> usize {
        let step = Schedule::bytes(self.shape, lanes, self.entries + 1);
        (self.schedule_bytes / step).min(self.sortable / lanes).clamp(1, MOST_SORTED)
    }

    /// Whether the call may turn out to need its other route.
    pub(crate) fn guesses(&self) -> bool {
        self.lead != Lead::Needless
    }

    /// A bound on the memory in use at once, beyond the arguments and the result.
    pub(crate) fn scratch_bytes(&self) -> u128 {
        let Problem { size, steps, scalar, .. } = self.problem;
        let lane = Lanes::bytes(size, scalar) as u128;
        let (lead, pilot) = match &self.lead {
            Lead::Needless => (0, 0),
            Lead::Piloted(pilot) => (SHORTEST, pilot.scratch_bytes()),
            Lead::Forced(forced) => (forced.lead, 0),
        };
        // The shortest lead gives the most lanes, unless rounding leaves it one run short.
        let grid = self.grid(self.group, lead);
        let (lanes, stepping, each) = match self.guesses() {
            true => {
                let lanes =
                    (grid.lanes() + grid.lanes() / grid.length + self.group).min(self.lanes);
                (lanes, 2 * lanes, COPIES * lane + LIST_BYTES)
            }
            false => (grid.lanes(), grid.lanes(), lane + self.problem.scaled_bytes(1)),
        };
        let step = Schedule::bytes(self.shape, stepping, self.entries + 1);
        let schedule = (step * MOST_SORTED.min(steps)).min(self.schedule_bytes.max(step));
        let table = Table::bytes(self.entries, size, scalar);
        pilot.max(table + Marks::bytes(self.group, 1) + lanes as u128 * each + schedule as u128)
    }
}

/// The most lanes of a pass, if there is room for any. A repair may step twice as many.
fn most_lanes(context: Context, shape: GroupedShape, symbols: usize) -> Option<usize> {
    let Context { problem: &Problem { size, scalar, .. }, limits, tuning } = context;
    let tiles = limits.launch_steps(Step::real([shape.height(), size, size], scalar));
    let fits = |&lanes: &usize| {
        shape.tiles(2 * lanes, symbols) <= tiles
            && 2 * lanes <= limits.launch_steps(Schedule::sorting())
            && Schedule::loops(shape, 2 * lanes, symbols) <= limits.launch_loops()
    };
    let room = tuning.scratch_budget(limits) / Lanes::bytes(size, scalar) / 2;
    let most = tuning.forget.most_lanes.min(room);
    (0..usize::BITS).map(|halvings| most >> halvings).find(fits)
}

impl fmt::Display for ForgetPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, groups) = (self.shape, self.problem.chains.div_ceil(self.group));
        match &self.lead {
            Lead::Needless => write!(formatter, "whole chains by {shape}, groups {groups}"),
            Lead::Piloted(pilot) => write!(formatter, "runs from a guess by {shape}, {pilot}"),
            Lead::Forced(forced) => {
                write!(formatter, "runs from a guess by {shape}, lead {}", forced.lead)
            }
        }
    }
}
