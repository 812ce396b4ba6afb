//! The builder.

mod algebra;
mod arguments;
mod complex;
mod inference;
mod mask;
mod on_host;
mod plans;
mod power;
mod results;

use core::marker::PhantomData;

use burn::tensor::ops::{BoolTensor, FloatTensor, IntTensor};
use burn::tensor::{Bool, Int, Tensor};
use burn_chain_ops::Factors;

pub use algebra::{Algebra, Log, MaxPlus, Real};
pub(super) use arguments::Vectors;
pub use complex::ComplexChain;
pub use inference::BestPath;
pub use power::{matrix_power, scaled_matrix_power};

use crate::op::ChainBackend;
use crate::types::{Precision, Side};

/// A batch of chains of square matrices, and the options for multiplying them.
///
/// In the shapes below, `..b` is any number of batch axes, none too. Batch axes broadcast, aligned
/// from the right, and their gradients are summed inside the op. Nothing is checked or computed
/// until a result is asked for. Every result is differentiable, and only a result need be within
/// its type's range: no step on the way overflows or underflows.
///
/// # Errors
///
/// Each result gives a [`ChainError`](crate::ChainError) for a shape, rank, index, length, type or
/// device that does not suit, for a result that is too large for the device, and for a device that
/// fails or that gets known answers wrong. Under `Fusion` the first call of each kind waits until its
/// kernels are compiled and launched. A later one does not, so if it fails its result is NaN, and the
/// error comes from a following call or from `Backend::sync`.
///
/// `Dispatch` computes on the CPU, whatever its device. Where its own autodiff tracks an argument,
/// and in an `Autodiff` inside another, the op is made of ordinary burn ops, and a chain that they
/// would get wrong is [`Unrepairable`](crate::ChainError::Unrepairable).
///
/// # Example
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
    factors: Factors<FloatTensor<B>, IntTensor<B>>,
    lengths: Option<IntTensor<B>>,
    mask: Option<BoolTensor<B>>,
    side: Side,
    reversed: bool,
    continuing: bool,
    precision: Precision,
    checked: bool,
    algebra: PhantomData<A>,
}

