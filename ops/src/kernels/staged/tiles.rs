//! The tiles in shared memory through which movers and walkers pass their work. There are two of each kind, so that one
//! is filled while the other is used. `StagedShape::shared_bytes` adds them up.

use super::StagedShape;
use crate::kernels::common::prelude::*;
use crate::kernels::unit::UnitRows;

/// Each step's factor and bias.
#[derive(CubeType)]
pub struct Records<F: Float, K: Size> {
    vectors: SharedMemory<Vector<F, K>>,
    #[cube(comptime)]
    pub adding: bool,
    #[cube(comptime)]
    pub shape: StagedShape,
}

#[cube]
impl<F: Float, K: Size> Records<F, K> {
    pub fn new(
        #[comptime] tiles: usize,
        #[comptime] adding: bool,
        #[comptime] shape: StagedShape,
    ) -> Records<F, K> {
        let vectors = SharedMemory::new(comptime!(tiles * shape.slots() * shape.pitch(adding)));
        Records::<F, K> { vectors, adding, shape }
    }

    /// Stores the `nth` record among some `values`, with its factor `transposed` or not.
    pub fn put(
        &mut self,
        slot: usize,
        values: &Array<F>,
        #[comptime] nth: usize,
        #[comptime] transposed: bool,
    ) {
        let size = comptime!(self.shape.size);
        let (len, width) = (comptime!(self.shape.record(self.adding)), K::value());
        #[unroll]
        for part in 0..comptime!(len.div_ceil(width)) {
            let mut vector = Vector::<F, K>::empty();
            #[unroll]
            for lane in 0..width {
                let at = comptime!((part * width + lane).min(len - 1));
                let from = comptime!(if transposed && at < size * size {
                    at % size * size + at / size
                } else {
                    at
                });
                let value = values[nth * len + from];
                if comptime!(width == 1) {
                    vector = Vector::<F, K>::cast_from(value);
                } else {
                    vector[lane] = value;
                }
            }
            self.vectors[near(slot * comptime!(self.shape.pitch(self.adding))) + part] = vector;
        }
    }

    /// Reads `count` records from a `slot` on.
    pub fn get(&self, slot: usize, #[comptime] count: usize) -> Array<F> {
        let (len, width) = (comptime!(self.shape.record(self.adding)), K::value());
        let pitch = comptime!(self.shape.pitch(self.adding));
        let mut values = Array::<F>::new(comptime!(count * len));
        let first = near(slot * pitch);
        #[unroll]
        for nth in 0..count {
            #[unroll]
            for part in 0..comptime!(len.div_ceil(width)) {
                let vector = self.vectors[first + comptime!(nth * pitch + part)];
                #[unroll]
                for lane in 0..comptime!((len - part * width).min(width)) {
                    let at = comptime!(nth * len + part * width + lane);
                    values[at] =
                        if comptime!(width == 1) { F::cast_from(vector) } else { vector[lane] };
                }
            }
        }
        values
    }
}

/// A row for each slot, which is worth its entries times two to its exponent. If there are no tiles of them,
/// they are not stored.
#[derive(CubeType)]
pub struct Rows<F: Float> {
    entries: SharedMemory<F>,
    pub exponents: SharedMemory<Exponent>,
    #[cube(comptime)]
    size: usize,
    #[cube(comptime)]
    kept: bool,
}

#[cube]
impl<F: Float> Rows<F> {
    pub fn new(#[comptime] tiles: usize, #[comptime] shape: StagedShape) -> Rows<F> {
        let (size, slots) = (shape.size, comptime!((tiles * shape.slots()).max(1)));
        let entries = SharedMemory::<F>::new(comptime!(slots * (size | 1)));
        Rows::<F> { entries, exponents: SharedMemory::new(slots), size, kept: comptime!(tiles > 0) }
    }

    /// Stores the `nth` row among some `entries`.
    pub fn put(
        &mut self,
        slot: usize,
        entries: &Array<F>,
        #[comptime] nth: usize,
        exponent: Exponent,
    ) {
        if comptime!(self.kept) {
            let size = comptime!(self.size);
            self.exponents[slot] = exponent;
            #[unroll]
            for column in 0..size {
                self.entries[slot * comptime!(size | 1) + column] = entries[nth * size + column];
            }
        }
    }

    /// Gives `row` the row of a `slot`, as it stands.
    pub fn take(&self, slot: usize, row: &mut UnitRows<F>) {
        #[unroll]
        for column in 0..comptime!(self.size) {
            row.entries[column] = self.entry(slot, column);
        }
        row.exponents[0] = self.exponents[slot];
        row.drift[0] = 0i32;
    }

    pub fn entry(&self, slot: usize, column: usize) -> F {
        self.entries[slot * comptime!(self.size | 1) + column]
    }
}
