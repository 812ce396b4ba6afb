//! The one description of the chain op, for tensors of any kind: `F` holds floats and `I` integers.
//!
//! Each chain has a state `y`, which starts as the row `start`, or else as the `d` rows of the
//! identity. The op visits the positions `0..n`, backwards if `reversed`. At a position `p` that is below
//! the chain's length and that no mask leaves out, it sets `y = y·M + bias[p]`, where `M` is factor `p`, or its transpose if
//! `transposed`. At any other it reads nothing and leaves `y` as it is.
//!
//! A state has shape `[d]` if there is a start, and `[d, d]` if not. The result is `[..b, state]`, or
//! `[..b, n, state]` for a result at each position. The sum, the product and the identity are those of the
//! semiring. With an `end`, the last state is multiplied by that column, which leaves `[..b, 1]`.
//!
//! A chain whose length is not in `0..=n`, or that uses an index out of range, gives NaN from that
//! step on; for a length, from the first.

use super::{Grads, Outputs, Semiring};

/// The most matrices in a table, and a bound on the length of chains that have lengths.
pub const MOST_ENTRIES: usize = 1 << 31;

/// In a mask, a position that is as if it were past the chain's length.
pub const ABSENT: u32 = 0;
/// An ordinary position.
pub const KEPT: u32 = 1;
/// A position at which a Markov chain has no transition.
pub const OPENING: u32 = 2;

/// A batch of chains that has passed every check, with at least one chain and one position. The
/// batch axes of each argument broadcast to `options.batch`, and the floats have one type.
#[derive(Debug, Clone)]
pub struct ChainSpec<F, I = F> {
    /// Where the factors come from.
    pub factors: Factors<F, I>,
    /// The length of each chain, `[..b]`; or `[1]`, whatever the batch.
    pub lengths: Option<I>,
    /// What becomes of each position, `[..b, n]`: `i32`s, each [`ABSENT`], [`KEPT`] or [`OPENING`].
    pub mask: Option<I>,
    /// The first state, `[..b, d]`.
    pub start: Option<F>,
    /// A power of two that multiplies each entry of a real start: `[..b, d, 2]` `i32`s in
    /// [`exponent`](crate::exponent)'s form, with the batch axes of the start and no gaps. The start
    /// is then in the type that the op computes in. To a gradient the exponents are constants.
    pub start_exponents: Option<I>,
    /// What each step adds, `[..b, n, d]`. It comes only with `start` and [`Yield::Every`].
    pub bias: Option<F>,
    /// The column that the last state meets, `[..b, d]`. It comes only with `start`, outside real
    /// arithmetic, and not with [`Yield::Every`].
    pub end: Option<F>,
    /// Everything that is not a tensor.
    pub options: Options,
}

/// Where the factors of a batch of chains come from.
#[derive(Debug, Clone)]
pub enum Factors<F, I = F> {
    /// `[..b, n, d, d]`, or `[..b, 1, d, d]` to serve every position.
    Stack(F),
    /// A real stack whose rows have exponents of their own, as [`Yield::Scaled`] gives them. Factor
    /// `p` is `diag(2^exponents[p])·mantissas[p]`. To a gradient the exponents are constants, and
    /// a zero row's is 0.
    Scaled {
        /// `[..b, n, d, d]`, in the type that the op computes in.
        mantissas: F,
        /// `[..b, n, d, 2]`: `i32`s in [`exponent`](crate::exponent)'s form, with the batch axes of
        /// the mantissas.
        exponents: I,
    },
    /// A stack of complex factors. Each stands for the real matrix `[[re, im], [-im, re]]`, whose
    /// size is `d`. A state is then `[re, im]`, and with no start it has only the first half of the
    /// identity's rows. `transposed` transposes each part in its place.
    Complex {
        /// The real parts, `[..b, n or 1, d / 2, d / 2]`.
        re: F,
        /// The imaginary parts, in the same shape.
        im: F,
    },
    /// Factor `p` is `table[indices[p]]`.
    Table {
        /// `[..b, k, d, d]`.
        table: F,
        /// `[..b, n]`.
        indices: I,
    },
    /// Factor `p` is `transition·diag(weights[p])`. Factor 0 has no transition unless the chain is
    /// [`continuing`](Options::continuing).
    Markov {
        /// `[..b, d, d]`.
        transition: F,
        /// `[..b, n, d]`, or with symbols `[..b, k, d]`.
        weights: F,
        /// `[..b, n]`: the row of the weights that each position takes in place of its own.
        symbols: Option<I>,
    },
}

