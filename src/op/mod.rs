//! The ops that a backend runs, and the trait by which it runs them.
//!
//! Each op has a typed description, which [`ChainBackend`]'s methods take, and an [`Op`], which is
//! that description with its tensors taken out. `Fusion` and `Autodiff` see only the latter, so a
//! new op needs no new code for either beyond a call.

mod backend;
mod chain;
mod dot;
mod pipeline;

use core::fmt::Debug;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Shape};
use burn_chain_ops::{ChainSpec, Outputs};

use crate::types::{Result, accumulator};
pub use backend::{AutodiffChainBackend, ChainBackend, fits};
pub use chain::{ChainOp, values_dtype};
pub use dot::{DotOp, exponents_shape};
pub use pipeline::{Pipeline, read_rows};

/// A batch of chains, in a backend's tensors.
pub type Spec<B> = ChainSpec<FloatTensor<B>, IntTensor<B>>;
/// The results of a product, in a backend's tensors. A backward pass takes them with the upstream
/// gradient in place of the values.
pub type Results<B> = Outputs<FloatTensor<B>, IntTensor<B>>;

/// A function of any number of float and integer tensors, with any number of results of each kind.
pub trait Op: Clone + Debug + Send + Sync + 'static {
    /// What the op is called in `Fusion`'s queue and in messages.
    const NAME: &str;

    /// Whether the float inputs are a list of any length.
    const VARIADIC: bool = false;

    /// The shape and type of each output, the floats first, where the first input has type `dtype`.
    fn outputs(&self, dtype: DType) -> Vec<(Shape, DType)>;

    /// Starts on the outputs. There is at least one float among the inputs.
    fn forward<B: ChainBackend>(&self, inputs: Tensors<B>) -> Result<Tensors<B>>;

    /// `None` if the outputs have no gradient. Otherwise, how many of the integer outputs, from the
    /// first, the backward pass reads.
    fn saved_ints(&self) -> Option<usize>;

    /// Starts on the gradients of the float inputs that are `wanted`, each in its input's shape and
    /// type. `upstream` holds the gradient by float output number `output`, and the saved integers.
    fn backward<B: ChainBackend>(
        &self,
        inputs: Tensors<B>,
        output: usize,
        upstream: Tensors<B>,
        wanted: &[bool],
    ) -> Result<Vec<FloatTensor<B>>>;
}

/// An op's inputs or outputs, in an order that only the op knows.
#[derive(Debug, Clone)]
pub struct Tensors<B: Backend> {
    pub floats: Vec<FloatTensor<B>>,
    pub ints: Vec<IntTensor<B>>,
}

impl<B: Backend> Tensors<B> {
    /// Lists a product's results.
    pub fn of_results(Outputs { values, exponents, path }: Results<B>) -> Self {
        Self { floats: vec![values], ints: exponents.into_iter().chain(path).collect() }
    }

    /// Names a product's results. An integer among them is the exponents if `scaled`, or else a
    /// path.
    fn into_results(mut self, scaled: bool) -> Results<B> {
        let values = self.floats.pop().expect("a product has values");
        Outputs { values, exponents: self.ints.pop_if(|_| scaled), path: self.ints.pop() }
    }
}

/// The type of a product's values: mantissas stay in the type that they were computed in.
fn product_dtype(factors: DType, scaled: bool) -> DType {
    if scaled { accumulator(factors) } else { factors }
}

/// The shapes and types of a product's results, as [`Op::outputs`] lists them.
fn product_outputs(shapes: Outputs<Vec<usize>>, factors: DType) -> Vec<(Shape, DType)> {
    let values = (shapes.values.into(), product_dtype(factors, shapes.exponents.is_some()));
    let ints = shapes.exponents.into_iter().chain(shapes.path);
    [values].into_iter().chain(ints.map(|shape| (shape.into(), DType::I32))).collect()
}
