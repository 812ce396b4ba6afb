//! The register tile of a GEMM: the entries of a product that one unit sums, as outer products of a
//! column of the left-hand operand with a row of the right-hand one.

use super::{Columns, TiledShape};
use crate::kernels::common::prelude::*;

/// `shape.rows` rows by `shape.vec4s` vec4s of a cube tile. A unit's rows come in vectors and its
/// vec4s one by one, interleaved with its neighbours', so that they read adjacent addresses.
#[derive(CubeType)]
pub struct Tile<F: Float> {
    /// Each sum is a variable of its own. An array would take three statements for each, which is
    /// slow to compile.
    sums: Sequence<RuntimeCell<F>>,
    /// The magnitude of the largest term in each column, if the tile keeps them.
    terms: Sequence<RuntimeCell<F>>,
    pub row_group: usize,
    pub column_group: usize,
    /// The cube is rounded up to whole planes, and the spare units have no tile.
    pub active: bool,
    #[cube(comptime)]
    pub shape: TiledShape,
    #[cube(comptime)]
    kept_terms: usize,
}

#[cube]
impl<F: Float> Tile<F> {
    pub fn new(#[comptime] shape: TiledShape) -> Tile<F> {
        Tile::<F>::keeping_terms(shape, false)
    }

    /// A tile that finds each column's largest [`term`](Self::term) as it sums, if it `keeps` them.
    pub fn keeping_terms(#[comptime] shape: TiledShape, #[comptime] keeps: bool) -> Tile<F> {
        let unit = near(UNIT_POS as usize);
        let mut row_group = unit % shape.row_groups;
        let mut column_group = unit / shape.row_groups;
        if comptime!(shape.row_groups.is_multiple_of(2) && shape.column_groups.is_multiple_of(2)) {
            // Four neighbours form a 2×2 patch, so each of their reads is shared by two of them.
            let pairs = comptime!(shape.row_groups / 2);
            row_group = unit / 4 % pairs * 2 + unit % 2;
            column_group = unit / 4 / pairs * 2 + unit / 2 % 2;
        }
        let mut sums = Sequence::<RuntimeCell<F>>::new();
        #[unroll]
        for _ in 0..comptime!(4 * shape.rows * shape.vec4s) {
            sums.push(RuntimeCell::<F>::new(F::new(0.0)));
        }
        let kept_terms = comptime!(if keeps { 4 * shape.vec4s } else { 0 });
        let mut terms = Sequence::<RuntimeCell<F>>::new();
        #[unroll]
        for _ in 0..kept_terms {
            terms.push(RuntimeCell::<F>::new(F::new(0.0)));
        }
        let active = unit < shape.row_groups * shape.column_groups;
        Tile::<F> { sums, terms, row_group, column_group, active, shape, kept_terms }
    }

    /// The cube tile's row that is this unit's row `i`.
    pub fn row(&self, #[comptime] i: usize) -> usize {
        self.row_group * comptime!(self.shape.vector_width) + comptime!(self.shape.row_offset(i))
    }

    /// The cube tile's vec4 that is this unit's vec4 `j`.
    pub fn vec4(&self, #[comptime] j: usize) -> usize {
        self.column_group + comptime!(self.shape.vec4_offset(j))
    }

    /// The cube tile's column that is this unit's `own`th.
    pub fn column(&self, #[comptime] own: usize) -> usize {
        self.vec4(comptime!(own / 4)) * 4 + comptime!(own % 4)
    }

    /// Whether that column is among the first `size`. Most are in every unit, at no cost.
    pub fn has_column(&self, #[comptime] own: usize, #[comptime] size: usize) -> bool {
        let last = comptime!((self.shape.vec4_offset(own / 4 + 1) - 1) * 4 + own % 4);
        let mut inside = true;
        if comptime!(last >= size) {
            inside = self.column(own) < size;
        }
        inside
    }

    pub fn get(&self, #[comptime] i: usize, #[comptime] j: usize) -> Vec4<F> {
        let mut value = Vec4::<F>::empty();
        #[unroll]
        for lane in 0..4usize {
            value[lane] = self.entry(i, comptime!(4 * j + lane));
        }
        value
    }

    pub fn set(&mut self, #[comptime] i: usize, #[comptime] j: usize, value: Vec4<F>) {
        #[unroll]
        for lane in 0..4usize {
            self.sums[comptime!((i * self.shape.vec4s + j) * 4 + lane)].store(value[lane]);
        }
    }

    pub fn clear(&mut self) {
        #[unroll]
        for at in 0..comptime!(4 * self.shape.rows * self.shape.vec4s) {
            self.sums[at].store(F::new(0.0));
        }
        #[unroll]
        for own in 0..comptime!(self.kept_terms) {
            self.terms[own].store(F::new(0.0));
        }
    }

    /// Multiplies row `i` by `scale`.
    pub fn scale(&mut self, #[comptime] i: usize, scale: F) {
        let width = comptime!(4 * self.shape.vec4s);
        #[unroll]
        for at in comptime!(i * width)..comptime!((i + 1) * width) {
            self.sums[at].store(self.sums[at].clone().consume() * scale);
        }
    }

    /// The entry in row `i` and in this unit's `column`th column.
    pub fn entry(&self, #[comptime] i: usize, #[comptime] column: usize) -> F {
        self.sums[comptime!(4 * i * self.shape.vec4s + column)].clone().consume()
    }

