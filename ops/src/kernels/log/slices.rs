//! Shares one long vector's step among all the units of a cube.
//!
//! A vector has too few vec4s to keep a multiprocessor busy. So the factor's rows are dealt out to *slices*, in bands
//! of four. Each slice has a unit for every vec4, which sums that slice's part of the terms. After a barrier, the units
//! of the first slice put the parts together.

use super::numbers::{are_nan, neg_inf};
use super::{LogMap, Panel};
use crate::kernels::common::prelude::*;

/// The factor as the product takes it, at vec4 `vec4` of row `4 × band + k`. Where there are
/// [`exponentials`](super::exponentials), it is read from those.
#[cube]
fn line<F: Float, S: Float, N: Size>(
    panel: &Panel<F>,
    map: &LogMap,
    source: &Source<S, N>,
    factor: &Factor,
    exponentials: &Optional<Vec4s<F>>,
    band: usize,
    #[comptime] k: usize,
) -> Vec4<F> {
    #[comptime]
    match exponentials {
        Optional::Some(all) => all[(4 * band + k) * comptime!(map.shape.vec4s()) + map.vec4],
        Optional::None => panel.operand::<S, N>(map, source, factor, band, k, map.vec4),
    }
}

/// Leaves this unit's part of the row times the factor: of the real product, or in max-plus of the maximum.
#[cube]
pub fn forward<F: Float, S: Float, N: Size>(
    panel: &mut Panel<F>,
    map: &LogMap,
    source: &Source<S, N>,
    factor: &Factor,
    exponentials: &Optional<Vec4s<F>>,
) {
    let shape = comptime!(map.shape);
    let (vec4s, logs) = (comptime!(shape.vec4s()), comptime!(shape.semiring == Semiring::Log));
    let mut sum = Vec4::<F>::new(F::new(0.0));
    let mut best = Vec4::<F>::new(neg_inf::<F>());
    if map.group < shape.slices {
        for turn in 0..comptime!(vec4s.div_ceil(shape.slices)) {
            let band = turn * shape.slices + map.group;
            if comptime!(vec4s.is_multiple_of(shape.slices)) || band < vec4s {
                let left = if logs { panel.exps[band] } else { panel.logs[band] };
                #[unroll]
                for k in 0..4usize {
                    let line = line::<F, S, N>(panel, map, source, factor, exponentials, band, k);
                    if logs {
                        sum = fma(Vec4::<F>::new(left[k]), line, sum);
                    } else {
                        // `max` drops a NaN, which the sum of the terms keeps.
                        let term = Vec4::<F>::new(left[k]) + line;
                        sum += term;
                        best = max(best, term);
                    }
                }
            }
        }
        panel.parts[map.unit] = if logs { sum } else { select_many(are_nan::<F>(sum), sum, best) };
    }
}

/// Leaves this unit's part of the `ratios` times the transpose of the factor's exponentials.
#[cube]
pub fn backward<F: Float, S: Float, N: Size>(
    panel: &mut Panel<F>,
    map: &LogMap,
    ratios: &SharedMemory<Vec4<F>>,
    source: &Source<S, N>,
    factor: &Factor,
    exponentials: &Optional<Vec4s<F>>,
) {
    let (shape, vec4s) = (comptime!(map.shape), comptime!(map.shape.vec4s()));
    let mut sum = Vec4::<F>::new(F::new(0.0));
    if map.group < shape.slices {
        for turn in 0..comptime!(vec4s.div_ceil(shape.slices)) {
            let band = turn * shape.slices + map.group;
            if comptime!(vec4s.is_multiple_of(shape.slices)) || band < vec4s {
                let ratio = ratios[band];
                #[unroll]
                for k in 0..4usize {
                    #[comptime]
                    match exponentials {
                        Optional::Some(all) => {
                            let column = all[(4 * (vec4s + band) + k) * vec4s + map.vec4];
                            sum = fma(Vec4::<F>::new(ratio[k]), column, sum);
                        }
                        Optional::None => {
                            let terms = ratio
                                * panel.operand::<S, N>(map, source, factor, map.vec4, k, band);
                            sum[k] += (terms[0] + terms[1]) + (terms[2] + terms[3]);
                        }
                    }
                }
            }
        }
        panel.parts[map.unit] = sum;
    }
}

/// The sum of every slice's `parts` of this unit's vec4.
#[cube]
pub fn sum<F: Float>(parts: &SharedMemory<Vec4<F>>, map: &LogMap) -> Vec4<F> {
    let mut sum = parts[map.vec4];
    #[unroll]
    for slice in 1..comptime!(map.shape.slices) {
        sum += parts[comptime!(slice * map.shape.vec4s()) + map.vec4];
    }
    sum
}

/// The largest of those parts, or NaN if any is.
#[cube]
pub fn largest<F: Float>(panel: &Panel<F>, map: &LogMap) -> Vec4<F> {
    let mut best = panel.parts[map.vec4];
    #[unroll]
    for slice in 1..comptime!(map.shape.slices) {
        let part = panel.parts[comptime!(slice * map.shape.vec4s()) + map.vec4];
        best = select_many(are_nan::<F>(part).or(part.greater_than(best)), part, best);
    }
    best
}
