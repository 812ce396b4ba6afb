//! Takes lanes through a stretch of their runs. Grouped steps are sorted many at a time, and then have a launch
//! each. The others share their launches.

use std::ops::Range;

use cubecl::prelude::*;

use super::ForgetPlan;
use super::grouping::Grouping;
use crate::device::marks::ANY;
use crate::device::{Gpu, Marks};
use crate::kernels::common::Operand;
use crate::kernels::grouped::{
    self, Lanes, RunGrid, Schedule, SmallShape, StackShape, Steps, Table,
};
use crate::spec::Error;

/// What some chains' lanes are multiplied by, and how.
#[derive(Clone)]
pub enum Multiplier {
    Grouped(Grouping, Table, Steps),
    Small(SmallShape, Table, Steps),
    Stack(StackShape, Operand),
}

/// A group of chains, cut into runs. Steps count from where a run sets out, so its lead comes first.
pub struct Walk {
    pub plan: ForgetPlan,
    pub multiplier: Multiplier,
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
        self.take(gpu, lanes, steps, false);
    }

    /// Takes them through one or more steps, and returns the units of their joins: the sum of the
    /// magnitudes of each entry's terms in the last step.
    pub fn measure<R: Runtime>(&self, gpu: &Gpu<R>, lanes: &Lanes, steps: Range<usize>) -> Lanes {
        self.take(gpu, lanes, steps, true).expect("there is a last step")
    }

    /// Returns the units of the last step, if it is `measured`.
    fn take<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        lanes: &Lanes,
        steps: Range<usize>,
        measured: bool,
    ) -> Option<Lanes> {
        let (grid, marks) = (self.grid, &self.marks);
        match &self.multiplier {
            Multiplier::Grouped(grouping, table, source) => {
                self.by_steps(gpu, lanes, (grouping, table, source), steps, measured)
            }
            Multiplier::Small(shape, table, source) => {
                by_stretches(gpu, lanes, steps, measured, |lanes, steps, magnitudes| {
                    let source = (table, source, magnitudes);
                    grouped::through_small(gpu, (lanes, grid), source, (*shape, steps), marks);
                })
            }
            Multiplier::Stack(shape, stack) => {
                by_stretches(gpu, lanes, steps, measured, |lanes, steps, magnitudes| {
                    let source = (stack, magnitudes);
                    grouped::through_stack(gpu, (lanes, grid), source, (*shape, steps), marks);
                })
            }
        }
    }

    /// Takes grouped steps, as [`take`](Self::take) does.
    fn by_steps<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        lanes: &Lanes,
        (grouping, table, source): (&Grouping, &Table, &Steps),
        steps: Range<usize>,
        measured: bool,
    ) -> Option<Lanes> {
        let (last, mut units) = (steps.end - 1, None);
        let most = grouping.sorted_steps(lanes.count);
        for first in steps.clone().step_by(most) {
            let sorted = first..steps.end.min(first + most);
            let schedule = Schedule::new(
                gpu,
                (source, sorted.clone()),
                (lanes, self.grid),
                grouping.shape,
                &self.marks,
            );
            for (at, step) in sorted.enumerate() {
                if measured && step == last {
                    let magnitudes = units.insert(grouped::copy(gpu, lanes, true));
                    grouped::step(gpu, magnitudes, (table, true), (&schedule, at), &self.marks);
                }
                grouped::step(gpu, lanes, (table, false), (&schedule, at), &self.marks);
            }
        }
        units
    }
}

/// Takes steps that share their launches, as [`Walk::take`] does. `stretch` takes some lanes through some of them, or if it
/// is told to, through the magnitudes of their factors.
fn by_stretches<R: Runtime>(
    gpu: &Gpu<R>,
    lanes: &Lanes,
    steps: Range<usize>,
    measured: bool,
    stretch: impl Fn(&Lanes, Range<usize>, bool),
) -> Option<Lanes> {
    let last = steps.end - usize::from(measured);
    stretch(lanes, steps.start..last, false);
    measured.then(|| {
        let units = grouped::copy(gpu, lanes, true);
        stretch(&units, last..steps.end, true);
        stretch(lanes, last..steps.end, false);
        units
    })
}
