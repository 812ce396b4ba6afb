//! Whether a call may take this route, and where its lead comes from.

use super::cost::StepCost;
use super::pilot::{Pilot, SHORTEST};
use super::plan::{ForgetPlan, Lead};
use crate::algo::common::{Context, Route};
use crate::kernels::grouped::{GroupedShape, Lanes, MOST_SYMBOLS, Schedule, Table};
use crate::spec::{Problem, Request, Semiring, SourceKind, Step, Yield};

/// Positions within a chain are 32-bit.
const MOST_STEPS: usize = 1 << 31;
/// The lead of the chains that have no pilot. Dense HMMs and CRFs forget within it, and the repair of
/// the joins serves those that take longer.
const ASSUMED_LEAD: usize = 64;

impl ForgetPlan {
    /// The plan, if the route serves the request and may be quicker than the `other`.
    pub(crate) fn new(context: Context, request: Request, other: Route) -> Option<Self> {
        let Context { problem, limits, tuning } = context;
        let (&Problem { size, chains, scalar, .. }, params) = (problem, &tuning.forget);
        let (entries, steps) = served(context, request)?;
        let (rows, other) = (request.rows, other.cost(context, [chains, problem.steps]));
        // The plan for tiles that suit so many lanes, if each chain is one run.
        let unguessed = |expected: usize| {
            let tallest = expected.div_ceil(limits.processors().max(entries));
            let chosen = || GroupedShape::choose([size, tallest], scalar.bytes(), limits);
            let shape = tuning.forced.grouped.or_else(chosen)?;
            let lanes = most_lanes(context, shape, entries + 1).filter(|&lanes| lanes > rows)?;
            let group = chains.div_ceil(chains.div_ceil(lanes / rows));
            Some(Self {
                problem: *problem,
                rows,
                entries,
                steps,
                shape,
                lead: Lead::Needless,
                group,
                lanes,
                schedule_bytes: tuning.scratch_budget(limits),
                sortable: limits.launch_steps(sorting(problem)),
                cost: StepCost::new(context, shape, entries),
                other: other / chains as u128 * group as u128,
                params: *params,
            })
        };
        if let Some(forced) = tuning.forced.runs {
            let runs = steps.saturating_sub(forced.lead).div_ceil(forced.length).max(1);
            let plan = unguessed(chains * (rows + runs - 1))?;
            let group = (plan.lanes / (rows + runs - 1)).clamp(1, chains);
            let lead = if runs == 1 { Lead::Needless } else { Lead::Forced(forced) };
            return Some(Self { lead, group, ..plan });
        }
        // No grouped step is quicker than a launch, which settles most calls at no cost.
        let launch = params.launch(limits);
        if other < launch * steps.min(SHORTEST) as u128 {
            return None;
        }

        let whole = unguessed(chains.saturating_mul(rows))?;
        let is_long = other >= launch * u128::from(params.short_launches);
        let has_pilot = problem.word_table().is_some();
        let lead = if has_pilot { SHORTEST } else { ASSUMED_LEAD };
        let serial = whole.cost.of(steps, whole.group * rows);
        if is_long && steps >= 4 * lead && chains * (rows + 1) <= whole.lanes {
            let plan = unguessed(whole.grid(chains, lead).lanes())
                .filter(|plan| chains * (rows + 1) <= plan.lanes)?;
            // With a pilot, this is the best that a guess can do.
            let guessed = plan.cost_of(lead);
            let share = if has_pilot { params.least_gain } else { params.blind_share };
            if guessed * u128::from(params.least_gain) <= serial && guessed <= plan.part(share) {
                let lead = match has_pilot {
                    true => Pilot::new(context, plan.part(params.pilot_share), launch)
                        .map(Lead::Piloted),
                    false => Some(Lead::Assumed(lead)),
                };
                if let Some(lead) = lead {
                    return Some(Self { lead, ..plan });
                }
            }
        }
        let may_wait = is_long || !whole.takes_logs();
        (may_wait && serial <= whole.part(params.least_gain)).then_some(whole)
    }
}

/// The matrices in the table and the grouped steps in a chain, if the kernels serve the request.
fn served(
    Context { problem, limits, tuning }: Context,
    request: Request,
) -> Option<(usize, usize)> {
    let (entries, steps) = match problem.source {
        SourceKind::Table(table) => (table.entries, problem.steps),
        // A step is a transition and weights, in that order, so transposed factors take one more.
        SourceKind::Markov => (1, problem.steps / 2 + 1),
        _ => return None,
    };
    let real = problem.semiring == Semiring::Real;
    let serves = matches!(request.result, Yield::Last | Yield::Scaled)
        && (real || (problem.semiring == Semiring::Log && request.has_start))
        && (problem.shared && !problem.ragged)
        && (entries <= MOST_SYMBOLS && steps < MOST_STEPS)
        && Table::bytes(entries, problem.size, problem.scalar)
            <= tuning.word_budget(limits) as u128;
    serves.then_some((entries, steps))
}

fn sorting(problem: &Problem) -> Step {
    Schedule::sorting(if problem.source == SourceKind::Markov { problem.size } else { 0 })
}

/// The most lanes of a pass. A repair may step twice as many.
fn most_lanes(context: Context, shape: GroupedShape, symbols: usize) -> Option<usize> {
    let Context { problem: problem @ &Problem { size, scalar, .. }, limits, tuning } = context;
    let tiles = limits.launch_steps(Step::real([shape.height(), size, size], scalar));
    let fits = |&lanes: &usize| {
        shape.tiles(2 * lanes, symbols) <= tiles
            && 2 * lanes <= limits.launch_steps(sorting(problem))
            && Schedule::loops(shape, 2 * lanes, symbols) <= limits.launch_loops()
    };
    let room = tuning.scratch_budget(limits) / Lanes::bytes(size, scalar) / 2;
    let most = tuning.forget.most_lanes.min(room);
    (0..usize::BITS).map(|halvings| most >> halvings).find(fits)
}
