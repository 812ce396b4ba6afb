//! The ops that a backend runs, and the trait by which it runs them.
//!
//! Each op has a typed description, which [`ChainBackend`]'s methods take, and an [`Op`], which is
//! that description with its tensors taken out. `Fusion` and `Autodiff` see only the latter, so a
//! new op needs no new code for either beyond a call.

mod backend;
mod chain;
mod dot;
mod pipeline;
mod power;

use core::fmt::Debug;
use core::hash::Hash;
use core::ops::Range;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Shape, TensorData, TensorMetadata};
use burn_chain_ops::{ChainSpec, Entries, Outputs, Scale, count};

use crate::types::tensor::{read_floats, read_integers};
use crate::types::{Result, accumulator, host};
pub use backend::{AutodiffChainBackend, ChainBackend, fits, read_exponents, results_fit};
pub use chain::{ChainOp, has_gradients, values_dtype};
pub use dot::DotOp;
pub use pipeline::{Finished, Pipeline, Running};
pub use power::PowerOp;

/// A batch of chains, in a backend's tensors.
pub type Spec<B> = ChainSpec<FloatTensor<B>, IntTensor<B>>;
/// The results of a product, in a backend's tensors.
pub type Results<B> = Outputs<FloatTensor<B>, IntTensor<B>>;
/// The gradient by one of those results.
pub type Upstream<B> = burn_chain_ops::Upstream<FloatTensor<B>, IntTensor<B>>;

/// A function of any number of float and integer tensors, with any number of results of each kind.
pub trait Op: Clone + Debug + Send + Sync + 'static {
    /// What the op is called in `Fusion`'s queue and in messages.
    const NAME: &str;

    /// Whether the float inputs are a list of any length.
    const VARIADIC: bool = false;

    /// What chooses the kernels, besides the types and shapes of the inputs.
    fn settings(&self) -> impl Hash;

    /// The shape and type of each output, the floats first, where the first input has type `dtype`.
    fn outputs(&self, dtype: DType) -> Vec<(Shape, DType)>;

    /// Starts on the outputs. There is at least one float among the inputs.
    fn forward<B: ChainBackend>(&self, inputs: Tensors<B>) -> Result<Tensors<B>>;

    /// The integer outputs that the backward pass of float output number `output` reads, or `None`
    /// if that output has no gradient.
    fn saved_ints(&self, output: usize) -> Option<Range<usize>>;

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
    pub fn of_results(results: Results<B>) -> Self {
        let (floats, ints) = results.into_lists();
        Self { floats, ints }
    }

    /// Undoes [`of_results`](Self::of_results). The first integers are exponents if `scaled`, or else
    /// a path.
    pub fn into_results(self, scaled: bool) -> Results<B> {
        let (mut floats, mut ints) = (self.floats.into_iter(), self.ints.into_iter());
        let values = floats.next().expect("a product has values");
        let exponents = if scaled { ints.next() } else { None };
        let entries = floats.next().zip(floats.next()).map(|(mantissas, plain)| Entries {
            mantissas,
            exponents: ints.next().expect("mantissas have exponents"),
            plain,
        });
        Outputs { values, exponents, entries, path: ints.next() }
    }

    /// Lists the gradient by a product's result, after the number of a float output with its scale.
    pub fn of_upstream(Upstream::<B> { values, scale }: Upstream<B>) -> (usize, Self) {
        let (output, ints) = match scale {
            Scale::Plain => (ROWS, Vec::new()),
            Scale::Rows(exponents) => (ROWS, vec![exponents]),
            Scale::Entries(exponents) => (MANTISSAS, vec![exponents]),
        };
        (output, Self { floats: vec![values], ints })
    }

    /// Undoes [`of_upstream`](Self::of_upstream).
    fn into_upstream(mut self, output: usize) -> Upstream<B> {
        let scale = if output == MANTISSAS { Scale::Entries } else { Scale::Rows };
        let values = self.floats.pop().expect("there is one gradient");
        Upstream::<B> { values, scale: self.ints.pop().map_or(Scale::Plain, scale) }
    }

    /// Copies the tensors to a device of any backend, by way of the host. Waits for them.
    pub fn copied<T: Backend>(self, device: &T::Device) -> Result<Tensors<T>> {
        let (floats, ints) = self.read()?;
        Ok(Tensors {
            floats: floats.into_iter().map(|data| T::float_from_data(data, device)).collect(),
            ints: ints.into_iter().map(|data| T::int_from_data(data, device)).collect(),
        })
    }

    /// Waits for the floats and the integers, and copies them to the host.
    pub fn read(self) -> Result<(Vec<TensorData>, Vec<TensorData>)> {
        let admit = |shape: Shape, dtype: DType| {
            host::admit("copy of an argument", count(&shape).saturating_mul(dtype.size() as u128))
        };
        let floats = self.floats.into_iter().map(|float| {
            admit(float.shape(), float.dtype())?;
            read_floats::<B>(float)
        });
        let ints = self.ints.into_iter().map(|int| {
            admit(int.shape(), int.dtype())?;
            read_integers::<B>(int)
        });
        Ok((floats.collect::<Result<_>>()?, ints.collect::<Result<_>>()?))
    }
}

/// Where a scaled product lists its rows among its floats, and their exponents among its integers.
const ROWS: usize = 0;
/// Where a scaled product lists its entries' mantissas among its floats, and their exponents among
/// its integers. The plain values come after them, and have no exponents.
const MANTISSAS: usize = 1;

/// [`Op::saved_ints`] for a product: each result's backward pass reads that result's exponents.
fn product_saved_ints(scaled: bool, output: usize) -> Range<usize> {
    if scaled && output <= MANTISSAS { output..output + 1 } else { 0..0 }
}

/// The type of a product's values: mantissas stay in the type that they were computed in.
fn product_dtype(factors: DType, scaled: bool) -> DType {
    if scaled { accumulator(factors) } else { factors }
}

/// The shapes and types of a product's results, as [`Op::outputs`] lists them. The floats have type `dtype`.
fn product_outputs(shapes: Outputs<Vec<usize>>, dtype: DType) -> Vec<(Shape, DType)> {
    let (floats, ints) =
        shapes.map(|shape| (shape.into(), dtype), |shape| (shape.into(), DType::I32)).into_lists();
    [floats, ints].concat()
}
