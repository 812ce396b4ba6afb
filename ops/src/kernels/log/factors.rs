//! Reads factors of logarithms, whose zero is −∞ and whose one is 0.

use super::numbers::trimmed;
use crate::kernels::common::prelude::*;

/// A vec4 of a row of a stored factor, with −∞ outside the factor.
#[cube]
pub fn factor_vec4<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    factor: &Factor,
    row: usize,
    vec4: usize,
) -> Vec4<F> {
    let size = comptime!(source.layout.size);
    let value = Vec4::<F>::cast_from(source.nearest_vec4(factor, row, vec4));
    trimmed::<F>(value, vec4, comptime!(size.is_multiple_of(4)) || row < size, size)
}

/// A vec4 of the diagonal of a factor that is not stored.
#[cube]
pub fn diagonal_vec4<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    factor: &Factor,
    vec4: usize,
) -> Vec4<F> {
    let size = comptime!(source.layout.size);
    let mut value = Vec4::<F>::new(F::new(0.0));
    #[unroll]
    for lane in 0..comptime!(size.min(4)) {
        value[lane] = source.weight::<F>(factor, min(vec4 * 4 + lane, size - 1), F::new(0.0));
    }
    value
}
