//! Converts between complex matrices and their real forms, `[[re, im], [-im, re]]`.

use cubecl::prelude::*;

use crate::kernels::common::StateArray;

/// Fills in the lower half of `count` scaled matrices of each chain from the upper: below `[a, b]`
/// comes `[-b, a]`. A unit takes an entry of each of `a` and `b`, so the vectors must be of one.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn complete<F: Float, M: Size>(
    matrices: &mut StateArray<F, M>,
    chains: usize,
    count: usize,
    #[define(F)] _type: StorageType,
) {
    let (size, side) = (comptime!(matrices.size), comptime!(matrices.size / 2));
    let (matrix, column) = (ABSOLUTE_POS / side / side, ABSOLUTE_POS % side);
    if matrix < chains * count {
        let row = matrices.first_row(matrix / count, matrix % count) + ABSOLUTE_POS / side % side;
        let (upper, lower) = (row * size + column, (row + side) * size + column);
        matrices.values[lower] = -matrices.values[upper + side];
        matrices.values[lower + side] = matrices.values[upper];
        if column == 0 {
            matrices.exponents[row + side] = matrices.exponents[row];
        }
    }
}

/// Takes the gradient of dense real matrices apart, an entry of each part to a unit. If `transposed`
/// is nonzero, they are the transposes of the matrices of the transposed parts.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn take_apart<F: Float>(
    whole: &Array<F>,
    re: &mut Array<F>,
    im: &mut Array<F>,
    len: usize,
    side: usize,
    transposed: u32,
    #[define(F)] _type: StorageType,
) {
    if ABSOLUTE_POS < len {
        let (row, area) = (ABSOLUTE_POS / side, side * side);
        let upper = ABSOLUTE_POS / area * 4 * area + row % side * 2 * side + ABSOLUTE_POS % side;
        let lower = upper + 2 * area;
        let turned = whole[upper + side] - whole[lower];
        re[ABSOLUTE_POS] = whole[upper] + whole[lower + side];
        im[ABSOLUTE_POS] = select(transposed == 0, turned, -turned);
    }
}
