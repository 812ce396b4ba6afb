//! A [`ChainSpec`] whose tensors are on a device, with their shapes checked and their axes aligned.

use std::ops::Deref;

use cubecl::ir::{ElemType, IntKind};

use super::Segment;
use crate::device::{Axes, View};
use crate::kernels::common::Scales;
use crate::spec::{
    ChainSpec, Factors, MOST_ENTRIES, Options, Problem, Request, Scalar, Semiring, SourceKind,
    Table,
};

type Spec = ChainSpec<View<Scalar>, View<ElemType>>;

/// A batch of chains that kernels can read. Every tensor has as many batch axes as the batch, and
/// then an axis of positions or entries. Floats have rows and columns after that, so a start is
/// `[..b, 1, 1, d]`.
#[derive(Debug, Clone)]
pub struct Chains {
    spec: Spec,
    /// Whether the imaginary parts of complex factors are negated.
    pub(crate) conjugated: bool,
}

impl Deref for Chains {
    type Target = Spec;

    fn deref(&self) -> &Spec {
        &self.spec
    }
}

impl Chains {
    /// Checks a description and aligns its axes.
    ///
    /// # Panics
    ///
    /// Unless it is as [`ChainSpec`] says. The two parts of complex factors must also have the same
    /// strides, and a scaled stack must have no gaps.
    pub fn new(spec: Spec) -> Self {
        let ChainSpec { factors, lengths, mask, start, start_exponents, bias, end, options } = spec;
        let Options { ref batch, length, size, semiring, result, .. } = options;
        let matrices = |view: View<Scalar>| view.fitted(3, batch);
        let rows = |view: View<Scalar>, positions: usize| {
            let view = matrices(view.widened(1));
            assert!(view.axis(3).0 == positions && view.axis(1).0 == size);
            view
        };
        let by_position = |view: View<ElemType>| {
            assert!(view.axis(1).0 == length);
            view.fitted(1, batch)
        };
        let factors = match factors {
            Factors::Stack(stack) => Factors::Stack(matrices(stack)),
            Factors::Scaled { mantissas, exponents } => {
                let (mantissas, exponents) = (matrices(mantissas), exponents.fitted(3, batch));
                assert!(mantissas.is_dense() && exponents.is_dense() && semiring == Semiring::Real);
                assert!(
                    exponents.shape
                        == [&mantissas.shape[..batch.len()], &[length, size, 2]].concat()
                );
                assert!(mantissas.axis(3).0 == length && length < MOST_ENTRIES - 3);
                Factors::Scaled { mantissas, exponents }
            }
            Factors::Complex { re, im } => {
                assert!((&re.shape, &re.strides, re.elem) == (&im.shape, &im.strides, im.elem));
                Factors::Complex { re: matrices(re), im: matrices(im) }
            }
            Factors::Table { table, indices } => {
                assert!(table.axis(3).0 <= MOST_ENTRIES);
                Factors::Table { table: matrices(table), indices: by_position(indices) }
            }
            Factors::Markov { transition, weights, symbols } => {
                let count = if symbols.is_some() { weights.axis(2).0 } else { length };
                assert!(weights.elem == transition.elem);
                assert!(symbols.is_none() || count < MOST_ENTRIES - 3);
                let (transition, weights) = (matrices(transition.widened(2)), rows(weights, count));
                Factors::Markov { transition, weights, symbols: symbols.map(by_position) }
            }
        };
        let [(columns, _), (height, _), (stored, _)] =
            [1, 2, 3].map(|n| factors.matrices().axis(n));
        let complex = matches!(factors, Factors::Complex { .. });
        assert!(height == columns && size == columns << usize::from(complex));
        assert!(matches!(factors, Factors::Table { .. }) || stored == 1 || stored == length);
        assert!(lengths.is_none() || length < MOST_ENTRIES);
        assert!(bias.is_none() || (start.is_some() && semiring == Semiring::Real));
        assert!(
            end.is_none() || (start.is_some() && semiring != Semiring::Real && !result.is_scan())
        );

        let lengths = lengths.map(|lengths| lengths.widened(0).fitted(1, batch));
        let mask = mask.map(by_position);
        assert!(mask.iter().all(|mask| mask.elem == ElemType::Int(IntKind::I32)));
        let [start, end] = [start, end].map(|row| row.map(|row| rows(row.widened(1), 1)));
        let bias = bias.map(|bias| rows(bias, length));
        let start_exponents = start_exponents.map(|pairs| {
            let (pairs, start) =
                (pairs.fitted(2, batch), start.as_ref().expect("there is a start"));
            assert!(pairs.shape == [&start.shape[..batch.len()], &[size, 2]].concat());
            assert!(pairs.is_dense() && semiring == Semiring::Real);
            pairs
        });
        let spec = ChainSpec { factors, lengths, mask, start, start_exponents, bias, end, options };
        Self { spec, conjugated: false }
    }

