//! In a cube's fold, unit `r` is the keeper of row `r` of the strip: it holds the row's exponent and
//! takes every decision about its scale. The strip is in shared memory, as `[columns, height]`.

use cubecl::prelude::*;

use super::near;
use super::scaling::{
    aligned, aligned_exponent, alive, in_range, is_near, raise_top, retry_shift, shifted,
};
use super::source::{Factor, Source};
use super::wide::{self, Wide};
use crate::plan::CubeShape;

#[derive(CubeType)]
pub struct Keeper {
    /// The row is worth its entries times `2^exponent`.
    pub exponent: Wide,
    /// The row is zero, NaN or infinite, and no level will change that.
    pub dead: bool,
    #[cube(comptime)]
    pub size: usize,
    #[cube(comptime)]
    pub shape: CubeShape,
}

#[cube]
impl Keeper {
    pub fn new(exponent: Wide, #[comptime] size: usize, #[comptime] shape: CubeShape) -> Keeper {
        Keeper { exponent, dead: false, size, shape }
    }

    /// Where column `k` of the row is.
    fn at(&self, k: usize) -> usize {
        k * comptime!(self.shape.height()) + near(UNIT_POS as usize)
    }

    /// Combines what each column group reported of the row, by sum or by maximum.
    pub fn gather<F: Float>(&self, reports: &SharedMemory<F>, #[comptime] sum: bool) -> F {
        let mut total = reports[self.at(0usize)];
        #[unroll]
        for group in 1..comptime!(self.shape.column_groups) {
            if comptime!(sum) {
                total += reports[self.at(group)];
            } else {
                total = max(total, reports[self.at(group)]);
            }
        }
        total
    }

    /// Moves the row to another level if the step that gave it the 1-norm `after` must be done
    /// again. Returns whether it must.
    pub fn relevel<F: Float>(
        &mut self,
        strip: &mut SharedMemory<F>,
        after: F,
        attempt: u32,
    ) -> bool {
        let quads = comptime!(self.size.div_ceil(4));
        let mut shift = 0i32;
        if !in_range::<F>(after) && !self.dead {
            let mut before = F::new(0.0);
            for quad in 0..quads {
                #[unroll]
                for lane in 0..4usize {
                    let k = quad * 4 + lane;
                    before += F::abs(strip[self.at(k)]);
                }
            }
            self.dead = !alive::<F>(before);
            shift = retry_shift::<F>(before, after, attempt);
            for quad in 0..quads {
                #[unroll]
                for lane in 0..4usize {
                    let k = quad * 4 + lane;
                    strip[self.at(k)] = shifted::<F>(strip[self.at(k)], shift, 2usize);
                }
            }
            self.exponent = wide::offset(self.exponent, -shift);
        }
        shift != 0
    }

    /// Moves the row exponents of `factor` into the row's entries. A staged fold has them in `scales`.
    pub fn absorb<F: Float, S: Float, N: Size>(
        &mut self,
        strip: &mut SharedMemory<F>,
        scales: &SharedMemory<Wide>,
        source: &Source<S, N>,
        factor: &Factor,
    ) {
        let quads = comptime!(self.size.div_ceil(4));
        let mut top = wide::empty();
        for quad in 0..quads {
            #[unroll]
            for lane in 0..4usize {
                let k = quad * 4 + lane;
                top = raise_top::<F>(
                    top,
                    strip[self.at(k)],
                    self.scale::<S, N>(scales, source, factor, k),
                );
            }
        }
        for quad in 0..quads {
            #[unroll]
            for lane in 0..4usize {
                let k = quad * 4 + lane;
                let scale = self.scale::<S, N>(scales, source, factor, k);
                strip[self.at(k)] = aligned::<F>(strip[self.at(k)], scale, top, 2usize);
            }
        }
        self.exponent = aligned_exponent::<F>(self.exponent, top);
    }

    fn scale<S: Float, N: Size>(
        &self,
        scales: &SharedMemory<Wide>,
        source: &Source<S, N>,
        factor: &Factor,
        k: usize,
    ) -> Wide {
        let row = min(k, comptime!(self.size - 1));
        if comptime!(self.shape.staged) { scales[row] } else { source.exponent(factor, row) }
    }
}

/// This unit's share of a factor's row exponents, on their way to shared memory.
#[derive(CubeType)]
pub struct Scales {
    pub first: Wide,
    mine: Array<Wide>,
    #[cube(comptime)]
    size: usize,
    #[cube(comptime)]
    units: usize,
}

#[cube]
impl Scales {
    pub fn new(#[comptime] size: usize, #[comptime] units: usize) -> Scales {
        Scales {
            first: wide::zero(),
            mine: Array::new(comptime!(size.div_ceil(units))),
            size,
            units,
        }
    }

    /// Reads them for a factor.
    pub fn fetch<S: Float, N: Size>(&mut self, source: &Source<S, N>, factor: &Factor) {
        let (size, units) = (comptime!(self.size), comptime!(self.units));
        self.first = source.exponent(factor, 0usize);
        #[unroll]
        for n in 0..comptime!(self.size.div_ceil(self.units)) {
            self.mine[n] = source.exponent(factor, min(n * units + UNIT_POS as usize, size - 1));
        }
    }

    /// Writes them to `scales`. Returns whether any differs from the first, and whether any is far
    /// from it.
    pub fn stash(&self, scales: &mut SharedMemory<Wide>) -> (bool, bool) {
        let (size, units) = (comptime!(self.size), comptime!(self.units));
        let mut skewed = false;
        let mut uneven = wide::is_empty(self.first);
        #[unroll]
        for n in 0..comptime!(self.size.div_ceil(self.units)) {
            let row = n * units + UNIT_POS as usize;
            if row < size {
                scales[row] = self.mine[n];
            }
            skewed = skewed || wide::differ(self.mine[n], self.first);
            uneven = uneven || !is_near(self.mine[n], self.first);
        }
        (skewed, uneven)
    }
}
