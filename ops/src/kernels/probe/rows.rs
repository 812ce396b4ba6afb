//! A row that a probe pushes through some factors, with the twins that measure it.

use super::towards_one;
use crate::kernels::common::cancellation::{level, loss};
use crate::kernels::common::prelude::*;

/// How the units of a cube share the work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SearchShape {
    pub size: usize,
    /// The samples that a cube takes at once, and the units of each. One of the two is 1.
    pub samples: usize,
    pub slices: usize,
    /// The steps between two measurements of a stretch.
    pub lap: usize,
}

impl SearchShape {
    /// The columns that one unit takes.
    pub fn columns(&self) -> usize {
        self.size.div_ceil(self.slices)
    }

    /// A sample's row and its twins. One twin would not see entries 0 and 2 cancel, and its random errors
    /// might miss the direction that grows.
    pub fn rows(&self) -> usize {
        3
    }

    /// The entries in shared memory: those of the rows, and then a flag.
    pub fn shared_len(&self) -> usize {
        self.rows() * self.size * self.samples + 1
    }

    /// The most loop iterations that a unit makes for one step.
    pub fn loops_per_step(&self) -> usize {
        (self.columns() + 2) * (self.size + 2)
    }
}

/// A row, and twins that take the same steps. The units of a sample must all call each method.
#[derive(CubeType)]
pub struct Twins<F: Float> {
    pub(super) shared: SharedMemory<F>,
    /// This unit's columns, one after another. The row's entry comes first in each.
    pub(super) own: Array<F>,
    /// Whether this unit has met a negative entry of a factor since the row began.
    signed: bool,
    #[cube(comptime)]
    pub(super) shape: SearchShape,
}

#[cube]
impl<F: Float> Twins<F> {
    pub fn new(#[comptime] shape: SearchShape) -> Twins<F> {
        let shared = SharedMemory::<F>::new(comptime!(shape.shared_len()));
        let own = Array::<F>::new(comptime!(shape.rows() * shape.columns()));
        Twins::<F> { shared, own, signed: false, shape }
    }

    /// The `nth` column of this unit, which may be past the row's end.
    pub(super) fn column(&self, #[comptime] nth: usize) -> usize {
        let slices = comptime!(self.shape.slices);
        nth * slices + UNIT_POS as usize % slices
    }

    /// Where an entry of this unit's sample is in shared memory.
    pub(super) fn place(&self, #[comptime] row: usize, column: usize) -> usize {
        let (rows, samples) = (comptime!(self.shape.rows()), comptime!(self.shape.samples));
        (column * rows + row) * samples + UNIT_POS as usize % samples
    }

