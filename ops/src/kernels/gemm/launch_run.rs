//! Launches a run of small products.

use super::launch::{Buffers, entries, spanned};
use super::run::{LinkLaunch, RUN, RunRowsLaunch, SLICES, run};
use super::{Layout, RunShape};
use crate::kernels::common::prelude::*;

/// Some matrices, and the factors that they are multiplied by in turn.
pub struct Run<'a> {
    pub head: &'a Buffers,
    pub layout: &'a Layout,
    pub links: &'a [View<Scalar>],
    /// Whether the products are written transposed.
    pub transposes: bool,
}

/// Writes the products of a run, dense, with an exponent for each entry.
pub fn multiply_run<R: Runtime>(
    gpu: &Gpu<R>,
    shape: RunShape,
    what: Run,
    out: &RowBuffer,
    arena: &Arena<R>,
) {
    let (Run { head, layout, links, transposes }, sizes) = (&what, what.layout.shape());
    let (batch, &[rows, mut width]) = sizes.split_last_chunk().expect("a matrix has two axes");
    let (count, mut area, mut loops) = (batch.iter().product::<usize>() * rows, 0, 0);
    for link in *links {
        assert!(link.axis(2).0 == width && shape.takes(batch, rows, link));
        (area, loops, width) =
            (area + width * link.axis(1).0, loops + 2 * width + SLICES, link.axis(1).0);
    }
    // The last factor fills the places of those that a short run lacks.
    let link = |nth: usize| {
        let view = &links[nth.min(links.len() - 1)];
        let axes = [view.batch_axes(2, batch).0[0], view.axis(2), view.axis(1)];
        let [(_, item), (terms, term), (columns, column)] = axes;
        LinkLaunch::new(spanned(view.items(), axes.into_iter()), terms, columns, item, term, column)
    };
    let [row, column] = if *transposes { [1, rows] } else { [width, 1] };
    let written = |buffer| spanned(buffer, [(count * width, 1)].into_iter());
    let own = [out, &head.stored].map(|buffer| (&buffer.values, buffer.scalar.bytes()));
    assert!(links.len() <= RUN);
    gpu.spend(count, Step::real([1, 1, area], out.scalar).extended(), loops);
    // SAFETY: `spanned` has checked every buffer. The factors meet, and `takes` has found no side longer than the
    // arrays in shared memory. Spare cubes leave at once.
    unsafe {
        launch!(run(
            args::cubes(gpu, [count, shape.units], links.iter().map(View::items).chain(own)),
            entries(head, &layout.reading(), None, arena.stand_in()),
            SequenceArg { values: (0..RUN).map(link).collect() },
            links.len(),
            written(own[0]),
            written((out.exponents.as_ref().expect("a product has exponents"), 8)),
            RunRowsLaunch::new(count, rows, rows * width, row, column),
            shape.units,
            [out.scalar, head.stored.scalar, links[0].elem].map(args::storage),
        ));
    }
}
