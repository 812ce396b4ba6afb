//! A unit's share of a block of a product, held in registers, and the slab of a factor on its way
//! to shared memory.

use cubecl::prelude::*;

use super::source::Source;
use super::{Quad, near};
use crate::plan::CubeShape;

/// `shape.rows` rows by `shape.quads` quads of a block. A unit's rows come in bundles of four and
/// its quads one by one, interleaved with its neighbours', so that they read adjacent addresses.
#[derive(CubeType)]
pub struct Tile<F: Float> {
    pub sums: Array<Quad<F>>,
    pub row_group: usize,
    pub column_group: usize,
    /// The cube is rounded up to whole planes; the spare units hold no part of the block.
    pub active: bool,
    #[cube(comptime)]
    pub shape: CubeShape,
}

#[cube]
impl<F: Float> Tile<F> {
    pub fn new(#[comptime] shape: CubeShape) -> Tile<F> {
        let unit = near(UNIT_POS as usize);
        let mut row_group = unit % shape.row_groups;
        let mut column_group = unit / shape.row_groups;
        if comptime!(shape.row_groups.is_multiple_of(2) && shape.column_groups.is_multiple_of(2)) {
            // Four neighbours form a 2×2 patch, so each of their reads is shared by two of them.
            let pairs = comptime!(shape.row_groups / 2);
            row_group = unit / 4 % pairs * 2 + unit % 2;
            column_group = unit / 4 / pairs * 2 + unit / 2 % 2;
        }
        Tile::<F> {
            sums: Array::new(shape.rows * shape.quads),
            row_group,
            column_group,
            active: unit < shape.row_groups * shape.column_groups,
            shape,
        }
    }

    /// The block's row that is this unit's row `i`.
    pub fn row(&self, #[comptime] i: usize) -> usize {
        self.row_group * comptime!(self.shape.rows.min(4)) + comptime!(self.shape.row_offset(i))
    }

    /// The block's quad that is this unit's quad `j`.
    pub fn quad(&self, #[comptime] j: usize) -> usize {
        self.column_group + comptime!(self.shape.quad_offset(j))
    }

    pub fn get(&self, #[comptime] i: usize, #[comptime] j: usize) -> Quad<F> {
        self.sums[comptime!(i * self.shape.quads + j)]
    }

    pub fn set(&mut self, #[comptime] i: usize, #[comptime] j: usize, value: Quad<F>) {
        self.sums[comptime!(i * self.shape.quads + j)] = value;
    }

    pub fn clear(&mut self) {
        #[unroll]
        for at in 0..comptime!(self.shape.rows * self.shape.quads) {
            self.sums[at] = Quad::<F>::new(F::new(0.0));
        }
    }

    /// Adds one slab's terms. `left` holds `[slab, height]` scalars from `left_at`, and `right`
    /// holds `[slab, width]` quads from `right_at`. Terms are added in order, one by one, so the
    /// bits do not depend on the shape.
    pub fn accumulate(
        &mut self,
        left: &SharedMemory<F>,
        left_at: usize,
        right: &SharedMemory<Quad<F>>,
        right_at: usize,
    ) {
        let shape = comptime!(self.shape);
        let mut column = Array::<F>::new(shape.rows);
        let (left_corner, right_corner) =
            (near(left_at + self.row(0usize)), near(right_at + self.quad(0usize)));
        #[unroll]
        for k in 0..shape.slab {
            #[unroll]
            for i in 0..shape.rows {
                column[i] = left[left_corner + comptime!(k * shape.height() + shape.row_offset(i))];
            }
            #[unroll]
            for j in 0..shape.quads {
                let row = right[right_corner + comptime!(k * shape.width() + shape.quad_offset(j))];
                #[unroll]
                for i in 0..shape.rows {
                    let sum = fma(Quad::<F>::new(column[i]), row, self.get(i, j));
                    self.set(i, j, sum);
                }
            }
        }
    }

    /// The sum of the magnitudes in this unit's part of row `i`.
    pub fn norm(&self, #[comptime] i: usize) -> F {
        let mut sum = F::new(0.0);
        #[unroll]
        for j in 0..comptime!(self.shape.quads) {
            let value = self.get(i, j);
            #[unroll]
            for lane in 0..4usize {
                sum += F::abs(value[lane]);
            }
        }
        sum
    }

    /// The largest magnitude in this unit's part of row `i`.
    pub fn peak(&self, #[comptime] i: usize) -> F {
        let mut peak = F::new(0.0);
        #[unroll]
        for j in 0..comptime!(self.shape.quads) {
            peak = max(peak, quad_peak::<F>(self.get(i, j)));
        }
        peak
    }
}

#[cube]
pub fn quad_peak<F: Float>(value: Quad<F>) -> F {
    max(max(F::abs(value[0]), F::abs(value[1])), max(F::abs(value[2]), F::abs(value[3])))
}

/// This unit's share of `shape.slab` rows by `shape.width()` quads of a factor. It waits in
/// registers while the slab before it is multiplied, which hides the latency of the read.
#[derive(CubeType)]
pub struct Slab<F: Float> {
    pub quads: Array<Quad<F>>,
    #[cube(comptime)]
    pub shape: CubeShape,
    #[cube(comptime)]
    pub by_column: bool,
}

#[cube]
impl<F: Float> Slab<F> {
    pub fn new(#[comptime] shape: CubeShape, #[comptime] by_column: bool) -> Slab<F> {
        Slab::<F> { quads: Array::new(comptime!(shape.share())), shape, by_column }
    }

    /// The row and quad of this unit's `n`th piece, and whether there is one. Neighbouring units
    /// take neighbouring addresses.
    pub fn place(&self, #[comptime] n: usize) -> (usize, usize, bool) {
        let shape = comptime!(self.shape);
        let width = comptime!(shape.width());
        let at = near(UNIT_POS as usize) + n * shape.units;
        let inside =
            comptime!((n + 1) * shape.units <= shape.slab * width) || at < shape.slab * width;
        if comptime!(self.by_column) {
            (at % shape.slab, at / shape.slab, inside)
        } else {
            (at / width, at % width, inside)
        }
    }

    /// Reads the slab at `first_row` and `first_quad` of the factor at `base`.
    pub fn fetch<S: Float, N: Size>(
        &mut self,
        source: &Source<S, N>,
        base: usize,
        first_row: usize,
        first_quad: usize,
    ) {
        #[unroll]
        for n in 0..comptime!(self.shape.share()) {
            let (row, quad, inside) = self.place(n);
            if inside {
                self.quads[n] = source.quad::<F>(base, first_row + row, first_quad + quad);
            }
        }
    }

    /// Writes the slab to `stage`, from `at`.
    pub fn stash(&self, stage: &mut SharedMemory<Quad<F>>, at: usize) {
        #[unroll]
        for n in 0..comptime!(self.shape.share()) {
            let (row, quad, inside) = self.place(n);
            let mut place = near(at + UNIT_POS as usize) + comptime!(n * self.shape.units);
            if comptime!(self.by_column) {
                place = at + row * comptime!(self.shape.width()) + quad;
            }
            if inside {
                stage[place] = self.quads[n];
            }
        }
    }
}
