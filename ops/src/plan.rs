//! Chooses the algorithm for a call. A plan fixes the bracketing, and is a pure function of the
//! problem, the device's limits and the tuning.

use std::fmt;

use crate::algo::apply::ApplyPlan;
use crate::algo::backward::{BackwardPlan, Wanted};
use crate::algo::common::{Chains, Context, ForgetParams, Route, Tuning};
use crate::algo::decode;
use crate::algo::forget::ForgetPlan;
use crate::algo::product::ProductPlan;
use crate::algo::repair::Repair;
use crate::algo::scan::{ScanMethod, ScanPlan, beats_whole_products};
use crate::algo::trellis::TrellisPlan;
use crate::spec::{Error, Grads, Limits, Problem, Request, Semiring, SourceKind, Yield};

/// Room for the stand-ins for arguments that a kernel does not touch.
const STAND_IN_BYTES: u128 = 1 << 10;

/// How a call is computed, and how its marked chains are repaired. It displays as one line.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "one lives on the stack for the length of a call")]
pub enum Plan {
    /// The op itself.
    Forward(ForwardPlan, Repair<ForwardPlan>),
    /// Its gradients.
    Backward(BackwardPlan, Repair<BackwardPlan>),
}

/// The algorithm that gives a result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ForwardPlan {
    /// Each chain's whole product.
    Product(ProductPlan),
    /// The product, and then the start times that.
    Apply(ApplyPlan),
    /// Rows that take each step together, or if their guesses fail, the other plan.
    Forget(ForgetPlan, Box<ForwardPlan>),
    /// A vector's last state by a scan's runs from a guess, or if they do not meet, the other plan.
    Guess(ScanPlan, Box<ForwardPlan>),
    /// A scan, with biases if the flag is set.
    Scan(ScanPlan, bool),
    /// A scan whose last segment is taken as a backward pass will take it.
    Replay(ScanPlan),
    /// Each chain's last state, scaled, which takes so many bytes, and then that times the end.
    Total(Box<ForwardPlan>, u128),
    /// The posterior of each state, by forward-backward.
    Marginals(ScanPlan),
    /// The best path, by Viterbi's algorithm.
    Path(ScanPlan),
    /// Any of those three, for Markov chains of few states.
    Trellis(TrellisPlan),
}

impl Plan {
    /// How [`run`](crate::run) computes these chains.
    pub fn forward(chains: &Chains, limits: &Limits, tuning: &Tuning) -> Result<Self, Error> {
        let context = Context { problem: &chains.problem(), limits, tuning };
        let request = chains.request();
        let plan = match replay(context, chains) {
            Some(plan) => plan,
            // The backward pass makes no guess, and the results must match its states.
            None if chains.options.must_match_replay() => {
                let forget = ForgetParams { most_lanes: 0, ..tuning.forget };
                ForwardPlan::new(
                    Context { tuning: &Tuning { forget, ..*tuning }, ..context },
                    request,
                )?
            }
            None => ForwardPlan::new(context, request)?.or_trellis(context, chains),
        };
        Ok(plan.with_repair(context, request).forced_if(chains.options.tracked, request))
    }

    /// How [`gradients`](crate::gradients) computes those that are `wanted`.
    pub fn backward(
        chains: &Chains,
        wanted: Grads<bool>,
        limits: &Limits,
        tuning: &Tuning,
    ) -> Result<Self, Error> {
        let context = Context { problem: &chains.problem(), limits, tuning };
        let mut plan =
            BackwardPlan::new(context, chains.request(), Wanted::new(chains, wanted, limits))?;
        plan.trellis = TrellisPlan::of_gradients(context, chains, wanted);
        Ok(Self::of_backward(context, plan).forced_if(true, chains.request()))
    }

