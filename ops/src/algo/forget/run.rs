//! Runs the plan: the pilot, and then each group's leads, runs and joins.
//!
//! The joins wait for the device. So the last group's are a call of their own, and until then a stream
//! can gather its next block.

use cubecl::prelude::*;

use super::plan::Lead;
use super::walk::Walk;
use super::{ForgetPlan, joins};
use crate::algo::common::Group;
use crate::algo::scan::{Role, first_states};
use crate::device::{Guesses, States};
use crate::kernels::grouped::{self, Lanes, Table};
use crate::kernels::reduce;
use crate::spec::{Error, Factors};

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
            Lead::Forced(forced) => Some(forced.lead),
        };
        let mut attempt = Attempt { lead: found, folded: None };
        let Some(lead) = found.filter(|&lead| self.pays(lead)) else {
            log::debug!("the pilot found that the chain does not forget soon enough");
            return Ok(attempt);
        };
        let matrices = batch.window(&batch.chains.oriented(), (0, 1));
        let table = grouped::prepare(batch.gpu, &matrices, self.problem.scalar);
        for group in batch.split(self.group) {
            if let Some(folded) = attempt.folded.take()
                && !self.end(batch, folded, out)?
            {
                break;
            }
            attempt.folded = Some(self.fold(&group, &table, lead));
        }
        Ok(attempt)
    }

    fn fold<R: Runtime>(&self, group: &Group<R>, table: &Table, lead: usize) -> Folded {
        let &Group { gpu, chains, first, len, .. } = group;
        let Factors::Table { indices, .. } = &chains.factors else {
            unreachable!("the plan is for a table")
        };
        let (grid, marks) = (self.grid(len, lead), reduce::unmarked(gpu, len, 1, false));
        let indices = (group.window(indices, chains.position(0)), self.entries);
        let walk = Walk { plan: self.clone(), table: table.clone(), indices, grid, lead, marks };
        let ends =
            grouped::start(gpu, &first_states(group, Role::States), grid, self.problem.scalar);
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
        let mut rows = None;
        if let Some([starts, units]) = checks {
            let Some(joined) = joins::join(gpu, &walk, [&starts, &ends], units)? else {
                log::debug!("the runs of the chain did not meet, with a lead of {lead} steps");
                return Ok(false);
            };
            let (runs, repaired) = (grid.chains * grid.runs, joined.repaired);
            log::debug!(
                "the chain forgets: {runs} runs with a lead of {lead} steps, and {repaired} joins \
                 repaired"
            );
            let guesses = Guesses { lead: *lead, runs, repaired };
            gpu.meter.iter().for_each(|meter| meter.record_guesses(guesses));
            rows = Some(joined.rows);
        }
        let (marks, out) = (batch.marks.chains_from(first), out.chains_from(first));
        grouped::finish(gpu, (&ends, rows.as_deref()), [&walk.marks, &marks], (&out, grid.chains));
        Ok(true)
    }
}
