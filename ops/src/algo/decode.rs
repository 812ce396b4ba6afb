//! The results that have an end: totals, marginals and best paths.
//!
//! A total is the last state times the end. Its gradient by the state after each position is, in
//! log space, the posterior probability of each state there. In max-plus it is 1 on the best path
//! and 0 elsewhere. So both are read from one [forward-backward](super::forward_backward) pass that
//! starts from 1.

use std::fmt;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::common::{Context, Group, SegmentAdjoints};
use super::forward_backward::{self, BackwardKernel, ForwardBackward, Leave};
use super::scan::{Scan, ScanPlan};
use crate::device::States;
use crate::kernels::common::Positions;
use crate::kernels::log::{self, PathSlots, Totals};
use crate::spec::Error;

/// Multiplies the `last` state of each chain of a group by its end.
pub fn totals<R: Runtime>(group: &Group<R>, last: &States, out: Totals) {
    let end = group.window(group.chains.end.as_ref().expect("the chains have an end"), (0, 1));
    log::totals(group.gpu, (group.chains.options.semiring, group.len), last, &end, out);
}

/// How marginals or best paths are found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DecodePlan {
    scan: ScanPlan,
    kernel: BackwardKernel,
}

impl DecodePlan {
    pub(crate) fn new(context: Context) -> Result<Self, Error> {
        let scan = ScanPlan::new(context, 1, true)?;
        Ok(Self { scan, kernel: BackwardKernel::of(&scan).expect("only logarithms are decoded") })
    }

    /// Each step keeps a state and an adjoint, and in max-plus its back-pointers.
    pub(crate) fn scratch_bytes(&self) -> u128 {
        forward_backward::scratch_bytes(
            &self.scan,
            2 + usize::from(matches!(self.kernel, BackwardKernel::Viterbi(_))),
        )
    }

    /// Writes the marginals, with a slot for each position.
    pub(crate) fn marginals<R: Runtime>(&self, batch: &Group<R>, out: &States) {
        for group in batch.split(self.scan.group) {
            self.run(&group, None, |SegmentAdjoints { segment, adjoints, codes, .. }| {
                let (at, out) = (group.positions(segment), group.slots(out, segment));
                log::marginals(group.gpu, at, &adjoints, codes.as_ref(), &out);
            });
        }
    }

    /// Writes each chain's best score, and its first state and the one after each position to `path`.
    pub(crate) fn best_paths<R: Runtime>(&self, batch: &Group<R>, scores: &States, path: &Handle) {
        let pitch = 1 + batch.chains.options.length;
        for group in batch.split(self.scan.group) {
            let trace = |at, adjoints: &States, slot, direction| {
                let first = group.first * pitch + slot;
                log::traceback(
                    group.gpu,
                    at,
                    adjoints,
                    PathSlots { path, first, pitch, direction },
                );
            };
            let by_start = self.run(&group, Some(&scores.chains_from(group.first)), |found| {
                let (position, direction) = group.chains.first_position(found.segment);
                trace(group.positions(found.segment), &found.adjoints, 1 + position, direction);
            });
            trace(Positions::new(group.len, 1, 1), &by_start, 0, 1);
        }
    }

    /// Writes the totals to any `values`, shows `each` every segment's adjoints, and returns the
    /// start's.
    fn run<R: Runtime>(
        &self,
        group: &Group<R>,
        values: Option<&States>,
        each: impl Fn(SegmentAdjoints),
    ) -> States {
        let forward = &Scan::forward(Group { ..*group }, &self.scan);
        let seed = |last: &States| {
            let seeds = forward.scratch(1);
            totals(group, last, Totals { values, gradients: Some(&seeds), upstream: None });
            seeds
        };
        ForwardBackward { kernel: self.kernel, forward, adjoint: None, leave: Leave::Nothing }
            .run(seed, each)
    }
}

impl fmt::Display for DecodePlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scan.fmt(formatter)
    }
}