    /// The gradient by scaled states brings an exponent for each entry at each position, which only a repair's
    /// kernels add in. So where there is to be a `gradient`, they take both passes of every chain.
    fn forced_if(mut self, gradient: bool, request: Request) -> Self {
        let (Self::Forward(_, Repair { forced, .. }) | Self::Backward(_, Repair { forced, .. })) =
            &mut self;
        *forced |= gradient && request.result == Yield::EveryScaled;
        self
    }

    pub(crate) fn of_backward(context: Context, plan: BackwardPlan) -> Self {
        let cost = |plan: &BackwardPlan| [plan.scratch_bytes(), plan.scan.segment_count()];
        Self::Backward(plan, Repair::new(context, plan.extended(context), cost, plan.scan.joins()))
    }

    /// A bound on the device memory that is in use at once, beyond the arguments and the results.
    pub fn scratch_bytes(&self) -> u64 {
        let bytes = match self {
            Self::Forward(plan, repair) => repair.scratch_bytes(plan.scratch_bytes()),
            Self::Backward(plan, repair) => repair.scratch_bytes(plan.scratch_bytes()),
        };
        (bytes + STAND_IN_BYTES).try_into().unwrap_or(u64::MAX)
    }
}

/// The scan by which a backward pass will find the states again, if the results need its very rounding errors.
///
/// They do if it is serial or spread, or starts from a guess, since it is then the plain loop, which is never repaired for
/// cancellation. They also do if the last step is a diagonal. The gradient of a logarithm by that step is the state before it over the
/// state after it, in which the plain loop's errors cancel.
fn replay(context: Context, chains: &Chains) -> Option<ForwardPlan> {
    let request = chains.request();
    if !chains.options.must_match_replay() || chains.options.fast || request.has_end {
        return None;
    }
    let wanted = Wanted::new(chains, chains.floats().map(|_| true), context.limits);
    let scan = BackwardPlan::new(context, request, wanted).ok()?.scan;
    let ends_in_weights = chains.diagonal_step() == Some(1) && !request.result.is_scan();
    match scan.method {
        ScanMethod::Serial(_) | ScanMethod::Spread(_) | ScanMethod::Staged(_) => {
            Some(ForwardPlan::Scan(scan, request.has_bias))
        }
        ScanMethod::ReduceThenScan(_) if ends_in_weights && !request.has_bias => {
            Some(ForwardPlan::Replay(scan))
        }
        ScanMethod::ReduceThenScan(_)
        | ScanMethod::Block(_)
        | ScanMethod::Hmm(_)
        | ScanMethod::Extended(_) => scan.guess.map(|_| ForwardPlan::Scan(scan, request.has_bias)),
    }
}

impl ForwardPlan {
    pub(crate) fn new(context: Context, request: Request) -> Result<Self, Error> {
        let plan = Self::ordinary(context, request)?;
        let other = match &plan {
            Self::Product(product) | Self::Apply(ApplyPlan { product, .. }) => {
                Some(Route::Products { word: product.word() })
            }
            Self::Scan(scan, _) if !request.result.is_scan() => {
                scan.route().or(context.tuning.forced.runs.map(|_| Route::Rows { staged: true }))
            }
            // A total has asked already, and the other results have guesses in their scans.
            _ => None,
        };
        let Some(other) = other else { return Ok(plan) };
        let forget = ForgetPlan::new(context, request, other);
        // A scan does not know that words make the other route cheaper than its own. It takes longer leads than a
        // stack's pilot can find, and no others.
        let may_guess = request.has_start
            && !matches!(other, Route::Products { word: 2.. })
            && (forget.is_none() || context.problem.source == SourceKind::Stack);
        let scan =
            may_guess.then(|| ScanPlan::guessing(context, request.rows, false)).transpose()?;
        let plan = match scan.filter(|scan| scan.guess.is_some()) {
            Some(scan) => Self::Guess(scan, Box::new(plan)),
            None => plan,
        };
        Ok(match forget {
            Some(forget) => Self::Forget(forget, Box::new(plan)),
            None => plan,
        })
    }