    /// Starts as that `row` of the identity, or past the last with entries that follow no pattern. The
    /// twins start as zero.
    pub fn begin(&mut self, row: usize) {
        self.signed = false;
        let (shape, rows) = (comptime!(self.shape), comptime!(self.shape.rows()));
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = self.column(nth);
            let mixed = (((column as u32 + 1) * GOLDEN) >> 24) + 128;
            let entry = select(row < shape.size, u32::cast_from(column == row), mixed);
            self.own[nth * rows] = F::cast_from(entry);
            #[unroll]
            for twin in 1..rows {
                self.own[nth * rows + twin] = F::new(0.0);
            }
        }
        self.publish();
    }

    /// Starts as a chain's row of some `starts`, with twins of zero. It is at its true scale if `plain`.
    pub fn load(&mut self, starts: &StateArray<F, Const<1>>, chain: usize, plain: bool) {
        let (shape, rows) = (comptime!(self.shape), comptime!(self.shape.rows()));
        let row = starts.first_row(chain, 0usize);
        let shift =
            select(plain, exponents::narrow(exponents::or_zero(starts.exponent(row))), 0i32);
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let entry = starts.get_one::<F>(row, min(self.column(nth), comptime!(shape.size - 1)));
            self.own[nth * rows] = shifted::<F>(entry, shift, 3usize);
            #[unroll]
            for twin in 1..rows {
                self.own[nth * rows + twin] = F::new(0.0);
            }
        }
        self.publish();
    }

    /// Starts the twins again as the row with half of its signs flipped. Their terms have the same
    /// magnitudes, so a twin outgrows the row only if the row's terms cancel. Twins 1 and 2 flip the
    /// columns whose numbers have that bit.
    pub fn part(&mut self) {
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

    pub(super) fn publish(&mut self) {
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
    pub(super) fn peaks(&self) -> (F, F) {
        let mut own = F::new(0.0);
        let mut twins = F::new(0.0);
        for k in 0..comptime!(self.shape.size) {
            own = max(own, F::abs(self.shared[self.place(0usize, k)]));
            #[unroll]
            for twin in 1..comptime!(self.shape.rows()) {
                twins = max(twins, F::abs(self.shared[self.place(twin, k)]));
            }
        }
        (own, twins)
    }

    /// Whether any unit of the sample has met a negative entry of a factor since the row began.
    pub fn is_signed(&mut self) -> bool {
        let mut signed = self.signed;
        if comptime!(self.shape.slices > 1) {
            let flag = comptime!(self.shape.shared_len() - 1);
            if UNIT_POS == 0 {
                self.shared[flag] = F::new(0.0);
            }
            // Puts that write before the others.
            sync_cube();
            if signed {
                self.shared[flag] = F::new(1.0);
            }
            // Publishes them. The next row's `begin` ends the reads.
            sync_cube();
            signed = self.shared[flag] != F::new(0.0);
        }
        signed
    }

    /// Whether this unit speaks for its sample.
    pub fn leads(&self) -> bool {
        (UNIT_POS as usize).is_multiple_of(comptime!(self.shape.slices))
    }

    /// The bits by which the twins have outgrown the row.
    pub fn loss(&self) -> i32 {
        let (own, twins) = self.peaks();
        loss::<F>(level::<F>(twins), level::<F>(own))
    }

    /// Multiplies them all by a factor, once they have been brought near 1.
    ///
    /// With `rounding`, each entry of a twin also takes in the largest term of the row's, times a number from
    /// −2 to 2 that is random for each `seed`. Twins that started as zero are then samples of the row's error, in
    /// units of roundoff.
    pub fn step<S: Float>(
        &mut self,
        source: &Source<S, Const<1>>,
        factor: &Factor,
        seed: usize,
        #[comptime] rounding: bool,
    ) {
        let (shape, rows) = (comptime!(self.shape), comptime!(self.shape.rows()));
        let (own, twins) = self.peaks();
        let scale = towards_one::<F>(max(own, twins));
        #[unroll]
        for nth in 0..comptime!(shape.columns()) {
            let column = min(self.column(nth), comptime!(shape.size - 1));
            let mut largest = F::new(0.0);
            #[unroll]
            for row in 0..rows {
                self.own[nth * rows + row] = F::new(0.0);
            }
            for k in 0..shape.size {
                let entry = source.entry::<F>(factor, k, column);
                self.signed = self.signed || entry < F::new(0.0);
                #[unroll]
                for row in 0..rows {
                    let term = times::<F>(self.shared[self.place(row, k)], scale) * entry;
                    self.own[nth * rows + row] += term;
                    if comptime!(rounding && row == 0) {
                        largest = max(largest, F::abs(term));
                    }
                }
            }
            if rounding {
                let mut bits =
                    (seed as u32 * comptime!(shape.size as u32) + column as u32) * GOLDEN;
                #[unroll]
                for twin in 1..rows {
                    bits = (bits ^ (bits >> 15)) * GOLDEN;
                    let share = F::cast_from(bits >> 24) * F::new(1.0 / 64.0) - F::new(2.0);
                    self.own[nth * rows + twin] += share * largest;
                }
            }
        }
        self.publish();
    }
}
