//! The exchange buffers in shared memory, through which a cube's units see each other's entries.

use super::{HmmMap, HmmShape};
use crate::kernels::common::prelude::*;

/// Rows of one value from each unit of a plane group. Others may read a value after a barrier.
/// [`HmmShape::shared_bytes`] adds them up.
#[derive(CubeType)]
pub struct Exchange<E: Numeric> {
    values: SharedMemory<E>,
    #[cube(comptime)]
    shape: HmmShape,
}

#[cube]
impl<E: Numeric> Exchange<E> {
    pub fn new(#[comptime] shape: HmmShape, #[comptime] rows: usize) -> Exchange<E> {
        let values = SharedMemory::new_aligned(comptime!(rows * shape.group_units()), 16usize);
        Exchange::<E> { values, shape }
    }

    fn at(&self, row: usize, unit: usize) -> usize {
        near(row * comptime!(self.shape.group_units()) + unit)
    }

    pub fn put(&mut self, map: &HmmMap, row: usize, value: E) {
        let at = self.at(row, map.unit);
        self.values[at] = value;
    }

    /// The value of this unit's state.
    pub fn get(&self, map: &HmmMap, row: usize) -> E {
        self.values[self.at(row, map.unit)]
    }

    /// Writes to the plane group's four rows.
    pub fn put_four(&mut self, map: &HmmMap, values: Vec4<E>) {
        #[unroll]
        for k in 0..4usize {
            self.put(map, map.row + k, values[k]);
        }
    }

    /// The values of this unit's state in four rows.
    pub fn four(&self, map: &HmmMap, first: usize) -> Vec4<E> {
        let mut values = Vec4::<E>::empty();
        #[unroll]
        for k in 0..4usize {
            values[k] = self.get(map, first + k);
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

    /// The dot product of a row with `line`.
    pub fn dot(&self, row: usize, line: &Vec4s<E>) -> E {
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

    /// Whether any of the leader's units votes yes. All units take part, and meet a barrier.
    pub fn any(&mut self, map: &HmmMap, vote: bool) -> bool {
        if map.is_leader {
            self.put(map, 0usize, E::cast_from(vote && map.exists));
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
