//! A batch of chains, as its caller has it.

use cubecl::ir::ElemType;

use super::View;
use crate::{Problem, Scalar, Segment, Semiring, Table};

/// A batch of chains. Every argument's batch axes broadcast to the batch.
///
/// # Panics
///
/// The constructors do, if an argument is empty or its shape is not as they say.
#[derive(Debug, Clone)]
pub struct Chains {
    /// `[..b, n or k or 1, d, d]`, transposed already if `transposed`.
    pub(super) factors: View<Scalar>,
    /// The imaginary parts of a stack, at its strides. A factor is then the real matrix
    /// `[[re, im], [-im, re]]`, with the signs of `im` exchanged if `conjugated`.
    pub(super) imaginary: Option<View<Scalar>>,
    pub(super) conjugated: bool,
    /// `[..b, n]`.
    pub(super) indices: Option<View<ElemType>>,
    /// `[..b, n, 1, d]`.
    pub(super) weights: Option<View<Scalar>>,
    /// `[..b, 1]`.
    pub(super) lengths: Option<View<ElemType>>,
    pub(super) batch: Vec<usize>,
    pub(super) length: usize,
    pub(super) transposed: bool,
    pub(super) reversed: bool,
    pub(super) fast: bool,
    pub(super) semiring: Semiring,
}

/// The positions that a segment visits.
#[derive(Debug, Clone, Copy)]
pub(super) struct Visits {
    pub count: usize,
    pub lowest: usize,
    pub first: usize,
    /// 1, or -1 if they go down.
    pub direction: isize,
}

impl Chains {
    /// The most matrices in a table, and a bound on the length of chains that have lengths.
    pub const MOST_ENTRIES: usize = 1 << 31;

    /// A stack `[..b, n, d, d]`, or a table `[..b, k, d, d]` and indices `[..b, n]`.
    pub fn new(factors: View<Scalar>, indices: Option<View<ElemType>>, batch: &[usize]) -> Self {
        let factors = factors.fitted(3, batch);
        let indices = indices.map(|indices| indices.fitted(1, batch));
        assert!(factors.axis(1).0 == factors.axis(2).0);
        assert!(indices.is_none() || factors.axis(3).0 <= Self::MOST_ENTRIES);
        let length = indices.as_ref().map_or(factors.axis(3).0, |indices| indices.axis(1).0);
        let batch = batch.to_vec();
        Self {
            factors,
            indices,
            imaginary: None,
            conjugated: false,
            weights: None,
            lengths: None,
            batch,
            length,
            transposed: false,
            reversed: false,
            fast: false,
            semiring: Semiring::Real,
        }
    }

    /// A stack of complex factors, from two of the same shape and strides. Each stands for the real
    /// matrix `[[re, im], [-im, re]]`, and a matrix state has only the first half of the rows.
    pub fn complex(re: View<Scalar>, im: View<Scalar>, batch: &[usize]) -> Self {
        assert!((&re.shape, &re.strides, re.elem) == (&im.shape, &im.strides, im.elem));
        Self { imaginary: Some(im.fitted(3, batch)), ..Self::new(re, None, batch) }
    }

    /// A transition `[..b, d, d]` and weights `[..b, n, d]`.
    pub fn markov(transition: View<Scalar>, weights: View<Scalar>, batch: &[usize]) -> Self {
        assert!(weights.axis(1).0 == transition.axis(1).0 && weights.elem == transition.elem);
        let (length, weights) = (weights.axis(2).0, weights.widened(1).fitted(3, batch));
        Self { weights: Some(weights), length, ..Self::new(transition.widened(2), None, batch) }
    }

    /// Chains of `length` factors, where a stack of one serves them all.
    #[must_use]
    pub fn repeated(self, length: usize) -> Self {
        assert!(
            length == self.length
                || (self.is_stack() && self.length == 1 && self.lengths.is_none())
        );
        Self { length, ..self }
    }

