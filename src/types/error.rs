//! What can go wrong, in words that name the argument, its value and what was expected.

use burn::tensor::DType;

use super::Side;

/// A result whose error is a [`ChainError`], unless another is named. So a glob import of this crate
/// leaves `Result<T, E>` as it was.
pub type Result<T, E = ChainError> = core::result::Result<T, E>;

/// Why a chain was refused, or could not be computed.
///
/// Every variant but [`Device`](Self::Device), [`Cancellation`](Self::Cancellation),
/// [`IllConditioned`](Self::IllConditioned) and [`Unrepairable`](Self::Unrepairable) is raised before any arithmetic, and leaves the device and
/// any stream as they were.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum ChainError {
    /// An argument has too few axes.
    #[error("`{argument}` has rank {found}, expected at least {least}: {axes}")]
    #[non_exhaustive]
    Rank { argument: &'static str, found: usize, least: usize, axes: &'static str },

    /// The rank asked of the result is not the one that the arguments give.
    #[error(
        "the result was asked for with rank {found}, expected rank {expected}: its shape is {shape:?}{hint}"
    )]
    #[non_exhaustive]
    ResultRank { found: usize, expected: usize, shape: Vec<usize>, hint: &'static str },

    /// The factors are not square, or have no rows.
    #[error("`{argument}` holds {rows}×{columns} matrices, expected square ones of side 1 or more")]
    #[non_exhaustive]
    NotSquare { argument: &'static str, rows: usize, columns: usize },

    /// Matrices of two sizes met in one chain.
    #[error("`{argument}` has size {found}×{found}, expected {expected}×{expected}")]
    #[non_exhaustive]
    SizeMismatch { argument: &'static str, found: usize, expected: usize },

    /// An argument's own axes do not suit the chain.
    #[error("`{argument}` has shape {found:?}, expected {expected}")]
    #[non_exhaustive]
    Shape { argument: &'static str, found: Vec<usize>, expected: String },

    /// The batch axes of two arguments do not broadcast.
    #[error(
        "the batch axes of `{first}` {first_axes:?} and `{second}` {second_axes:?} do not broadcast: expected each pair, from the right, to be equal or to hold a 1"
    )]
    #[non_exhaustive]
    Broadcast {
        first: &'static str,
        first_axes: Vec<usize>,
        second: &'static str,
        second_axes: Vec<usize>,
    },

    /// A list of factors is empty, so its product has no shape.
    #[error("`factors` is empty, expected at least one matrix")]
    NoFactors,

    /// Two factors of a list do not meet, or their batch axes do not broadcast. Positions count
    /// from 0.
    #[error(
        "`factors[{first}]` has shape {first_shape:?} and `factors[{second}]` has shape {second_shape:?}, expected {expected}"
    )]
    #[non_exhaustive]
    FactorShapes {
        first: usize,
        first_shape: Vec<usize>,
        second: usize,
        second_shape: Vec<usize>,
        expected: &'static str,
    },

    /// The table holds no matrix.
    #[error("`table` is empty, expected at least one matrix")]
    EmptyTable,

    /// The table holds more matrices than an index can name.
    #[error("`table` holds {found} matrices, expected at most {most}")]
    #[non_exhaustive]
    LongTable { found: usize, most: usize },

    /// An index is negative or past the table, or a symbol past the emissions. `position` has one coordinate for each axis of the
    /// indices; in a stream it counts from the start of the refused push.
    #[error("`{argument}` holds {index} at position {position:?}, expected 0 to {} for a table of {table_len}", table_len - 1)]
    #[non_exhaustive]
    IndexOutOfRange { argument: &'static str, position: Vec<usize>, index: i128, table_len: usize },

    /// A length is negative or past the chain's end. `position` has one coordinate for each axis of
    /// the lengths.
    #[error(
        "`lengths` holds {length} at position {position:?}, expected 0 to {factors}, the number of factors"
    )]
    #[non_exhaustive]
    LengthOutOfRange { position: Vec<usize>, length: i128, factors: usize },

    /// A chain with no transition was said to be continuing.
    #[error(
        "`continuing` was set on a stack or a table, expected a chain from `Chain::markov` or `Chain::hmm`"
    )]
    NotMarkov,

    /// No paths were asked for.
    #[error("`count` is 0, expected 1 or more paths")]
    NoSamples,

    /// Indices were pushed to a stream that has no table.
    #[error(
        "`indices` were pushed to a stream with no table, expected one made by `ChainStream::indexed`"
    )]
    NoTable,

    /// A stream that already has factors was asked to resume, or was given a start.
    #[error("the stream already has {factors} factors, expected none before `resume` or `start`")]
    #[non_exhaustive]
    StreamStarted { factors: u64 },

    /// Parts of one chain multiply on different sides.
    #[error(
        "`{argument}` multiplies on the {found:?} side, expected {expected:?} like the factors before it"
    )]
    #[non_exhaustive]
    SideMismatch { argument: &'static str, found: Side, expected: Side },

    /// The arguments are on two devices.
    #[error("`{argument}` is on device {found}, expected {expected} like the rest of the chain")]
    #[non_exhaustive]
    DeviceMismatch { argument: &'static str, found: String, expected: String },

    /// The arguments have two float types.
    #[error("`{argument}` has type {}, expected {} like the rest of the chain", found.name(), expected.name())]
    #[non_exhaustive]
    MixedTypes { argument: &'static str, found: DType, expected: DType },

    /// The device cannot compute with an argument's type.
    #[error("`{argument}` has type {}, which device {device} lacks; expected {expected}", dtype.name())]
    #[non_exhaustive]
    UnsupportedType { argument: &'static str, dtype: DType, device: String, expected: String },

    /// A wgpu device got some known answers wrong, so its results could not be trusted.
    #[error(
        "device {device} gives wrong answers for {}, expected IEEE arithmetic: its shader compiler may use fast math, so use another device or the CPU", wrong.join(" and for ")
    )]
    #[non_exhaustive]
    UnsupportedDevice { device: String, wrong: Vec<&'static str> },

    /// The result, or the least scratch that it needs, does not fit in one buffer. The CPU states
    /// no `limit`: there an allocation failed.
    #[error("the {what} is too large: it takes {bytes} bytes, expected {}", within(*limit))]
    #[non_exhaustive]
    TooLarge { what: &'static str, bytes: u128, limit: Option<u64> },

    /// A count of factors or a power-of-two exponent left the range of its 64-bit integer.
    #[error("the {what} of the combined product does not fit in 64 bits")]
    #[non_exhaustive]
    Overflow { what: &'static str },

    /// A kernel failed to compile or launch, or the device ran out of memory, was lost, or left
    /// some work undone.
    #[error("the device failed: {reason}")]
    #[non_exhaustive]
    Device { reason: String },

    /// Two partial products cancel too much to be joined, and their factors are no longer at hand.
    /// [`Partial::then`](crate::Partial::then) and [`Factored::then`](crate::Factored::then) say how `lost` and `limit` count bits.
    #[error(
        "joining the partial products lost {lost} bits to cancellation, expected at most {limit}: go on from the earlier one with `{remedy}`, which takes the later factors from the true state"
    )]
    #[non_exhaustive]
    Cancellation { lost: u32, limit: u32, remedy: &'static str },

    /// A matrix's squares cancel too much to give its power, and `n` is too large for a chain.
    #[error(
        "the power {n} is too ill-conditioned to find by squaring, even in twice the precision of f64; expected `n` of at most {most}, which can be multiplied out as a chain"
    )]
    #[non_exhaustive]
    IllConditioned { n: u64, most: u64 },

    /// burn's ordinary ops lack this call, or would get it or its gradient wrong. They serve where `Dispatch`'s
    /// own autodiff tracks an argument, and in an `Autodiff` inside another.
    #[error(
        "{cause}, which nested `Autodiff` and `Dispatch`'s own autodiff cannot handle: use one `Autodiff` of `Cuda`, `Wgpu`, `Flex`, `NdArray` or a plain `Dispatch` device, or track no argument"
    )]
    #[non_exhaustive]
    Unrepairable { cause: &'static str },
}

impl ChainError {
    pub(crate) fn device(reason: impl ToString) -> Self {
        Self::Device { reason: reason.to_string() }
    }
}

fn within(limit: Option<u64>) -> String {
    match limit {
        Some(limit) => format!("at most the device's largest buffer of {limit}"),
        None => "no more than can be allocated".to_owned(),
    }
}

impl From<burn_chain_ops::Error> for ChainError {
    fn from(error: burn_chain_ops::Error) -> Self {
        match error {
            burn_chain_ops::Error::TooLarge { what, bytes, limit } => {
                Self::TooLarge { what, bytes, limit: Some(limit) }
            }
            burn_chain_ops::Error::Device(reason) => Self::Device { reason },
        }
    }
}
