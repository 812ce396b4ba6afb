//! What to compute: the rows to carry through a batch of chains, and which states to return.

use super::{Chains, View};
use crate::{Scalar, Semiring, Yield};

/// Each chain's state starts as `start`, or else as the identity, and at each position becomes
/// `state·factor + bias`.
#[derive(Debug, Clone)]
pub struct Job {
    pub(super) chains: Chains,
    /// `[..b, 1, 1, d]`.
    pub(super) start: Option<View<Scalar>>,
    /// `[..b, n, 1, d]`.
    pub(super) bias: Option<View<Scalar>>,
    /// `[..b, 1, 1, d]`.
    pub(super) end: Option<View<Scalar>>,
    pub(super) result: Yield,
}

impl Job {
    /// A job whose states are matrices.
    pub fn new(chains: Chains, result: Yield) -> Self {
        Self { chains, start: None, bias: None, end: None, result }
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
        Self { chains, start, bias, end: None, result }
    }

    /// The same job of logarithms, with its last vector multiplied by the column `end`, `[..b, d]`.
    ///
    /// # Panics
    ///
    /// If it is any other job, or the shape is not as it says.
    #[must_use]
    pub fn ending(self, end: View<Scalar>) -> Self {
        let end = end.widened(1).widened(1).fitted(3, &self.chains.batch);
        assert!(self.chains.semiring != Semiring::Real && self.result != Yield::Every);
        assert!(self.start.is_some() && end.axis(1).0 == self.chains.size());
        Self { end: Some(end), ..self }
    }

    /// The entries in a row of the result.
    pub(super) fn width(&self) -> usize {
        if self.end.is_some() && self.result != Yield::Marginals { 1 } else { self.chains.size() }
    }

    /// The rows in a state.
    pub(super) fn rows(&self) -> usize {
        if self.start.is_some() { 1 } else { self.chains.factors.axis(1).0 }
    }

    /// The states that each chain yields.
    pub(super) fn states(&self) -> usize {
        if matches!(self.result, Yield::Every | Yield::Marginals) { self.chains.length } else { 1 }
    }
}
