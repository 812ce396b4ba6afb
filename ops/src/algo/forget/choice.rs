//! Whether a call may take this route, and where its lead comes from.

use super::cost::StepCost;
use super::grouping::Grouping;
use super::pilot::{Pilot, SHORTEST};
use super::plan::{ForgetPlan, Lead, Stepper};
use crate::algo::common::{Context, ForcedRuns, Route};
use crate::kernels::grouped::{GroupedShape, Lanes, MOST_SYMBOLS, SmallShape, StackShape, Table};
use crate::spec::{Problem, Request, Semiring, SourceKind, Step, Yield};

/// Positions within a chain are 32-bit.
const MOST_STEPS: usize = 1 << 31;
/// The lead of the chains that have no pilot. Dense HMMs and CRFs forget within it, and the repair of
/// the joins serves those that take longer.
const ASSUMED_LEAD: usize = 64;
/// Past so many lanes that lead is doubled, if it still pays, since the host's work on failed joins then outweighs it. On an
/// H100, an HMM that stays with probability 0.9 had 16,000 lanes, and took 6.1, 4.6, 3.8 and 4.2 ms with leads of 64, 96, 128
/// and 160.
const MANY_LANES: usize = 4096;

impl ForgetPlan {
    /// The plan, if the route serves the request and may be quicker than the `other`.
    pub(crate) fn new(context: Context, request: Request, other: Route) -> Option<Self> {
        let Context { problem, limits, tuning } = context;
        if problem.source == SourceKind::Stack {
            return Self::of_stack(context, request, other);
        }
        let (&Problem { size, chains, scalar, .. }, params) = (problem, &tuning.forget);
        let (entries, steps) = served(context, request)?;
        let (rows, other) =
            (request.rows, other.stake(context, [chains, problem.steps], params.least_gain));
        let small = SmallShape::choose(size, scalar.bytes(), limits)
            .filter(|_| problem.source == SourceKind::Markov && tuning.forced.grouped.is_none());
        // The plan for tiles that suit so many lanes, if each chain is one run.
        let unguessed = |expected: usize| {
            if let Some(shape) = small {
                let stepper = (Stepper::Small(shape), StepCost::of_small(context));
                return Self::unguessed(
                    context,
                    [rows, steps, unsorted_lanes(context)?],
                    stepper,
                    other,
                );
            }
            let tallest = expected.div_ceil(limits.processors().max(entries));
            let chosen = || GroupedShape::choose([size, tallest], scalar.bytes(), limits);
            let shape = tuning.forced.grouped.or_else(chosen)?;
            let grouping = Grouping::new(context, shape, entries);
            let lanes = most_lanes(context, |lanes| grouping.fits(context, lanes))?;
            let cost = StepCost::new(context, shape, entries);
            Self::unguessed(
                context,
                [rows, steps, lanes],
                (Stepper::Grouped(grouping), cost),
                other,
            )
        };
        if let Some(forced) = tuning.forced.runs {
            return Some(unguessed(chains * (rows + forced.runs(steps) - 1))?.forced(forced));
        }
        // No grouped step is quicker than a launch, which settles most calls at no cost.
        let launch = params.launch(limits);
        if other < launch * steps.min(SHORTEST) as u128 {
            return None;
        }

        let whole = unguessed(chains.saturating_mul(rows))?;
        let is_long = other >= launch * whole.stepper.least_launches(params);
        let has_pilot = problem.word_table().is_some();
        let serial = whole.cost.of(steps, whole.group * rows);
        let guessing = |lead: usize| {
            if !is_long || steps < 4 * lead || chains * (rows + 1) > whole.lanes {
                return None;
            }
            let plan = unguessed(whole.grid(chains, lead).lanes())
                .filter(|plan| chains * (rows + 1) <= plan.lanes)?;
            // With a pilot, this is the best that a guess can do.
            let guessed = plan.cost_of(lead);
            let [blind_share, _] = plan.stepper.blind_shares(params);
            let share = if has_pilot { params.least_gain } else { blind_share };
            let pays =
                guessed * u128::from(params.least_gain) <= serial && guessed <= plan.part(share);
            pays.then_some(Self { lead: Lead::Assumed(lead), ..plan })
        };
        let guessed = if has_pilot {
            guessing(SHORTEST).and_then(|plan| {
                let pilot = Pilot::new(context, plan.part(params.pilot_share), launch)?;
                Some(Self { lead: Lead::Piloted(pilot), ..plan })
            })
        } else {
            guessing(ASSUMED_LEAD).map(|plan| {
                let has_many = plan.grid(chains, ASSUMED_LEAD).lanes() > MANY_LANES;
                has_many.then(|| guessing(2 * ASSUMED_LEAD)).flatten().unwrap_or(plan)
            })
        };
        if guessed.is_some() {
            return guessed;
        }
        let may_wait = is_long || !whole.takes_logs();
        (may_wait && serial <= whole.part(params.least_gain)).then_some(whole)
    }

