//! A scan of a vector through a chain that [forgets](crate::algo::forget), by the serial scan's own fold. It has
//! `d²` work a step in any semiring, for any source, and gives every state.
//!
//! In a first round all the runs set out from a guess. In the second, each sets out from where the one before it
//! ended. If that run now ends in a multiple of the same state, it had forgotten the guess, and the join holds. Each
//! later round restarts only the runs whose joins failed. Once all hold, every start is a known multiple of the true
//! state, since the first run's is true. A last pass then folds the runs from their true starts.
//!
//! The rounds are given up when the gaps shrink too slowly to close in time, and the scan's own method takes over.

use cubecl::prelude::*;

use super::serial::Serial;
use crate::algo::common::{Context, Fold, ForcedRuns, JOIN_LAUNCHES, Route, allowed_gap};
use crate::device::{Guesses, Marks, States};
use crate::kernels::common::{Carry, Input, Operand, Pass};
use crate::kernels::joins::{self, Order, RowKind, Verdict};
use crate::kernels::reduce;
use crate::spec::{Error, Problem};

/// The fewest factors in a run. Dense HMMs and CRFs forget within so many, and others take more rounds.
const SHORTEST_RUN: usize = 32;
/// The rounds that it takes to see that the gaps do not shrink.
const BLIND_ROUNDS: u128 = 3;
/// The verdict and the order of a join take less than this.
const JOIN_BYTES: u128 = 64;

/// How a segment is cut into runs that start from a guess.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GuessScan {
    scanner: Serial,
    /// The steps in a run, which are even.
    pub length: usize,
    /// The most rounds.
    rounds: usize,
    forced: Option<ForcedRuns>,
}

impl GuessScan {
    /// The runs for segments of so many `steps` of all the chains, if trying them costs little beside the `other`
    /// route. No run is longer than the `longest`.
    pub fn new(
        context: Context,
        fold: Fold,
        [steps, longest]: [usize; 2],
        other: Route,
    ) -> Option<Self> {
        let Context { problem, limits, tuning } = context;
        let (chains, params, forced) = (problem.chains, &tuning.forget, tuning.forced.runs);
        let most_runs = fold.filling(context, 1).min(params.most_lanes) / chains;
        let filling = steps.checked_div(most_runs)? + 1;
        let shortest = SHORTEST_RUN * problem.source.steps_per_factor();
        let length = forced.map_or(filling.max(shortest), |forced| forced.length);
        let length = length.next_multiple_of(2).min(longest);
        let (runs, scanner) = (steps.div_ceil(length), Serial::new(fold, problem, 1));
        if let Some(ForcedRuns { patience, .. }) = forced {
            return Some(Self { scanner, length, rounds: 2 + patience / length, forced });
        }
        let launch = params.launch(limits);
        let round = Route::by(fold).cost(context, [chains * runs, length]) + JOIN_LAUNCHES * launch;
        let other = other.stake(context, [chains, steps], params.repair_share);
        let rounds = (other / u128::from(params.repair_share) / round) as usize;
        let pays = other >= launch * u128::from(params.short_launches)
            && BLIND_ROUNDS * round <= other / u128::from(params.blind_share);
        pays.then_some(Self { scanner, length, rounds, forced })
    }

    /// The pass over a segment.
    pub fn pass(&self, whole: Pass) -> Pass {
        Pass { run: self.length.min(whole.steps), ..whole }
    }

    /// The scratch of one chain in a segment of so many `steps`.
    pub fn scratch_bytes(&self, problem: &Problem, steps: usize) -> u128 {
        let each = 2 * problem.scaled_bytes(1) + JOIN_BYTES;
        steps.div_ceil(self.length) as u128 * each + Marks::bytes(1, 0)
    }

