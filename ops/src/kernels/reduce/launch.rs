//! Launches the contraction of states with adjoints.

use super::config::ContractShape;
use super::contraction::{self, RowExponents, RowExponentsLaunch};
use super::outer;
use super::peers::{ROUND, digits_below};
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

impl Products<'_> {
    /// Makes room for a launch over some `terms`, and returns the steps that they come from.
    fn spend<R: Runtime>(&self, gpu: &Gpu<R>, terms: &TermParts, scalar: Scalar) -> Pass {
        let semiring = semiring(self.softmax.map(|softmax| softmax.max_plus));
        gpu.spend(terms.terms(), Step::new([self.left.rows, self.left.size], scalar, semiring), 0);
        terms.pass(scalar)
    }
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

impl Softmax<'_> {
    fn argument<F: Float, S: Float, N: Size, M: Size, R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        pass: Pass,
    ) -> softmax::SoftmaxTermsLaunch<F, S, N, M, R> {
        softmax::SoftmaxTermsLaunch::new(
            args::source(gpu, &self.factors, self.factors.by_row()),
            args::runs(pass, None),
            args::states(gpu, self.entries, pass.by_step()),
            self.max_plus,
            self.transposed,
        )
    }
}

/// Which terms a launch sums: `parts` parts of `part_len` terms from the `first` on, for each of
/// `sources` stacks or tables. Each of those is shared by `sharers` neighbouring chains of `steps`
/// steps.
#[derive(Clone, Copy)]
pub struct TermParts<'a> {
    pub codes: Option<&'a Handle>,
    /// If a table's terms are taken in the order of their codes, [`sort`](super::sort) gave this and the `codes`.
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
    let pass = products.spend(gpu, &terms, scalar);
    let (plain, lone) = (softmax.is_none() && scaled.is_none(), left.rows == 1 && !table);
    if plain && lone && terms.sharers == 1 && !terms.add {
        return outer_products(gpu, marks, [left, right, out], terms.codes, pass);
    }
    let shape = match tiled && plain {
        true => ContractShape::tiled(out.size),
        false => ContractShape::flat(out.size, lone),
    };
    let stored = softmax.map(|softmax| &softmax.factors);
    let buffers = stored.into_iter().flat_map(Operand::items).chain([out.items()]);
    let buffers = buffers.chain(ends.map(States::items));
    let grid = match shape.is_tiled() {
        true => args::cubes(gpu, [terms.jobs() * shape.tiles(), shape.across.pow(2)], buffers),
        false => args::flat(gpu, terms.jobs() * shape.tiles(), buffers),
    };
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
            softmax.map(|softmax| softmax.argument(gpu, pass)),
            terms.row_exponents(scaled, out.size),
            args::states(gpu, out, terms.reach()),
            terms.kept(gpu, ends),
            terms.range(),
            shape,
            [scalar, stored.map_or(scalar, Operand::scalar)].map(args::storage),
        ));
    }
}

/// Writes each step's one term to its slot of `out`.
fn outer_products<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    [left, right, out]: [&States; 3],
    codes: Option<&Handle>,
    pass: Pass,
) {
    let units = pass.chains * pass.steps * outer::team(out.size * out.size / out.width());
    // SAFETY: Spare units leave at once. Each other reads one step's code and rows, and writes within that step's
    // matrix, all of which `args` has checked.
    unsafe {
        launch!(outer::outer_products(
            args::flat(gpu, units, [out.items()]),
            out.width(),
            args::marks(marks, pass.chains),
            args::states(gpu, left, pass.by_step()),
            args::states(gpu, right, pass.by_step()),
            args::codes(codes, pass.by_step()),
            args::states(gpu, out, pass.by_step()),
            pass.chains,
            pass.steps,
            args::storage(pass.scalar),
        ));
    }
}

/// Adds each part of a table's unsorted terms to a chain of `out`, whose matrices must each fit one unit's block.
pub fn contract_rounds<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    products: Products,
    terms: TermParts,
    out: &States,
) {
    let Products { left, right, softmax, scaled, .. } = products;
    let (entries, scalar) = (out.per_chain, out.buffer.scalar);
    assert!(out.size <= 4 && terms.entries == Some(entries) && terms.order.is_none());
    assert!(out.slots_from(0, 1).hold(terms.reach()));
    let pass = products.spend(gpu, &terms, scalar);
    let stored = softmax.map(|softmax| &softmax.factors);
    let buffers = stored.into_iter().flat_map(Operand::items).chain([out.items()]);
    // SAFETY: Spare cubes leave at once. Each other reads the slots, codes and any factors of its own terms.
    // It writes only to its part's table, at slots below its entries, and `out` has been checked to hold every part's.
    unsafe {
        launch!(contraction::contract_rounds(
            args::cubes(gpu, [terms.jobs(), ROUND], buffers),
            stored.map_or(1, |factors| factors.by_row().width),
            out.width(),
            args::marks(marks, pass.chains),
            args::states(gpu, left, pass.by_step()),
            args::states(gpu, right, pass.by_step()),
            softmax.map(|softmax| softmax.argument(gpu, pass)),
            terms.row_exponents(scaled, out.size),
            array(&out.buffer.values, scalar.bytes()),
            out.first * out.size * out.size,
            entries,
            terms.range(),
            digits_below(entries),
            [scalar, stored.map_or(scalar, Operand::scalar)].map(args::storage),
        ));
    }
}
