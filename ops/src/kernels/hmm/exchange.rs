//! What a trellis's units share.

use cubecl::prelude::*;

use super::HmmShape;
use super::unit_map::Place;
use crate::kernels::common::{Vec4, near};

/// Rows of one value from each unit of a plane group. Others may read what one posts after a barrier.
/// [`HmmShape::shared_bytes`] adds them up.
#[derive(CubeType)]
pub struct Board<E: Numeric> {
    values: SharedMemory<E>,
    #[cube(comptime)]
    shape: HmmShape,
}

#[cube]
impl<E: Numeric> Board<E> {
    pub fn new(#[comptime] shape: HmmShape, #[comptime] rows: usize) -> Board<E> {
        let values = SharedMemory::new_aligned(comptime!(rows * shape.lanes()), 16usize);
        Board::<E> { values, shape }
    }

    fn at(&self, row: usize, lane: usize) -> usize {
        near(row * comptime!(self.shape.lanes()) + lane)
    }

    pub fn post(&mut self, place: &Place, row: usize, value: E) {
        let at = self.at(row, place.lane);
        self.values[at] = value;
    }

    /// The value of this unit's state.
    pub fn get(&self, place: &Place, row: usize) -> E {
        self.values[self.at(row, place.lane)]
    }

    /// Posts to the plane group's four rows.
    pub fn post_four(&mut self, place: &Place, values: Vec4<E>) {
        #[unroll]
        for k in 0..4usize {
            self.post(place, place.row + k, values[k]);
        }
    }

    /// The values of this unit's state in four rows.
    pub fn four(&self, place: &Place, first: usize) -> Vec4<E> {
        let mut values = Vec4::<E>::empty();
        #[unroll]
        for k in 0..4usize {
            values[k] = self.get(place, first + k);
        }
        values
    }

    /// The values of four states in one row.
    pub fn vec4(&self, row: usize, vec4: usize) -> Vec4<E> {
        let (first, mut values) = (self.at(row, vec4 * 4), Vec4::<E>::empty());
        #[unroll]
        for lane in 0..4usize {
            values[lane] = self.values[first + lane];
        }
        values
    }

    pub fn dot(&self, row: usize, line: &Array<Vec4<E>>) -> E {
        let mut sums = self.vec4(row, 0usize) * line[0];
        #[unroll]
        for vec4 in 1..comptime!(self.shape.vec4s()) {
            sums = fma(self.vec4(row, vec4), line[vec4], sums);
        }
        total::<E>(sums)
    }

    pub fn sum(&self, row: usize) -> E {
        let mut sums = self.vec4(row, 0usize);
        #[unroll]
        for vec4 in 1..comptime!(self.shape.vec4s()) {
            sums += self.vec4(row, vec4);
        }
        total::<E>(sums)
    }

    pub fn largest(&self, row: usize) -> E {
        let mut peaks = self.vec4(row, 0usize);
        #[unroll]
        for vec4 in 1..comptime!(self.shape.vec4s()) {
            peaks = max(peaks, self.vec4(row, vec4));
        }
        largest::<E>(peaks)
    }

    /// Whether any of the leaders' `votes` is true. All units take part, and meet a barrier.
    pub fn any(&mut self, place: &Place, vote: bool) -> bool {
        if place.leads {
            self.post(place, 0usize, E::cast_from(vote && place.exists));
        }
        sync_cube();
        self.sum(0usize) != E::from_int(0)
    }
}

#[cube]
pub fn total<E: Numeric>(x: Vec4<E>) -> E {
    (x[0] + x[1]) + (x[2] + x[3])
}

#[cube]
pub fn largest<E: Numeric>(x: Vec4<E>) -> E {
    max(max(x[0], x[1]), max(x[2], x[3]))
}