    /// The magnitude of the largest term that has been added to this unit's `own`th column.
    pub fn term(&self, #[comptime] own: usize) -> F {
        self.terms[own].clone().consume()
    }

    /// Sets the largest terms of a tile of one vec4.
    pub fn set_terms(&mut self, terms: Vec4<F>) {
        #[unroll]
        for own in 0..4usize {
            self.terms[own].store(terms[own]);
        }
    }

    /// Adds one K-tile's terms: of `left`'s columns from `first` on, and of the `[k_tile, width]`
    /// vec4s of `right` from `right_at` on. Terms are added in order, one by one, so the bits do
    /// not depend on the shape.
    pub fn accumulate<K: Size>(
        &mut self,
        left: &Columns<F, K>,
        first: usize,
        right: &SharedMemory<Vec4<F>>,
        right_at: usize,
    ) {
        let pitch = comptime!(left.pitch);
        let shape = comptime!(self.shape);
        let width = comptime!(shape.width());
        // Only a stretch of the K-tile is unrolled, since long sources are slow to compile.
        let unroll = comptime!(shape.unroll);
        let mut row = Vec4s::<F>::new(shape.vec4s);
        for part in 0..comptime!(shape.k_tile / unroll) {
            let left_corner = near((first + part * unroll) * pitch + self.row_group);
            let right_corner = near(right_at + part * unroll * width + self.vec4(0usize));
            #[unroll]
            for k in 0..unroll {
                #[unroll]
                for j in 0..shape.vec4s {
                    row[j] = right[right_corner + comptime!(k * width + shape.vec4_offset(j))];
                }
                self.add_term::<K>(left, left_corner + k * pitch, &row);
            }
        }
    }

    /// Adds the terms of rows `first_row ..` of the factor, straight from global memory. With one
    /// group of rows no two units want the same entries, so staging would gain nothing.
    pub fn accumulate_direct<K: Size, S: Float, N: Size>(
        &mut self,
        panel: &Columns<F, K>,
        source: &Source<S, N>,
        factor: &Factor,
        first_row: usize,
    ) {
        let shape = comptime!(self.shape);
        let pitch = comptime!(panel.pitch);
        let corner = near(first_row * pitch + self.row_group);
        let mut row = Vec4s::<F>::new(shape.vec4s);
        #[unroll]
        for k in 0..shape.k_tile {
            #[unroll]
            for j in 0..shape.vec4s {
                row[j] = source.vec4::<F>(factor, first_row + k, self.vec4(j));
            }
            self.add_term::<K>(panel, corner + k * pitch, &row);
        }
    }

    /// Adds the outer product of `row` and the column whose first vector is at `at`.
    fn add_term<K: Size>(&mut self, left: &Columns<F, K>, at: usize, row: &Vec4s<F>) {
        let shape = comptime!(self.shape);
        let mut column = Sequence::<F>::new();
        #[unroll]
        for n in 0..shape.rows / shape.vector_width {
            let vector = left.vectors[at + n * shape.row_groups];
            #[unroll]
            for lane in 0..shape.vector_width {
                column.push(vector[lane]);
            }
        }
        if comptime!(self.kept_terms > 0) {
            let mut peak = F::abs(column[0]);
            #[unroll]
            for i in 1..shape.rows {
                peak = max(peak, F::abs(column[i]));
            }
            #[unroll]
            for own in 0..comptime!(self.kept_terms) {
                let entry = row[comptime!(own / 4)][comptime!(own % 4)];
                self.terms[own].store(max(self.term(own), peak * F::abs(entry)));
            }
        }
        // Down one column and up the next: each multiply-add shares an operand with the one before,
        // which saves reading a register.
        #[unroll]
        for j in 0..shape.vec4s {
            let vec4 = row[j];
            #[unroll]
            for lane in 0..4usize {
                let entry = vec4[lane];
                #[unroll]
                for turn in 0..shape.rows {
                    let i = comptime!(if lane % 2 == 0 { turn } else { shape.rows - 1 - turn });
                    let at = comptime!((i * shape.vec4s + j) * 4 + lane);
                    self.sums[at].store(fma(column[i], entry, self.sums[at].clone().consume()));
                }
            }
        }
    }

    /// The sum of the magnitudes in this unit's part of row `i`.
    pub fn norm(&self, #[comptime] i: usize) -> F {
        let mut sum = F::abs(self.entry(i, 0usize));
        #[unroll]
        for column in 1..comptime!(4 * self.shape.vec4s) {
            sum += F::abs(self.entry(i, column));
        }
        sum
    }

    /// The least [`underflow::key()`] in this unit's part of row `i`.
    pub fn key(&self, #[comptime] i: usize) -> u32 {
        let mut key = u32::MAX.runtime();
        #[unroll]
        for column in 0..comptime!(4 * self.shape.vec4s) {
            key = min(key, underflow::key::<F>(self.entry(i, column)));
        }
        key
    }

    /// The largest magnitude in this unit's part of row `i`.
    pub fn peak(&self, #[comptime] i: usize) -> F {
        let mut peak = F::new(0.0);
        #[unroll]
        for column in 0..comptime!(4 * self.shape.vec4s) {
            peak = max(peak, F::abs(self.entry(i, column)));
        }
        peak
    }
}
