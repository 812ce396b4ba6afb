//! A unit's share of a block of a product, held in registers.

use cubecl::prelude::*;

use super::source::{Factor, Source};
use super::{Quad, near};
use crate::plan::CubeShape;

/// `shape.rows` rows by `shape.quads` quads of a block. A unit's rows come in bundles and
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
        self.row_group * comptime!(self.shape.rows.min(self.shape.bundle))
            + comptime!(self.shape.row_offset(i))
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

    /// Adds one slab's terms. `left` holds `[slab, pitch]` scalars from `left_at`, and `right` holds
    /// `[slab, width]` quads from `right_at`. Terms are added in order, one by one, so the bits do
    /// not depend on the shape.
    pub fn accumulate(
        &mut self,
        left: &SharedMemory<F>,
        left_at: usize,
        right: &SharedMemory<Quad<F>>,
        right_at: usize,
        #[comptime] pitch: usize,
    ) {
        let shape = comptime!(self.shape);
        let width = comptime!(shape.width());
        // Only a stretch of the slab is written out in full: the time to compile goes by the source.
        let stretch = comptime!(shape.stretch);
        let mut row = Array::<Quad<F>>::new(shape.quads);
        for part in 0..comptime!(shape.slab / stretch) {
            let left_corner = near(left_at + part * stretch * pitch + self.row(0usize));
            let right_corner = near(right_at + part * stretch * width + self.quad(0usize));
            #[unroll]
            for k in 0..stretch {
                #[unroll]
                for j in 0..shape.quads {
                    row[j] = right[right_corner + comptime!(k * width + shape.quad_offset(j))];
                }
                self.add_term(left, left_corner + k * pitch, &row);
            }
        }
    }

    /// Like [`accumulate`](Self::accumulate), reading rows `first_row ..` of the factor where they
    /// lie. With one group of rows no two units want the same entries, so staging would gain nothing.
    pub fn accumulate_direct<S: Float, N: Size>(
        &mut self,
        strip: &SharedMemory<F>,
        source: &Source<S, N>,
        factor: &Factor,
        first_row: usize,
    ) {
        let shape = comptime!(self.shape);
        let height = comptime!(shape.height());
        let corner = near(first_row * height + self.row(0usize));
        let mut row = Array::<Quad<F>>::new(shape.quads);
        #[unroll]
        for k in 0..shape.slab {
            #[unroll]
            for j in 0..shape.quads {
                row[j] = source.quad::<F>(factor, first_row + k, self.quad(j));
            }
            self.add_term(strip, corner + k * height, &row);
        }
    }

    /// Adds the column that starts at `left[at]` times `row`.
    fn add_term(&mut self, left: &SharedMemory<F>, at: usize, row: &Array<Quad<F>>) {
        let shape = comptime!(self.shape);
        let order = comptime!(std::env::var("ORDER").map_or(0usize, |x| x.parse().unwrap()));
        if comptime!(order == 0) {
            #[unroll]
            for i in 0..shape.rows {
                let scalar = Quad::<F>::new(left[at + comptime!(shape.row_offset(i))]);
                #[unroll]
                for j in 0..shape.quads {
                    let sum = fma(scalar, row[j], self.get(i, j));
                    self.set(i, j, sum);
                }
            }
        } else {
            let mut column = Array::<F>::new(shape.rows);
            #[unroll]
            for i in 0..shape.rows {
                column[i] = left[at + comptime!(shape.row_offset(i))];
            }
            let w = comptime!(4 * shape.quads);
            #[unroll]
            for t in 0..shape.rows * w {
                let i = comptime!(match order {
                    1 => t / w,
                    2 => t % shape.rows,
                    _ =>
                        if t / shape.rows % 2 == 0 {
                            t % shape.rows
                        } else {
                            shape.rows - 1 - t % shape.rows
                        },
                });
                let c = comptime!(match order {
                    1 =>
                        if t / w % 2 == 0 {
                            t % w
                        } else {
                            w - 1 - t % w
                        },
                    _ => t / shape.rows,
                });
                let mut sum = self.get(i, comptime!(c / 4));
                sum[comptime!(c % 4)] =
                    fma(column[i], row[comptime!(c / 4)][comptime!(c % 4)], sum[comptime!(c % 4)]);
                self.set(i, comptime!(c / 4), sum);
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
