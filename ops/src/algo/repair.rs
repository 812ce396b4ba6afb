//! Whether a call repairs its chains, and whether it waits to find out.
//!
//! The quick kernels mark each chain that they may have got wrong. A repair does those again with the
//! [extended](crate::kernels::extended) kernels, whose launches do nothing for the other chains. So a
//! short call launches its repair unseen, and never waits for the device. A call whose repair would take
//! many launches or much scratch reads the marks first, and most often launches none. Either way the bits
//! are the same.

use std::sync::atomic::{AtomicUsize, Ordering};

use cubecl::prelude::*;

use super::common::{Context, Group};
use crate::device::marks::{ALL, ANY, CANCELLATION, FAR, OWN, RANGE, SUSPECT};
use crate::device::{Gpu, Marks};
use crate::kernels::common::mark_array::joined_pitch;
use crate::kernels::reduce;
use crate::spec::Error;

/// Where repairs are logged, at the info level.
const TARGET: &str = "burn_chain::repair";

static SPARED: AtomicUsize = AtomicUsize::new(0);

/// Counts the calls of this process that launched no repair, and so compiled none of its kernels.
pub fn spared_repairs() -> usize {
    SPARED.load(Ordering::SeqCst)
}

/// How a call's marked chains are done again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repair<P> {
    /// A device that cannot repair the chains refuses only if one of them is marked.
    pub(crate) plan: Result<P, Error>,
    /// Whether the call reads the marks first.
    pub(crate) waits: bool,
    /// Whether every chain is marked from the start, and the quick kernels are left out.
    pub(crate) forced: bool,
    chains: usize,
    pitch: usize,
    scratch: u128,
}

impl<P> Repair<P> {
    /// A repair by `plan`, whose `cost` is its scratch and the segments of all its groups. `joins` says
    /// whether the quick kernels multiply by partial products.
    pub(crate) fn new(
        Context { problem, limits, tuning }: Context,
        plan: Result<P, Error>,
        cost: impl Fn(&P) -> [u128; 2],
        joins: bool,
    ) -> Self {
        let [scratch, pieces] = plan.as_ref().map_or([0, u128::MAX], cost);
        // A software adapter loses nothing by waiting, and is slow to compile what it may not need.
        let waits = scratch >= tuning.extended.waiting_bytes.into()
            || pieces > 1
            || limits.loops < usize::MAX;
        let fits =
            |&pitch: &usize| Marks::bytes(problem.chains, pitch) <= limits.buffer_bytes.into();
        let tallied = joins.then(|| joined_pitch(problem.size));
        let pitch = tallied.into_iter().chain([1]).find(fits).unwrap_or(0);
        Self { plan, waits, forced: tuning.forced.repair, chains: problem.chains, pitch, scratch }
    }

    /// A bound on the scratch of a call whose quick kernels take `quick`.
    pub(crate) fn scratch_bytes(&self, quick: u128) -> u128 {
        Marks::bytes(self.chains, self.pitch) + quick.max(self.scratch)
    }

    /// The marks that a call starts with. If its chains go `together`, one mark is a mark on all.
    pub(crate) fn marks<R: Runtime>(&self, gpu: &Gpu<R>, together: bool) -> Marks {
        if self.forced {
            return Marks::raised(gpu, together);
        }
        reduce::unmarked(gpu, self.chains, self.pitch, together)
    }

    /// The plan, unless the marks have been read and say that it is not needed.
    pub(crate) fn needed<R: Runtime>(&self, batch: &Group<R>) -> Result<Option<&P>, Error> {
        let wanted = may_be_marked(batch.gpu, batch.marks, batch.len, self.waits)?;
        wanted.then(|| self.plan.as_ref().map_err(Error::clone)).transpose()
    }
}

/// Whether to launch a repair of so many `chains`: always, unless the call `waits` and finds none of them
/// marked. It also waits if the repair would be logged, or if the device has a meter.
pub fn may_be_marked<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    chains: usize,
    waits: bool,
) -> Result<bool, Error> {
    let logs = log::log_enabled!(target: TARGET, log::Level::Info);
    if !waits && !logs && gpu.meter.is_none() {
        return Ok(true);
    }
    let read = |cells| gpu.read([cells]).map(|[cells]| cells);
    let reasons = u32::from_bytes(&read(marks.head())?)[ANY];
    gpu.meter.iter().for_each(|meter| meter.record_reasons(reasons));
    if logs && reasons != 0 {
        let cells = read(marks.cells.clone())?;
        let cells = u32::from_bytes(&cells);
        let is_marked =
            |chain: &usize| (cells[ALL] | cells[OWN + chain * marks.pitch]) & !SUSPECT != 0;
        let count = (0..chains).filter(is_marked).count();
        let names = [(RANGE, "range"), (CANCELLATION, "cancellation"), (FAR, "far logarithms")];
        let why: Vec<_> =
            names.iter().filter(|(bit, _)| reasons & bit != 0).map(|(_, name)| *name).collect();
        log::info!(target: TARGET, "repaired {count} of {chains} chains, for {}", why.join(" and "));
    }
    let spared = reasons == 0 && waits;
    SPARED.fetch_add(spared.into(), Ordering::SeqCst);
    Ok(!spared)
}
