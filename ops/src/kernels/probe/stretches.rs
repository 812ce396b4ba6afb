//! The kernel that searches a suspect chain for a stretch of steps that keep cancelling.

use super::{GOLDEN, towards_one};
use crate::device::marks::CANCELLATION;
use crate::kernels::common::cancellation::{level, loss, score};
use crate::kernels::common::prelude::*;

/// How the units of a cube share the work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SearchShape {
    pub size: usize,
    /// The samples that a cube takes at once, and the units of each. One of the two is 1.
    pub samples: usize,
    pub slices: usize,
    /// The steps between two measurements.
    pub lap: usize,
}

impl SearchShape {
    /// The columns that one unit takes.
    pub fn columns(&self) -> usize {
        self.size.div_ceil(self.slices)
    }
}

/// How far a search goes.
#[derive(CubeLaunch, CubeType)]
pub struct Search {
    /// The samples of each chain that are taken at once. The others follow in turn.
    pub jobs: usize,
    /// The most laps of a sample.
    pub laps: usize,
    /// The evidence that marks a chain.
    pub limit: i32,
}

/// Takes a sample from the start of each of the `runs` of each suspect chain.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn probe_stretches<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    runs: &RunLayout,
    marks: &mut MarkArray,
    search: &Search,
    #[comptime] shape: SearchShape,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let job = if comptime!(shape.slices > 1) { CUBE_POS } else { ABSOLUTE_POS };
    if job >= runs.chains * search.jobs {
        terminate!();
    }
    let chain = job / search.jobs;
    if !marks.is_suspect(chain) {
        terminate!();
    }
    let origin = source.origin(chain);
    let mut twins = Twins::<F>::new(shape);
    let mut found = false;
    for sample in range_stepped(job % search.jobs, runs.count, search.jobs) {
        let start = sample * runs.length;
        let laps = min(search.laps, (runs.steps - start) / shape.lap);
        let mut evidence = 0i32;
        twins.begin();
        // The units of a sample all find the same losses, so they leave together.
        for lap in 0..laps {
            twins.part();
            for nth in 0..shape.lap {
                let step = start + lap * shape.lap + nth;
                twins.step::<S>(source, &source.locate(runs, chain, origin, step));
            }
            // The first lap only turns the row toward the chain's own state.
            if lap > 0 {
                let (own, flipped) = twins.peaks();
                evidence += score(loss::<F>(level::<F>(flipped), level::<F>(own)));
                if evidence <= 0 || evidence > search.limit {
                    break;
                }
            }
        }
        found = found || evidence > search.limit;
    }
    marks.raise(chain, select(found, CANCELLATION, 0u32));
}

/// A row, and a twin that starts each lap as that row with every other sign flipped. Their terms have
/// the same magnitudes, so the twin outgrows the row only if the row's terms cancel.
#[derive(CubeType)]
struct Twins<F: Float> {
    /// Entry `k` of the row is number `2k` of its sample's, and the twin's comes next.
    shared: SharedMemory<F>,
    /// This unit's entries of both, in the same order.
    own: Array<F>,
    #[cube(comptime)]
    shape: SearchShape,
}

#[cube]
impl<F: Float> Twins<F> {
    fn new(#[comptime] shape: SearchShape) -> Twins<F> {
        let shared = SharedMemory::<F>::new(comptime!(2 * shape.size * shape.samples));
        Twins::<F> { shared, own: Array::<F>::new(comptime!(2 * shape.columns())), shape }
    }

    /// The `nth` column of this unit, which may be past the row's end.
    fn column(&self, #[comptime] nth: usize) -> usize {
        let slices = comptime!(self.shape.slices);
        nth * slices + UNIT_POS as usize % slices
    }

    /// Where an entry of this unit's sample is in shared memory.
    fn place(&self, entry: usize) -> usize {
        let samples = comptime!(self.shape.samples);
        entry * samples + UNIT_POS as usize % samples
    }

    /// Gives the row entries that follow no pattern.
    fn begin(&mut self) {
        #[unroll]
        for nth in 0..comptime!(self.shape.columns()) {
            let bits = ((self.column(nth) as u32 + 1) * GOLDEN) >> 24;
            self.own[2 * nth] = F::cast_from(bits + 128);
        }
    }

    /// Starts the twin again from the row.
    fn part(&mut self) {
        #[unroll]
        for nth in 0..comptime!(self.shape.columns()) {
            let entry = self.own[2 * nth];
            self.own[2 * nth + 1] = select(self.column(nth) % 2 == 0, entry, -entry);
        }
        self.publish();
    }

    fn publish(&mut self) {
        let shape = comptime!(self.shape);
        // Ends the reads of the old rows.
        if comptime!(shape.slices > 1) {
            sync_cube();
        }
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = self.column(nth);
            if column < shape.size {
                let (row, twin) = (self.place(2 * column), self.place(2 * column + 1));
                self.shared[row] = self.own[2 * nth];
                self.shared[twin] = self.own[2 * nth + 1];
            }
        }
        // Publishes the new ones.
        if comptime!(shape.slices > 1) {
            sync_cube();
        }
    }

    /// The largest magnitudes in the row and in its twin.
    fn peaks(&self) -> (F, F) {
        let mut row = F::new(0.0);
        let mut twin = F::new(0.0);
        for k in 0..comptime!(self.shape.size) {
            row = max(row, F::abs(self.shared[self.place(2 * k)]));
            twin = max(twin, F::abs(self.shared[self.place(2 * k + 1)]));
        }
        (row, twin)
    }

    /// Multiplies both by a factor, once they have been brought near 1.
    fn step<S: Float>(&mut self, source: &Source<S, Const<1>>, factor: &Factor) {
        let shape = comptime!(self.shape);
        let (row_peak, twin_peak) = self.peaks();
        let scale = towards_one::<F>(max(row_peak, twin_peak));
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = min(self.column(nth), comptime!(shape.size - 1));
            let mut row = F::new(0.0);
            let mut twin = F::new(0.0);
            for k in 0..shape.size {
                let entry = source.entry::<F>(factor, k, column);
                row += self.shared[self.place(2 * k)] * scale * entry;
                twin += self.shared[self.place(2 * k + 1)] * scale * entry;
            }
            self.own[2 * nth] = row;
            self.own[2 * nth + 1] = twin;
        }
        self.publish();
    }
}
