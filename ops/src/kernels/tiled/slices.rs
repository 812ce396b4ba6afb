//! Shares the step of a vector, or of a thin panel, among a whole cube, whose time would otherwise go on waiting for one row after another.
//!
//! The units form *slices*, and the factor's rows are dealt out among those. A unit sums its slice's terms of one vec4, a
//! K-tile at a time, and reads its first K-tile a step early. The units that have the tiles then add up the parts.
//!
//! Neighbouring units read neighbouring entries. Where those lie along a row, the units are of one slice, which has one for
//! every vec4. Where they lie down a column, the units are of different slices. A slice may then have fewer units than
//! there are vec4s, and take those in several *sweeps*.

use super::{Columns, Tile, TiledShape};
use crate::kernels::common::prelude::*;

#[derive(CubeType)]
pub struct Slices<F: Float> {
    /// This unit's vec4 of each row of a K-tile.
    lines: Vec4s<F>,
    parts: SharedMemory<Vec4<F>>,
    slice: usize,
    /// The vec4 that this unit takes in the first sweep.
    first_vec4: usize,
    #[cube(comptime)]
    shape: TiledShape,
    #[cube(comptime)]
    layout: SourceLayout,
}

#[cube]
impl<F: Float> Slices<F> {
    /// Unless the shape has slices, it takes no room worth counting.
    pub fn new(#[comptime] shape: TiledShape, #[comptime] layout: SourceLayout) -> Slices<F> {
        let (unit, across) = (near(UNIT_POS as usize), comptime!(shape.slice_units()));
        let (slice, first_vec4) = if comptime!(layout.by_column) {
            (unit % shape.slices, unit / shape.slices)
        } else {
            (unit / across, unit % across)
        };
        Slices::<F> {
            lines: Vec4s::<F>::new(comptime!(if shape.slices > 1 { shape.k_tile } else { 1 })),
            parts: SharedMemory::<Vec4<F>>::new(comptime!(shape.parts().max(1))),
            slice,
            first_vec4,
            shape,
            layout,
        }
    }

    /// Row `k` of this slice's K-tile in a `turn`.
    fn row(&self, turn: usize, #[comptime] k: usize) -> usize {
        let shape = comptime!(self.shape);
        if comptime!(self.layout.by_column) {
            (turn * shape.k_tile + k) * shape.slices + self.slice
        } else {
            (turn * shape.slices + self.slice) * shape.k_tile + k
        }
    }

    /// Reads this unit's first K-tile, if the factor is stored.
    pub fn fetch<S: Float, N: Size>(&mut self, source: &Source<S, N>, factor: &Factor) {
        if source.is_stored(factor) {
            self.read::<S, N>(source, factor, 0usize, self.first_vec4);
        }
    }

    /// Reads a `vec4` of this slice's K-tile in a `turn`. Past the factor's edges it reads other entries.
    fn read<S: Float, N: Size>(
        &mut self,
        source: &Source<S, N>,
        factor: &Factor,
        turn: usize,
        vec4: usize,
    ) {
        #[unroll]
        for k in 0..comptime!(self.shape.k_tile) {
            let row = self.row(turn, k);
            if comptime!(source.layout.conjugated.is_some()) {
                self.lines[k] = source.vec4::<F>(factor, row, vec4);
            } else {
                self.lines[k] = Vec4::<F>::cast_from(source.nearest_vec4(factor, row, vec4));
            }
        }
    }

