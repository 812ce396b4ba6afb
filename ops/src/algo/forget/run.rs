//! Runs the plan: the pilot, and then each group's leads, runs and joins.
//!
//! The joins wait for the device. So the last group's are a call of their own, and until then a stream
//! can gather its next block.

use cubecl::prelude::*;

use super::plan::{Lead, Stepper};
use super::walk::{Multiplier, Walk};
use super::{ForgetPlan, joins};
use crate::algo::common::{Group, Segment};
use crate::algo::scan::{Role, first_states};
use crate::device::{Guesses, States};
use crate::kernels::grouped::{self, Lanes, Steps, Table};
use crate::kernels::reduce;
use crate::spec::{Error, Factors, Options};

/// What has come of a call's runs so far.
#[derive(Default)]
pub struct Attempt {
    /// The lead that the chains need, if they forget. It may be too long to pay in this call.
    pub lead: Option<usize>,
    /// The last group's runs, unless the route has been given up.
    pub folded: Option<Folded>,
}

/// The runs of a group, which have been launched and not yet joined.
pub struct Folded {
    /// The group's first chain.
    first: usize,
    walk: Walk,
    ends: Lanes,
    /// Where there are joins: the lanes at the ends of their leads, and the units of `ends`.
    checks: Option<[Lanes; 2]>,
}

impl ForgetPlan {
    /// Launches every run, and writes the last states of all groups but the last to `out`.
    pub(crate) fn begin<R: Runtime>(
        &self,
        batch: &Group<R>,
        out: &States,
    ) -> Result<Attempt, Error> {
        let found = match &self.lead {
            Lead::Needless => Some(0),
            Lead::Piloted(pilot) => pilot.fly(batch)?,
            Lead::TwoRows => self.fly_two_rows(batch, &self.multiplier_of(batch, &mut None))?,
            Lead::Assumed(lead) => Some(*lead),
            Lead::Forced(forced) => Some(forced.lead),
        };
        let mut attempt = Attempt { lead: found, folded: None };
        let Some(lead) = found.filter(|&lead| self.pays(lead)) else {
            log::debug!("the pilot found that the chain does not forget soon enough");
            return Ok(attempt);
        };
        let mut table = None;
        for group in batch.split(self.group) {
            if let Some(folded) = attempt.folded.take()
                && !self.end(batch, folded, out)?
            {
                break;
            }
            attempt.folded = Some(self.fold(&group, self.multiplier_of(&group, &mut table), lead));
        }
        Ok(attempt)
    }

    fn fold<R: Runtime>(&self, group: &Group<R>, multiplier: Multiplier, lead: usize) -> Folded {
        let &Group { gpu, first, len, .. } = group;
        let (grid, marks) = (self.grid(len, lead), reduce::unmarked(gpu, len, 1, false));
        let numbers = (self.problem.scalar, self.takes_logs());
        let ends = grouped::start(gpu, &first_states(group, Role::States), grid, numbers, &marks);
        let walk = Walk { plan: self.clone(), multiplier, grid, lead, marks };
        if grid.runs == 1 {
            walk.advance(gpu, &ends, 0..grid.steps);
            return Folded { first, walk, ends, checks: None };
        }
        walk.advance(gpu, &ends, 0..lead);
        let starts = grouped::copy(gpu, &ends, false);
        let units = walk.measure(gpu, &ends, lead..lead + grid.length);
        Folded { first, walk, ends, checks: Some([starts, units]) }
    }

    /// Joins a group's runs and writes its last states to `out`, unless they do not meet. Returns
    /// whether it did.
    pub(crate) fn end<R: Runtime>(
        &self,
        batch: &Group<R>,
        Folded { first, walk, ends, checks }: Folded,
        out: &States,
    ) -> Result<bool, Error> {
        let (gpu, Walk { grid, lead, .. }) = (batch.gpu, &walk);
        let mut joined = None;
        if let Some([starts, units]) = checks {
            if !walk.is_spoilt(gpu)? {
                joined = joins::join(gpu, &walk, [&starts, &ends], units)?;
            }
            if joined.is_none() {
                log::debug!("the runs of the chain did not meet, with a lead of {lead} steps");
                return Ok(false);
            }
        }
        if walk.is_spoilt(gpu)? {
            log::debug!("the chain's exponentials are out of range");
            return Ok(false);
        }
        let (runs, repaired) =
            (grid.chains * grid.runs, joined.as_ref().map_or(0, |all| all.repaired));
        log::debug!(
            "{runs} runs were grouped, with a lead of {lead} steps and {repaired} joins repaired"
        );
        let guesses = Guesses { lead: *lead, runs, repaired };
        gpu.meter.iter().for_each(|meter| meter.record_guesses(guesses));

        let (marks, out) = (batch.marks.chains_from(first), out.chains_from(first));
        let rows = (&ends, joined.as_ref().map(|all| &all.rows[..]));
        if self.takes_logs() {
            let real = States::scratch(gpu, [grid.chains, 1], [1, ends.size], ends.scalar);
            grouped::finish(gpu, rows, [&walk.marks, &marks], (&real, grid.chains));
            grouped::finish_logs(gpu, &real, (&out, grid.chains))?;
        } else {
            grouped::finish(gpu, rows, [&walk.marks, &marks], (&out, grid.chains));
        }
        Ok(true)
    }

    /// What a group's lanes are multiplied by. The first group copies any `table`, which the others share.
    fn multiplier_of<R: Runtime>(&self, group: &Group<R>, table: &mut Option<Table>) -> Multiplier {
        let mut shared = |entries: usize| {
            let (steps, numbers) =
                (self.steps_of(group, entries), (self.problem.scalar, self.takes_logs()));
            let matrices = group.window(&group.chains.oriented(), (0, 1));
            let prepare = || grouped::prepare(group.gpu, &matrices, &steps, numbers);
            (table.get_or_insert_with(prepare).clone(), steps)
        };
        match self.stepper {
            Stepper::Grouped(grouping) => {
                let (table, steps) = shared(grouping.entries);
                Multiplier::Grouped(grouping, table, steps)
            }
            Stepper::Small(shape) => {
                let (table, steps) = shared(1);
                Multiplier::Small(shape, table, steps)
            }
            Stepper::Stack(shape) => Multiplier::Stack(
                shape,
                group.operand(Segment { start: 0, steps: self.steps, word: 1 }),
            ),
        }
    }

    /// Where a group's steps come from, if its table has so many `entries`.
    fn steps_of<R: Runtime>(&self, group: &Group<R>, entries: usize) -> Steps {
        let (chains, from) = (group.chains, group.chains.position(0));
        match &chains.factors {
            Factors::Table { indices, .. } => {
                Steps::Indexed((group.window(indices, from), entries))
            }
            Factors::Markov { weights, symbols, .. } => {
                // A transposed factor has its weights first, so its transition begins the next step.
                // Unless the chain is continuing, position 0 has none, and is visited first or last.
                let Options { length, transposed, reversed, continuing, .. } = chains.options;
                let first = usize::from(transposed) + usize::from(!reversed && !continuing);
                let transitions = first..first + length - usize::from(!continuing);
                let symbols =
                    symbols.as_ref().map(|all| (group.window(all, from), weights.axis(3).0));
                let weights = group.window(weights, if symbols.is_some() { (0, 1) } else { from });
                Steps::Markov { weights, symbols, logs: self.takes_logs(), transitions }
            }
            _ => unreachable!("the plan is for a table or a Markov chain"),
        }
    }
}
