//! A complex factor as the real matrix `[[re, im], [-im, re]]`, read from its two parts where they lie.

use cubecl::prelude::*;

use super::{Source, SourceLayout, Vec4, stored};

/// −1 in the block that holds `-im`, and 1 elsewhere.
#[cube]
pub fn sign<F: Float>(row: usize, column: usize, #[comptime] layout: SourceLayout) -> F {
    let (side, conjugated) =
        (comptime!(layout.size / 2), comptime!(layout.conjugated == Some(true)));
    let negated = (row >= side) != conjugated && (column >= side) == conjugated;
    select(negated, F::new(-1.0), F::new(1.0))
}

/// Gives a [`vec4`] its signs. Those of a real factor stay as they are.
#[cube]
pub fn signed<F: Float>(
    unsigned: Vec4<F>,
    row: usize,
    vec4: usize,
    #[comptime] layout: SourceLayout,
) -> Vec4<F> {
    if comptime!(layout.conjugated.is_none()) {
        unsigned
    } else if comptime!(layout.size.is_multiple_of(8)) {
        unsigned * Vec4::<F>::new(sign::<F>(row, vec4 * 4, layout))
    } else {
        let mut signs = Vec4::<F>::empty();
        #[unroll]
        for lane in 0..4usize {
            signs[lane] = sign::<F>(row, vec4 * 4 + lane, layout);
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
    let side = comptime!(source.layout.size / 2);
    let at = base + row % side * source.row + column % side * source.column;
    if (row >= side) == (column >= side) {
        stored::scalar::<F, S, N>(&source.values, at)
    } else {
        stored::scalar::<F, S, N>(imaginary, at)
    }
}

/// A vec4 of one of its rows, likewise, with zeros past the end. With vectors, a part's rows are
/// whole vec4s.
#[cube]
pub fn vec4<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    imaginary: &Array<Vector<S, N>>,
    base: usize,
    row: usize,
    vec4: usize,
) -> Vec4<F> {
    let (size, width) = (comptime!(source.layout.size), N::value());
    let side = comptime!(size / 2);
    let mut value = Vec4::<F>::new(F::new(0.0));
    if comptime!(width == 4) {
        let at = (base + row % side * source.row) / 4 + vec4 % comptime!(side / 4);
        if (row >= side) == (vec4 * 4 >= side) {
            value = Vec4::<F>::cast_from(source.values[at]);
        } else {
            value = Vec4::<F>::cast_from(imaginary[at]);
        }
    } else {
        #[unroll]
        for lane in 0..4usize {
            if comptime!(size % 4 == 0) || vec4 * 4 + lane < size {
                value[lane] = entry::<F, S, N>(source, imaginary, base, row, vec4 * 4 + lane);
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
    let layout = comptime!(source.layout);
    let (size, side) = (layout.size, comptime!(layout.size / 2));
    let (mut re, mut im) = (Array::<F>::new(side * side), Array::<F>::new(side * side));
    let (row, column) = (source.row, source.column);
    stored::square::<F, S, N>(
        &source.values,
        (base, row, column),
        &mut re,
        0usize,
        side,
        layout.strides,
    );
    stored::square::<F, S, N>(
        imaginary,
        (base, row, column),
        &mut im,
        0usize,
        side,
        layout.strides,
    );
    #[unroll]
    for entry in 0..side * side {
        let upper = comptime!(at + entry / side * size + entry % side);
        let lower = comptime!(upper + side * size);
        let turned =
            if comptime!(layout.conjugated == Some(true)) { -im[entry] } else { im[entry] };
        out[upper] = re[entry];
        out[upper + side] = turned;
        out[lower] = -turned;
        out[lower + side] = re[entry];
    }
}
