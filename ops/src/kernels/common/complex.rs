//! A complex factor as the real matrix `[[re, im], [-im, re]]`, read from its two parts where they lie.

use super::prelude::*;
use super::source::SourceExpand;

/// Whether an entry is in one of the two quadrants that hold `re`. It does not compare the two
/// booleans, because cubecl's optimiser for SPIR-V panics where it could fold such a comparison.
#[cube]
fn is_real(row: usize, column: usize, #[comptime] half: usize) -> bool {
    (row < half && column < half) || (row >= half && column >= half)
}

/// The sign of an entry: −1 in the quadrant that holds `-im`, and 1 elsewhere.
#[cube]
pub fn sign<F: Float>(row: usize, column: usize, #[comptime] layout: SourceLayout) -> F {
    let half = comptime!(layout.size / 2);
    let negated = if comptime!(layout.conjugated == Some(true)) {
        row < half && column >= half
    } else {
        row >= half && column < half
    };
    select(negated, F::new(-1.0), F::new(1.0))
}

/// Gives a [`Source::complex_vec4`] its signs. Those of a real factor stay as they are.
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

#[cube]
impl<S: Float, N: Size> Source<S, N> {
    /// An entry of the factor at `base`, without its [`sign()`].
    pub fn complex_entry<F: Float>(&self, base: usize, row: usize, column: usize) -> F {
        let half = comptime!(self.layout.size / 2);
        let at = base + row % half * self.row + column % half * self.column;
        if is_real(row, column, half) {
            stored::scalar::<F, S, N>(&self.values, at)
        } else {
            stored::scalar::<F, S, N>(self.imaginary.given(), at)
        }
    }

    /// A vec4 of a row of the factor at `base`, without its signs, and with zeros past the row's
    /// end. Vectors are used only if a part's rows are whole vec4s.
    pub fn complex_vec4<F: Float>(&self, base: usize, row: usize, vec4: usize) -> Vec4<F> {
        let (size, width) = (comptime!(self.layout.size), N::value());
        let half = comptime!(size / 2);
        let mut value = Vec4::<F>::new(F::new(0.0));
        if comptime!(width == 4) {
            let at = (base + row % half * self.row) / 4 + vec4 % comptime!(half / 4);
            if is_real(row, vec4 * 4, half) {
                value = Vec4::<F>::cast_from(self.values[at]);
            } else {
                value = Vec4::<F>::cast_from(self.imaginary.given()[at]);
            }
        } else {
            #[unroll]
            for lane in 0..4usize {
                if comptime!(size % 4 == 0) || vec4 * 4 + lane < size {
                    value[lane] = self.complex_entry::<F>(base, row, vec4 * 4 + lane);
                }
            }
        }
        value
    }

    /// Reads all of the factor at `base` into `out`, with its signs, row-major from `at`.
    pub fn complex_whole<F: Float>(&self, base: usize, out: &mut Array<F>, #[comptime] at: usize) {
        let layout = comptime!(self.layout);
        let (size, half) = (layout.size, comptime!(layout.size / 2));
        let (mut re, mut im) = (Array::<F>::new(half * half), Array::<F>::new(half * half));
        let (at_base, strides) = ((base, self.row, self.column), layout.strides);
        stored::square::<F, S, N>(&self.values, at_base, &mut re, 0usize, half, strides);
        let imaginary = self.imaginary.given();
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
}
