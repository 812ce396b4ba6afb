//! A complex factor as the real matrix `[[re, im], [-im, re]]`, read from its two parts where they lie.

use super::prelude::*;

/// The sign of an entry: −1 in the quadrant that holds `-im`, and 1 elsewhere.
#[cube]
pub fn sign<F: Float>(row: usize, column: usize, #[comptime] layout: SourceLayout) -> F {
    let half = comptime!(layout.size / 2);
    let conjugated = comptime!(layout.conjugated == Some(true));
    let negated = (row >= half) != conjugated && (column >= half) == conjugated;
    select(negated, F::new(-1.0), F::new(1.0))
}

/// Gives a [`vec4()`] its signs. Those of a real factor stay as they are.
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

/// An entry of the factor at `base`, without its [`sign()`].
#[cube]
pub fn entry<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    imaginary: &Array<Vector<S, N>>,
    base: usize,
    row: usize,
    column: usize,
) -> F {
    let half = comptime!(source.layout.size / 2);
    let at = base + row % half * source.row + column % half * source.column;
    if (row >= half) == (column >= half) {
        stored::scalar::<F, S, N>(&source.values, at)
    } else {
        stored::scalar::<F, S, N>(imaginary, at)
    }
}

/// A vec4 of a row of the factor at `base`, without its signs, and with zeros past the row's end.
/// Vectors are used only if a part's rows are whole vec4s.
#[cube]
pub fn vec4<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    imaginary: &Array<Vector<S, N>>,
    base: usize,
    row: usize,
    vec4: usize,
) -> Vec4<F> {
    let (size, width) = (comptime!(source.layout.size), N::value());
    let half = comptime!(size / 2);
    let mut value = Vec4::<F>::new(F::new(0.0));
    if comptime!(width == 4) {
        let at = (base + row % half * source.row) / 4 + vec4 % comptime!(half / 4);
        if (row >= half) == (vec4 * 4 >= half) {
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

/// Reads all of the factor at `base` into `out`, with its signs, row-major from `at`.
#[cube]
pub fn whole<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    imaginary: &Array<Vector<S, N>>,
    base: usize,
    out: &mut Array<F>,
    #[comptime] at: usize,
) {
    let layout = comptime!(source.layout);
    let (size, half) = (layout.size, comptime!(layout.size / 2));
    let (mut re, mut im) = (Array::<F>::new(half * half), Array::<F>::new(half * half));
    let (at_base, strides) = ((base, source.row, source.column), layout.strides);
    stored::square::<F, S, N>(&source.values, at_base, &mut re, 0usize, half, strides);
    stored::square::<F, S, N>(imaginary, at_base, &mut im, 0usize, half, strides);
    #[unroll]
    for entry in 0..half * half {
        let upper = comptime!(at + entry / half * size + entry % half);
        let lower = comptime!(upper + half * size);
        let turned =
            if comptime!(layout.conjugated == Some(true)) { -im[entry] } else { im[entry] };
        out[upper] = re[entry];
        out[upper + half] = turned;
        out[lower] = -turned;
        out[lower + half] = re[entry];
    }
}
