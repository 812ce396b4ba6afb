//! Takes lanes through a stretch of their runs: a sort for many steps, and then a launch for each.

use std::ops::Range;

use cubecl::ir::ElemType;
use cubecl::prelude::*;

use super::ForgetPlan;
use crate::device::{Gpu, Marks, Window};
use crate::kernels::grouped::{self, Lanes, RunGrid, Schedule, Table};

/// A group of chains, cut into runs. Steps count from where a run sets out, so its lead comes first.
pub struct Walk {
    pub plan: ForgetPlan,
    pub table: Table,
    /// The group's indices, and the entries of their table.
    pub indices: (Window<ElemType>, usize),
    pub grid: RunGrid,
    pub lead: usize,
    /// The lanes' own marks, which count only if their results are used.
    pub marks: Marks,
}

impl Walk {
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
            let schedule =
                grouped::sort(gpu, &self.indices, (lanes, self.grid), [first, count], shape);
            for at in 0..count {
                before(first + at, (&schedule, at));
                grouped::step(gpu, lanes, (&self.table, false), (&schedule, at), &self.marks);
            }
        }
    }
}
