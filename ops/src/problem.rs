//! Sizes, types and device limits, as plain data.

use crate::Error;
use crate::tuning::LOOP_BUDGET;

/// A float type that factors may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the types'")]
pub enum Scalar {
    F16,
    BF16,
    F32,
    F64,
}

impl Scalar {
    /// The size of one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The type that products of this one are computed in.
    pub fn accumulator(self) -> Self {
        if self == Self::F64 { Self::F64 } else { Self::F32 }
    }
}

/// The sum and the product that entries obey.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Semiring {
    /// + and ×. A row's exponent is a power of two that multiplies it.
    Real,
    /// logsumexp and +. A row's exponent is a whole number that is added to it.
    Log,
    /// max and +, with exponents as in [`Log`](Self::Log).
    MaxPlus,
}

/// What a device can do. The planner sees this, and never the device's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// The shared memory that one cube may use.
    pub shared_bytes: usize,
    /// The units in the largest cube.
    pub units: usize,
    /// The cubes along each axis of the largest grid.
    pub grid: [u32; 3],
    /// The size of the largest buffer.
    pub buffer_bytes: u64,
    /// The multiprocessors, if the device says.
    pub processors: Option<usize>,
    /// The loop iterations that one unit may make in one launch.
    pub loops: usize,
    /// Whether kernels may compute in f64.
    pub f64: bool,
    /// Whether planes of 32 units multiply 16×16 by 16×8 tiles of f16 into f32, in CUDA's layout.
    pub tensor_cores: bool,
}

impl Limits {
    /// The least that WebGPU promises.
    pub const PORTABLE: Self = Self {
        shared_bytes: 16 << 10,
        units: 256,
        grid: [65_535; 3],
        buffer_bytes: 128 << 20,
        processors: None,
        loops: LOOP_BUDGET,
        f64: false,
        tensor_cores: false,
    };

    /// Refuses a problem whose least scratch does not fit in one buffer.
    pub fn admit(&self, problem: &Problem) -> Result<(), Error> {
        self.hold(
            "scratch for two partial products",
            problem.padded().matrix_bytes().saturating_mul(2),
        )
    }

    /// Refuses `bytes` that do not fit in one buffer.
    pub fn hold(&self, what: &'static str, bytes: u128) -> Result<(), Error> {
        if bytes > u128::from(self.buffer_bytes) {
            return Err(Error::TooLarge { what, bytes, limit: self.buffer_bytes });
        }
        Ok(())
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

/// The products to compute.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Problem {
    /// The side of a factor.
    pub size: usize,
    /// The chains in the batch.
    pub chains: usize,
    /// The steps in each chain: one for a factor, or two for a Markov chain's.
    pub length: usize,
    /// The type to compute in.
    pub scalar: Scalar,
    /// The sum and the product.
    pub semiring: Semiring,
    /// Whether the factors are the real forms of complex ones, of half the side.
    pub complex: bool,
    /// Whether the steps are a transition and a diagonal by turns.
    pub markov: bool,
    /// Whether tensor cores may be used, where the device has them.
    pub fast: bool,
    /// Whether each step is spelled out as a code.
    pub coded: bool,
    /// The tables, if words may be built from them.
    pub table: Option<Table>,
}

impl Problem {
    /// The products of real stacks, in full precision.
    pub fn new(size: usize, chains: usize, length: usize, scalar: Scalar) -> Self {
        let (semiring, [complex, markov, fast, coded]) = (Semiring::Real, [false; 4]);
        Self { size, chains, length, scalar, semiring, complex, markov, fast, coded, table: None }
    }

    /// The rows of a run's product that a fold over the factors computes. The lower half of a complex
    /// one follows from the upper, but up to 4×4 the memory sets the pace, and a team needs both.
    pub(crate) fn folded_rows(&self) -> usize {
        if self.complex && self.size > 4 { self.size / 2 } else { self.size }
    }

    /// The larger of the two buffers of one scaled row: its values, or its exponent.
    pub fn row_bytes(&self) -> u128 {
        (self.size as u128 * self.scalar.bytes() as u128).max(8)
    }

    /// Likewise, of one matrix.
    pub fn matrix_bytes(&self) -> u128 {
        self.row_bytes().saturating_mul(self.size as u128)
    }

    /// The problem with its size rounded up to whole quads, as the tree's copies are.
    pub(crate) fn padded(&self) -> Self {
        Self { size: self.size.div_ceil(4).saturating_mul(4), ..*self }
    }
}
