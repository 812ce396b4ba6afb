//! Scaled rows in shared memory, through which the units of a team pass their work to each other.

use cubecl::prelude::*;

use crate::kernels::rows::Rows;
use crate::kernels::scaling::{excess, level, magnitude, shifted, shifted_quad};
use crate::kernels::tile::quad_peak;
use crate::kernels::wide::{self, Wide};
use crate::kernels::{Quad, near};

/// The exponent of a zero row among small ones: no gap between two others makes up for it.
const NOWHERE: i32 = -(1 << 30);

/// Row `r` is worth its quads times `2^exponents[r]`. `UnitShape::shelf_bytes` adds these up.
#[derive(CubeType)]
pub struct Shelf<F: Float> {
    pub quads: SharedMemory<Quad<F>>,
    pub exponents: SharedMemory<Wide>,
    #[cube(comptime)]
    size: usize,
}

#[cube]
impl<F: Float> Shelf<F> {
    pub fn new(#[comptime] rows: usize, #[comptime] size: usize) -> Shelf<F> {
        Shelf::<F> {
            quads: SharedMemory::new(comptime!(rows * size.div_ceil(4))),
            exponents: SharedMemory::new(rows),
            size,
        }
    }

    /// Stores row `i` of `rows`, times `taint`: `normalised`, as a factor's row or a bias must be, or
    /// else as it rests.
    pub fn put(
        &mut self,
        at: usize,
        rows: &Rows<F>,
        #[comptime] i: usize,
        taint: F,
        #[comptime] normalised: bool,
    ) {
        let width = comptime!(self.size.div_ceil(4));
        let mut quads = Array::<Quad<F>>::new(width);
        #[unroll]
        for quad in 0..width {
            quads[quad] = rows.quad(i, quad, taint);
        }
        if comptime!(normalised) {
            self.put_normalised(at, &quads, rows.exponent(i));
        } else {
            self.exponents[at] = rows.exponent(i);
            #[unroll]
            for quad in 0..width {
                self.quads[near(at * width) + quad] = quads[quad];
            }
        }
    }

    /// Stores `quads × 2^exponent` with its largest magnitude in `[0.5, 1)`.
    pub fn put_normalised(&mut self, at: usize, quads: &Array<Quad<F>>, exponent: Wide) {
        let width = comptime!(self.size.div_ceil(4));
        let mut peak = quad_peak::<F>(quads[0]);
        #[unroll]
        for quad in 1..width {
            peak = max(peak, quad_peak::<F>(quads[quad]));
        }
        let over = excess::<F>(peak);
        self.exponents[at] =
            wide::pick(peak == F::new(0.0), wide::empty(), wide::offset(exponent, over));
        #[unroll]
        for quad in 0..width {
            self.quads[near(at * width) + quad] = shifted_quad::<F>(quads[quad], -over, 2usize);
        }
    }

    /// Copies `count` rows from `at` on into `entries`, row-major, and `exponents`.
    fn read(
        &self,
        at: usize,
        entries: &mut Array<F>,
        exponents: &mut Array<Wide>,
        #[comptime] count: usize,
    ) {
        let (size, width) = (comptime!(self.size), comptime!(self.size.div_ceil(4)));
        #[unroll]
        for row in 0..count {
            exponents[row] = self.exponents[near(at) + row];
            #[unroll]
            for quad in 0..width {
                let value = self.quads[near(at * width) + comptime!(row * width + quad)];
                #[unroll]
                for lane in 0..comptime!((size - quad * 4).min(4)) {
                    entries[row * size + quad * 4 + lane] = value[lane];
                }
            }
        }
    }

    /// Starts the one row of `row` from row `at`.
    pub fn take(&self, at: usize, row: &mut Rows<F>) {
        let mut entries = Array::<F>::new(comptime!(self.size));
        let mut exponents = Array::<Wide>::new(1usize);
        self.read(at, &mut entries, &mut exponents, 1usize);
        row.restart(&entries, &exponents);
    }

    /// Multiplies `rows` by the matrix whose rows start at `at`.
    pub fn multiply(&self, at: usize, rows: &mut Rows<F>) {
        let size = comptime!(self.size);
        let mut entries = Array::<F>::new(size * size);
        let mut exponents = Array::<Wide>::new(size);
        self.read(at, &mut entries, &mut exponents, size);
        rows.absorb(&exponents, 0usize);
        rows.step(&entries, 0usize);
    }

    /// Row `to` becomes row `from` times the matrix at `through`, plus the row after that if
    /// `biased`. All are single quads, normalised, so the product need not be guarded and done again.
    /// The matrix is of a few hundred factors, so its exponents are small.
    pub fn send(
        &mut self,
        from: usize,
        through: usize,
        to: usize,
        biased: bool,
        #[comptime] ever_biased: bool,
    ) {
        let (size, level) = (comptime!(self.size), level::<F>());
        let (row, own, through) = (self.quads[from], self.exponents[from], near(through));
        let mut exponents = Array::<i32>::new(size);
        let mut largest = NOWHERE.runtime();
        #[unroll]
        for k in 0..size {
            let exponent = self.exponents[through + k];
            exponents[k] = select(wide::is_empty(exponent), NOWHERE, exponent[1]);
            let term = magnitude::<F>(row[k]) + exponents[k];
            largest = max(largest, select(row[k] != F::new(0.0), term, NOWHERE));
        }
        let mut top = wide::pick(largest > NOWHERE / 2, wide::offset(own, largest), wide::empty());
        let mut sum = Array::<Quad<F>>::new(1usize);
        sum[0] = Quad::<F>::new(F::new(0.0));
        if ever_biased {
            if biased {
                let exponent = self.exponents[through + size];
                top = wide::larger(top, exponent);
                let scale = shifted::<F>(F::new(1.0), wide::gap(exponent, top) + level, 2usize);
                sum[0] = self.quads[through + size] * Quad::<F>::new(scale);
            }
        }
        let lift = wide::gap(own, top) + level;
        #[unroll]
        for k in 0..size {
            let entry = shifted::<F>(row[k], exponents[k] + lift, 2usize);
            sum[0] = fma(Quad::<F>::new(entry), self.quads[through + k], sum[0]);
        }
        self.put_normalised(to, &sum, wide::offset(wide::or_zero(top), comptime!(-level)));
    }

    /// Adds row `at` to the one row of `row`.
    pub fn add(&self, at: usize, row: &mut Rows<F>) {
        let width = comptime!(self.size.div_ceil(4));
        let mut quads = Array::<Quad<F>>::new(width);
        let mut exponents = Array::<Wide>::new(1usize);
        exponents[0] = self.exponents[at];
        #[unroll]
        for quad in 0..width {
            quads[quad] = self.quads[near(at * width) + quad];
        }
        row.add(&quads, &exponents, 0usize);
    }
}
