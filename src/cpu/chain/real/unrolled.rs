//! The forward loop for [small rows](super::small).
//!
//! A general step spends some 40 ns on finding its factor and on its loops, which is ten times the
//! arithmetic of a 2×2 matrix. This loop takes the ordinary steps, and stops before any other.

use std::ops::Range;

use super::RealState;
use super::small::{SmallRows, Unrolled};
use crate::cpu::chain::reader::Reader;
use crate::cpu::chain::state::Sink;
use crate::cpu::chain::walk::{Direction, Stage, Walk};
use crate::types::host::Float;

pub struct Forward<'a, 'w, T: Float> {
    pub state: &'w mut RealState<T>,
    pub walk: &'w Walk<'a, T>,
    pub steps: Range<usize>,
    pub sink: Sink<'w, RealState<T>>,
}

impl<T: Float> Unrolled for Forward<'_, '_, T> {
    fn run<const N: usize, const R: usize>(self) -> Option<usize> {
        let Self { state, walk, steps, mut sink } = self;
        let mut rows = SmallRows::<T, N, R>::last_of(&state.rows.values, &state.rows.exponents)?;
        let reader = Reader::<T, N>::new(walk, Direction::Forward)?;
        let mut taken = 0;
        for step in steps.clone() {
            let position = walk.position(step);
            let Some((between, after)) = advance(rows, walk, &reader, position) else { break };
            match &mut sink {
                Sink::Nothing => (),
                Sink::Results(out) => {
                    let slot = if walk.options.reversed { steps.len() - 1 - taken } else { taken };
                    after.write(&mut out[slot * R * N..][..R * N]);
                }
                Sink::Tape(tape) => {
                    for before in [Some(rows), between].into_iter().flatten() {
                        tape.values.extend_from_slice(before.values.as_flattened());
                        tape.scales.extend_from_slice(&before.exponents);
                    }
                }
            }
            (rows, taken) = (after, taken + 1);
        }
        rows.store(&mut state.rows);
        Some(taken)
    }
}

/// The rows between the stages of a step, if it has two, and the rows after it.
#[inline(always)]
fn advance<T: Float, const N: usize, const R: usize>(
    rows: SmallRows<T, N, R>,
    walk: &Walk<T>,
    reader: &Reader<T, N>,
    position: usize,
) -> Option<(Option<SmallRows<T, N, R>>, SmallRows<T, N, R>)> {
    let matrix = reader.matrix(walk.entry(position)?);
    let (between, after) = match walk.stages(position) {
        [Stage::Matrix] => (None, rows.times(&matrix)?),
        [Stage::Matrix, Stage::Weights] => {
            let between = rows.times(&matrix)?;
            (Some(between), between.weighed(reader.weights(position)?)?)
        }
        [Stage::Weights, Stage::Matrix] => {
            let between = rows.weighed(reader.weights(position)?)?;
            (Some(between), between.times(&matrix)?)
        }
        _ => return None,
    };
    match reader.bias(position) {
        Some(bias) => Some((between, after.plus(bias)?)),
        None => Some((between, after)),
    }
}
