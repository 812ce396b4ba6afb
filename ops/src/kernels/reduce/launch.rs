//! Launches the contraction of states with adjoints, and the sums that finish it.

use super::contraction::{self, RowExponents, RowExponentsLaunch, TermRangeLaunch};
use super::sums::{self, RADIX, SumShapeLaunch};
use crate::kernels::common::prelude::*;
use crate::kernels::log::softmax;

/// Each step's term of a gradient is `leftᵀ·right`, or with `softmax` the weights that it describes.
#[derive(Clone, Copy)]
pub struct Products<'a> {
    pub left: &'a States,
    pub right: &'a States,
    pub codes: Option<&'a Handle>,
    pub softmax: Option<&'a Softmax<'a>>,
    /// The exponents of scaled stacks, and the number of the launch's first stack.
    pub scaled: Option<(&'a Handle, usize)>,
}

/// What the terms of a gradient need in log space and max-plus.
pub struct Softmax<'a> {
    /// The factors as they are stored.
    pub factors: Operand,
    /// For each entry after each step: its normaliser, or in max-plus its back-pointer.
    pub entries: &'a States,
    pub max_plus: bool,
    /// Whether the scan took the factors' transposes.
    pub transposed: bool,
}

/// Which terms a launch sums: `parts` parts of `part_len` terms from the `first` on, for each of
/// `sources` stacks or tables. Each of those is shared by `sharers` neighbouring chains of `steps`
/// steps.
#[derive(Clone, Copy)]
pub struct TermParts {
    pub sources: usize,
    pub sharers: usize,
    pub steps: usize,
    pub first: usize,
    pub parts: usize,
    pub part_len: usize,
    /// The entries of a table, whose codes say which each term belongs to. In a stack its step does.
    pub entries: Option<usize>,
    /// Whether to add to the gradient, as a table's terms always are, and not to overwrite it.
    pub add: bool,
}

impl TermParts {
    /// The steps that the terms come from.
    pub fn pass(&self, scalar: Scalar) -> Pass {
        Pass { chains: self.sources * self.sharers, steps: self.steps, run: self.steps, scalar }
    }

    /// The parts of all the sequences of terms.
    pub fn jobs(&self) -> usize {
        self.sources * self.parts * if self.entries.is_some() { 1 } else { self.steps }
    }

    /// The terms in all the parts.
    pub fn terms(&self) -> usize {
        let sequence = self.sharers * if self.entries.is_some() { self.steps } else { 1 };
        self.jobs() / self.parts * (self.parts * self.part_len).min(sequence - self.first)
    }

    /// The chains of the sums, and the slots of each.
    pub fn reach(&self) -> [usize; 2] {
        [self.sources * self.parts, self.entries.unwrap_or(self.steps)]
    }

    pub fn range<R: Runtime>(&self) -> TermRangeLaunch<R> {
        let &Self { sources, sharers, steps, first, parts, part_len, add, .. } = self;
        TermRangeLaunch::new(sources, sharers, steps, first, parts, part_len, add.into())
    }

    /// The exponents of any scaled stacks of `size` rows, given with the number of the first stack.
    pub fn row_exponents<R: Runtime>(
        &self,
        scaled: Option<(&Handle, usize)>,
        size: usize,
    ) -> OptionalArg<RowExponents, R> {
        scaled.zip(self.entries).map(|((exponents, first), entries)| {
            assert!(
                8 * (first + self.sources) * entries * size <= exponents.size_in_used() as usize
            );
            RowExponentsLaunch::new(array(exponents, 8), first, entries)
        })
    }
}

/// The semiring of some terms, given for logarithms whether they are in max-plus.
pub fn semiring(max_plus: Option<bool>) -> Semiring {
    match max_plus {
        None => Semiring::Real,
        Some(false) => Semiring::Log,
        Some(true) => Semiring::MaxPlus,
    }
}

/// Sums each part's terms into a chain of `out`.
pub fn contract<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    products: Products,
    terms: TermParts,
    out: &States,
) {
    let Products { left, right, codes, softmax, scaled } = products;
    let (table, scalar) = (terms.entries.is_some(), out.buffer.scalar);
    let pass = terms.pass(scalar);
    let semiring = semiring(softmax.map(|softmax| softmax.max_plus));
    gpu.spend(terms.terms(), Step::new([left.rows, out.size], scalar, semiring), 0);
    // One term is little work, so what counts is that the writes are coalesced.
    let height = if left.rows == 1 && !table { 1 } else { 4 };
    let tiles = out.size.div_ceil(height) * out.size.div_ceil(4);
    let stored = softmax.map(|softmax| &softmax.factors);
    let buffers = stored.into_iter().flat_map(Operand::items).chain([out.items()]);
    let softmax = softmax.map(|Softmax { factors, entries, max_plus, transposed }| {
        let source = args::source(gpu, factors, factors.by_row());
        let entries = args::states(gpu, entries, pass.by_step());
        softmax::SoftmaxTermsLaunch::new(
            source,
            args::runs(pass, None),
            entries,
            *max_plus,
            *transposed,
        )
    });
    // SAFETY: Spare units leave at once. Each other reads the slots, codes and any factors of its
    // own terms. It writes one tile of each slot that those name, in its part's chain of `out`,
    // which `args` has checked to have a slot for every entry or step.
    unsafe {
        launch!(contraction::contract(
            args::flat(gpu, terms.jobs() * tiles, buffers),
            stored.map_or(1, |factors| factors.by_row().width),
            out.width(),
            args::marks(marks, pass.chains),
            args::states(gpu, left, pass.by_step()),
            args::states(gpu, right, pass.by_step()),
            args::codes(codes, pass.by_step()),
            softmax,
            terms.row_exponents(scaled, out.size),
            args::states(gpu, out, terms.reach()),
            terms.range(),
            table,
            height,
            [scalar, stored.map_or(scalar, Operand::scalar)].map(args::storage),
        ));
    }
}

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
fn condition<R: Runtime>(marks: Option<&Marks>) -> OptionalArg<Marked, R> {
    assert!(marks.is_none_or(|marks| marks.together));
    marks.map(|marks| args::marked(marks, 1))
}

/// Fills a whole buffer with zeros, unless there are `marks` and no chain is marked.
pub fn clear<R: Runtime>(gpu: &Gpu<R>, marks: Option<&Marks>, buffer: &Handle, scalar: Scalar) {
    let len = buffer.size_in_used() as usize / scalar.bytes();
    let grid = args::flat(gpu, len, [(buffer, scalar.bytes())]);
    // SAFETY: Only units below `len`, the buffer's own length, write.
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

/// Marks that say nothing yet, with `pitch` cells for each of `chains` chains. With a pitch of 0,
/// any number of chains share one cell.
pub fn unmarked<R: Runtime>(gpu: &Gpu<R>, chains: usize, pitch: usize, together: bool) -> Marks {
    let cells = gpu.empty(Marks::bytes(chains, pitch) as usize);
    clear(gpu, None, &cells, Scalar::F32);
    Marks { cells, first: 0, pitch, together, length: 0 }
}
