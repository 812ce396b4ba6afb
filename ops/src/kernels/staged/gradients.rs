//! Turns a tile of adjoints into gradients. For a step `y·M + b`, with adjoint `a` after it, the gradient by `M` is the
//! outer product `yᵀ·a`; by `b` it is `a`. Neighbouring movers write neighbouring entries.

use super::seat::Seat;
use super::tiles::Rows;
use crate::kernels::common::prelude::*;

/// A kernel's view of [`FusedGradients`](super::FusedGradients).
#[derive(CubeLaunch, CubeType)]
pub struct GradientArrays<F: Float> {
    pub checkpoints: StateArray<F, Const<1>>,
    factors: StateArray<F, Const<1>>,
    biases: Optional<Strided<F>>,
    #[cube(comptime)]
    transposed: bool,
}

/// Writes the gradients of a `tile`, from the adjoints and the twins' states that were `walked`.
#[cube]
pub fn write_gradients<F: Float, S: Float, N: Size>(
    gradients: &mut GradientArrays<F>,
    walked: &Rows<F>,
    source: &Source<S, N>,
    steps: usize,
    seat: &Seat,
    tile: usize,
) {
    let size = comptime!(seat.shape.size);
    let (area, turns) = (comptime!(size * size), comptime!(seat.shape.depth * size));
    // A mover whose step is in the lead repeats a neighbour's write. With no branch, its steps overlap in time.
    let lead = select(tile == 0, seat.lead, 0usize);
    let transposed = comptime!(gradients.transposed);
    for part in 0..size {
        #[unroll]
        for nth in 0..turns {
            let task = seat.turn(part * turns + nth);
            let (place, row, column) = (max(task / area, lead), task % area / size, task % size);
            let (step, slot, twin) =
                (seat.step(tile, place), seat.slot(tile) + place, seat.mirror(tile, place));
            let (state, own) =
                split::<F>(walked.entry(twin, if transposed { column } else { row }));
            let (adjoint, other) =
                split::<F>(walked.entry(slot, if transposed { row } else { column }));
            let both = exponents::add(walked.exponents[twin], walked.exponents[slot]);
            let value =
                shifted::<F>(state * adjoint, exponents::narrow(both) + own + other, 2usize);
            let is_stored = code::<S, N>(source, seat.chain * steps + step) < DIAGONAL;
            let at = gradients.factors.first_row(seat.chain, step) + row;
            gradients.factors.write_one::<F>(at, column, select(is_stored, value, F::new(0.0)));
        }
    }
    #[comptime]
    if let Optional::Some(biases) = &mut gradients.biases {
        #[unroll]
        for nth in 0..turns {
            let (place, column) = (max(seat.turn(nth) / size, lead), seat.turn(nth) % size);
            let (step, slot) = (seat.step(tile, place), seat.slot(tile) + place);
            let (adjoint, own) = split::<F>(walked.entry(slot, column));
            let value =
                shifted::<F>(adjoint, exponents::narrow(walked.exponents[slot]) + own, 2usize);
            let is_used = code::<S, N>(source, seat.chain * steps + step) != UNUSED;
            let start = biases.start(seat.chain, step);
            biases.values[start + column] = select(is_used, value, F::new(0.0));
        }
    }
}

/// `x` as a number near 1 and a power of two, so that its product with another cannot leave the range.
#[cube]
fn split<F: Float>(x: F) -> (F, i32) {
    let exponent = representable::<F>(magnitude::<F>(x));
    (times::<F>(x, power::<F>(-exponent)), exponent)
}

/// The code `at` a place among a source's, or that of a stored matrix if it has none.
#[cube]
fn code<S: Float, N: Size>(source: &Source<S, N>, at: usize) -> u32 {
    let mut code = 0u32;
    if comptime!(source.layout.coded) {
        code = source.codes[at];
    }
    code
}
