//! What the planner knows of a call: its sizes and kinds, with no tensors.

use super::{Scalar, Semiring, Step, Yield};

/// The kind of a [`Factors`](super::Factors).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SourceKind {
    Stack,
    Scaled,
    Complex,
    Table(Table),
    Markov,
}

impl SourceKind {
    /// The steps that one factor takes. A diagonal is a step of its own, so that its product with
    /// the matrix beside it need not be in range.
    pub fn steps_per_factor(self) -> usize {
        1 + usize::from(matches!(self, Self::Markov | Self::Scaled))
    }
}

/// The tables that a batch of chains draws its factors from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Table {
    /// The matrices in one table.
    pub entries: usize,
    /// The distinct tables in the batch.
    pub count: usize,
}

/// A batch of chains.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Problem {
    /// The rows, and the columns, of a factor.
    pub size: usize,
    /// The chains in the batch.
    pub chains: usize,
    /// The steps in each chain.
    pub steps: usize,
    /// The type to compute in.
    pub scalar: Scalar,
    pub(crate) semiring: Semiring,
    pub(crate) source: SourceKind,
    /// Whether one table or transition serves every chain.
    pub(crate) shared: bool,
    /// Whether the chains have lengths of their own.
    pub ragged: bool,
    /// Whether tensor cores may be used, where the device has them.
    pub fast: bool,
}

impl Problem {
    /// Real stacks of whole chains, in full precision.
    pub fn new(size: usize, chains: usize, steps: usize, scalar: Scalar) -> Self {
        let (semiring, source) = (Semiring::Real, SourceKind::Stack);
        Self {
            size,
            chains,
            steps,
            scalar,
            semiring,
            source,
            shared: false,
            ragged: false,
            fast: false,
        }
    }

    /// Whether each step names its factor by a code.
    pub fn is_coded(&self) -> bool {
        self.ragged || !matches!(self.source, SourceKind::Stack | SourceKind::Complex)
    }

    /// The tables, if words may be built from them. A chain's own length may end inside a word.
    pub(crate) fn word_table(&self) -> Option<Table> {
        let SourceKind::Table(table) = self.source else { return None };
        (self.semiring == Semiring::Real && !self.ragged).then_some(table)
    }

    /// The rows of a run's product that a fold over the factors computes. The lower half of a complex
    /// one follows from the upper, but up to 4×4 memory sets the pace, and a block reduce needs both.
    pub fn folded_rows(&self) -> usize {
        self.size >> usize::from(self.source == SourceKind::Complex && self.size > 4)
    }

    /// One step of a state of `rows` rows.
    pub(crate) fn step(&self, rows: usize) -> Step {
        Step::new([rows, self.size], self.scalar, self.semiring)
    }

    /// The larger of the two buffers of one scaled row: its values, or its exponent.
    pub fn row_bytes(&self) -> u128 {
        (self.size as u128 * self.scalar.bytes() as u128).max(8)
    }

    /// The larger of the two buffers of one scaled matrix.
    pub fn matrix_bytes(&self) -> u128 {
        self.row_bytes().saturating_mul(self.size as u128)
    }

    /// Both buffers of `rows` scaled rows.
    pub fn scaled_bytes(&self, rows: usize) -> u128 {
        rows as u128 * (self.size * self.scalar.bytes() + 8) as u128
    }

    /// The codes of `steps` steps.
    pub fn code_bytes(&self, steps: usize) -> u128 {
        if self.is_coded() { 4 * steps as u128 } else { 0 }
    }

    /// The problem with its size rounded up to a multiple of four, as the tree's copies are.
    pub fn padded(&self) -> Self {
        Self { size: self.size.div_ceil(4).saturating_mul(4), ..*self }
    }
}

/// What is asked of a [`Problem`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    /// The rows in a state.
    pub rows: usize,
    pub has_start: bool,
    pub has_bias: bool,
    pub has_end: bool,
    pub result: Yield,
}

/// The product of some lengths, such as the entries of a shape. It saturates.
pub fn count(axes: &[usize]) -> u128 {
    axes.iter().fold(1, |count, &len| count.saturating_mul(len as u128))
}