    /// Scans a segment, unless its runs do not meet. Returns whether they did.
    pub fn run<R: Runtime>(
        &self,
        input: &Input<R>,
        kind: RowKind,
        carry: Carry,
        biases: Option<&States>,
    ) -> Result<bool, Error> {
        let &Input { gpu, pass, factors } = input;
        // What a guess loses on its way is no reason for a repair.
        let unwatched = Operand { marks: reduce::unmarked(gpu, 1, 0, true), ..factors.clone() };
        let round = |starts: &States, ends: &States| {
            let input = Input { gpu, pass, factors: &unwatched };
            self.scanner.run(&input, Carry::new(starts, None, ends), biases);
        };
        let first = carry.carry_in.expect("a scan has a first state");
        let Some([starts, ends]) = self.settle(input, kind, first, round)? else {
            return Ok(false);
        };
        if carry.emit.is_some() {
            self.scanner.run(input, Carry { carry_in: Some(&starts), ..carry }, biases);
        } else {
            self.scanner.run(input, Carry::new(&starts, None, &ends), biases);
            let last = ends.slots_from(pass.runs() - 1, 1);
            joins::copy(gpu, kind, [&last, carry.carry_out], pass.chains);
        }
        Ok(true)
    }

    /// The true start of each run, and room for their ends, unless the runs do not meet. A `round` takes every run
    /// from its start to its end, and each chain starts in its `first` state. It waits for the device.
    pub fn settle<R: Runtime>(
        &self,
        input: &Input<R>,
        kind: RowKind,
        first: &States,
        round: impl Fn(&States, &States),
    ) -> Result<Option<[States; 2]>, Error> {
        let (&Input { gpu, pass, .. }, size) = (input, first.size);
        let [chains, runs] = pass.by_run();
        let [starts, ends] =
            [(); 2].map(|()| States::scratch(gpu, [chains, runs], [1, size], pass.scalar));
        let from = |states: &States, nth: usize| match kind {
            RowKind::Gradients => states.slots_from(runs - 1 - nth, -1),
            _ => states.slots_from(nth, 1),
        };
        joins::copy(gpu, kind, [first, &from(&starts, 0)], chains);
        if runs == 1 {
            return Ok(Some([starts, ends]));
        }
        let (earlier, later) = (from(&ends, 0), from(&starts, 1));
        let hand_on =
            |orders: &[Order]| joins::hand_on(gpu, kind, [&earlier, &later], (orders, chains));
        let mut orders = vec![Order::Guess; chains * (runs - 1)];
        hand_on(&orders);
        round(&starts, &ends);
        orders.fill(Order::Take(kind.one()));

        let (roundings, mut failures, mut before) = (allowed_gap(self.length, size), None, None);
        // Each round makes one more start true, so more rounds than runs would gain nothing.
        for left in (0..self.rounds.min(runs + 1) - 1).rev() {
            hand_on(&orders);
            round(&starts, &ends);
            let verdicts = joins::compare(input, kind, [&earlier, &later], roundings)?;
            let failed = verdicts.iter().filter(|verdict| verdict.excess > 0).count();
            let repaired = *failures.get_or_insert(failed);
            if failed == 0 || self.forced.is_some_and(|forced| !forced.checked) {
                hand_on(&true_multiples(kind, &verdicts, runs - 1));
                let guesses = Guesses { lead: self.length, runs: chains * runs, repaired };
                log::debug!("the runs of a scan met: {guesses:?}");
                gpu.meter.iter().for_each(|meter| meter.record_guesses(guesses));
                return Ok(Some([starts, ends]));
            }
            let excess: usize = verdicts.iter().map(|verdict| verdict.excess as usize).sum();
            let is_slow = |before: usize| excess > before.saturating_sub(excess) * left;
            if self.forced.is_none() && before.replace(excess).is_some_and(is_slow) {
                break;
            }
            for (order, verdict) in orders.iter_mut().zip(verdicts) {
                *order = if verdict.excess > 0 { Order::Take(kind.one()) } else { Order::Keep };
            }
        }
        log::debug!("the runs of a scan did not meet, with a lead of {} steps", self.length);
        Ok(None)
    }
}

/// The multiple of each run's end that is the true state there, where each chain has so many `joins`.
fn true_multiples(kind: RowKind, verdicts: &[Verdict], joins: usize) -> Vec<Order> {
    let of_chain = |verdicts: &[Verdict]| {
        let mut multiple = kind.one();
        let take = move |verdict: &Verdict| {
            let next = kind.times(multiple, verdict.ratio);
            Order::Take(std::mem::replace(&mut multiple, next))
        };
        verdicts.iter().map(take).collect::<Vec<_>>()
    };
    verdicts.chunks(joins).flat_map(of_chain).collect()
}