impl<B: ChainBackend> Chain<B, Real> {
    /// The chains in a stack of shape `[..b, n, d, d]`.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// // Two chains, each of three 2×2 factors.
    /// let factors = Tensor::<Flex, 4>::ones([2, 3, 2, 2], &Default::default());
    /// let products: Tensor<Flex, 3> = Chain::new(factors).product()?;
    /// assert_eq!(products.into_data().to_vec::<f32>().unwrap(), [4.; 8]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn new<const D: usize>(factors: Tensor<B, D>) -> Self {
        Self::of(Factors::Stack(factors.into_primitive().tensor()))
    }

    fn of(factors: Factors<FloatTensor<B>, IntTensor<B>>) -> Self {
        Self {
            factors,
            lengths: None,
            mask: None,
            side: Side::Right,
            reversed: false,
            continuing: false,
            precision: Precision::Full,
            checked: true,
            algebra: PhantomData,
        }
    }

    /// The chains whose factor `i` is `table[indices[i]]`, for a table of shape `[..b, k, d, d]` and
    /// indices of shape `[..b, n]`. The factors are never gathered into a stack.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let table = Tensor::<Flex, 3>::from_data([[[2.]], [[3.]]], &device);
    /// let indices = Tensor::<Flex, 2, Int>::from_data([[0, 0, 1], [1, 1, 1]], &device);
    ///
    /// let products: Tensor<Flex, 3> = Chain::indexed(table, indices).product()?;
    /// assert_eq!(products.into_data().to_vec::<f32>().unwrap(), [12., 27.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn indexed<const D: usize, const I: usize>(
        table: Tensor<B, D>,
        indices: Tensor<B, I, Int>,
    ) -> Self {
        let (table, indices) = (table.into_primitive().tensor(), indices.into_primitive());
        Self::of(Factors::Table { table, indices })
    }

    /// The chains of an HMM or CRF, for a transition of shape `[..b, d, d]` and weights of shape
    /// `[..b, n, d]`: factor 0 is `diag(weights[0])`, and factor `i` is
    /// `transition·diag(weights[i])`. The factors are the same on either [`side`](Self::side), and
    /// are never multiplied out.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let transition = Tensor::<Flex, 2>::from_data([[0.75, 0.25], [0.25, 0.75]], &device);
    /// let emissions = Tensor::<Flex, 2>::from_data([[0.5, 0.5]], &device).expand([10_000, 2]);
    /// let start = Tensor::<Flex, 1>::from_data([0.5, 0.5], &device);
    ///
    /// let likelihood = Chain::markov(transition, emissions).scaled_apply(start)?;
    /// assert!((likelihood.log_sum().into_scalar() - 10_000. * 0.5f32.ln()).abs() < 1e-2);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn markov<const D: usize, const W: usize>(
        transition: Tensor<B, D>,
        weights: Tensor<B, W>,
    ) -> Self {
        let transition = transition.into_primitive().tensor();
        Self::of(Factors::Markov {
            transition,
            weights: weights.into_primitive().tensor(),
            symbols: None,
        })
    }

    /// [`markov`](Self::markov) with `weights[i] = emissions[symbols[i]]`, for emissions of shape `[..b, k, d]`
    /// and symbols of shape `[..b, n]`. The weights are never written out, except for their gradient on a GPU.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let transition = Tensor::<Flex, 2>::from_data([[0.9, 0.1], [0.2, 0.8]], &device).log();
    /// // A row for each symbol, and a column for each state.
    /// let emissions = Tensor::<Flex, 2>::from_data([[0.9, 0.1], [0.1, 0.9]], &device).log();
    /// let symbols = Tensor::<Flex, 1, Int>::from_data([0, 0, 1, 1], &device);
    /// let start = Tensor::<Flex, 1>::from_data([0.5, 0.5], &device).log();
    ///
    /// let chain = Chain::hmm(transition, emissions, symbols).log_space();
    /// assert!((chain.total_f64(start, Tensor::zeros([2], &device))?[0] + 3.33864).abs() < 1e-5);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn hmm<const D: usize, const E: usize, const I: usize>(
        transition: Tensor<B, D>,
        emissions: Tensor<B, E>,
        symbols: Tensor<B, I, Int>,
    ) -> Self {
        Self::of(Factors::Markov {
            transition: transition.into_primitive().tensor(),
            weights: emissions.into_primitive().tensor(),
            symbols: Some(symbols.into_primitive()),
        })
    }

    /// Reads the chains as logarithms: the sum is logsumexp and the product is +. Starts, ends
    /// and results are logarithms too, and −∞ is an ordinary value, whose gradient is zero.
    ///
    /// No entry is lost to underflow, however far below the others it lies. Entries of +∞ have no
    /// meaning, and may give NaN.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let log_ones = Tensor::<Flex, 3>::zeros([1000, 2, 2], &Default::default());
    /// let product: Tensor<Flex, 2> = Chain::new(log_ones).log_space().product()?;
    /// assert!((product.max().into_scalar() - 999. * 2f32.ln()).abs() < 1e-3);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn log_space(self) -> Chain<B, Log> {
        self.read_as()
    }

    /// Reads the chains in max-plus: the sum is max and the product is +. −∞ is an ordinary value.
    /// Each entry of a result has the gradient of one best path to it.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let gains = Tensor::<Flex, 3>::from_data([[[1., 5.], [0., 2.]]; 2], &Default::default());
    /// let best: Tensor<Flex, 2> = Chain::new(gains).max_plus().product()?;
    /// assert_eq!(best.into_data().to_vec::<f32>().unwrap(), [5., 7., 2., 5.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn max_plus(self) -> Chain<B, MaxPlus> {
        self.read_as()
    }

    fn read_as<A: Algebra>(self) -> Chain<B, A> {
        let Self { factors, lengths, mask, side, reversed, continuing, precision, checked, .. } =
            self;
        Chain {
            factors,
            lengths,
            mask,
            side,
            reversed,
            continuing,
            precision,
            checked,
            algebra: PhantomData,
        }
    }
}