/// The part of a [`ChainSpec`] that is not tensors.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Options {
    /// The batch axes, `[..b]`.
    pub batch: Vec<usize>,
    /// The positions in each chain, `n`.
    pub length: usize,
    /// The rows, and the columns, of a factor: `d`.
    pub size: usize,
    /// The sum and the product.
    pub semiring: Semiring,
    /// Whether each factor is transposed.
    pub transposed: bool,
    /// Whether the positions are visited from the last.
    pub reversed: bool,
    /// Whether factor 0 of a Markov chain has a transition.
    pub continuing: bool,
    /// Whether products may use tensor cores, where the device has them.
    pub fast: bool,
    /// Whether the factors' gradient may be asked for. The backward pass then finds the states again,
    /// and the results should share their rounding errors.
    pub tracked: bool,
    /// Which states to return.
    pub result: Yield,
}

impl Options {
    /// Whether the results should have the rounding errors of the states that a backward pass replays.
    /// Only real terms cancel, and so amplify those.
    pub fn must_match_replay(&self) -> bool {
        self.tracked && self.semiring == Semiring::Real
    }

    /// The plain product of real factors, in order and in full precision.
    pub fn new(batch: &[usize], length: usize, size: usize) -> Self {
        let (batch, semiring, result) = (batch.to_vec(), Semiring::Real, Yield::Last);
        Self {
            batch,
            length,
            size,
            semiring,
            transposed: false,
            reversed: false,
            continuing: false,
            fast: false,
            tracked: false,
            result,
        }
    }

    /// The number of chains in the batch.
    pub fn chains(&self) -> usize {
        self.batch.iter().product()
    }
}

/// Which states the op returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Yield {
    /// The last, as true values in the factors' type.
    Last,
    /// The last, as rows in `[0.5, 1)` in the type that they were computed in, and their exponents.
    /// A real state also comes as [`Entries`](super::Entries).
    Scaled,
    /// The one after each position, as true values.
    Every,
    /// The one after each position of a real chain, in the forms of [`Scaled`](Self::Scaled).
    EveryScaled,
    /// In log space, with a start: the exponentials of the one after each position, scaled to add up to 1, in
    /// the type that they were computed in. A backward pass is asked for [`Every`](Self::Every) instead.
    Filtered,
    /// In log space, with an end: the probability of each state after each position, or zero past
    /// the chain's length.
    Marginals,
    /// In max-plus, with an end: the best path's score, and the path.
    Path,
}

impl Yield {
    /// Whether it is the state after each position, in some form.
    pub fn is_scan(self) -> bool {
        matches!(self, Self::Every | Self::EveryScaled | Self::Filtered)
    }

    /// Whether the values have an axis of positions.
    pub fn has_positions(self) -> bool {
        self.is_scan() || self == Self::Marginals
    }

    /// Whether the values come with exponents.
    pub fn is_scaled(self) -> bool {
        matches!(self, Self::Scaled | Self::EveryScaled)
    }

    /// Whether the values stay in the type that they were computed in.
    pub fn is_unrounded(self) -> bool {
        self.is_scaled() || self == Self::Filtered
    }
}

impl<F, I> Factors<F, I> {
    /// The tensor of matrices: the stack, its mantissas or real parts, the table or the transition.
    pub fn matrices(&self) -> &F {
        match self {
            Self::Stack(matrices)
            | Self::Scaled { mantissas: matrices, .. }
            | Self::Complex { re: matrices, .. }
            | Self::Table { table: matrices, .. }
            | Self::Markov { transition: matrices, .. } => matrices,
        }
    }

    /// Borrows the source's tensors.
    pub fn as_ref(&self) -> Factors<&F, &I> {
        match self {
            Self::Stack(stack) => Factors::Stack(stack),
            Self::Scaled { mantissas, exponents } => Factors::Scaled { mantissas, exponents },
            Self::Complex { re, im } => Factors::Complex { re, im },
            Self::Table { table, indices } => Factors::Table { table, indices },
            Self::Markov { transition, weights, symbols } => {
                Factors::Markov { transition, weights, symbols: symbols.as_ref() }
            }
        }
    }

