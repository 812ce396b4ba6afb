//! A mover's part of a tile: reading its steps' factors and biases, and writing their states.

use super::tiles::{Records, Rows, Seat};
use super::walker::settle;
use crate::kernels::block::Biases;
use crate::kernels::common::indexing::read;
use crate::kernels::common::prelude::*;
use crate::kernels::unit::UnitRows;

/// A mover's records of one tile, on their way from global memory. It has other work until they come.
#[derive(CubeType)]
pub struct Fetched<F: Float> {
    values: Array<F>,
    codes: Array<u32>,
}

#[cube]
impl<F: Float> Fetched<F> {
    /// Starts to read a `tile`. The chain's last step stands in for later ones.
    pub fn read<S: Float, T: Float, N: Size>(
        source: &Source<S, N>,
        biases: &Optional<Biases<T>>,
        runs: &RunLayout,
        seat: &Seat,
        tile: usize,
    ) -> Fetched<F> {
        let (size, depth) = (comptime!(seat.shape.size), comptime!(seat.shape.depth));
        let len = comptime!(seat.shape.record(biases.is_some()));
        let (origin, first) = (source.origin(seat.chain), tile * seat.span());
        let mut values = Array::<F>::new(comptime!(depth * len));
        let mut codes = Array::<u32>::new(depth);
        let mut bases = Array::<usize>::new(depth);
        // All the codes are asked for before any is waited for.
        #[unroll]
        for nth in 0..depth {
            let step = min(first + seat.turn(nth), runs.steps - 1);
            let factor = source.locate(runs, seat.chain, origin, step);
            codes[nth] = factor.code;
            bases[nth] = factor.base;
        }
        #[unroll]
        for nth in 0..depth {
            let factor = Factor { base: bases[nth], code: codes[nth] };
            source.whole::<F>(&factor, &mut values, comptime!(nth * len));
            #[comptime]
            if let Optional::Some(biases) = biases {
                let (start, wanted) = biases.locate(seat.chain, first + seat.turn(nth), codes[nth]);
                #[unroll]
                for part in 0..comptime!(size.div_ceil(4)) {
                    let vec4 = read::<F, T>(&biases.rows, start, part, wanted, size);
                    #[unroll]
                    for lane in 0..comptime!((size - 4 * part).min(4)) {
                        values[nth * len + size * size + 4 * part + lane] = vec4[lane];
                    }
                }
            }
        }
        Fetched::<F> { values, codes }
    }

    /// Stores the tile. A bad factor has a row of NaN, and steps past the chain's last take the identity.
    pub fn put<K: Size>(
        &mut self,
        records: &mut Records<F, K>,
        steps: usize,
        seat: &Seat,
        tile: usize,
    ) {
        let (size, len) =
            (comptime!(seat.shape.size), comptime!(seat.shape.record(records.adding)));
        #[unroll]
        for nth in 0..comptime!(seat.shape.depth) {
            let is_past = tile * seat.span() + seat.turn(nth) >= steps;
            #[unroll]
            for at in 0..size * size {
                let mut entry = self.values[nth * len + at];
                if comptime!(at < size) {
                    entry =
                        select(self.codes[nth] == BAD, nan_if::<F>(self.codes[nth] == BAD), entry);
                }
                let identity = F::new(comptime!(f32::from(at % (size + 1) == 0)));
                self.values[nth * len + at] = select(is_past, identity, entry);
            }
            records.put(seat.slot(tile) + seat.turn(nth), &self.values, nth);
        }
    }
}

/// Writes the states of a `tile`, on target if they are scaled. Returns whether that lost an entry.
#[cube]
pub fn write_states<F: Float, P: Float, M: Size>(
    walked: &Rows<F>,
    states: &mut StateArray<P, M>,
    runs: &RunLayout,
    seat: &Seat,
    tile: usize,
) -> bool {
    let (shape, after) = (comptime!(seat.shape), min(runs.moment, 1));
    let mut row = UnitRows::<F>::new(0usize, comptime!(shape.unit()));
    #[unroll]
    for nth in 0..shape.depth {
        let (step, at) =
            (tile * seat.span() + seat.turn(nth), seat.slot(tile) + seat.turn(nth) + after);
        let (slot, wanted) = runs.state_slot(step + after, 0usize, runs.steps);
        if wanted && step < runs.steps {
            #[unroll]
            for column in 0..shape.size {
                row.entries[column] = walked.entry(at, column);
            }
            row.exponents[0] = walked.exponents[at];
            row.drift[0] = 0i32;
            if states.content == SCALED {
                settle::<F>(&mut row);
            }
            let base_row = states.first_row(seat.chain, slot);
            row.store::<P, M>(states, base_row, false, false);
        }
    }
    row.lost != 0
}