    /// What the planner needs to know of the chains.
    pub(crate) fn problem(&self) -> Problem {
        let &Options { ref batch, length, size, semiring, fast, .. } = &self.options;
        let source = match &self.factors {
            Factors::Stack(_) => SourceKind::Stack,
            Factors::Scaled { .. } => SourceKind::Scaled,
            Factors::Complex { .. } => SourceKind::Complex,
            Factors::Markov { .. } => SourceKind::Markov,
            Factors::Table { table, .. } => {
                let count = self.distinct_tables().iter().product();
                SourceKind::Table(Table { entries: table.axis(3).0, count })
            }
        };
        let (chains, steps) = (batch.iter().product(), length * source.steps_per_factor());
        let (scalar, ragged) = (self.factors.matrices().elem.accumulator(), self.is_ragged());
        let shared = matches!(source, SourceKind::Table(_) | SourceKind::Markov)
            && self.distinct_tables().iter().all(|&len| len == 1);
        Problem { size, chains, steps, scalar, semiring, source, shared, ragged, fast }
    }

    /// What the planner needs to know of what is asked.
    pub(crate) fn request(&self) -> Request {
        let [has_start, has_bias, has_end] =
            [&self.start, &self.bias, &self.end].map(Option::is_some);
        Request { rows: self.rows(), has_start, has_bias, has_end, result: self.options.result }
    }

    /// The exponents of the start's entries, if it has any.
    pub(crate) fn start_scales(&self) -> Option<Scales> {
        let pairs = self.start_exponents.as_ref()?;
        let Axes(halves) = pairs.batch_axes(2, &self.options.batch);
        let axes = Axes::new(halves.into_iter().map(|(len, stride)| (len, stride / 2)));
        let exponents = pairs.handle.clone();
        Some(Scales { exponents, axes, strides: [0, 0, 1], from: (0, 1), inverse: false })
    }

    /// The matrices as the steps take them.
    pub(crate) fn oriented(&self) -> View<Scalar> {
        let matrices = self.factors.matrices().clone();
        if self.options.transposed { matrices.transposed() } else { matrices }
    }

    /// The matrices' batch axes, with 1 for each along which they only repeat.
    pub(crate) fn distinct_tables(&self) -> Vec<usize> {
        let View { shape, strides, .. } = self.factors.matrices();
        let axes = shape.iter().zip(strides).take(self.options.batch.len());
        axes.map(|(&len, &stride)| if stride == 0 { 1 } else { len }).collect()
    }

    /// Which of a factor's two steps is a diagonal, if it has two.
    pub(crate) fn diagonal_step(&self) -> Option<usize> {
        match self.factors {
            Factors::Markov { .. } => Some(usize::from(!self.options.transposed)),
            Factors::Scaled { .. } => Some(usize::from(self.options.transposed)),
            _ => None,
        }
    }

    pub(crate) fn steps_per_factor(&self) -> usize {
        1 + usize::from(self.diagonal_step().is_some())
    }

    /// The position that comes after `visited` others, and the direction in which the next lies.
    pub(crate) fn position(&self, visited: usize) -> (usize, isize) {
        if self.options.reversed { (self.options.length - 1 - visited, -1) } else { (visited, 1) }
    }

    /// The position that a segment visits first, and the direction in which the next lies.
    pub(crate) fn first_position(&self, segment: Segment) -> (usize, isize) {
        self.position(segment.start / self.steps_per_factor())
    }

    pub(crate) fn lowest_position(&self, segment: Segment) -> usize {
        let visited = (segment.start + segment.steps * segment.word) / self.steps_per_factor();
        self.first_position(segment).0.min(self.position(visited - 1).0)
    }

    /// Whether each position has a stored matrix, and that is all of its factor.
    pub(crate) fn is_stack(&self) -> bool {
        matches!(self.factors, Factors::Stack(_) | Factors::Complex { .. })
    }

    /// Renumbers the chains, by putting the batch axes in `order`.
    pub(crate) fn reordered(&self, order: &[usize]) -> Self {
        let mut spec =
            self.spec.clone().map(|view| view.reordered(order), |view| view.reordered(order));
        spec.options.batch = order.iter().map(|&axis| self.options.batch[axis]).collect();
        Self { spec, ..*self }
    }

    /// The chains that carry adjoints: the real matrices' transposes, from the other end. They start as
    /// `upstream` at the last position, and take in the rest of it, if there is more, as their biases.
    pub(crate) fn adjoint(&self, upstream: &View<Scalar>) -> Self {
        let Options { transposed, reversed, .. } = self.options;
        let options =
            Options { transposed: !transposed, reversed: !reversed, ..self.options.clone() };
        let (start, bias) =
            (Some(upstream.clone()), (upstream.axis(3).0 > 1).then(|| upstream.clone()));
        let (factors, lengths, mask) =
            (self.factors.clone(), self.lengths.clone(), self.mask.clone());
        let spec = ChainSpec { lengths, mask, start, bias, ..ChainSpec::of(factors, options) };
        Self { spec, conjugated: !self.conjugated }
    }
}