    /// The trellis kernels' plan if they suit the chains, or else this one. A total's runs from a guess do less work.
    fn or_trellis(self, context: Context, chains: &Chains) -> Self {
        let guesses = matches!(&self, Self::Total(last, _) if matches!(**last, Self::Forget(..)));
        TrellisPlan::new(context, chains).filter(|_| !guesses).map_or(self, Self::Trellis)
    }

    /// The plan for any result but a last state that is found from a guess.
    fn ordinary(context: Context, request: Request) -> Result<Self, Error> {
        let Context { problem, limits, .. } = context;
        let Request { rows, has_start, has_bias, has_end, result } = request;
        match result {
            Yield::Marginals => return ScanPlan::guessing(context, 1, true).map(Self::Marginals),
            Yield::Path => return ScanPlan::guessing(context, 1, true).map(Self::Path),
            _ if result.is_scan() => {
                let scan = ScanPlan::guessing(context, rows, has_bias)?;
                return Ok(Self::Scan(scan.or_in_panels(context), has_bias));
            }
            Yield::Last | Yield::Scaled if has_end => {
                limits.array("result", &[problem.chains], problem.row_bytes() as usize)?;
                let last = Self::new(context, Request { has_end: false, ..request })?;
                let bytes = problem.chains as u128 * problem.scaled_bytes(1);
                return Ok(Self::Total(Box::new(last), bytes));
            }
            Yield::Last | Yield::Scaled if !has_start && rows == problem.size => {
                return ProductPlan::new(context).map(Self::Product);
            }
            _ => {}
        }
        // A last state from a table or a Markov chain may come by words or from a guess, which the staged scan would rule out.
        let mut tuning = *context.tuning;
        tuning.staged.crowd = 0;
        let scan = ScanPlan::new(Context { tuning: &tuning, ..context }, rows, false)?;
        let few_chains = scan.group == problem.chains
            && match scan.method {
                ScanMethod::ReduceThenScan(_) => true,
                ScanMethod::Spread(_) => {
                    !beats_whole_products(context, ProductPlan::new(context)?.word())
                }
                _ => false,
            };
        let whole = problem.matrix_bytes().saturating_mul(problem.chains as u128);
        let complex_product = !has_start && whole <= limits.buffer_bytes.into();
        match few_chains || complex_product {
            true => ApplyPlan::new(context, rows).map(Self::Apply),
            false => Ok(Self::Scan(scan, false)),
        }
    }

    /// The plan that gives the same result for the chains that are marked.
    fn extended(context: Context, request: Request) -> Result<Self, Error> {
        let scan = |keeps| ScanPlan::extended(context, request.rows, keeps);
        match request.result {
            Yield::Marginals => scan(true).map(Self::Marginals),
            Yield::Path => scan(true).map(Self::Path),
            _ if request.has_end => {
                let Problem { chains, size, .. } = *context.problem;
                context.limits.array("states that a repair keeps", &[chains, size], 8)?;
                let scan = scan(false)?;
                Ok(Self::Total(
                    Box::new(Self::Scan(scan, false)),
                    chains as u128 * scan.state_bytes(),
                ))
            }
            _ => Ok(Self::Scan(scan(false)?, request.has_bias)),
        }
    }

    /// The whole plan of a call that gives its result this way.
    pub(crate) fn with_repair(self, context: Context, request: Request) -> Plan {
        let cost =
            |plan: &Self| [plan.scratch_bytes(), plan.scan().map_or(1, ScanPlan::segment_count)];
        let repair = Repair::new(context, Self::extended(context, request), cost, self.joins());
        Plan::Forward(self, repair)
    }

