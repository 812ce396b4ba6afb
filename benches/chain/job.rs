//! What a workload computes, apart from its sizes. Our method, the f64 answer and the peers all
//! follow this one description.

use serde::Serialize;

/// The result that is asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    Product,
    /// The product with its exponents, of which two rows are checked.
    Scaled,
    Prefixes,
    Apply,
    States,
    /// The states of a recurrence with a bias.
    Affine,
    /// The log-likelihood, with every state free at both ends.
    Total,
    /// The same, in f64 and on the host.
    Score,
    /// A CRF's loss: the total, less the score of the right tags, which are given as counts.
    Loss,
    Marginals,
    /// The best path, which is checked by its score.
    Path,
    /// The logarithms of the product's singular values.
    Spectrum,
    /// The table's one matrix, to the power of the length.
    Power,
    /// The product of a list of factors of different shapes.
    Dot,
}

/// The form in which the factors are given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// They are gathered from a table on the device before the clock starts.
    Stack,
    /// A table and indices. Any gathering is timed.
    Table,
    /// A transition, and emissions for each step.
    Markov,
    /// A transition, emissions for each symbol, and symbols.
    Hmm,
    /// Each matrix is a tensor of its own.
    List,
}

/// What the factors are drawn from. That also says which algebra they are in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Orthogonal,
    /// Orthogonal times 0.9.
    Damped,
    /// These are complex.
    Unitary,
    /// Stochastic but for a slight gain or loss.
    Stochastic,
    Positive,
    /// An HMM that stays with probability 0.99, as a factor for each symbol.
    Sticky,
    Gaussian,
    Triangular,
    Companion,
    Viswanath,
    /// Of any shape, with entries whose variance keeps a row's length.
    Rectangular,
    /// Uniform scores, in log space.
    Scores,
    /// In log space, an HMM that stays with probability 0.9, and whose emissions are standard normal.
    /// Those for symbols are then shifted, so that each state's probabilities sum to 1.
    Hidden,
}

/// The type of the factors.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Float {
    F16,
    F32,
    F64,
}

#[derive(Clone, Copy, Serialize)]
pub struct Job {
    pub output: Output,
    pub source: Source,
    pub family: Family,
    pub float: Float,
    /// Whether it is a step of training, which gives losses and then the gradient of their sum by each
    /// float argument. But for a Markov chain's, the losses are the result times fixed weights.
    pub gradient: bool,
}

impl Job {
    /// In f32, and with no gradient.
    pub const fn new(output: Output, source: Source, family: Family) -> Self {
        Self { output, source, family, float: Float::F32, gradient: false }
    }

    pub const fn step(self) -> Self {
        Self { gradient: true, ..self }
    }

    pub const fn of(self, float: Float) -> Self {
        Self { float, ..self }
    }

    pub fn is_markov(self) -> bool {
        matches!(self.source, Source::Markov | Source::Hmm)
    }

    pub fn has_indices(self) -> bool {
        matches!(self.source, Source::Table | Source::Hmm)
    }

    /// Whether its result is made of square matrices.
    pub fn gives_matrices(self) -> bool {
        matches!(self.output, Output::Product | Output::Prefixes | Output::Power)
    }

    /// Whether a start is among its arguments.
    pub fn has_start(self) -> bool {
        matches!(self.output, Output::Apply | Output::States | Output::Affine)
    }

    /// Whether it has a result for every step.
    pub fn is_scan(self) -> bool {
        use Output::*;
        matches!(self.output, Prefixes | States | Affine | Marginals)
    }

    /// Its part of a workload's name, such as `states-step-indexed`.
    pub fn name(self) -> String {
        let step = if self.gradient { "-step" } else { "" };
        let source = match self.source {
            Source::Stack | Source::List => "",
            Source::Table => "-indexed",
            Source::Markov => "-markov",
            Source::Hmm => "-hmm",
        };
        let float = match self.float {
            Float::F16 => "-f16",
            Float::F32 => "",
            Float::F64 => "-f64",
        };
        format!("{:?}{step}{source}{float}", self.output).to_lowercase()
    }
}