    /// Makes the tiles the `panel` times the `current` factor, whose first K-tiles have been fetched, and fetches
    /// those of the `next`. In a vector's join it also gives the tiles each column's largest term. The whole cube must call it.
    pub fn multiply<K: Size, S: Float, N: Size>(
        &mut self,
        tile: &mut Tile<F>,
        panel: &Columns<F, K>,
        source: &Source<S, N>,
        current: &Factor,
        next: &Factor,
    ) {
        let (shape, size) = (comptime!(self.shape), comptime!(self.layout.size));
        let (across, zero) = (comptime!(shape.slice_units()), F::new(0.0));
        let (pitch, finds_terms) = (comptime!(panel.pitch), comptime!(self.layout.joins_columns()));
        let mut terms = Vec4::<F>::new(zero);
        if source.is_stored(current) {
            for sweep in 0..comptime!(shape.width().div_ceil(across)) {
                let vec4 = sweep * across + self.first_vec4;
                let mut sums = zeros::<F>(shape.rows);
                for turn in 0..comptime!(size.div_ceil(shape.slices * shape.k_tile)) {
                    if sweep + turn > 0 {
                        self.read::<S, N>(source, current, turn, vec4);
                    }
                    #[unroll]
                    for k in 0..shape.k_tile {
                        let row = self.row(turn, k);
                        #[unroll]
                        for n in 0..pitch {
                            let lefts = panel.vectors[min(row, size - 1) * pitch + n];
                            #[unroll]
                            for lane in 0..shape.vector_width {
                                let i = comptime!(n * shape.vector_width + lane);
                                let left = Vec4::<F>::new(select(row < size, lefts[lane], zero));
                                sums[i] = fma(left, self.lines[k], sums[i]);
                                if finds_terms {
                                    terms = max(terms, Vec4::<F>::abs(left * self.lines[k]));
                                }
                            }
                        }
                    }
                }
                #[unroll]
                for i in 0..shape.rows {
                    self.hand_in(i, vec4, sums[i]);
                }
            }
        }
        self.fetch::<S, N>(source, next);
        // Publishes the parts. The fold's other barriers end the reads of them.
        sync_cube();
        if tile.active {
            let vec4 = tile.vec4(0usize);
            #[unroll]
            for i in 0..shape.rows {
                let mut sum = Vec4::<F>::new(zero);
                if source.is_stored(current) {
                    sum = self.gather(i, vec4, true);
                } else {
                    // A diagonal gives these columns terms from only their own four rows.
                    #[unroll]
                    for k in 0..4usize {
                        let line = source.vec4::<F>(current, 4 * vec4 + k, vec4);
                        sum = fma(Vec4::<F>::new(panel.entry(i, 4 * vec4 + k)), line, sum);
                    }
                }
                tile.set(i, 0usize, sum);
            }
        }
        // A partial product lies along its rows, so a join has one sweep.
        if finds_terms {
            // Ends the reads of the sums.
            sync_cube();
            self.hand_in(0usize, self.first_vec4, terms);
            // Publishes the terms.
            sync_cube();
            if tile.active {
                tile.set_terms(self.gather(0usize, tile.vec4(0usize), false));
            }
        }
    }

    /// Writes this slice's `part` of a `vec4` of row `i`, unless the unit or the vec4 is a spare one.
    fn hand_in(&mut self, #[comptime] i: usize, vec4: usize, part: Vec4<F>) {
        let shape = comptime!(self.shape);
        let is_needed = (UNIT_POS as usize) < comptime!(shape.slices * shape.slice_units());
        if is_needed && vec4 < comptime!(shape.width()) {
            let first = self.slice * comptime!(shape.parts() / shape.slices);
            self.parts[first + comptime!(i * shape.width()) + vec4] = part;
        }
    }

    /// The sum, or else the largest, of all the parts of a `vec4` of row `i`, with zeros past the factor's edge.
    fn gather(&self, #[comptime] i: usize, vec4: usize, #[comptime] sums: bool) -> Vec4<F> {
        let (shape, size) = (comptime!(self.shape), comptime!(self.layout.size));
        let at = comptime!(i * shape.width()) + vec4;
        let mut total = self.parts[at];
        #[unroll]
        for slice in 1..shape.slices {
            let part = self.parts[comptime!(slice * shape.parts() / shape.slices) + at];
            total = if comptime!(sums) { total + part } else { max(total, part) };
        }
        #[unroll]
        for lane in 0..4usize {
            // A row's padding may hold anything.
            total[lane] = select(4 * vec4 + lane < size, total[lane], F::new(0.0));
        }
        total
    }
}

/// Gives `scales` the exponent of each tile's largest term with a `factor`, so that the vector's owner need not read
/// the factor's exponents one after another.
#[cube]
pub fn report_exponents<F: Float, S: Float, N: Size>(
    tile: &Tile<F>,
    scales: &mut SharedMemory<Exponent>,
    source: &Source<S, N>,
    factor: &Factor,
) {
    if tile.active {
        let mut max_exp = exponents::empty();
        #[unroll]
        for own in 0..4usize {
            let row = min(tile.column(own), comptime!(source.layout.size - 1));
            max_exp =
                raise_max::<F>(max_exp, tile.entry(0usize, own), source.exponent(factor, row));
        }
        scales[tile.vec4(0usize)] = max_exp;
    }
}
