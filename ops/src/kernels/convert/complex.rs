//! Converts between complex matrices and their real forms, `[[re, im], [-im, re]]`.

use crate::kernels::common::prelude::*;

/// Fills in the lower half of `count` scaled matrices of each chain from the upper: below `[a, b]`
/// comes `[-b, a]`. A unit takes an entry of each of `a` and `b`, so the vectors must be of one.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn complete<F: Float, M: Size>(
    matrices: &mut StateArray<F, M>,
    chains: usize,
    count: usize,
    #[define(F)] _type: StorageType,
) {
    let (size, half) = (comptime!(matrices.size), comptime!(matrices.size / 2));
    let (matrix, column) = (ABSOLUTE_POS / half / half, ABSOLUTE_POS % half);
    if matrix < chains * count {
        let row = matrices.first_row(matrix / count, matrix % count) + ABSOLUTE_POS / half % half;
        let (upper, lower) = (row * size + column, (row + half) * size + column);
        matrices.values[lower] = -matrices.values[upper + half];
        matrices.values[lower + half] = matrices.values[upper];
        if column == 0 {
            matrices.exponents[row + half] = matrices.exponents[row];
        }
    }
}

/// Turns the gradient `[[a, b], [c, d]]` of each dense real form into those of its parts, `a + d`
/// and `b − c`, an entry of each to a unit. If `transposed` is nonzero, the forms are transposes,
/// which negates the second.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn take_apart<F: Float>(
    whole: &Array<F>,
    re: &mut Array<F>,
    im: &mut Array<F>,
    len: usize,
    half: usize,
    transposed: u32,
    #[define(F)] _type: StorageType,
) {
    if ABSOLUTE_POS < len {
        let (row, area) = (ABSOLUTE_POS / half, half * half);
        let upper = ABSOLUTE_POS / area * 4 * area + row % half * 2 * half + ABSOLUTE_POS % half;
        let lower = upper + 2 * area;
        let turned = whole[upper + half] - whole[lower];
        re[ABSOLUTE_POS] = whole[upper] + whole[lower + half];
        im[ABSOLUTE_POS] = select(transposed == 0, turned, -turned);
    }
}
