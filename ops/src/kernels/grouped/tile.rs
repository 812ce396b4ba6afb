//! The sums that one unit keeps in registers: some vec4s of some of a tile's lanes.

use super::GroupedShape;
use super::lanes::{RUN, Tag};
use super::weights::{WeightArray, weighed};
use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;

/// A unit's lanes and its vec4s are interleaved with its neighbours', so that they read different banks.
#[derive(CubeType)]
pub struct Sums<F: Float> {
    values: Vec4s<F>,
    row_group: usize,
    column_group: usize,
    /// The first vec4 of the cube's strip.
    first: usize,
    /// Which of each sum's parts it takes.
    pub part: usize,
    /// The cube is rounded up to whole planes, and the spare units have no sums.
    pub active: bool,
    #[cube(comptime)]
    shape: GroupedShape,
}

#[cube]
impl<F: Float> Sums<F> {
    pub fn new(first: usize, #[comptime] shape: GroupedShape) -> Sums<F> {
        let (down, across) = (comptime!(shape.row_groups), comptime!(shape.column_groups()));
        let mut unit = near(UNIT_POS as usize);
        let (part, active) = (unit / (down * across), unit < down * across * shape.parts);
        if comptime!(shape.parts > 1) {
            unit %= down * across;
        }
        let mut row_group = unit % down;
        let mut column_group = unit / down;
        if comptime!(down.is_multiple_of(2) && across.is_multiple_of(2)) {
            // Four neighbours form a 2×2 patch, so each of their reads is shared by two of them.
            let pairs = comptime!(down / 2);
            row_group = unit / 4 % pairs * 2 + unit % 2;
            column_group = unit / 4 / pairs * 2 + unit / 2 % 2;
        }
        let values = zeros::<F>(comptime!(shape.rows * shape.vec4s));
        Sums::<F> { values, row_group, column_group, first, part, active, shape }
    }

    /// The vec4 of a lane that this unit's `j`th sums belong to. It is past the lane's end if they are spare.
    fn vec4(&self, #[comptime] j: usize) -> usize {
        let shape = comptime!(self.shape);
        let mut vec4 = self.column_group + comptime!(j * shape.column_groups());
        if comptime!(shape.is_spread()) {
            vec4 = select(vec4 < shape.strip, self.first + vec4, comptime!(shape.width()));
        }
        vec4
    }

    /// Adds four terms to each sum, in order: those of vec4 `column` of the `panel`'s lanes, and of the
    /// rows of the `stage` from `4 × staged` on.
    pub fn add(
        &mut self,
        panel: &SharedMemory<Vec4<F>>,
        column: usize,
        stage: &SharedMemory<Vec4<F>>,
        staged: usize,
    ) {
        let shape = comptime!(self.shape);
        let (width, pitch) = (shape.strip, comptime!(shape.pitch()));
        let left_corner = near(self.row_group * pitch + column);
        let right_corner = near(staged * comptime!(4 * width) + self.column_group);
        let mut left = Sequence::<Vec4<F>>::new();
        #[unroll]
        for i in 0..shape.rows {
            left.push(panel[left_corner + comptime!(i * shape.row_groups * pitch)]);
        }
        #[unroll]
        for k in 0..4usize {
            #[unroll]
            for j in 0..shape.vec4s {
                let right = stage[right_corner + comptime!(k * width + j * shape.column_groups())];
                #[unroll]
                for i in 0..shape.rows {
                    let at = comptime!(i * shape.vec4s + j);
                    self.values[at] = fma(Vec4::<F>::new(left[i][k]), right, self.values[at]);
                }
            }
        }
    }

    /// Adds up each sum's parts in order, by way of the `stage`. Only the first part's units stay active. The whole cube
    /// must call it.
    pub fn merge(&mut self, stage: &mut SharedMemory<Vec4<F>>) {
        let shape = comptime!(self.shape);
        let (units, own) = (comptime!(shape.part_units()), comptime!(shape.rows * shape.vec4s));
        let unit = UNIT_POS as usize % units;
        if self.active && self.part > 0 {
            #[unroll]
            for at in 0..own {
                stage[((self.part - 1) * own + at) * units + unit] = self.values[at];
            }
        }
        // Publishes the parts.
        sync_cube();
        self.active = self.part == 0;
        if self.active {
            for other in 0..comptime!(shape.parts - 1) {
                #[unroll]
                for at in 0..own {
                    self.values[at] += stage[(other * own + at) * units + unit];
                }
            }
        }
    }

    /// Multiplies the sums by the weights of the tile's `members`. If a product underflows, it marks
    /// its chain, of which each has so many `runs`.
    pub fn weigh(
        &mut self,
        weights: &WeightArray<F>,
        members: &SharedMemory<u32>,
        tags: &SharedMemory<Tag>,
        marks: &mut MarkArray,
        runs: usize,
    ) {
        let shape = comptime!(self.shape);
        let width = comptime!(shape.width());
        #[unroll]
        for i in 0..shape.rows {
            let row = self.row_group + comptime!(i * shape.row_groups);
            let first = (weights.first + members[row] as usize) * width;
            let mut lost = false;
            #[unroll]
            for j in 0..shape.vec4s {
                let vec4 = self.vec4(j);
                let signed = weights.values[first + min(vec4, width - 1)];
                let at = comptime!(i * shape.vec4s + j);
                let (product, sunk) = weighed::<F>(self.values[at], signed, weights.magnitudes);
                self.values[at] = product;
                lost = lost || (vec4 < width && sunk);
            }
            if lost {
                marks.raise(usize::cast_from(tags[row][RUN]) / runs, RANGE);
            }
        }
    }

    /// Writes the sums of a tile's first `count` `members` to their rows of `out`.
    pub fn scatter(&self, out: &mut Vec4s<F>, members: &SharedMemory<u32>, count: usize) {
        let (shape, width) = (comptime!(self.shape), comptime!(self.shape.width()));
        #[unroll]
        for i in 0..shape.rows {
            let row = self.row_group + comptime!(i * shape.row_groups);
            #[unroll]
            for j in 0..shape.vec4s {
                if self.active && row < count && self.vec4(j) < width {
                    let place = members[row] as usize * width + self.vec4(j);
                    out[place] = self.values[comptime!(i * shape.vec4s + j)];
                }
            }
        }
    }

    /// Writes the sums over the lanes that they came from.
    pub fn store(&self, panel: &mut SharedMemory<Vec4<F>>) {
        let shape = comptime!(self.shape);
        let (width, pitch) = (comptime!(shape.width()), comptime!(shape.pitch()));
        let corner = near(self.row_group * pitch + self.column_group);
        #[unroll]
        for j in 0..shape.vec4s {
            let offset = comptime!(j * shape.column_groups());
            if self.active && self.column_group + offset < width {
                #[unroll]
                for i in 0..shape.rows {
                    panel[corner + comptime!(i * shape.row_groups * pitch + offset)] =
                        self.values[comptime!(i * shape.vec4s + j)];
                }
            }
        }
    }
}