    /// Each chain with its own length, from `[..b]`.
    #[must_use]
    pub fn with_lengths(self, lengths: View<ElemType>) -> Self {
        assert!(self.length < Self::MOST_ENTRIES);
        Self { lengths: Some(lengths.widened(0).fitted(1, &self.batch)), ..self }
    }

    /// The chains of the transposed factors, in the same order.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { factors: self.factors.transposed(), transposed: !self.transposed, ..self }
    }

    /// The chains of the transposes of the real matrices, which conjugates complex factors.
    pub(super) fn adjoint(self) -> Self {
        Self { conjugated: !self.conjugated, ..self.transposed() }
    }

    /// The chains walked from the other end.
    #[must_use]
    pub fn reversed(self) -> Self {
        Self { reversed: !self.reversed, ..self }
    }

    /// The same chains, whose products may use tensor cores if `fast`.
    #[must_use]
    pub fn fast(self, fast: bool) -> Self {
        Self { fast, ..self }
    }

    /// The same chains, with another sum and product.
    #[must_use]
    pub fn in_semiring(self, semiring: Semiring) -> Self {
        Self { semiring, ..self }
    }

    /// What the planner needs to know of them.
    pub fn problem(&self) -> Problem {
        let table = Table {
            entries: self.factors.axis(3).0,
            count: self.distinct_tables().iter().product(),
        };
        let real = self.semiring == Semiring::Real;
        Problem {
            size: self.size(),
            semiring: self.semiring,
            chains: self.batch.iter().product(),
            length: self.length * self.cadence(),
            scalar: self.factors.elem.accumulator(),
            complex: self.imaginary.is_some(),
            markov: self.weights.is_some(),
            // A Markov chain's weights would spoil most runs.
            fast: self.fast && real && self.weights.is_none() && self.imaginary.is_none(),
            coded: !self.is_stack() || self.lengths.is_some(),
            // A length may end inside a word.
            table: (real && self.indices.is_some() && self.lengths.is_none()).then_some(table),
        }
    }

    pub(super) fn size(&self) -> usize {
        self.factors.axis(1).0 << usize::from(self.imaginary.is_some())
    }

    pub(super) fn is_stack(&self) -> bool {
        self.indices.is_none() && self.weights.is_none()
    }

    /// The steps that one position takes. A Markov factor's two parts are steps of their own, so
    /// that their product need not be in range.
    pub(super) fn cadence(&self) -> usize {
        1 + usize::from(self.weights.is_some())
    }

    /// Which of a Markov factor's two steps is the diagonal.
    pub(super) fn diagonal_step(&self) -> usize {
        usize::from(!self.transposed)
    }

    /// The position of the `visit`th visit.
    pub(super) fn position(&self, visit: usize) -> usize {
        if self.reversed { self.length - 1 - visit } else { visit }
    }

    pub(super) fn visits(&self, segment: Segment) -> Visits {
        let (start, count) =
            (segment.start / self.cadence(), segment.steps * segment.word / self.cadence());
        let (first, last) = (self.position(start), self.position(start + count - 1));
        Visits {
            count,
            lowest: first.min(last),
            first,
            direction: if self.reversed { -1 } else { 1 },
        }
    }

    /// The table's batch axes, with 1 for each along which it only repeats.
    pub(super) fn distinct_tables(&self) -> Vec<usize> {
        let axes = self.factors.shape.iter().zip(&self.factors.strides);
        axes.map(|(&len, &stride)| if stride == 0 { 1 } else { len })
            .take(self.batch.len())
            .collect()
    }

    /// The same chains, numbered with the batch axes in `order`.
    pub(super) fn reordered(self, order: &[usize]) -> Self {
        Self {
            factors: self.factors.reordered(order),
            imaginary: self.imaginary.map(|view| view.reordered(order)),
            indices: self.indices.map(|view| view.reordered(order)),
            weights: self.weights.map(|view| view.reordered(order)),
            lengths: self.lengths.map(|view| view.reordered(order)),
            batch: order.iter().map(|&axis| self.batch[axis]).collect(),
            ..self
        }
    }
}
