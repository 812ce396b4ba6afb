//! The slab of a factor that is on its way to shared memory.

use cubecl::prelude::*;

use super::source::{Factor, Form, Source};
use super::{Quad, complex, near};
use crate::plan::SlabShape;

/// The row and quad of this unit's `n`th piece of a slab, and whether there is one. Neighbouring units
/// take neighbouring addresses, and a unit keeps to one column if it can, to keep its addresses cheap.
#[cube]
pub fn place(
    #[comptime] n: usize,
    #[comptime] shape: SlabShape,
    #[comptime] by_column: bool,
) -> (usize, usize, bool) {
    let unit = near(UNIT_POS as usize);
    let lines = comptime!(shape.units / shape.width);
    if comptime!(by_column || lines == 0) {
        let (at, area) = (unit + n * shape.units, comptime!(shape.rows * shape.width));
        let inside = comptime!((n + 1) * shape.units <= area) || at < area;
        if by_column {
            (at % shape.rows, at / shape.rows, inside)
        } else {
            (at / shape.width, at % shape.width, inside)
        }
    } else {
        let takers = comptime!(lines.min(shape.rows - n * lines) * shape.width);
        let inside = comptime!(takers == shape.units) || unit < takers;
        (unit / shape.width + n * lines, unit % shape.width, inside)
    }
}

/// This unit's share of `shape.rows` rows by `shape.width` quads of a factor. It waits in
/// registers while the slab before it is multiplied, which hides the latency of the read.
#[derive(CubeType)]
pub struct Slab<F: Float> {
    /// A complex factor's have yet to be signed.
    pub quads: Array<Quad<F>>,
    first_row: usize,
    first_quad: usize,
    #[cube(comptime)]
    shape: SlabShape,
    #[cube(comptime)]
    form: Form,
    /// Whether its pieces are those of half the width, each a quad of both parts of a complex factor.
    /// Then no unit has to choose which part to read.
    #[cube(comptime)]
    paired: bool,
}

#[cube]
impl<F: Float> Slab<F> {
    /// `vectors` says that the source has vectors of four, and that [`quads`](Self::quads) may be
    /// in any order.
    pub fn new(
        #[comptime] shape: SlabShape,
        #[comptime] form: Form,
        #[comptime] vectors: bool,
    ) -> Slab<F> {
        let whole = comptime!(vectors && !form.sparse && 4 * shape.width == form.size);
        let whole = comptime!(whole && form.size.is_multiple_of(shape.rows));
        let paired = comptime!(whole && form.conjugated.is_some());
        let share = comptime!(if paired { 2 * shape.half().share() } else { shape.share() });
        let mut quads = Array::<Quad<F>>::new(share);
        #[unroll]
        for n in 0..share {
            quads[n] = Quad::<F>::new(F::new(0.0));
        }
        Slab::<F> { quads, first_row: 0usize, first_quad: 0usize, shape, form, paired }
    }

    /// Reads the slab at `first_row` and `first_quad` of a factor. `first_quad` never changes.
    pub fn fetch<S: Float, N: Size>(
        &mut self,
        source: &Source<S, N>,
        factor: &Factor,
        first_row: usize,
        first_quad: usize,
    ) {
        let (shape, form, width) = (comptime!(self.shape), comptime!(source.form), N::value());
        self.first_row = first_row;
        self.first_quad = first_quad;
        let lines = comptime!(shape.units / shape.width);
        let plain = comptime!(!form.sparse && form.conjugated.is_none());
        if comptime!(self.paired) {
            self.fetch_pairs::<S, N>(source, factor);
        } else if comptime!(width == 4 && form.size % 4 == 0 && plain && lines > 0) {
            // Whole vectors, evenly spaced. A piece past the last column stays the zero that it began as.
            let (row, quad, _) = place(0usize, shape, false);
            let (row, quad) = (first_row + row, first_quad + quad);
            let (start, apart) =
                ((factor.base + row * source.row) / 4 + quad, lines * source.row / 4);
            #[unroll]
            for n in 0..comptime!(shape.share()) {
                let (_, _, inside) = place(n, shape, false);
                let mut wanted = inside && quad < comptime!(form.size / 4);
                if comptime!(form.size % shape.rows != 0) {
                    self.quads[n] = Quad::<F>::new(F::new(0.0));
                    wanted = wanted && row + n * lines < form.size;
                }
                if wanted {
                    self.quads[n] = Quad::<F>::cast_from(source.values[start + n * apart]);
                }
            }
        } else {
            #[unroll]
            for n in 0..comptime!(shape.share()) {
                let (row, quad, inside) = place(n, shape, form.by_column);
                if inside {
                    self.quads[n] =
                        source.unsigned_quad::<F>(factor, first_row + row, first_quad + quad);
                }
            }
        }
    }

    fn fetch_pairs<S: Float, N: Size>(&mut self, source: &Source<S, N>, factor: &Factor) {
        let (half, size) = (comptime!(self.shape.half()), comptime!(self.form.size));
        #[comptime]
        if let ComptimeOption::Some(imaginary) = &source.imaginary {
            #[unroll]
            for n in 0..comptime!(half.share()) {
                let (row, quad, inside) = place(n, half, false);
                let row = (self.first_row + row) % comptime!(size / 2);
                let at = (factor.base + row * source.row) / 4 + quad;
                if inside {
                    self.quads[2 * n] = Quad::<F>::cast_from(source.values[at]);
                    self.quads[2 * n + 1] = Quad::<F>::cast_from(imaginary[at]);
                }
            }
        }
    }

    /// Writes the slab to `stage`, from `at`.
    pub fn stash(&self, stage: &mut SharedMemory<Quad<F>>, at: usize) {
        let (shape, form) = (comptime!(self.shape), comptime!(self.form));
        if comptime!(self.paired) {
            self.stash_pairs(stage, at);
        } else {
            #[unroll]
            for n in 0..comptime!(shape.share()) {
                let (row, quad, inside) = place(n, shape, form.by_column);
                if inside {
                    let (down, across) = (self.first_row + row, self.first_quad + quad);
                    stage[near(at) + row * shape.width + quad] =
                        complex::signed::<F>(self.quads[n], down, across, form);
                }
            }
        }
    }

    fn stash_pairs(&self, stage: &mut SharedMemory<Quad<F>>, at: usize) {
        let (half, form) = (comptime!(self.shape.half()), comptime!(self.form));
        #[unroll]
        for n in 0..comptime!(half.share()) {
            let (row, quad, inside) = place(n, half, false);
            let (start, down) = (near(at) + 2 * row * half.width + quad, self.first_row + row);
            let real = select(down < comptime!(form.size / 2), 0usize, half.width);
            let imaginary = half.width - real;
            if inside {
                stage[start + real] = self.quads[2 * n];
                stage[start + imaginary] =
                    complex::signed::<F>(self.quads[2 * n + 1], down, imaginary, form);
            }
        }
    }
}
