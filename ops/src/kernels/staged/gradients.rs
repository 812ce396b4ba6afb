//! Turns a tile of adjoints into gradients. For a step `y·M + b`, with adjoint `a` after it, the gradient by `M` is the
//! outer product `yᵀ·a`; by `b` it is `a`. Neighbouring movers write neighbouring entries.

use super::tiles::{Rows, Seat};
use crate::kernels::block::GradientArrays;
use crate::kernels::common::prelude::*;

/// A mover's forward states of one tile, on their way from global memory.
#[derive(CubeType)]
pub struct ForwardStates<F: Float> {
    entries: Array<F>,
    exponents: Array<Exponent>,
}

#[cube]
impl<F: Float> ForwardStates<F> {
    /// Starts to read a `tile`. The chain's last step stands in for later ones.
    pub fn read(
        gradients: &Optional<GradientArrays<F, Const<1>>>,
        steps: usize,
        seat: &Seat,
        tile: usize,
    ) -> ForwardStates<F> {
        let (size, depth) = (comptime!(seat.shape.size), comptime!(seat.shape.depth));
        let mut entries = Array::<F>::new(comptime!(depth * size));
        let mut exponents = Array::<Exponent>::new(depth);
        #[comptime]
        if let Optional::Some(gradients) = gradients {
            #[unroll]
            for nth in 0..depth {
                let step = min(tile * seat.span() + seat.turn(nth), steps - 1);
                let row = gradients.forward.first_row(seat.chain, step);
                exponents[nth] = gradients.forward.exponents[row];
                #[unroll]
                for column in 0..size {
                    entries[nth * size + column] = gradients.forward.get_one::<F>(row, column);
                }
            }
        }
        ForwardStates::<F> { entries, exponents }
    }

    pub fn put(&self, rows: &mut Rows<F>, seat: &Seat, tile: usize) {
        #[unroll]
        for nth in 0..comptime!(seat.shape.depth) {
            rows.put(seat.slot(tile) + seat.turn(nth), &self.entries, nth, self.exponents[nth]);
        }
    }
}

/// Writes the gradients of a `tile`, from its `forward` states, which are on target, and its `adjoints`.
#[cube]
pub fn write_gradients<F: Float, S: Float, N: Size>(
    gradients: &mut GradientArrays<F, Const<1>>,
    forward: &Rows<F>,
    adjoints: &Rows<F>,
    source: &Source<S, N>,
    steps: usize,
    seat: &Seat,
    tile: usize,
) {
    let size = comptime!(seat.shape.size);
    let (area, turns) = (comptime!(size * size), comptime!(seat.shape.depth * size));
    let first = tile * seat.span();
    for part in 0..size {
        #[unroll]
        for nth in 0..turns {
            let task = seat.turn(part * turns + nth);
            let (step, slot) = (first + task / area, seat.slot(tile) + task / area);
            let (row, column) = (task % area / size, task % size);
            let transposed = comptime!(gradients.transposed);
            let state = forward.entry(slot, if transposed { column } else { row });
            let adjoint = adjoints.entry(slot, if transposed { row } else { column });
            // With the adjoint near 1, the product is as far within the range as the state.
            let shift = representable::<F>(-magnitude::<F>(adjoint));
            let product = state * times::<F>(adjoint, power::<F>(shift));
            let both = exponents::add(forward.exponents[slot], adjoints.exponents[slot]);
            let value = shifted::<F>(product, exponents::narrow(both) - shift, 3usize);
            if step < steps {
                let is_stored = code::<S, N>(source, seat.chain * steps + step) < DIAGONAL;
                let at = gradients.factors.first_row(seat.chain, step) + row;
                gradients.factors.write_one::<F>(at, column, select(is_stored, value, F::new(0.0)));
            }
        }
    }
    #[comptime]
    if let Optional::Some(biases) = &mut gradients.biases {
        #[unroll]
        for nth in 0..turns {
            let task = seat.turn(nth);
            let (step, slot) = (first + task / size, seat.slot(tile) + task / size);
            let shift = exponents::narrow(adjoints.exponents[slot]);
            let value = shifted::<F>(adjoints.entry(slot, task % size), shift, 3usize);
            if step < steps {
                let is_used = code::<S, N>(source, seat.chain * steps + step) != UNUSED;
                let start = biases.start(seat.chain, step);
                biases.values[start + task % size] = select(is_used, value, F::new(0.0));
            }
        }
    }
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
