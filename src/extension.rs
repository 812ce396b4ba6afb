//! What a backend provides. Everything here but the trait's name is plumbing.

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, TensorMetadata};
use burn_chain_ops::{Limits, Scalar};

use crate::Side;
use crate::error::Result;
use crate::host::Rows;

/// A backend that can multiply chains: every cubecl backend, bare or in `Fusion`, and `Flex`.
pub trait ChainBackend: Backend {
    /// Whether the op can read tensors of `dtype` on `device`.
    #[doc(hidden)]
    fn chain_supports(device: &Self::Device, dtype: DType) -> bool;

    /// The limits of `device`, unless it is the host.
    #[doc(hidden)]
    fn chain_limits(device: &Self::Device) -> Option<Limits>;

    /// Starts the products of a request that has passed every check.
    #[doc(hidden)]
    fn chain_product(request: Request<Self>) -> Result<Outcome<Self>>;

    /// The first of some indices that is not in `0..entries`. Waits for the device.
    #[doc(hidden)]
    fn chain_first_stray(indices: IntTensor<Self>, entries: usize) -> Result<Option<Vec<usize>>>;

    /// A feeder for a `[k, d, d]` table that has passed every check.
    #[doc(hidden)]
    fn chain_feeder(table: FloatTensor<Self>, side: Side) -> Box<dyn Feeder>;
}

/// A batch of chains, with at least one chain and one factor.
#[derive(Debug)]
pub struct Request<B: Backend> {
    /// A stack `[..b, n, d, d]`, or a table `[..b, k, d, d]`.
    pub factors: FloatTensor<B>,
    /// `[..b, n]`, for a table.
    pub indices: Option<IntTensor<B>>,
    pub options: Options,
}

/// The part of a request that is not tensors.
#[derive(Debug, Clone)]
pub struct Options {
    /// What the arguments' batch axes broadcast to.
    pub batch: Vec<usize>,
    /// On the left, a backend transposes each factor, and leaves the product transposed.
    pub side: Side,
    /// Whether to return exponents.
    pub scaled: bool,
}

impl<B: Backend> Request<B> {
    /// The shapes of the outcome's values and exponents.
    pub fn shapes(&self) -> [Vec<usize>; 2] {
        let size = self.factors.shape()[self.factors.rank() - 1];
        [size, 2].map(|last| [&self.options.batch[..], &[size, last]].concat())
    }

    /// The type of the outcome's values.
    pub fn dtype(&self) -> DType {
        let dtype = self.factors.dtype();
        if self.options.scaled { accumulator(dtype) } else { dtype }
    }
}

/// The products of a request.
#[derive(Debug)]
pub struct Outcome<B: Backend> {
    /// `[..b, d, d]`: true values, or rows whose largest magnitude is in `[0.5, 1)`.
    pub values: FloatTensor<B>,
    /// `[..b, d, 2]` of `i32`, in [`burn_chain_ops::exponent`]'s form, if scaled.
    pub exponents: Option<IntTensor<B>>,
}

/// Multiplies block after block of host indices into one table, one block behind its caller.
pub trait Feeder: Send {
    /// About how many multiply-adds make a block.
    fn block_work(&self) -> u64;

    /// Starts on a block of one or more valid indices, and returns the product of the last.
    fn feed(&mut self, indices: &[u32]) -> Result<Option<Rows<f64>>>;

    /// Waits for the product of the block that was started, if any was.
    fn finish(&mut self) -> Result<Option<Rows<f64>>>;
}

/// The kernels' name for a float type. `Flex32` is stored as an f32.
pub fn scalar(dtype: DType) -> Scalar {
    match dtype {
        DType::F16 => Scalar::F16,
        DType::BF16 => Scalar::BF16,
        DType::F64 => Scalar::F64,
        _ => Scalar::F32,
    }
}

/// The type that products of `dtype` are computed in.
pub fn accumulator(dtype: DType) -> DType {
    if dtype == DType::F64 { DType::F64 } else { DType::F32 }
}
