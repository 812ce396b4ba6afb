//! A unit's column of the transition, which is all that it needs to sum its own state's terms.

use super::exchange::{largest, total};
use super::{Exchange, HmmMap, Markov};
use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers::{exp, exp_weight, finite_or_zero, neg_inf, trimmed};

/// A vec4 of this unit's column of the transition, or else of its row, with −∞ outside it.
#[cube]
pub fn line_vec4<F: Float, S: Float>(
    source: &Markov<S>,
    map: &HmmMap,
    vec4: usize,
    #[comptime] column: bool,
) -> Vec4<F> {
    let (size, origin) = (comptime!(source.layout.size), source.origin(map.chain));
    let mut value = Vec4::<F>::empty();
    #[unroll]
    for lane in 0..4usize {
        let (own, other) = (map.state, min(vec4 * 4 + lane, size - 1));
        let (row, across) = if comptime!(column) { (other, own) } else { (own, other) };
        value[lane] = source.scalar::<F>(origin + row * source.row + across * source.column);
    }
    trimmed::<F>(value, vec4, map.exists, size)
}

#[derive(CubeType)]
pub struct Transition<F: Float> {
    /// The exponentials of the column less its pivot.
    pub column: Vec4s<F>,
    /// The column's largest entry, or zero if that is not finite.
    pub pivot: F,
    /// Whether the column is all −∞.
    pub unreachable: bool,
}

#[cube]
impl<F: Float> Transition<F> {
    pub fn new<S: Float>(source: &Markov<S>, map: &HmmMap) -> Transition<F> {
        let vec4s = comptime!(map.shape.vec4s());
        let mut column = Vec4s::<F>::new(vec4s);
        let mut peaks = Vec4::<F>::new(neg_inf::<F>());
        #[unroll]
        for vec4 in 0..vec4s {
            column[vec4] = line_vec4::<F, S>(source, map, vec4, true);
            peaks = max(peaks, column[vec4]);
        }
        let peak = largest::<F>(peaks);
        let pivots = finite_or_zero::<F>(Vec4::<F>::new(peak));
        #[unroll]
        for vec4 in 0..vec4s {
            column[vec4] = exp::<F>(column[vec4] - pivots);
        }
        Transition::<F> { column, pivot: pivots[0], unreachable: peak == neg_inf::<F>() }
    }
}

/// The largest of this unit's terms from the state in a `row` of `logs`, or zero if that is not
/// finite, and the sum of `exp(term − largest)`.
#[cube]
pub fn exact_sum<F: Float, S: Float>(
    source: &Markov<S>,
    map: &HmmMap,
    logs: &Exchange<F>,
    row: usize,
) -> (F, F) {
    let vec4s = comptime!(map.shape.vec4s());
    let mut peaks = Vec4::<F>::new(neg_inf::<F>());
    for vec4 in 0..vec4s {
        peaks = max(peaks, logs.vec4(row, vec4) + line_vec4::<F, S>(source, map, vec4, true));
    }
    let pivots = finite_or_zero::<F>(Vec4::<F>::new(largest::<F>(peaks)));
    let mut sums = Vec4::<F>::new(F::new(0.0));
    for vec4 in 0..vec4s {
        let line = line_vec4::<F, S>(source, map, vec4, true);
        sums += exp_weight::<F>(logs.vec4(row, vec4) + line - pivots);
    }
    (pivots[0], total::<F>(sums))
}
