//! A complex factor as the real matrix `[[re, im], [-im, re]]`, read from its two parts where they lie.

use cubecl::prelude::*;

use super::source::Source;
use super::{Quad, stored};

/// The sign of `im` in the lower half of the rows, or in the upper.
#[cube]
fn sign<F: Float>(lower: bool, #[comptime] conjugated: Option<bool>) -> F {
    select(lower == comptime!(conjugated == Some(true)), F::new(1.0), F::new(-1.0))
}

/// An entry of the factor at `base`.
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
    let mut value = F::new(0.0);
    if (row >= side) == (column >= side) {
        value += stored::scalar::<F, S, N>(&source.values, at);
    } else {
        let sign = sign::<F>(row >= side, comptime!(source.form.conjugated));
        value += sign * stored::scalar::<F, S, N>(imaginary, at);
    }
    value
}

/// A quad of one of its rows, with zeros past the end. With vectors, a part's rows are whole quads.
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
            let sign = sign::<F>(row >= side, comptime!(source.form.conjugated));
            value = Quad::<F>::new(sign) * Quad::<F>::cast_from(imaginary[at]);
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
