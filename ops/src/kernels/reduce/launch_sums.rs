//! Launches the sums along an axis, and the clearing of buffers.

use super::sums::{self, RADIX, SumShapeLaunch};
use crate::kernels::common::prelude::*;

/// The sum of dense `[outer, len, inner]` terms over their middle axis.
#[derive(Clone, Copy)]
pub struct Sum {
    pub shape: [usize; 3],
    /// Where the result starts, and how far apart its rows of `inner` are.
    pub offset: usize,
    pub pitch: usize,
    /// Whether to add to what is there.
    pub add: bool,
    pub scalar: Scalar,
}

impl Sum {
    /// The sum that fills a buffer of its own.
    pub fn dense(shape: [usize; 3], scalar: Scalar) -> Self {
        Self { shape, offset: 0, pitch: shape[2], add: false, scalar }
    }
}

/// Sums an axis of any length, in as many passes as it takes.
pub fn sum<R: Runtime>(gpu: &Gpu<R>, terms: Handle, whole: Sum, out: &Handle) {
    sum_if(gpu, None, terms, whole, out);
}

/// Takes a [`sum`], unless there are `marks` and no chain is marked.
pub fn sum_if<R: Runtime>(
    gpu: &Gpu<R>,
    marks: Option<&Marks>,
    mut terms: Handle,
    mut whole: Sum,
    out: &Handle,
) {
    while whole.shape[1] > RADIX {
        let pass = Sum::dense(whole.shape, whole.scalar);
        whole.shape[1] = whole.shape[1].div_ceil(RADIX);
        let parts = gpu.floats(whole.shape.iter().product(), whole.scalar);
        sum_parts(gpu, marks, &terms, pass, &parts);
        terms = parts;
    }
    sum_parts(gpu, marks, &terms, whole, out);
}

/// Sums a dense tensor over the axes where `shape` has 1.
pub fn sum_to<R: Runtime>(gpu: &Gpu<R>, tensor: View<Scalar>, shape: &[usize]) -> Handle {
    let View { mut handle, shape: whole, elem: scalar, .. } = tensor;
    for axis in (0..shape.len()).filter(|&axis| whole[axis] != shape[axis]) {
        let [outer, inner] = [&shape[..axis], &whole[axis + 1..]].map(|axes| axes.iter().product());
        let out = gpu.floats(outer * inner, scalar);
        sum(gpu, handle, Sum::dense([outer, whole[axis], inner], scalar), &out);
        handle = out;
    }
    handle
}

/// Sums each [`RADIX`] neighbours along the axis.
fn sum_parts<R: Runtime>(
    gpu: &Gpu<R>,
    marks: Option<&Marks>,
    terms: &Handle,
    sum: Sum,
    out: &Handle,
) {
    let Sum { shape: [outer, len, inner], offset, pitch, add, scalar } = sum;
    let (rows, bytes) = (outer * len.div_ceil(RADIX), scalar.bytes());
    assert!(outer * len * inner * bytes <= terms.size_in_used() as usize);
    assert!((offset + (rows - 1) * pitch + inner) * bytes <= out.size_in_used() as usize);
    // SAFETY: The terms and the last row of the result are within their buffers, and spare units leave.
    unsafe {
        launch!(sums::sum_axis(
            args::flat(gpu, rows * inner, [(terms, bytes), (out, bytes)]),
            condition(marks),
            array(terms, bytes),
            array(out, bytes),
            SumShapeLaunch::new(outer, len, inner, offset, pitch, u32::from(add)),
            args::storage(scalar),
        ));
    }
}

/// The marks that a launch depends on, if any. Its kernel asks only about chain 0.
pub fn condition<R: Runtime>(marks: Option<&Marks>) -> OptionalArg<Marked, R> {
    assert!(marks.is_none_or(|marks| marks.together));
    marks.map(|marks| args::marked(marks, 1))
}

/// Fills a whole buffer with zeros, unless there are `marks` and no chain is marked.
pub fn clear<R: Runtime>(gpu: &Gpu<R>, marks: Option<&Marks>, buffer: &Handle, scalar: Scalar) {
    let len = buffer.size_in_used() as usize / scalar.bytes();
    let grid = looped::grid(gpu, len, [(buffer, scalar.bytes())]);
    // SAFETY: It writes only below `len`, the buffer's own length.
    unsafe {
        launch!(sums::clear(
            grid,
            condition(marks),
            array(buffer, scalar.bytes()),
            len,
            args::storage(scalar)
        ))
    }
}

/// Marks chains that go together if any of some dense `sums` is not finite. Its terms may have overflowed on the way to a sum that is in range.
pub fn mark_overflow<R: Runtime>(gpu: &Gpu<R>, marks: &Marks, sums: &View<Scalar>) {
    assert!(marks.together);
    let len = sums.shape.iter().product();
    // SAFETY: It reads only below `len`, and a dense view has so many values.
    unsafe {
        launch!(sums::mark_overflow(
            looped::grid(gpu, len, [sums.items()]),
            array(&sums.handle, sums.elem.bytes()),
            args::marks(marks, 1),
            len,
            args::storage(sums.elem)
        ))
    }
}

/// Marks that say nothing yet, with `pitch` cells for each of `chains` chains. With a pitch of 0,
/// any number of chains share one cell.
pub fn unmarked<R: Runtime>(gpu: &Gpu<R>, chains: usize, pitch: usize, together: bool) -> Marks {
    let cells = gpu.empty(Marks::bytes(chains, pitch) as usize);
    clear(gpu, None, &cells, Scalar::F32);
    Marks { cells, first: 0, pitch, together, length: 0, parallel: false }
}