impl<B: ChainBackend, A: Algebra> Chain<B, A> {
    /// Gives each chain its own length, from 0 to `n`.
    ///
    /// The shape is `[..b]`, with every axis of the batch: for a batch `[2, 3]`, a length for each of
    /// the two rows has shape `[2, 1]`, and `[2]` is refused. Only a single length, of shape `[1]`,
    /// serves any batch, or none.
    ///
    /// Past its length nothing of a chain is read. Factors there count as the identity and biases as
    /// zero, and their gradients are zero.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let twos = Tensor::<Flex, 4>::full([3, 5, 1, 1], 2., &device);
    /// let lengths = Tensor::<Flex, 1, Int>::from_data([5, 2, 0], &device);
    ///
    /// let products: Tensor<Flex, 3> = Chain::new(twos).lengths(lengths).product()?;
    /// assert_eq!(products.into_data().to_vec::<f32>().unwrap(), [32., 4., 1.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn lengths<const L: usize>(self, lengths: Tensor<B, L, Int>) -> Self {
        Self { lengths: Some(lengths.into_primitive()), ..self }
    }

    /// Leaves out the positions at which `keep`, of shape `[..b, n]`, is false, as if they were not there.
    ///
    /// Nothing of them reaches a result. They repeat states and paths, and have marginals and gradients of zero.
    /// A Markov chain's first kept position has no transition, unless it is [`continuing`](Self::continuing).
    /// Like [`lengths`](Self::lengths), `keep` must have every axis of the batch, unless all the chains share it.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Bool, Tensor}};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let factors = Tensor::<Flex, 3>::from_data([[[2.]], [[f32::NAN]], [[5.]]], &device);
    /// let keep = Tensor::<Flex, 1, Bool>::from_data([true, false, true], &device);
    ///
    /// let steps: Tensor<Flex, 3> = Chain::new(factors).mask(keep).prefixes()?;
    /// assert_eq!(steps.into_data().to_vec::<f32>().unwrap(), [2., 2., 10.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn mask<const M: usize>(self, keep: Tensor<B, M, Bool>) -> Self {
        Self { mask: Some(keep.into_primitive()), ..self }
    }

    /// Makes this a later chunk of a Markov chain, so that factor 0 has a transition too. Start it from the last
    /// state of the chunk before. On a stack or a table, each result is an error.
    /// [`scaled_apply_from`](Chain::scaled_apply_from) has an example.
    pub fn continuing(self) -> Self {
        Self { continuing: true, ..self }
    }

    /// Sets where each later factor multiplies. The default is [`Side::Right`].
    pub fn side(self, side: Side) -> Self {
        Self { side, ..self }
    }

    /// Walks the other way: from the last used factor to the first. Each step's result keeps its
    /// factor's position, so past a chain's length it is the start, or the identity.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let factors = Tensor::<Flex, 3>::from_data([[[2.]], [[3.]], [[5.]]], &Default::default());
    /// let steps: Tensor<Flex, 3> = Chain::new(factors).reversed().prefixes()?;
    /// assert_eq!(steps.into_data().to_vec::<f32>().unwrap(), [30., 15., 5.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn reversed(self) -> Self {
        Self { reversed: !self.reversed, ..self }
    }

    /// Sets whether products may use tensor cores, which only real ones can. The default is
    /// [`Precision::Full`].
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Skips the check of the indices, symbols and lengths, which waits for the device. A chain with one out
    /// of range then gives NaN.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let table = Tensor::<Flex, 3>::from_data([[[2.]], [[3.]]], &device);
    /// let chain = Chain::indexed(table, Tensor::<Flex, 1, Int>::from_data([0, 7], &device));
    ///
    /// assert!(chain.clone().product::<2>().is_err());
    /// assert!(chain.unchecked().product::<2>()?.into_scalar().is_nan());
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn unchecked(self) -> Self {
        Self { checked: false, ..self }
    }
}

/// The shorthand for the product of a stack.
pub trait ChainExt<B: ChainBackend> {
    /// Multiplies a stack of shape `[..b, n, d, d]` along `n`, in order, giving `[..b, d, d]`.
    /// It is [`Chain::new`] and then [`Chain::product`], which has an example.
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
