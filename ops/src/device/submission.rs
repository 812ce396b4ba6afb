//! Keeps each submission within the device's [`Budget`](crate::spec::Budget).
//!
//! wgpu hands the device up to 32 launches at once, and a watchdog times them together. So each launch
//! that multiplies says first what it will cost, and what is queued is submitted if the two would pass
//! the budget. The other launches only go once over what those read or write.

use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cubecl::prelude::*;

use super::Gpu;
use crate::spec::{Error, Step};

/// The launches that the device has not yet been given.
#[derive(Debug, Default)]
pub struct Submission(Mutex<Queued>);

#[derive(Debug, Default)]
struct Queued {
    /// Of the budget.
    share: f64,
    /// A flush takes cubecl's queued errors, so the first waits here for the end of the call.
    failure: Option<Error>,
}

impl Submission {
    fn queued(&self) -> MutexGuard<'_, Queued> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<R: Runtime> Gpu<R> {
    /// Submits what is queued, without waiting for it, and reports any launch that has failed since
    /// the last report.
    pub(crate) fn submit(&self) -> Result<(), Error> {
        let Queued { failure, .. } = mem::take(&mut *self.submission.queued());
        self.stamp();
        let flushed = self.client.flush().map_err(Error::device);
        failure.map_or(flushed, Err)
    }

    /// Makes room for a launch of `count` steps, in which a unit makes up to `loops` iterations.
    pub(crate) fn spend(&self, count: usize, step: Step, loops: usize) {
        let Some(budget) = self.limits.budget else { return };
        let (share, before) = (budget.share(count, step, loops), self.submission.queued().share);
        if before > 0.0 && before + share > 1.0 {
            let failure = self.submit().err();
            self.submission.queued().failure = failure;
        }
        let mut queued = self.submission.queued();
        queued.share += share;
        self.meter.iter().for_each(|meter| meter.record_launch(share, queued.share));
    }

    /// Cuts a grid of `cubes` cubes, which each take one `step` in `loops` iterations, into even slices
    /// within the budget. `launch` is given the first cube of each, and its length.
    pub(crate) fn in_slices(
        &self,
        cubes: usize,
        (step, loops): (Step, usize),
        launch: impl Fn(usize, usize),
    ) {
        let most = cubes.div_ceil(cubes.div_ceil(self.limits.launch_steps(step).max(1)));
        for first in (0..cubes).step_by(most) {
            let count = most.min(cubes - first);
            self.spend(count, step, loops);
            launch(first, count);
        }
    }
}
