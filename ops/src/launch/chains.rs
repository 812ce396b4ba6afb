//! What to compute: a batch of chains, and the rows to carry through them.

use cubecl::ir::ElemType;

use super::View;
use crate::{Problem, Scalar, Segment, Table};

/// A batch of chains. Every argument's batch axes broadcast to the batch.
///
/// # Panics
///
/// The constructors do, if an argument is empty or its shape is not as they say.
#[derive(Debug, Clone)]
pub struct Chains {
    /// `[..b, n or k or 1, d, d]`, transposed already if `transposed`.
    pub(super) factors: View<Scalar>,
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
            weights: None,
            lengths: None,
            batch,
            length,
            transposed: false,
            reversed: false,
            fast: false,
        }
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

    /// What the planner needs to know of them.
    pub fn problem(&self) -> Problem {
        let table = Table {
            entries: self.factors.axis(3).0,
            count: self.distinct_tables().iter().product(),
        };
        Problem {
            size: self.size(),
            rows: self.size(),
            semiring: crate::Semiring::Real,
            chains: self.batch.iter().product(),
            length: self.length * self.cadence(),
            scalar: self.factors.elem.accumulator(),
            // A Markov chain's weights would spoil most runs.
            fast: self.fast && self.weights.is_none(),
            coded: !self.is_stack() || self.lengths.is_some(),
            // A length may end inside a word.
            table: (self.indices.is_some() && self.lengths.is_none()).then_some(table),
        }
    }

    pub(super) fn size(&self) -> usize {
        self.factors.axis(1).0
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
            indices: self.indices.map(|view| view.reordered(order)),
            weights: self.weights.map(|view| view.reordered(order)),
            lengths: self.lengths.map(|view| view.reordered(order)),
            batch: order.iter().map(|&axis| self.batch[axis]).collect(),
            ..self
        }
    }
}

/// Which states to return.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Yield {
    /// The last, as true values in the factors' type.
    Last,
    /// The last, as rows in `[0.5, 1)` in the type that they were computed in, and their exponents.
    Scaled,
    /// The one after the visit to each position, as true values.
    Every,
    /// In log space, with an end: the probability of each state after each position, or zero past
    /// the chain's length.
    Marginals,
    /// In max-plus, with an end: the best path's score, its first state, and its state after each
    /// position.
    Path,
}

/// Each chain's state starts as `start`, or else as the identity, and at each position becomes
/// `state·factor + bias`.
#[derive(Debug, Clone)]
pub struct Job {
    pub(super) chains: Chains,
    /// `[..b, 1, 1, d]`.
    pub(super) start: Option<View<Scalar>>,
    /// `[..b, n, 1, d]`.
    pub(super) bias: Option<View<Scalar>>,
    pub(super) result: Yield,
}

impl Job {
    /// A job whose states are matrices.
    pub fn new(chains: Chains, result: Yield) -> Self {
        Self { chains, start: None, bias: None, result }
    }

    /// A job whose states are vectors, from a start `[..b, d]`, with a bias `[..b, n, d]` or none.
    ///
    /// # Panics
    ///
    /// If a shape is not as it says.
    pub fn vectors(
        chains: Chains,
        start: View<Scalar>,
        bias: Option<View<Scalar>>,
        result: Yield,
    ) -> Self {
        let rows = |view: View<Scalar>, steps: usize| {
            let view = view.widened(1).fitted(3, &chains.batch);
            assert!(view.axis(3).0 == steps && view.axis(1).0 == chains.size());
            view
        };
        let (start, bias) =
            (Some(rows(start.widened(1), 1)), bias.map(|bias| rows(bias, chains.length)));
        Self { chains, start, bias, result }
    }

    /// The rows in a state.
    pub(super) fn rows(&self) -> usize {
        if self.start.is_some() { 1 } else { self.chains.size() }
    }

    /// The states that each chain yields.
    pub(super) fn states(&self) -> usize {
        if self.result == Yield::Every { self.chains.length } else { 1 }
    }
}
