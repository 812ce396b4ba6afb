//! The backward pass of marked chains of logarithms, in order. An entry's gradient goes back to its
//! terms by their softmax weights, and in max-plus all of it goes to the largest.

use super::logs::Pivot;
use super::row::{Row, column, span};
use super::{Entries, ExtendedShape, get, put, real};
use crate::kernels::common::prelude::*;

/// A kernel's view of [`Tapes`](super::Tapes). The ratios may have no buffer.
#[derive(CubeLaunch, CubeType)]
pub struct TapeArrays<W: Float> {
    pub states: Entries<W>,
    pub adjoints: Entries<W>,
    pub ratios: Entries<W>,
}

/// Writes a plain number as a real entry of extended states.
#[cube]
pub fn put_plain<W: Float>(states: &mut Entries<W>, row: usize, column: usize, value: W) {
    let (mantissa, exponent) = real::normalised::<W>(value, exponents::zero());
    put::<W>(states, row, column, mantissa, exponent);
}

/// Carries the gradient back from `carry_in` to `carry_out`, a row to a cube. The `biases` count
/// their steps from the last.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn extended_backward<W: Float, S: Float, B: Float>(
    source: &Source<S, Const<1>>,
    marks: &Marked,
    carry_in: &StateArray<W, Const<1>>,
    biases: &Optional<BiasArray<B>>,
    tapes: &mut TapeArrays<W>,
    carry_out: &mut StateArray<W, Const<1>>,
    runs: &RunLayout,
    #[comptime] shape: ExtendedShape,
    #[define(W, S, B)] _types: [StorageType; 3],
) {
    let (rows, columns) = (comptime!(carry_out.rows), comptime!(shape.columns()));
    let (chain, row) = (CUBE_POS / rows, CUBE_POS % rows);
    if chain >= runs.chains {
        terminate!();
    }
    if !marks.is_raised(chain) {
        terminate!();
    }
    let origin = source.origin(chain);
    let mut state = Row::<W>::new(shape);
    // For each entry after a step: its gradient over its mass, and the number of its pivot.
    let mut ratios = SharedMemory::<W>::new(shape.size);
    let mut pointers = SharedMemory::<u32>::new(shape.size);
    let mut grads = Array::<W>::new(columns);
    #[unroll]
    for nth in 0..columns {
        let column = min(column(nth, shape), comptime!(shape.size - 1));
        let (mantissa, exponent) =
            get::<W>(carry_in, carry_in.first_row(chain, 0usize) + row, column);
        grads[nth] = real::plain::<W>(mantissa, exponent);
    }

    for turn in 0..runs.steps {
        let step = runs.steps - 1 - turn;
        let factor = source.locate(runs, chain, origin, step);
        // Its barriers also end the last turn's reads of the ratios and the pointers.
        state.load(&tapes.states, tapes.states.first_row(chain, step), row);
        #[unroll]
        for nth in 0..columns {
            let column = column(nth, shape);
            if column < shape.size {
                let pivot = state.pivot::<S>(source, &factor, column);
                let grad = select(pivot.is_possible(), grads[nth], W::new(0.0));
                let mass = state.mass::<S>(&pivot, source, &factor, column);
                let ratio = grad / mass * nan_if::<W>(factor.bad());
                ratios[column] = ratio;
                pointers[column] = pivot.at as u32;
                let base_row = tapes.adjoints.first_row(chain, step);
                put_plain::<W>(&mut tapes.adjoints, base_row + row, column, grad);
                if tapes.ratios.content == EXTENDED {
                    let base_row = tapes.ratios.first_row(chain, step);
                    let pointer = Exponent::new(pivot.at as i32);
                    put::<W>(&mut tapes.ratios, base_row + row, column, ratio, pointer);
                }
            }
        }
        // Publishes the ratios and the pointers.
        sync_cube();

        #[unroll]
        for nth in 0..columns {
            let k = column(nth, shape);
            if k < shape.size {
                let (first, end) = span::<S>(source, &factor, k);
                let mut sum = W::new(0.0);
                for j in first..end {
                    let at = pointers[j] as usize;
                    let largest = state.term::<S>(source, &factor, at, j);
                    let pivot = Pivot::<W>::of(largest, state.exponents[at], at);
                    let term = state.term::<S>(source, &factor, k, j);
                    let max_plus = comptime!(shape.is_max_plus());
                    sum += ratios[j] * pivot.weight(term, state.exponents[k], k, max_plus);
                }
                #[comptime]
                if let Optional::Some(biases) = biases {
                    sum += biases.entry::<W>((chain, turn, row), factor.code, k);
                }
                grads[nth] = sum;
            }
        }
    }

    #[unroll]
    for nth in 0..columns {
        let (column, base_row) = (column(nth, shape), carry_out.first_row(chain, 0usize));
        if column < shape.size {
            put_plain::<W>(carry_out, base_row + row, column, grads[nth]);
        }
    }
}
