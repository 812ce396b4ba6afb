//! Takes lanes through a stretch of their runs: a sort for many steps, and then a launch for each.

use std::ops::Range;

use cubecl::prelude::*;

use super::ForgetPlan;
use crate::device::marks::ANY;
use crate::device::{Gpu, Marks};
use crate::kernels::grouped::{self, Lanes, RunGrid, Schedule, Steps, Table};
use crate::spec::Error;

/// A group of chains, cut into runs. Steps count from where a run sets out, so its lead comes first.
pub struct Walk {
    pub plan: ForgetPlan,
    pub table: Table,
    pub steps: Steps,
    pub grid: RunGrid,
    pub lead: usize,
    /// The lanes' own marks, which count only if their results are used.
    pub marks: Marks,
}

impl Walk {
    /// Whether its results are of no use, because the exponential of a logarithm has been lost. The
    /// other route is far quicker than a repair. In log space it waits for the device.
    pub fn is_spoilt<R: Runtime>(&self, gpu: &Gpu<R>) -> Result<bool, Error> {
        if !self.plan.takes_logs() {
            return Ok(false);
        }
        let [cells] = gpu.read_launched([self.marks.cells.clone()])?;
        Ok(u32::from_bytes(&cells)[ANY] != 0)
    }

    /// Takes the lanes through some steps.
    pub fn advance<R: Runtime>(&self, gpu: &Gpu<R>, lanes: &Lanes, steps: Range<usize>) {
        self.each_step(gpu, lanes, steps, |_, _| ());
    }

    /// Takes them through one or more steps, and returns the units of their joins: the sum of the
    /// magnitudes of each entry's terms in the last step.
    pub fn measure<R: Runtime>(&self, gpu: &Gpu<R>, lanes: &Lanes, steps: Range<usize>) -> Lanes {
        let (last, mut units) = (steps.end - 1, None);
        self.each_step(gpu, lanes, steps, |step, tiles| {
            if step == last {
                let magnitudes = units.insert(grouped::copy(gpu, lanes, true));
                grouped::step(gpu, magnitudes, (&self.table, true), tiles, &self.marks);
            }
        });
        units.expect("there is a last step")
    }

    /// `before` sees each step, and its tiles, before the lanes take it.
    fn each_step<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        lanes: &Lanes,
        steps: Range<usize>,
        mut before: impl FnMut(usize, (&Schedule, usize)),
    ) {
        let (most, shape) = (self.plan.sorted_steps(lanes.count), self.plan.shape);
        for first in steps.clone().step_by(most) {
            let count = most.min(steps.end - first);
            let sorted = (&self.steps, first..first + count);
            let schedule = Schedule::new(gpu, sorted, (lanes, self.grid), shape, &self.marks);
            for at in 0..count {
                before(first + at, (&schedule, at));
                grouped::step(gpu, lanes, (&self.table, false), (&schedule, at), &self.marks);
            }
        }
    }
}
