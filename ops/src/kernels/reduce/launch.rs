//! Launches the contraction of states with adjoints, and the sort of its terms.

use super::config::ContractShape;
use super::contraction::{self, RowExponents, RowExponentsLaunch};
use super::launch_sums::condition;
use super::order::{WAYS, merge_terms};
use super::terms::TermRangeLaunch;
use crate::kernels::common::prelude::*;
use crate::kernels::log::softmax;

/// Each step's term of a gradient is `leftᵀ·right`, or with `softmax` the weights that it describes.
#[derive(Clone, Copy)]
pub struct Products<'a> {
    pub left: &'a States,
    pub right: &'a States,
    pub softmax: Option<&'a Softmax<'a>>,
    /// The exponents of scaled stacks, and the number of the launch's first stack.
    pub scaled: Option<(&'a Handle, usize)>,
    /// Whether real terms are large enough for a cube to share their operands.
    pub tiled: bool,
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
pub struct TermParts<'a> {
    pub codes: Option<&'a Handle>,
    /// What [`sort`] gave, if a table's terms are taken in the order of their codes.
    pub order: Option<&'a Handle>,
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

impl TermParts<'_> {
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

    /// The chains of the sums, and the slots of each. Sorted terms go to their source's own table.
    pub fn reach(&self) -> [usize; 2] {
        let parts = if self.order.is_some() { 1 } else { self.parts };
        [self.sources * parts, self.entries.unwrap_or(self.steps)]
    }

    pub fn range<R: Runtime>(&self) -> TermRangeLaunch<R> {
        let &Self { sources, sharers, steps, first, parts, part_len, add, .. } = self;
        let [codes, order] =
            [self.codes, self.order].map(|all| args::codes(all, [sources * sharers, steps]));
        let table = self.entries.is_some();
        TermRangeLaunch::new(
            codes,
            order,
            sources,
            sharers,
            steps,
            first,
            parts,
            part_len,
            add.into(),
            table,
        )
    }

    /// Room for the two ends of each part, which are plain or `extended`.
    pub fn ends<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        size: usize,
        scalar: Scalar,
        extended: bool,
    ) -> States {
        let room = if extended { States::extended } else { States::plain };
        room(gpu, [self.sources * self.parts, 2], [size; 2], scalar)
    }

    /// Those `ends` as an argument. Sorted terms need them, and no others.
    pub fn kept<O: Float, M: Size, R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        ends: Option<&States>,
    ) -> OptionalArg<StateArray<O, M>, R> {
        assert_eq!(ends.is_some(), self.order.is_some());
        args::optional(gpu, ends, [self.sources * self.parts, 2])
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

/// Sums each part's terms into a chain of `out`, or if they are sorted, into its source's chain and its own `ends`.
pub fn contract<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    products: Products,
    terms: TermParts,
    (out, ends): (&States, Option<&States>),
) {
    let Products { left, right, softmax, scaled, tiled } = products;
    let (table, scalar) = (terms.entries.is_some(), out.buffer.scalar);
    let pass = terms.pass(scalar);
    let semiring = semiring(softmax.map(|softmax| softmax.max_plus));
    gpu.spend(terms.terms(), Step::new([left.rows, out.size], scalar, semiring), 0);
    let shape = match tiled && softmax.is_none() && scaled.is_none() {
        true => ContractShape::tiled(out.size),
        false => ContractShape::flat(out.size, left.rows == 1 && !table),
    };
    let stored = softmax.map(|softmax| &softmax.factors);
    let buffers = stored.into_iter().flat_map(Operand::items).chain([out.items()]);
    let buffers = buffers.chain(ends.map(States::items));
    let grid = match shape.is_tiled() {
        true => args::cubes(gpu, [terms.jobs() * shape.tiles(), shape.across.pow(2)], buffers),
        false => args::flat(gpu, terms.jobs() * shape.tiles(), buffers),
    };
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
    // own terms. It writes one tile of each slot that those name, in `out` or in its part's `ends`,
    // which `args` has checked to have every such slot. Nothing past a matrix's edge is read or written.
    unsafe {
        launch!(contraction::contract(
            grid,
            stored.map_or(1, |factors| factors.by_row().width),
            out.width(),
            args::marks(marks, pass.chains),
            args::states(gpu, left, pass.by_step()),
            args::states(gpu, right, pass.by_step()),
            softmax,
            terms.row_exponents(scaled, out.size),
            args::states(gpu, out, terms.reach()),
            terms.kept(gpu, ends),
            terms.range(),
            shape,
            [scalar, stored.map_or(scalar, Operand::scalar)].map(args::storage),
        ));
    }
}

/// The numbers of the terms in each of so many `lists` of `len`, in the order of their `codes`. It does nothing if
/// there are `marks` and no chain is marked.
pub fn sort<R: Runtime>(
    gpu: &Gpu<R>,
    marks: Option<&Marks>,
    codes: &Handle,
    [lists, len]: [usize; 2],
) -> Handle {
    assert!(codes.size_in_used() >= (4 * lists * len) as u64);
    let (mut order, mut run) = (codes.clone(), 1);
    while run < len.max(2) {
        let merged = gpu.empty(4 * lists * len);
        // SAFETY: Spare units leave at once. Each other reads within its own list, whose order is a permutation of it.
        // The counts of the terms before each are then a permutation too.
        unsafe {
            launch!(merge_terms(
                args::flat(gpu, lists * len, [(codes, 4)]),
                condition(marks),
                array(codes, 4),
                array(&order, 4),
                array(&merged, 4),
                lists,
                len,
                run,
            ));
        }
        (order, run) = (merged, run * WAYS);
    }
    order
}
