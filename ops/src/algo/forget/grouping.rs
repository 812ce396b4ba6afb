//! How the lanes of a table or a Markov chain are sorted and stepped, and the memory that this takes.

use crate::algo::common::Context;
use crate::kernels::grouped::{GroupedShape, Lanes, Schedule, Table};
use crate::spec::{Scalar, SourceKind, Step};

/// The most steps that are sorted at once. Each has a cube, and so many fill a device.
const MOST_SORTED: usize = 264;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grouping {
    pub shape: GroupedShape,
    /// The matrices in the table.
    pub entries: usize,
    scalar: Scalar,
    /// Whether each step has weights.
    weighted: bool,
    /// The size of the largest schedule.
    schedule_bytes: usize,
    /// The most steps of all lanes together that one launch sorts.
    sortable: usize,
}

impl Grouping {
    pub fn new(
        Context { problem, limits, tuning }: Context,
        shape: GroupedShape,
        entries: usize,
    ) -> Self {
        let weighted = problem.source == SourceKind::Markov;
        let sortable =
            limits.launch_steps(Schedule::sorting(if weighted { problem.size } else { 0 }));
        Self {
            shape,
            entries,
            scalar: problem.scalar,
            weighted,
            schedule_bytes: tuning.scratch_budget(limits),
            sortable,
        }
    }

    /// Whether each launch for so many lanes is within the device's limits.
    pub fn fits(&self, Context { limits, .. }: Context, lanes: usize) -> bool {
        let (shape, symbols) = (self.shape, self.entries + 1);
        let tiles =
            limits.launch_steps(Step::real([shape.height(), shape.size, shape.size], self.scalar));
        shape.tiles(lanes, symbols) <= tiles
            && lanes <= self.sortable
            && Schedule::loops(shape, lanes, symbols) <= limits.launch_loops()
    }

    fn step_bytes(&self, lanes: usize) -> usize {
        Schedule::bytes(self.shape, [lanes, self.entries + 1], self.weighted.then_some(self.scalar))
    }

    /// The most steps of so many lanes that are sorted at once.
    pub fn sorted_steps(&self, lanes: usize) -> usize {
        let room = self.schedule_bytes / self.step_bytes(lanes);
        room.min(self.sortable / lanes).clamp(1, MOST_SORTED)
    }

    /// A bound on the table's copy, the schedule and any sums, for so many `lanes` and `steps`.
    pub fn scratch_bytes(&self, lanes: usize, steps: usize) -> u128 {
        let (step, size) = (self.step_bytes(lanes), self.shape.size);
        let schedule = (step * MOST_SORTED.min(steps)).min(self.schedule_bytes.max(step));
        let sums = if self.shape.is_spread() { lanes * Lanes::bytes(size, self.scalar) } else { 0 };
        Table::bytes(self.entries, size, self.scalar) + (schedule + sums) as u128
    }
}
