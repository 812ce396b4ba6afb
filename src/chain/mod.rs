//! The builder.

mod algebra;
pub(crate) mod checks;

use core::marker::PhantomData;

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Int, Tensor, TensorData, TensorMetadata, TensorPrimitive};

pub use algebra::{Algebra, Real};

use crate::error::Result;
use crate::extension::{Options, Outcome, Request};
use crate::{ChainBackend, Scaled, Side};

/// A batch of chains of square matrices, and the options for multiplying them.
///
/// In the shapes below, `..b` is any number of batch axes, none too. Batch axes broadcast, aligned
/// from the right. Nothing is checked or computed until a result is asked for.
///
/// ```
/// # use burn::{backend::Flex, tensor::{Int, Tensor}};
/// use burn_chain::{Chain, Side};
///
/// let device = Default::default();
/// let table = Tensor::<Flex, 3>::from_data([[[1., 1.], [0., 1.]], [[1., 0.], [1., 1.]]], &device);
/// let indices = Tensor::<Flex, 1, Int>::from_data([0, 0, 1], &device);
/// let chain = Chain::indexed(table, indices);
///
/// let right: Tensor<Flex, 2> = chain.clone().product()?;
/// let left: Tensor<Flex, 2> = chain.side(Side::Left).product()?;
/// assert_eq!(right.into_data().to_vec::<f32>().unwrap(), [3., 2., 1., 1.]);
/// assert_eq!(left.into_data().to_vec::<f32>().unwrap(), [1., 2., 1., 3.]);
/// # Ok::<(), burn_chain::ChainError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use = "a chain does nothing until a result is asked for"]
pub struct Chain<B: ChainBackend, A: Algebra = Real> {
    factors: FloatTensor<B>,
    indices: Option<IntTensor<B>>,
    side: Side,
    checked: bool,
    algebra: PhantomData<A>,
}

impl<B: ChainBackend> Chain<B, Real> {
    /// The chains in a stack of shape `[..b, n, d, d]`.
    pub fn new<const D: usize>(factors: Tensor<B, D>) -> Self {
        let factors = factors.into_primitive().tensor();
        Self { factors, indices: None, side: Side::Right, checked: true, algebra: PhantomData }
    }

    /// The chains whose factor `i` is `table[indices[i]]`, for a table of shape `[..b, k, d, d]` and
    /// indices of shape `[..b, n]`. The factors are never gathered into a stack.
    pub fn indexed<const D: usize, const I: usize>(
        table: Tensor<B, D>,
        indices: Tensor<B, I, Int>,
    ) -> Self {
        Self { indices: Some(indices.into_primitive()), ..Self::new(table) }
    }

    /// The products, of shape `[..b, d, d]`, with an exponent for each row, so that they neither
    /// overflow nor underflow.
    ///
    /// # Errors
    ///
    /// As for [`product`](Self::product).
    pub fn scaled_product<const D: usize>(self) -> Result<Scaled<B, D>> {
        let (side, dtype) = (self.side, self.factors.dtype());
        let Outcome { values, exponents } = self.multiply::<D>(true)?;
        let exponents = Tensor::from_primitive(exponents.expect("a scaled outcome has exponents"));
        Ok(Scaled::new(float(values), exponents, side, dtype))
    }
}

impl<B: ChainBackend, A: Algebra> Chain<B, A> {
    /// Sets where each later factor multiplies. The default is [`Side::Right`].
    pub fn side(self, side: Side) -> Self {
        Self { side, ..self }
    }

    /// Skips the check of the indices, which waits for the device. A chain with an index out of
    /// range then gives NaN.
    pub fn unchecked(self) -> Self {
        Self { checked: false, ..self }
    }

    /// The products, of shape `[..b, d, d]`. A chain of no factors gives the identity.
    ///
    /// Only the result need be within the type's range: no step on the way overflows or underflows.
    ///
    /// # Errors
    ///
    /// A [`ChainError`](crate::ChainError) for a shape, rank, index, type or device that does not
    /// suit, for a result that is too large for the device, and for a kernel that fails. `Fusion`
    /// runs the op later, so there a kernel's failure is logged and makes the result NaN.
    pub fn product<const D: usize>(self) -> Result<Tensor<B, D>> {
        let side = self.side;
        Ok(oriented(float(self.multiply::<D>(false)?.values), side))
    }

    fn multiply<const D: usize>(self, scaled: bool) -> Result<Outcome<B>> {
        let Self { factors, indices, side, checked, .. } = self;
        let (device, dtype) = (B::float_device(&factors), factors.dtype());
        let (batch, problem) = checks::chains::<B>(&factors, indices.as_ref(), D)?;
        if let (Some(indices), Some(table), true) = (&indices, problem.table, checked) {
            checks::indices::<B>(indices, table.entries)?;
        }

        let mut request =
            Request::<B> { factors, indices, options: Options { batch, side, scaled } };
        if problem.chains == 0 {
            let [values, exponents] = request.shapes();
            let values = B::float_empty(values.into(), &device, request.dtype().into());
            let exponents =
                scaled.then(|| B::int_empty(exponents.into(), &device, DType::I32.into()));
            return Ok(Outcome { values, exponents });
        }
        if problem.length == 0 {
            request.factors = identity::<B>(problem.size, dtype, &device).into_primitive().tensor();
            request.indices = None;
        }
        B::chain_product(request)
    }
}

/// The shorthand for the product of a stack.
pub trait ChainExt<B: ChainBackend> {
    /// Multiplies a stack of shape `[..b, n, d, d]` along `n`, in order, giving `[..b, d, d]`.
    ///
    /// # Panics
    ///
    /// Where [`Chain::product`] gives an error, with that error's text.
    fn chain_product<const D: usize>(self) -> Tensor<B, D>;
}

impl<B: ChainBackend, const S: usize> ChainExt<B> for Tensor<B, S> {
    #[track_caller]
    fn chain_product<const D: usize>(self) -> Tensor<B, D> {
        match Chain::new(self).product() {
            Ok(product) => product,
            Err(error) => panic!("chain_product: {error}"),
        }
    }
}

fn float<B: ChainBackend, const D: usize>(primitive: FloatTensor<B>) -> Tensor<B, D> {
    Tensor::from_primitive(TensorPrimitive::Float(primitive))
}

/// A backend's result, which is transposed on the left, as the caller sees it.
pub(crate) fn oriented<B: ChainBackend, const D: usize>(
    result: Tensor<B, D>,
    side: Side,
) -> Tensor<B, D> {
    match side {
        Side::Right => result,
        Side::Left => result.swap_dims(D - 2, D - 1),
    }
}

/// A stack of one identity matrix.
fn identity<B: ChainBackend>(size: usize, dtype: DType, device: &B::Device) -> Tensor<B, 3> {
    let entries = (0..size * size).map(|at| f32::from(at % (size + 1) == 0)).collect();
    Tensor::from_data(TensorData::new(entries, [1, size, size]), (device, dtype))
}
