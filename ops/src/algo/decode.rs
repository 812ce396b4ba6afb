//! The results that have an end: totals, marginals and best paths.
//!
//! A total is the last state times the end. Its gradient by the state after each position is, in
//! log space, the posterior probability of each state there. In max-plus it is 1 on the best path
//! and 0 elsewhere. So both are read from one [forward-backward](super::forward_backward) pass that
//! starts from 1.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::common::{Group, SegmentAdjoints};
use super::forward_backward::{self, ForwardBackward, Leave};
use super::scan::{Scan, ScanPlan};
use crate::device::{EXTENDED, States};
use crate::kernels::common::Positions;
use crate::kernels::extended;
use crate::kernels::log::{self, PathSlots, Totals};
use crate::spec::{Error, Semiring};

/// Multiplies the `last` state of each chain of a group by its end.
pub fn totals<R: Runtime>(group: &Group<R>, last: &States, out: Totals) {
    let end = group.window(group.chains.end.as_ref().expect("the chains have an end"), (0, 1));
    let (gpu, chains) = (group.gpu, (group.chains.options.semiring, group.len));
    match last.content {
        EXTENDED => extended::totals(gpu, &group.own_marks(), chains, (last, &end), out),
        _ => log::totals(gpu, chains, last, &end, out),
    }
}

/// A bound on the scratch of marginals or best paths, which a scan of one row that keeps its states
/// serves. Each step keeps a state and an adjoint, and in max-plus its back-pointers.
pub fn scratch_bytes(scan: &ScanPlan) -> u128 {
    forward_backward::scratch_bytes(
        scan,
        2 + usize::from(scan.problem.semiring == Semiring::MaxPlus),
    )
}

/// Writes the marginals, with a slot for each position.
pub fn marginals<R: Runtime>(batch: &Group<R>, scan: &ScanPlan, out: &States) -> Result<(), Error> {
    for group in batch.split(scan.group) {
        run(&group, scan, None, |SegmentAdjoints { segment, adjoints, codes, .. }| {
            let (at, out) = (group.positions(segment), group.slots(out, segment));
            let (gpu, codes) = (group.gpu, codes.as_ref());
            match adjoints.content {
                EXTENDED => {
                    extended::marginals(gpu, (&group.own_marks(), at), &adjoints, codes, &out)
                }
                _ => log::marginals(gpu, at, &adjoints, codes, &out),
            }
        })?;
    }
    Ok(())
}

/// Writes each chain's best score, and its first state and the one after each position to `path`.
pub fn best_paths<R: Runtime>(
    batch: &Group<R>,
    scan: &ScanPlan,
    scores: &States,
    path: &Handle,
) -> Result<(), Error> {
    let pitch = 1 + batch.chains.options.length;
    for group in batch.split(scan.group) {
        let trace = |at, adjoints: &States, slot, direction| {
            let slots = PathSlots { path, first: group.first * pitch + slot, pitch, direction };
            match adjoints.content {
                EXTENDED => {
                    extended::traceback(group.gpu, (&group.own_marks(), at), adjoints, slots)
                }
                _ => log::traceback(group.gpu, at, adjoints, slots),
            }
        };
        let by_start = run(&group, scan, Some(&scores.chains_from(group.first)), |found| {
            let (position, direction) = group.chains.first_position(found.segment);
            trace(group.positions(found.segment), &found.adjoints, 1 + position, direction);
        })?;
        trace(Positions::new(group.len, 1, 1), &by_start, 0, 1);
    }
    Ok(())
}

/// Writes the totals to any `values`, shows `each` every segment's adjoints, and returns the start's.
fn run<R: Runtime>(
    group: &Group<R>,
    scan: &ScanPlan,
    values: Option<&States>,
    each: impl Fn(SegmentAdjoints),
) -> Result<States, Error> {
    let forward = &Scan::forward(Group { ..*group }, scan);
    let seed = |last: &States| {
        let seeds = forward.scratch(1);
        totals(group, last, Totals { values, gradients: Some(&seeds), upstream: None });
        seeds
    };
    ForwardBackward { forward, adjoint: None, leave: Leave::Nothing }.run(seed, each)
}
