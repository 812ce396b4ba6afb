//! A unit's column of the transition.

use cubecl::prelude::*;

use super::exchange::{Board, largest, total};
use super::unit_map::Place;
use crate::kernels::common::{Source, Vec4};
use crate::kernels::log::numbers::{exp, exp_share, finite_or_zero, never, trimmed};

/// A vec4 of this unit's column of the transition, or else of its row, with −∞ outside it.
#[cube]
pub fn line_vec4<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    place: &Place,
    vec4: usize,
    #[comptime] column: bool,
) -> Vec4<F> {
    let (size, origin) = (comptime!(source.layout.size), source.origin(place.chain));
    let mut value = Vec4::<F>::empty();
    #[unroll]
    for lane in 0..4usize {
        let (own, other) = (place.state, min(vec4 * 4 + lane, size - 1));
        let (row, across) = if comptime!(column) { (other, own) } else { (own, other) };
        value[lane] = source.scalar::<F>(origin + row * source.row + across * source.column);
    }
    trimmed::<F>(value, vec4, place.exists, size)
}

#[derive(CubeType)]
pub struct Transition<F: Float> {
    /// The exponentials of the column less its level.
    pub column: Array<Vec4<F>>,
    /// The column's largest entry, or zero if that is not finite.
    pub level: F,
    /// Whether the column is all −∞.
    pub barred: bool,
}

#[cube]
impl<F: Float> Transition<F> {
    pub fn new<S: Float>(source: &Source<S, Const<1>>, place: &Place) -> Transition<F> {
        let vec4s = comptime!(place.shape.vec4s());
        let mut column = Array::<Vec4<F>>::new(vec4s);
        let mut peaks = Vec4::<F>::new(never::<F>());
        #[unroll]
        for vec4 in 0..vec4s {
            column[vec4] = line_vec4::<F, S>(source, place, vec4, true);
            peaks = max(peaks, column[vec4]);
        }
        let peak = largest::<F>(peaks);
        let levels = finite_or_zero::<F>(Vec4::<F>::new(peak));
        #[unroll]
        for vec4 in 0..vec4s {
            column[vec4] = exp::<F>(column[vec4] - levels);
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
    let vec4s = comptime!(place.shape.vec4s());
    let mut peaks = Vec4::<F>::new(never::<F>());
    for vec4 in 0..vec4s {
        peaks = max(peaks, logs.vec4(row, vec4) + line_vec4::<F, S>(source, place, vec4, true));
    }
    let levels = finite_or_zero::<F>(Vec4::<F>::new(largest::<F>(peaks)));
    let mut sums = Vec4::<F>::new(F::new(0.0));
    for vec4 in 0..vec4s {
        let line = line_vec4::<F, S>(source, place, vec4, true);
        sums += exp_share::<F>(logs.vec4(row, vec4) + line - levels);
    }
    (levels[0], total::<F>(sums))
}
