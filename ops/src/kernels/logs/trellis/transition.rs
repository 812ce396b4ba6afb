//! A unit's column of the transition.

use cubecl::prelude::*;

use super::board::{Board, largest, total};
use super::place::Place;
use crate::kernels::Quad;
use crate::kernels::logs::numbers::{exp, exp_share, finite_or_zero, never, trimmed};
use crate::kernels::source::Source;

/// A quad of this unit's column of the transition, or else of its row, with −∞ outside it.
#[cube]
pub fn line_quad<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    place: &Place,
    quad: usize,
    #[comptime] column: bool,
) -> Quad<F> {
    let (size, origin) = (comptime!(source.form.size), source.origin(place.chain));
    let mut value = Quad::<F>::empty();
    #[unroll]
    for lane in 0..4usize {
        let (own, other) = (place.state, min(quad * 4 + lane, size - 1));
        let (row, across) = if comptime!(column) { (other, own) } else { (own, other) };
        value[lane] = source.scalar::<F>(origin + row * source.row + across * source.column);
    }
    trimmed::<F>(value, quad, place.exists, size)
}

#[derive(CubeType)]
pub struct Transition<F: Float> {
    /// The exponentials of the column less its level.
    pub column: Array<Quad<F>>,
    /// The column's largest entry, or zero if that is not finite.
    pub level: F,
    /// Whether the column is all −∞.
    pub barred: bool,
}

#[cube]
impl<F: Float> Transition<F> {
    pub fn new<S: Float>(source: &Source<S, Const<1>>, place: &Place) -> Transition<F> {
        let quads = comptime!(place.shape.quads());
        let mut column = Array::<Quad<F>>::new(quads);
        let mut peaks = Quad::<F>::new(never::<F>());
        #[unroll]
        for quad in 0..quads {
            column[quad] = line_quad::<F, S>(source, place, quad, true);
            peaks = max(peaks, column[quad]);
        }
        let peak = largest::<F>(peaks);
        let levels = finite_or_zero::<F>(Quad::<F>::new(peak));
        #[unroll]
        for quad in 0..quads {
            column[quad] = exp::<F>(column[quad] - levels);
        }
        Transition::<F> { column, level: levels[0], barred: peak == never::<F>() }
    }
}

/// The largest of this unit's terms from the state in a `row` of `logs`, or zero if that is not
/// finite, and the sum of their exponentials from that level.
#[cube]
pub fn exact_sum<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    place: &Place,
    logs: &Board<F>,
    row: usize,
) -> (F, F) {
    let quads = comptime!(place.shape.quads());
    let mut peaks = Quad::<F>::new(never::<F>());
    for quad in 0..quads {
        peaks = max(peaks, logs.quad(row, quad) + line_quad::<F, S>(source, place, quad, true));
    }
    let levels = finite_or_zero::<F>(Quad::<F>::new(largest::<F>(peaks)));
    let mut sums = Quad::<F>::new(F::new(0.0));
    for quad in 0..quads {
        let line = line_quad::<F, S>(source, place, quad, true);
        sums += exp_share::<F>(logs.quad(row, quad) + line - levels);
    }
    (levels[0], total::<F>(sums))
}
