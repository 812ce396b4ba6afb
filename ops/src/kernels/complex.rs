//! A complex factor as the real matrix `[[re, im], [-im, re]]`, read from its two parts where they lie.

use cubecl::prelude::*;

use super::slots::Slots;
use super::source::{Form, Source};
use super::{Quad, stored};

/// −1 in the block that holds `-im`, and 1 elsewhere.
#[cube]
pub fn sign<F: Float>(row: usize, column: usize, #[comptime] form: Form) -> F {
    let (side, conjugated) = (comptime!(form.size / 2), comptime!(form.conjugated == Some(true)));
    let negated = (row >= side) != conjugated && (column >= side) == conjugated;
    select(negated, F::new(-1.0), F::new(1.0))
}

/// Gives a [`quad`] its signs. Those of a real factor stay as they are.
#[cube]
pub fn signed<F: Float>(
    unsigned: Quad<F>,
    row: usize,
    quad: usize,
    #[comptime] form: Form,
) -> Quad<F> {
    if comptime!(form.conjugated.is_none()) {
        unsigned
    } else if comptime!(form.size.is_multiple_of(8)) {
        unsigned * Quad::<F>::new(sign::<F>(row, quad * 4, form))
    } else {
        let mut signs = Quad::<F>::empty();
        #[unroll]
        for lane in 0..4usize {
            signs[lane] = sign::<F>(row, quad * 4 + lane, form);
        }
        unsigned * signs
    }
}

/// An entry of the factor at `base`, without its [`sign`].
#[cube]
pub fn entry<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    imaginary: &Array<Vector<S, N>>,
    base: usize,
    row: usize,
    column: usize,
) -> F {
    let side = comptime!(source.form.size / 2);
    let at = base + row % side * source.row + column % side * source.column;
    if (row >= side) == (column >= side) {
        stored::scalar::<F, S, N>(&source.values, at)
    } else {
        stored::scalar::<F, S, N>(imaginary, at)
    }
}

/// A quad of one of its rows, likewise, with zeros past the end. With vectors, a part's rows are
/// whole quads.
#[cube]
pub fn quad<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    imaginary: &Array<Vector<S, N>>,
    base: usize,
    row: usize,
    quad: usize,
) -> Quad<F> {
    let (size, width) = (comptime!(source.form.size), N::value());
    let side = comptime!(size / 2);
    let mut value = Quad::<F>::new(F::new(0.0));
    if comptime!(width == 4) {
        let at = (base + row % side * source.row) / 4 + quad % comptime!(side / 4);
        if (row >= side) == (quad * 4 >= side) {
            value = Quad::<F>::cast_from(source.values[at]);
        } else {
            value = Quad::<F>::cast_from(imaginary[at]);
        }
    } else {
        #[unroll]
        for lane in 0..4usize {
            if comptime!(size % 4 == 0) || quad * 4 + lane < size {
                value[lane] = entry::<F, S, N>(source, imaginary, base, row, quad * 4 + lane);
            }
        }
    }
    value
}

/// All of it, into `out`, row-major from `at`.
#[cube]
pub fn whole<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    imaginary: &Array<Vector<S, N>>,
    base: usize,
    out: &mut Array<F>,
    #[comptime] at: usize,
) {
    let form = comptime!(source.form);
    let (size, side) = (form.size, comptime!(form.size / 2));
    let (mut re, mut im) = (Array::<F>::new(side * side), Array::<F>::new(side * side));
    let (row, column) = (source.row, source.column);
    stored::square::<F, S, N>(
        &source.values,
        (base, row, column),
        &mut re,
        0usize,
        side,
        form.strides,
    );
    stored::square::<F, S, N>(imaginary, (base, row, column), &mut im, 0usize, side, form.strides);
    #[unroll]
    for entry in 0..side * side {
        let upper = comptime!(at + entry / side * size + entry % side);
        let lower = comptime!(upper + side * size);
        let turned = if comptime!(form.conjugated == Some(true)) { -im[entry] } else { im[entry] };
        out[upper] = re[entry];
        out[upper + side] = turned;
        out[lower] = -turned;
        out[lower + side] = re[entry];
    }
}

/// Fills in the lower half of `count` scaled matrices of each chain from the upper: below `[a, b]`
/// comes `[-b, a]`. A unit takes an entry of each of `a` and `b`, so the vectors must be of one.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn complete<F: Float, M: Size>(
    matrices: &mut Slots<F, M>,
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
