//! Reads factors of logarithms, whose zero is −∞ and whose one is 0.

use cubecl::prelude::*;

use super::numbers::trimmed;
use crate::kernels::Quad;
use crate::kernels::source::{Factor, Source};

/// A quad of a row of a stored factor, with −∞ outside the factor.
#[cube]
pub fn factor_quad<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    factor: &Factor,
    row: usize,
    quad: usize,
) -> Quad<F> {
    let size = comptime!(source.form.size);
    let value = Quad::<F>::cast_from(source.nearest_quad(factor, row, quad));
    inside_factor::<F>(value, row, quad, size)
}

/// The same, from the stored quad that is nearest.
#[cube]
pub fn inside_factor<F: Float>(
    value: Quad<F>,
    row: usize,
    quad: usize,
    #[comptime] size: usize,
) -> Quad<F> {
    trimmed::<F>(value, quad, comptime!(size.is_multiple_of(4)) || row < size, size)
}

/// A quad of the diagonal of a factor that is not stored.
#[cube]
pub fn diagonal_quad<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    factor: &Factor,
    quad: usize,
) -> Quad<F> {
    let size = comptime!(source.form.size);
    let mut value = Quad::<F>::new(F::new(0.0));
    #[unroll]
    for lane in 0..comptime!(size.min(4)) {
        value[lane] = source.weight::<F>(factor, min(quad * 4 + lane, size - 1), F::new(0.0));
    }
    value
}