    /// Converts each of the source's tensors, by `float` or by `int`.
    pub fn map<G, J>(
        self,
        mut float: impl FnMut(F) -> G,
        mut int: impl FnMut(I) -> J,
    ) -> Factors<G, J> {
        match self {
            Self::Stack(stack) => Factors::Stack(float(stack)),
            Self::Scaled { mantissas, exponents } => {
                Factors::Scaled { mantissas: float(mantissas), exponents: int(exponents) }
            }
            Self::Complex { re, im } => Factors::Complex { re: float(re), im: float(im) },
            Self::Table { table, indices } => {
                Factors::Table { table: float(table), indices: int(indices) }
            }
            Self::Markov { transition, weights, symbols } => Factors::Markov {
                transition: float(transition),
                weights: float(weights),
                symbols: symbols.map(int),
            },
        }
    }
}

impl<F, I> ChainSpec<F, I> {
    /// Chains that start as the identity and have no lengths of their own.
    pub fn of(factors: Factors<F, I>, options: Options) -> Self {
        let (lengths, mask, start, start_exponents, bias, end) = Default::default();
        Self { factors, lengths, mask, start, start_exponents, bias, end, options }
    }

    /// Borrows the description's tensors, and copies its options.
    pub fn as_ref(&self) -> ChainSpec<&F, &I> {
        ChainSpec {
            factors: self.factors.as_ref(),
            lengths: self.lengths.as_ref(),
            mask: self.mask.as_ref(),
            start: self.start.as_ref(),
            start_exponents: self.start_exponents.as_ref(),
            bias: self.bias.as_ref(),
            end: self.end.as_ref(),
            options: self.options.clone(),
        }
    }

    /// Converts each of the description's tensors. `float` sees the float arguments in the order of
    /// [`Grads`]' fields.
    pub fn map<G, J>(
        self,
        mut float: impl FnMut(F) -> G,
        mut int: impl FnMut(I) -> J,
    ) -> ChainSpec<G, J> {
        ChainSpec {
            factors: self.factors.map(&mut float, &mut int),
            lengths: self.lengths.map(&mut int),
            mask: self.mask.map(&mut int),
            start: self.start.map(&mut float),
            start_exponents: self.start_exponents.map(int),
            bias: self.bias.map(&mut float),
            end: self.end.map(float),
            options: self.options,
        }
    }

    /// Each float argument, under the name of its gradient.
    pub fn floats(&self) -> Grads<Option<&F>> {
        let (imaginary, weights) = match &self.factors {
            Factors::Complex { im, .. } => (Some(im), None),
            Factors::Markov { weights, .. } => (None, Some(weights)),
            _ => (None, None),
        };
        let [start, bias, end] = [&self.start, &self.bias, &self.end].map(Option::as_ref);
        Grads { matrices: Some(self.factors.matrices()), imaginary, weights, start, bias, end }
    }

    /// Whether some positions may be left out, by lengths or by a mask.
    pub fn is_ragged(&self) -> bool {
        self.lengths.is_some() || self.mask.is_some()
    }

    /// The rows in a state.
    pub fn rows(&self) -> usize {
        match (&self.start, &self.factors) {
            (Some(_), _) => 1,
            (None, Factors::Complex { .. }) => self.options.size / 2,
            (None, _) => self.options.size,
        }
    }

    /// The shape of each result.
    pub fn shapes(&self) -> Outputs<Vec<usize>> {
        let &Options { ref batch, length, size, result, .. } = &self.options;
        let steps = result.has_positions().then_some(length);
        let rows = self.start.is_none().then(|| self.rows());
        let shape = |last| batch.iter().copied().chain(steps).chain(rows).chain([last]).collect();
        if result.is_scaled() && self.options.semiring == Semiring::Real {
            return Outputs::scaled_shapes(shape(size));
        }
        Outputs {
            values: shape(if self.end.is_some() && steps.is_none() { 1 } else { size }),
            entries: None,
            exponents: (result == Yield::Scaled).then(|| shape(2)),
            path: (result == Yield::Path).then(|| shape(1 + length)),
        }
    }
}
