//! A mover's part of a tile: reading its steps' factors and biases, and writing their states.

use super::seat::Seat;
use super::tiles::{Records, Rows};
use super::walker::settle;
use crate::kernels::block::Biases;
use crate::kernels::common::prelude::*;
use crate::kernels::unit::UnitRows;

/// A mover's records of one tile, on their way from global memory. It has other work until they come.
#[derive(CubeType)]
pub struct Fetched<F: Float> {
    values: Array<F>,
    /// The biases of any twin's records.
    twin_biases: Array<F>,
    codes: Array<u32>,
}

#[cube]
impl<F: Float> Fetched<F> {
    /// Starts to read a `tile`, for records that are `adding` or not. The chain's last step stands in for those
    /// that it lacks.
    pub fn read<S: Float, T: Float, B: Float, N: Size>(
        source: &Source<S, N>,
        biases: &Optional<Biases<T>>,
        twin_biases: &Optional<Biases<B>>,
        runs: &RunLayout,
        seat: &Seat,
        tile: usize,
        #[comptime] adding: bool,
    ) -> Fetched<F> {
        let (size, depth) = (comptime!(seat.shape.size), comptime!(seat.shape.depth));
        let (len, origin) = (comptime!(seat.shape.record(adding)), source.origin(seat.chain));
        let mut values = Array::<F>::new(comptime!(depth * len));
        let mut twins = Array::<F>::new(comptime!(depth * size));
        let mut codes = Array::<u32>::new(depth);
        let mut bases = Array::<usize>::new(depth);
        // All the codes are asked for before any is waited for.
        #[unroll]
        for nth in 0..depth {
            let step = min(seat.step(tile, seat.turn(nth)), runs.steps - 1);
            let factor = source.locate(runs, seat.chain, origin, step);
            codes[nth] = factor.code;
            bases[nth] = factor.base;
        }
        #[unroll]
        for nth in 0..depth {
            let (step, code) = (seat.step(tile, seat.turn(nth)), codes[nth]);
            source.whole::<F>(
                &Factor { base: bases[nth], code },
                &mut values,
                comptime!(nth * len),
            );
            if adding {
                let (own, mirrored) =
                    ((seat.chain, step, code), (seat.chain, runs.steps - 1 - step, code));
                read_bias::<F, T>(
                    biases,
                    own,
                    &mut values,
                    comptime!(nth * len + size * size),
                    size,
                );
                read_bias::<F, B>(twin_biases, mirrored, &mut twins, comptime!(nth * size), size);
            }
        }
        Fetched::<F> { values, twin_biases: twins, codes }
    }

    /// Stores the tile, and for any `twins` its mirror image. A bad factor is NaN, and a step that the chain lacks takes
    /// the identity.
    pub fn put<K: Size>(
        &mut self,
        records: &mut Records<F, K>,
        steps: usize,
        seat: &Seat,
        tile: usize,
        #[comptime] twins: bool,
    ) {
        let (size, len) =
            (comptime!(seat.shape.size), comptime!(seat.shape.record(records.adding)));
        #[unroll]
        for nth in 0..comptime!(seat.shape.depth) {
            let (place, is_bad) = (seat.turn(nth), self.codes[nth] == BAD);
            #[unroll]
            for at in 0..size * size {
                let entry = select(is_bad, nan_if::<F>(is_bad), self.values[nth * len + at]);
                let identity = F::new(comptime!(f32::from(at % (size + 1) == 0)));
                self.values[nth * len + at] =
                    select(seat.step(tile, place) < steps, entry, identity);
            }
            records.put(seat.slot(tile) + place, &self.values, nth, false);
            if twins {
                #[unroll]
                for column in 0..comptime!(len - size * size) {
                    self.values[nth * len + size * size + column] =
                        self.twin_biases[nth * size + column];
                }
                records.put(seat.mirror(tile, place), &self.values, nth, true);
            }
        }
    }
}

/// Reads the bias of a chain's step with some code into `out`, from `at` on. It is zero if there is none.
#[cube]
fn read_bias<F: Float, T: Float>(
    biases: &Optional<Biases<T>>,
    chain_step_code: (usize, usize, u32),
    out: &mut Array<F>,
    #[comptime] at: usize,
    #[comptime] size: usize,
) {
    let (chain, step, code) = chain_step_code;
    #[unroll]
    for column in 0..size {
        out[at + column] = F::new(0.0);
    }
    #[comptime]
    if let Optional::Some(biases) = biases {
        let (start, wanted) = biases.locate(chain, step, code);
        if wanted {
            #[unroll]
            for column in 0..size {
                out[at + column] =
                    F::cast_from(biases.rows.values[start + column * biases.rows.column]);
            }
        }
    }
}

/// Writes the states of a `tile`, on target if they are scaled. Returns whether that lost an entry.
///
/// A mover whose step has no state to write repeats a neighbour's write. With no branch, its steps overlap in time.
#[cube]
pub fn write_states<F: Float, P: Float, M: Size>(
    walked: &Rows<F>,
    states: &mut StateArray<P, M>,
    runs: &RunLayout,
    seat: &Seat,
    tile: usize,
) -> bool {
    let (shape, first) = (comptime!(seat.shape), seat.step(tile, 0usize));
    let (after, halve) = (min(runs.moment, 1), runs.moment / 2);
    let mut slots = Array::<usize>::new(shape.depth);
    let mut base_rows = Array::<usize>::new(shape.depth);
    #[unroll]
    for nth in 0..shape.depth {
        let place = min(seat.turn(nth) | halve, runs.steps - 1 - first);
        slots[nth] = seat.slot(tile) + place + after;
        base_rows[nth] = states.first_row(seat.chain, (first + place) >> halve);
    }
    let mut row = UnitRows::<F>::new(0usize, comptime!(shape.unit()));
    if states.content == SCALED {
        #[unroll]
        for nth in 0..shape.depth {
            walked.take(slots[nth], &mut row);
            settle::<F>(&mut row);
            row.store::<P, M>(states, base_rows[nth], false, false);
        }
    } else {
        #[unroll]
        for nth in 0..shape.depth {
            walked.take(slots[nth], &mut row);
            let shift = exponents::narrow(row.exponents[0]);
            #[unroll]
            for vec4 in 0..comptime!(shape.size.div_ceil(4)) {
                states.put::<F>(base_rows[nth], vec4, row.vec4(0usize, vec4, F::new(1.0)), shift);
            }
        }
    }
    row.lost != 0
}
