//! The results that have an end: totals, marginals and best paths.
//!
//! A total is the last state times the end. Its gradient by the state after each position is, in log
//! space, the posterior probability of each state there. In max-plus it is 1 on the best path and 0
//! elsewhere. So both are read from one [forward-backward](super::forward_backward) pass that starts from 1.

use std::fmt;
use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::common::{Chains, SegmentAdjoints, Tuning, groups};
use super::forward_backward::{self, ForwardBackward, Kernel, Leave};
use super::scan::{Scan, ScanPlan};
use crate::device::{Gpu, States};
use crate::kernels::common::pass::Positions;
use crate::kernels::log::{self, PathSlots, Totals};
use crate::spec::{Error, Limits, Problem};

/// Multiplies the `last` state of each chain of a group by its end.
pub fn totals<R: Runtime>(
    gpu: &Gpu<R>,
    chains: &Chains,
    group: &Range<usize>,
    last: &States,
    out: Totals,
) {
    let end = chains.window(chains.end.as_ref().expect("the chains have an end"), group, (0, 1));
    log::totals(gpu, (chains.options.semiring, group.len()), last, &end, out);
}

/// How marginals or best paths are found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DecodePlan {
    scan: ScanPlan,
    kernel: Kernel,
}

impl DecodePlan {
    pub(crate) fn new(problem: &Problem, limits: &Limits, tuning: &Tuning) -> Result<Self, Error> {
        let scan = ScanPlan::new(problem, 1, true, limits, tuning)?;
        Ok(Self { scan, kernel: Kernel::of(&scan).expect("only logarithms are decoded") })
    }

    /// Each step keeps a state and an adjoint, and in max-plus its back-pointers.
    pub(crate) fn scratch_bytes(&self) -> u128 {
        forward_backward::scratch_bytes(
            &self.scan,
            2 + usize::from(matches!(self.kernel, Kernel::Viterbi(_))),
        )
    }

    /// Writes the marginals, with a slot for each position.
    pub(crate) fn marginals<R: Runtime>(&self, gpu: &Gpu<R>, chains: &Chains, out: &States) {
        for group in groups(0..self.scan.problem.chains, self.scan.group) {
            self.run(gpu, chains, &group, None, |positions, (first, direction), found| {
                let out = out.chains_from(group.start).slots_from(first, direction);
                log::marginals(gpu, positions, &found.adjoints, found.codes.as_ref(), &out);
            });
        }
    }

    /// Writes each chain's best score, and its first state and the one after each position to `path`.
    pub(crate) fn best_paths<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        chains: &Chains,
        scores: &States,
        path: &Handle,
    ) {
        let pitch = 1 + chains.options.length;
        for group in groups(0..self.scan.problem.chains, self.scan.group) {
            let slots = |slot, direction| PathSlots {
                path,
                first: group.start * pitch + slot,
                pitch,
                direction,
            };
            let scores = scores.chains_from(group.start);
            let first = self.run(
                gpu,
                chains,
                &group,
                Some(&scores),
                |positions, (first, direction), found| {
                    log::traceback(gpu, positions, &found.adjoints, slots(1 + first, direction));
                },
            );
            log::traceback(gpu, Positions::single(group.len()), &first, slots(0, 1));
        }
    }

    /// Shows `each` the positions of each segment, the first of them with their direction, and their
    /// adjoints. Returns the adjoint of the start.
    fn run<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        chains: &Chains,
        group: &Range<usize>,
        values: Option<&States>,
        each: impl Fn(Positions, (usize, isize), &SegmentAdjoints),
    ) -> States {
        let forward = &Scan::forward(gpu, &self.scan, chains);
        let seed = |last: &States| {
            let seeds = forward.scratch(group.len(), 1);
            totals(
                gpu,
                chains,
                group,
                last,
                Totals { values, gradients: Some(&seeds), upstream: None },
            );
            seeds
        };
        let passes = ForwardBackward {
            kernel: self.kernel,
            forward,
            adjoint: None,
            group,
            leave: Leave::Nothing,
        };
        passes.run(seed, |found| {
            let at = chains.place(found.segment);
            each(chains.positions(group, found.segment), (at.first, at.direction), &found);
        })
    }
}

impl fmt::Display for DecodePlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scan.fmt(formatter)
    }
}