    /// The scan that carries the states, unless a product does.
    pub(crate) fn scan(&self) -> Option<&ScanPlan> {
        match self {
            Self::Product(_) | Self::Apply(_) | Self::Forget(..) | Self::Guess(..) => None,
            Self::Scan(plan, _) | Self::Replay(plan) | Self::Marginals(plan) | Self::Path(plan) => {
                Some(plan)
            }
            Self::Total(plan, _) => plan.scan(),
            Self::Trellis(_) => None,
        }
    }

    /// Whether it may multiply by real partial products.
    fn joins(&self) -> bool {
        match self {
            Self::Product(ProductPlan { problem, runs, .. }) => {
                let uncut = runs.shortest[0].min(runs.longest).min(8);
                problem.semiring == Semiring::Real && problem.steps > uncut
            }
            Self::Apply(plan) => plan.product.problem.semiring == Semiring::Real,
            Self::Forget(plan, other) => plan.may_give_up() && other.joins(),
            Self::Guess(_, other) => other.joins(),
            _ => self.scan().is_some_and(ScanPlan::joins),
        }
    }

    fn scratch_bytes(&self) -> u128 {
        match self {
            Self::Product(plan) => plan.scratch_bytes(),
            Self::Apply(plan) => plan.scratch_bytes(),
            Self::Forget(plan, other) if plan.may_give_up() => {
                plan.scratch_bytes().max(other.scratch_bytes())
            }
            Self::Forget(plan, _) => plan.scratch_bytes(),
            Self::Guess(plan, other) => plan.scratch_bytes(false).max(other.scratch_bytes()),
            Self::Scan(plan, biased) => plan.scratch_bytes(*biased),
            Self::Replay(plan) => plan.scratch_bytes(false) + plan.kept_bytes(1),
            Self::Total(plan, last) => plan.scratch_bytes() + last,
            Self::Marginals(plan) | Self::Path(plan) => decode::scratch_bytes(plan),
            Self::Trellis(plan) => plan.scratch_bytes(),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forward(plan, repair) => write_method(formatter, plan, repair),
            Self::Backward(plan, repair) => write_method(formatter, plan, repair),
        }?;
        write!(formatter, ", scratch {} bytes", self.scratch_bytes())
    }
}

/// Writes the method that runs first. That is the `quick` plan, unless a forced repair takes its place.
fn write_method<P: fmt::Display>(
    formatter: &mut fmt::Formatter<'_>,
    quick: &P,
    repair: &Repair<P>,
) -> fmt::Result {
    match (repair.forced, &repair.plan) {
        (false, _) => write!(formatter, "{quick}"),
        (true, Ok(plan)) => write!(formatter, "repair of every chain: {plan}"),
        (true, Err(error)) => write!(formatter, "repair of every chain, which is refused: {error}"),
    }
}

impl fmt::Display for ForwardPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Product(plan) => plan.fmt(formatter),
            Self::Apply(plan) => write!(formatter, "start times the {}", plan.product),
            Self::Forget(plan, other) if plan.may_give_up() => {
                write!(formatter, "{plan}; else {other}")
            }
            Self::Forget(plan, _) => plan.fmt(formatter),
            Self::Guess(plan, other) => {
                let length = plan.guess.map_or(0, |guess| guess.length);
                write!(formatter, "runs of {length} from a guess, if they meet; else {other}")
            }
            Self::Scan(plan, _) => plan.fmt(formatter),
            Self::Replay(plan) => write!(formatter, "replay of the backward pass's {plan}"),
            Self::Total(plan, _) => write!(formatter, "total after the {plan}"),
            Self::Marginals(plan) => {
                write!(formatter, "marginals by forward-backward, with the {plan}")
            }
            Self::Path(plan) => {
                write!(formatter, "best path by Viterbi's traceback, with the {plan}")
            }
            Self::Trellis(plan) => match plan.result {
                Yield::Marginals => write!(formatter, "marginals by {plan}"),
                Yield::Path => write!(formatter, "best path by {plan}"),
                _ => write!(formatter, "total by {plan}"),
            },
        }
    }
}
