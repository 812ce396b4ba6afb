//! The forward loop for [small rows](super::small).
//!
//! A general step spends several times as long on finding its factor, and on its loops, as on the
//! arithmetic of a 2×2 matrix. This loop takes the ordinary steps, and stops before any other.

use std::ops::Range;

use super::RealState;
use super::small::{SmallRows, Unrolled};
use super::steady::{PAUSE, Steady};
use crate::cpu::chain::reader::{LARGEST_READ, Reader, dense};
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
        let mut rows = SmallRows::<T, N, R>::of(&state.rows)?;
        let count = steps.len();
        let taken = match dense::<T, N>(walk, steps.clone()) {
            Some(matrices) if matches!(sink, Sink::Nothing) => matrices
                .iter()
                .map_while(|matrix| rows.times(matrix).map(|after| rows = after))
                .count(),
            Some(matrices) => fold(&mut rows, 0..count, count, false, &mut sink, |rows, at| {
                Some(([Some(rows), None], rows.times(&matrices[at])?))
            }),
            None if const { N > LARGEST_READ } => return None,
            None => {
                let reader = Reader::<T, N>::new(walk, Direction::Forward)?;
                let steady = Steady::new(walk, Direction::Forward, walk.bias);
                let (mut taken, mut end) = (0, 0);
                while taken == end && taken < count {
                    end = count;
                    if const { R == 1 }
                        && let Some(steady) = &steady
                    {
                        let mut copy = rows;
                        taken += steady
                            .forward(&mut copy, steps.start + taken..steps.end, &mut sink)
                            .unwrap_or(0);
                        (rows, end) = (copy, count.min(taken + PAUSE));
                    }
                    taken = fold(
                        &mut rows,
                        taken..end,
                        count,
                        walk.options.reversed,
                        &mut sink,
                        |rows, at| advance(rows, walk, &reader, walk.position(steps.start + at)),
                    );
                }
                taken
            }
        };
        rows.store(&mut state.rows);
        Some(taken)
    }
}

/// The rows before each of a step's stages, and the rows after it.
type Stepped<T, const N: usize, const R: usize> =
    ([Option<SmallRows<T, N, R>>; 2], SmallRows<T, N, R>);

/// Takes `some` of `count` steps, until one gives `None`, and returns the number of the next.
#[inline(always)]
fn fold<T: Float, const N: usize, const R: usize>(
    rows: &mut SmallRows<T, N, R>,
    some: Range<usize>,
    count: usize,
    reversed: bool,
    sink: &mut Sink<RealState<T>>,
    step: impl Fn(SmallRows<T, N, R>, usize) -> Option<Stepped<T, N, R>>,
) -> usize {
    for taken in some.clone() {
        let Some((before, after)) = step(*rows, taken) else { return taken };
        match sink {
            Sink::Nothing => (),
            Sink::Results(out) => {
                let slot = if reversed { count - 1 - taken } else { taken };
                after.write(&mut out[slot * R * N..][..R * N]);
            }
            Sink::Tape(tape) => before.into_iter().flatten().for_each(|rows| rows.save(tape)),
        }
        *rows = after;
    }
    some.end
}

#[inline(always)]
fn advance<T: Float, const N: usize, const R: usize>(
    rows: SmallRows<T, N, R>,
    walk: &Walk<T>,
    reader: &Reader<T, N>,
    position: usize,
) -> Option<Stepped<T, N, R>> {
    let stages = walk.stages(position);
    if stages.is_empty() {
        return Some(([None; 2], rows));
    }
    let matrix = reader.matrix(walk.entry(position)?);
    let (between, after) = match stages {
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
    let after = match reader.bias(position) {
        Some(bias) => after.plus(bias)?,
        None => after,
    };
    Some(([Some(rows), between], after))
}