    /// The plan for a vector through a real stack, whose lanes each read their own factors, if the
    /// route serves the request and may be quicker than the `other`.
    fn of_stack(context: Context, request: Request, other: Route) -> Option<Self> {
        let Context { problem, limits, tuning } = context;
        let (&Problem { size, chains, steps, scalar, .. }, params) = (problem, &tuning.forget);
        let serves = matches!(request.result, Yield::Last | Yield::Scaled)
            && (request.has_start && size > 2)
            && (problem.semiring == Semiring::Real && !problem.ragged && steps < MOST_STEPS);
        let shape = StackShape::choose(size, scalar.bytes(), limits).filter(|_| serves)?;
        let lanes = unsorted_lanes(context)?;
        let (stepper, other) = (
            (Stepper::Stack(shape), StepCost::of_stack(context, shape)),
            other.cost(context, [chains, steps]),
        );
        let plan = Self::unguessed(context, [1, steps, lanes], stepper, other)?;
        if let Some(forced) = tuning.forced.runs {
            return Some(plan.forced(forced));
        }
        let plan = Self { lead: Lead::TwoRows, ..plan };
        let is_long = other >= params.launch(limits) * plan.stepper.least_launches(params);
        (is_long && 2 * chains <= lanes && plan.pays(SHORTEST)).then_some(plan)
    }

    /// The plan in which each chain is one run of so many `rows` and `steps`, if more than that many `lanes` fit.
    /// The whole batch costs so much by the `other` route.
    fn unguessed(
        Context { problem, tuning, .. }: Context,
        [rows, steps, lanes]: [usize; 3],
        (stepper, cost): (Stepper, StepCost),
        other: u128,
    ) -> Option<Self> {
        let chains = problem.chains;
        let group = chains.div_ceil(chains.div_ceil((lanes > rows).then_some(lanes / rows)?));
        let (other, params) = (other / chains as u128 * group as u128, tuning.forget);
        Some(Self {
            problem: *problem,
            rows,
            steps,
            stepper,
            lead: Lead::Needless,
            group,
            lanes,
            cost,
            other,
            params,
        })
    }

    /// Gives the plan the runs that a test asks for.
    fn forced(self, forced: ForcedRuns) -> Self {
        let runs = forced.runs(self.steps);
        let group = (self.lanes / (self.rows + runs - 1)).clamp(1, self.problem.chains);
        let lead = if runs == 1 { Lead::Needless } else { Lead::Forced(forced) };
        Self { lead, group, ..self }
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

/// The most lanes of a pass, if a launch `fits` twice as many, as a repair may need.
fn most_lanes(
    Context { problem, limits, tuning }: Context,
    fits: impl Fn(usize) -> bool,
) -> Option<usize> {
    let room = tuning.scratch_budget(limits) / Lanes::bytes(problem.size, problem.scalar) / 2;
    let most = tuning.forget.most_lanes.min(room);
    (0..usize::BITS).map(|halvings| most >> halvings).find(|&lanes| fits(2 * lanes))
}

/// The most lanes of a pass that takes each by itself.
fn unsorted_lanes(context @ Context { problem, limits, .. }: Context) -> Option<usize> {
    let launched = limits.launch_steps(Step::real([1, problem.size, problem.size], problem.scalar));
    most_lanes(context, |lanes| lanes <= launched)
}
