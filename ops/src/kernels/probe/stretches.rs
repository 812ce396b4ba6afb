//! The kernel that searches a suspect chain for a stretch of steps that keep cancelling.

use super::{GOLDEN, towards_one};
use crate::device::marks::CANCELLATION;
use crate::kernels::common::cancellation::{BIT, level, loss, score};
use crate::kernels::common::prelude::*;

/// The evidence that a sample starts with. Its row is still turning in its first laps, which so lose
/// less than later ones.
const CREDIT: i32 = 3 * BIT / 2;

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

    /// A sample's row and its twins. One twin would not see entries 0 and 2 cancel.
    pub fn rows(&self) -> usize {
        self.size.min(3)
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
        let mut evidence = CREDIT.runtime();
        twins.begin();
        // The units of a sample all find the same losses, so they leave together.
        let mut lap = 0usize;
        while lap < laps {
            twins.part();
            for nth in 0..shape.lap {
                let step = start + lap * shape.lap + nth;
                twins.step::<S>(source, &source.locate(runs, chain, origin, step));
            }
            // The first lap only turns the row toward the chain's own state.
            if lap > 0 {
                let (own, flipped) = twins.peaks();
                evidence += score(loss::<F>(level::<F>(flipped), level::<F>(own)));
                lap = select(evidence <= 0 || evidence > search.limit, laps, lap);
            }
            lap += 1;
        }
        found = found || evidence > search.limit;
    }
    marks.raise(chain, select(found, CANCELLATION, 0u32));
}

/// A row, and twins that start each lap as that row with half of its signs flipped. Their terms have the
/// same magnitudes, so a twin outgrows the row only if the row's terms cancel.
#[derive(CubeType)]
struct Twins<F: Float> {
    shared: SharedMemory<F>,
    /// This unit's columns, one after another. The row's entry comes first in each.
    own: Array<F>,
    #[cube(comptime)]
    shape: SearchShape,
}

#[cube]
impl<F: Float> Twins<F> {
    fn new(#[comptime] shape: SearchShape) -> Twins<F> {
        let shared = SharedMemory::<F>::new(comptime!(shape.rows() * shape.size * shape.samples));
        let own = Array::<F>::new(comptime!(shape.rows() * shape.columns()));
        Twins::<F> { shared, own, shape }
    }

    /// The `nth` column of this unit, which may be past the row's end.
    fn column(&self, #[comptime] nth: usize) -> usize {
        let slices = comptime!(self.shape.slices);
        nth * slices + UNIT_POS as usize % slices
    }

    /// Where an entry of this unit's sample is in shared memory.
    fn place(&self, #[comptime] row: usize, column: usize) -> usize {
        let (rows, samples) = (comptime!(self.shape.rows()), comptime!(self.shape.samples));
        (column * rows + row) * samples + UNIT_POS as usize % samples
    }

    /// Gives the row entries that follow no pattern.
    fn begin(&mut self) {
        #[unroll]
        for nth in 0..comptime!(self.shape.columns()) {
            let bits = ((self.column(nth) as u32 + 1) * GOLDEN) >> 24;
            self.own[comptime!(nth * self.shape.rows())] = F::cast_from(bits + 128);
        }
    }

    /// Starts the twins again from the row. Twins 1 and 2 flip the columns whose numbers have that bit.
    fn part(&mut self) {
        let rows = comptime!(self.shape.rows());
        #[unroll]
        for nth in 0..comptime!(self.shape.columns()) {
            let entry = self.own[nth * rows];
            #[unroll]
            for twin in 1..rows {
                self.own[nth * rows + twin] = select(self.column(nth) & twin == 0, entry, -entry);
            }
        }
        self.publish();
    }

    fn publish(&mut self) {
        let (shape, rows) = (comptime!(self.shape), comptime!(self.shape.rows()));
        // Ends the reads of the old rows.
        if comptime!(shape.slices > 1) {
            sync_cube();
        }
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = self.column(nth);
            if column < shape.size {
                #[unroll]
                for row in 0..rows {
                    let place = self.place(row, column);
                    self.shared[place] = self.own[nth * rows + row];
                }
            }
        }
        // Publishes the new ones.
        if comptime!(shape.slices > 1) {
            sync_cube();
        }
    }

    /// The largest magnitudes in the row and in its twins.
    fn peaks(&self) -> (F, F) {
        let mut own = F::new(0.0);
        let mut flipped = F::new(0.0);
        for k in 0..comptime!(self.shape.size) {
            own = max(own, F::abs(self.shared[self.place(0usize, k)]));
            #[unroll]
            for twin in 1..comptime!(self.shape.rows()) {
                flipped = max(flipped, F::abs(self.shared[self.place(twin, k)]));
            }
        }
        (own, flipped)
    }

    /// Multiplies them all by a factor, once they have been brought near 1.
    fn step<S: Float>(&mut self, source: &Source<S, Const<1>>, factor: &Factor) {
        let (shape, rows) = (comptime!(self.shape), comptime!(self.shape.rows()));
        let (own, flipped) = self.peaks();
        let scale = towards_one::<F>(max(own, flipped));
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = min(self.column(nth), comptime!(shape.size - 1));
            #[unroll]
            for row in 0..rows {
                self.own[nth * rows + row] = F::new(0.0);
            }
            for k in 0..shape.size {
                let entry = source.entry::<F>(factor, k, column);
                #[unroll]
                for row in 0..rows {
                    let term = times::<F>(self.shared[self.place(row, k)], scale) * entry;
                    self.own[nth * rows + row] += term;
                }
            }
        }
        self.publish();
    }
}
