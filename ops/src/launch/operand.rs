//! The factors that a pass reads.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::view::Axes;
use super::words::Words;
use super::{Chains, Engine, View};
use crate::kernels::source::Form;
use crate::{Scalar, Segment, UnitShape};

/// The unit fold is specialised on strides up to this, which covers dense and padded rows.
const SMALL_STRIDE: usize = 16;

/// A tensor as one launch sees it: some of its chains, from one position on.
#[derive(Debug, Clone)]
pub(super) struct Window<T> {
    pub view: View<T>,
    pub batch: Axes,
    /// The number, in the whole batch, of the launch's chain 0.
    pub first_chain: usize,
    pub offset: usize,
    pub step: isize,
}

impl<T: Copy + Into<cubecl::ir::ElemType>> Window<T> {
    /// Walks the first of the view's `inner` own axes from `position`, in `direction`.
    pub fn new(
        view: &View<T>,
        inner: usize,
        batch: &[usize],
        first_chain: usize,
        (position, direction): (usize, isize),
    ) -> Self {
        let stride = view.axis(inner).1;
        let (offset, step) = (position * stride, direction * stride as isize);
        Self { view: view.clone(), batch: view.batch_axes(inner, batch), first_chain, offset, step }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Operand {
    /// `[..b, n or k, d, d]`; dense if there are exponents.
    pub values: Window<Scalar>,
    /// The imaginary parts, at the same strides, and whether they are negated.
    pub imaginary: Option<(View<Scalar>, bool)>,
    pub exponents: Option<Handle>,
    /// `[chains, steps]`.
    pub codes: Option<Handle>,
    pub weights: Option<Window<Scalar>>,
    /// Which of a Markov factor's two steps takes them.
    pub diagonal: usize,
    /// Whether a code may stand for the identity or a diagonal.
    pub sparse: bool,
}

impl Operand {
    pub fn size(&self) -> usize {
        self.values.view.axis(1).0 << usize::from(self.imaginary.is_some())
    }

    /// The vector width to read with, and what the kernel may assume. With `whole_factor`, a
    /// factor is read as one flat block, at any small strides; otherwise row by row.
    pub fn form(&self, whole_factor: bool) -> (usize, Form) {
        let view = &self.values.view;
        let [(size, column), (_, row), (_, step)] = [1, 2, 3].map(|n| view.axis(n));
        let mut parts = [view].into_iter().chain(self.imaginary.as_ref().map(|(view, _)| view));
        let aligned = step % 4 == 0
            && self.values.batch.0.iter().all(|(_, stride)| stride % 4 == 0)
            && parts.all(|view| view.extent().next_multiple_of(4) <= view.capacity());
        let suited = match whole_factor {
            true => size > 1 && row.max(column) <= SMALL_STRIDE,
            false => column == 1 && row % 4 == 0 && (size % 4 == 0 || self.imaginary.is_none()),
        };
        let vectors = aligned && suited;
        let form = Form {
            size: self.size(),
            conjugated: self.imaginary.as_ref().map(|&(_, conjugated)| conjugated),
            coded: self.codes.is_some(),
            sparse: self.sparse,
            scaled: self.exponents.is_some(),
            strides: (vectors && whole_factor).then_some((row, column)),
            packed: false,
            by_column: !whole_factor && !vectors && row < column,
        };
        (if vectors { 4 } else { 1 }, form)
    }

    /// The form for a team, whose members read `shape.depth` factors from a multiple of that on.
    pub fn team_form(&self, shape: UnitShape) -> (usize, Form) {
        let (width, form) = self.form(true);
        let Window { view, batch, offset, step, .. } = &self.values;
        let (size, strides) = (form.size, (view.axis(2).1, view.axis(1).1));
        let packed = size % 2 == 1
            && shape.depth.is_multiple_of(4)
            && !(form.coded || form.scaled)
            && (size == 1 || strides == (size, 1) || strides == (1, size))
            && *step == (size * size) as isize
            && batch.0.iter().map(|(_, stride)| stride).chain([offset]).all(|at| at % 4 == 0)
            && view.extent().next_multiple_of(4) <= view.capacity();
        if packed { (4, Form { packed, strides: Some(strides), ..form }) } else { (width, form) }
    }
}

impl<R: Runtime> Engine<R> {
    /// The factors of one segment of a group of chains.
    pub(super) fn operand(
        &self,
        chains: &Chains,
        words: Option<&Words>,
        group: &Range<usize>,
        segment: Segment,
    ) -> Operand {
        let (values, exponents) = match words.filter(|_| segment.word > 1) {
            Some(words) => (&words.values, Some(words.exponents.clone())),
            None => (&chains.factors, None),
        };
        let visits = chains.visits(segment);
        let sparse = chains.weights.is_some() || chains.lengths.is_some();
        let codes =
            (sparse || chains.indices.is_some()).then(|| self.spell(chains, group, segment));
        // Codes count a stack's and the weights' positions from the lowest.
        let walk = match (chains.is_stack(), &codes) {
            (true, None) => (visits.first, visits.direction),
            (true, Some(_)) => (visits.lowest, 1),
            (false, _) => (0, 1),
        };
        let window = |view, walk| Window::new(view, 3, &chains.batch, group.start, walk);
        let weights = chains.weights.as_ref().map(|weights| window(weights, (visits.lowest, 1)));
        let imaginary = chains.imaginary.clone().map(|view| (view, chains.conjugated));
        let (values, diagonal) = (window(values, walk), chains.diagonal_step());
        Operand { values, imaginary, exponents, codes, weights, diagonal, sparse }
    }
}
