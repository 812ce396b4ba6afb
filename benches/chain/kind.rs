//! The kinds of rows in the benchmark, and the job of each.

use serde::Serialize;

use crate::job::{Family, Float, Job, Output, Source};

/// The rows that a workload is one of. Each kind but the last three has one [`Job`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The product, from a table and indices. Any gathering is timed.
    Table,
    /// The same, with the table widened to f64.
    Double,
    /// The same as `Table`, sixteen times as long.
    Longer,
    /// The product from a table of four, whose words are long.
    Words,
    /// The product.
    Stack,
    /// The product, at a size that is compared with the next `Stack` up and not with the peers.
    Odd,
    /// The products of many short chains.
    Batch,
    /// The products times their weights, then the gradient by the factors.
    Train,
    /// Every prefix product.
    Prefixes,
    /// The states of an affine recurrence times their weights, then the gradients by the factors,
    /// the start and the bias.
    Affine,
    /// The same as `Train`, in log space.
    Log,
    /// A CRF's losses, then the gradients by the transition that the batch shares, and by the emissions.
    Crf,
    /// The product of unitary factors: its real part, then its imaginary part.
    Complex,
    /// The scaled product of the random Fibonacci sequence's steps, from a stream of indices.
    Viswanath,
    /// The scaled product of factors with standard normal entries, whose joins now and then cancel.
    Gaussian,
    /// The scaled product, beside which the next two are timed.
    Orthogonal,
    /// The scaled product of factors that need an exponent for each entry.
    Triangular,
    /// The scaled product of filters in companion form, whose joins all cancel.
    Companion,
    /// A vector times nearly stochastic factors.
    Apply,
    /// The same, from a table and indices.
    Lookup,
    /// The log-likelihood of an HMM that stays with probability 0.9, and whose log emissions are
    /// standard normal.
    Total,
    /// That HMM's marginals.
    Marginals,
    /// That HMM's best path.
    Path,
    /// The log-likelihood of an HMM that stays with probability 0.99, from a table with a factor for
    /// each symbol.
    Likelihood,
    /// The scaled product of a billion positive factors, from a stream of indices.
    Positive,
    /// The same, from the table of `Likelihood`.
    Sticky,
    /// The same, for factors with standard normal entries.
    Signed,
    /// Any other job: steps of training at many sizes, other types, short chains, a power and lists.
    Other,
    /// A spectrum, or an HMM's score, of one very long chain.
    Long,
    /// A job that was drawn from a seed.
    Random,
}

impl Kind {
    pub fn job(self) -> Job {
        let real = |output, source| Job::new(output, source, Family::Orthogonal);
        let hidden = |output| Job::new(output, Source::Markov, Family::Hidden);
        let scaled = |family| Job::new(Output::Scaled, Source::Table, family);
        match self {
            Self::Table | Self::Longer | Self::Words => real(Output::Product, Source::Table),
            Self::Double => real(Output::Product, Source::Table).of(Float::F64),
            Self::Stack | Self::Odd | Self::Batch => real(Output::Product, Source::Stack),
            Self::Train => real(Output::Product, Source::Stack).step(),
            Self::Prefixes => real(Output::Prefixes, Source::Stack),
            Self::Affine => real(Output::Affine, Source::Stack).step(),
            Self::Log => Job::new(Output::Product, Source::Stack, Family::Scores).step(),
            Self::Crf => Job::new(Output::Loss, Source::Markov, Family::Scores).step(),
            Self::Complex => Job::new(Output::Product, Source::Stack, Family::Unitary),
            Self::Viswanath => scaled(Family::Viswanath),
            Self::Gaussian | Self::Signed => scaled(Family::Gaussian),
            Self::Orthogonal => scaled(Family::Orthogonal),
            Self::Triangular => scaled(Family::Triangular),
            Self::Companion => scaled(Family::Companion),
            Self::Apply => Job::new(Output::Apply, Source::Stack, Family::Stochastic),
            Self::Lookup => Job::new(Output::Apply, Source::Table, Family::Stochastic),
            Self::Total => hidden(Output::Total),
            Self::Marginals => hidden(Output::Marginals),
            Self::Path => hidden(Output::Path),
            Self::Likelihood => Job::new(Output::Score, Source::Table, Family::Sticky),
            Self::Positive => scaled(Family::Positive),
            Self::Sticky => scaled(Family::Sticky),
            Self::Other | Self::Long | Self::Random => unreachable!("each row names its own job"),
        }
    }

    pub fn is_scaled(self) -> bool {
        use Kind::*;
        matches!(self, Viswanath | Gaussian | Orthogonal | Triangular | Companion)
    }

    pub fn is_billion(self) -> bool {
        matches!(self, Self::Positive | Self::Sticky | Self::Signed)
    }

    /// Whether its factors are matrices whose products forget their start.
    pub fn is_mixing(self) -> bool {
        self.is_billion() || matches!(self, Self::Apply | Self::Lookup | Self::Likelihood)
    }
}
