//! What the builder can compute, each as a case of the backends' one op.

use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, Tensor, TensorData, TensorMetadata, get_device_settings};
use burn_chain_ops::{Factors, Yield};

use super::arguments::{self, Vectors};
use super::power::submit_or_square;
use super::{Algebra, Chain, Real};
use crate::api::checks;
use crate::api::scaled::Scaled;
use crate::op::{ChainBackend, Results, Spec, values_dtype};
use crate::types::host::matmul::identity;
use crate::types::tensor::float;
use crate::types::{ChainError, Result, Side};

impl<B: ChainBackend> Chain<B, Real> {
    /// The products, of shape `[..b, d, d]`, with exponents, so that they neither
    /// overflow nor underflow. [`Scaled`] has an example.
    pub fn scaled_product<const D: usize>(self) -> Result<Scaled<B, D>> {
        let (side, dtype) = (self.side, self.factors.matrices().dtype());
        Ok(Scaled::of(self.run(Vectors::NONE, Yield::Scaled, D)?, Some(side), dtype))
    }

    /// [`apply`](Self::apply), with exponents.
    /// [`Scaled::log_sum`] has an example.
    pub fn scaled_apply<const V: usize>(self, start: Tensor<B, V>) -> Result<Scaled<B, V>> {
        let dtype = self.factors.matrices().dtype();
        Ok(Scaled::of(self.run(Vectors::from(start), Yield::Scaled, V)?, None, dtype))
    }

    /// [`scaled_apply`](Self::scaled_apply) from a start that has exponents, such as the result of the chunk
    /// before. Every entry of it counts, and has a gradient. A start that is a matrix goes row by row, or column
    /// by column on the left, and only through a chain with no batch.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let transition = Tensor::<Flex, 2>::from_data([[0.9, 0.1], [0.2, 0.8]], &device);
    /// let chunk = |row: [f32; 2]| Chain::markov(transition.clone(), Tensor::<Flex, 2>::from_data([row; 2], &device));
    ///
    /// let first = chunk([0.9, 0.1]).scaled_apply(Tensor::<Flex, 1>::from_data([0.5, 0.5], &device))?;
    /// let both = chunk([0.1, 0.9]).continuing().scaled_apply_from(first)?;
    /// assert!((both.log_sum().into_scalar() + 3.33864).abs() < 1e-5);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn scaled_apply_from<const V: usize>(self, start: Scaled<B, V>) -> Result<Scaled<B, V>> {
        let (dtype, side) = (self.factors.matrices().dtype(), start.side());
        checks::same_type("start", start.dtype(), dtype)?;
        let (mantissas, exponents) = start.into_entries();
        if let Some(side) = side {
            checks::same_side("start", side, self.side)?;
            // The rows are a batch to the op, which the chain's own must not meet.
            let own = arguments::check(self.clone().unchecked(), Vectors::NONE, Yield::Last, None)?;
            if own.options.chains() != 1 {
                let expected = "vectors, since the chains have a batch".to_owned();
                return Err(ChainError::Shape {
                    argument: "start",
                    found: mantissas.shape().to_vec(),
                    expected,
                });
            }
        }
        let vectors =
            Vectors { start: Some(mantissas), start_exponents: Some(exponents), ..Vectors::NONE };
        Ok(Scaled::of(self.run(vectors, Yield::Scaled, V)?, side, dtype))
    }

    /// [`prefixes`](Self::prefixes), with exponents. [`scaled_states`](Self::scaled_states) has an example.
    pub fn scaled_prefixes<const D: usize>(self) -> Result<Scaled<B, D>> {
        let (side, dtype) = (self.side, self.factors.matrices().dtype());
        Ok(Scaled::of(self.run(Vectors::NONE, Yield::EveryScaled, D)?, Some(side), dtype))
    }

    /// [`states`](Self::states), with exponents. On a GPU a call with a gradient to take is many times slower.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let chain = Chain::new(Tensor::<Flex, 3>::full([3, 1, 1], 2f32.powi(100), &device));
    ///
    /// let states = chain.clone().scaled_states::<1, 2>(Tensor::from_data([4.], &device))?;
    /// assert_eq!(states.exponents(), [103, 203, 303]);
    /// assert_eq!(chain.scaled_prefixes::<3>()?.exponents(), [101, 201, 301]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn scaled_states<const V: usize, const D: usize>(
        self,
        start: Tensor<B, V>,
    ) -> Result<Scaled<B, D>> {
        let dtype = self.factors.matrices().dtype();
        Ok(Scaled::of(self.run(Vectors::from(start), Yield::EveryScaled, D)?, None, dtype))
    }

    /// The states of the recurrence `h_i = h_(i-1)·M_i + bias_i`, from `start` of shape `[..b, d]`.
    /// The bias and the result have shape `[..b, n, d]`. A chain of one factor serves every step.
    /// A Markov chain of one factor never meets its transition, which may then get no gradient in
    /// place of zeros.
    ///
    /// With [`Side::Left`] the recurrence is `h_i = M_i·h_(i-1) + bias_i`.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let decay = Tensor::<Flex, 3>::from_data([[[0.5]]], &device);
    /// let inputs = Tensor::<Flex, 2>::from_data([[4.], [0.], [1.]], &device);
    ///
    /// let states = Chain::new(decay).affine_states(Tensor::<Flex, 1>::zeros([1], &device), inputs)?;
    /// assert_eq!(states.into_data().to_vec::<f32>().unwrap(), [4., 2., 2.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn affine_states<const V: usize, const D: usize>(
        self,
        start: Tensor<B, V>,
        bias: Tensor<B, D>,
    ) -> Result<Tensor<B, D>> {
        Ok(float(self.run(Vectors::from(start).adding(bias), Yield::Every, D)?.values))
    }
}

impl<B: ChainBackend, A: Algebra> Chain<B, A> {
    /// The products M1…Mn, of shape `[..b, d, d]`. A chain of no factors gives the identity.
    ///
    /// A long real chain from a table of one, or from an untracked stack that `expand` made of one factor, is
    /// found as [`matrix_power`](crate::matrix_power) finds it.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let factors = Tensor::<Flex, 3>::from_data([[[1., 1.], [1., 0.]]; 10], &Default::default());
    /// let fibonacci: Tensor<Flex, 2> = Chain::new(factors).product()?;
    /// assert_eq!(fibonacci.into_data().to_vec::<f32>().unwrap(), [89., 55., 55., 34.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn product<const D: usize>(self) -> Result<Tensor<B, D>> {
        self.matrices(Yield::Last)
    }

    /// The products M1…Mi for each `i`, of shape `[..b, n, d, d]`.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let factors = Tensor::<Flex, 3>::from_data([[[2.]], [[3.]], [[5.]]], &Default::default());
    /// let prefixes: Tensor<Flex, 3> = Chain::new(factors.clone()).prefixes()?;
    /// let suffixes: Tensor<Flex, 3> = Chain::new(factors).suffixes()?;
    /// assert_eq!(prefixes.into_data().to_vec::<f32>().unwrap(), [2., 6., 30.]);
    /// assert_eq!(suffixes.into_data().to_vec::<f32>().unwrap(), [30., 15., 5.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn prefixes<const D: usize>(self) -> Result<Tensor<B, D>> {
        self.matrices(Yield::Every)
    }

    /// The products Mi…Mn for each `i`, of shape `[..b, n, d, d]`.
    /// [`prefixes`](Self::prefixes) has an example.
    pub fn suffixes<const D: usize>(self) -> Result<Tensor<B, D>> {
        self.mirrored().prefixes()
    }

    /// The vectors `start·M1…Mn`; both have shape `[..b, d]`. With [`Side::Left`], `Mn…M1·start`.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let chain = Chain::new(Tensor::<Flex, 3>::from_data([[[1., 1.], [1., 0.]]; 3], &device));
    /// let start = Tensor::<Flex, 1>::from_data([1., 0.], &device);
    ///
    /// let last = chain.clone().apply(start.clone())?;
    /// let states: Tensor<Flex, 2> = chain.states(start)?;
    /// assert_eq!(last.into_data().to_vec::<f32>().unwrap(), [3., 2.]);
    /// assert_eq!(states.into_data().to_vec::<f32>().unwrap(), [1., 1., 2., 1., 3., 2.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn apply<const V: usize>(self, start: Tensor<B, V>) -> Result<Tensor<B, V>> {
        Ok(float(self.run(Vectors::from(start), Yield::Last, V)?.values))
    }

    /// The vectors `start·M1…Mi` for each `i`, of shape `[..b, n, d]`.
    /// [`apply`](Self::apply) has an example.
    pub fn states<const V: usize, const D: usize>(
        self,
        start: Tensor<B, V>,
    ) -> Result<Tensor<B, D>> {
        Ok(float(self.run(Vectors::from(start), Yield::Every, D)?.values))
    }

    /// The chain whose prefixes are this one's suffixes: walking from the other end, each factor
    /// multiplies on the other side.
    pub(super) fn mirrored(self) -> Self {
        let side = if self.side == Side::Right { Side::Left } else { Side::Right };
        self.reversed().side(side)
    }

    fn matrices<const D: usize>(self, result: Yield) -> Result<Tensor<B, D>> {
        let side = self.side;
        Ok(side.orient(float(self.run(Vectors::NONE, result, D)?.values)))
    }

    /// Checks the arguments and runs the op, whose result is to have `rank` axes.
    pub(crate) fn run(self, vectors: Vectors<B>, result: Yield, rank: usize) -> Result<Results<B>> {
        let checked = self.checked;
        submit_or_square::<B>(arguments::check(self, vectors, result, Some(rank))?, checked)
    }
}

/// Runs a chain that has been checked, and may be empty.
pub(super) fn submit<B: ChainBackend>(spec: Spec<B>) -> Result<Results<B>> {
    let shapes = spec.shapes();
    if !shapes.values.contains(&0) {
        return B::chain_run(regular::<B>(spec));
    }
    let device = B::float_device(spec.factors.matrices());
    Ok(shapes.map(
        |shape| B::float_empty(shape.into(), &device, values_dtype(&spec).into()),
        |shape| B::int_empty(shape.into(), &device, DType::I32.into()),
    ))
}

/// Restates the two cases that backends do not see: no factors, and a table's or a Markov chain's
/// one factor serving every step.
pub(super) fn regular<B: ChainBackend>(mut spec: Spec<B>) -> Spec<B> {
    let (device, dtype) =
        (B::float_device(spec.factors.matrices()), spec.factors.matrices().dtype());
    let (size, length) = (spec.options.size, spec.options.length);
    let zero = || B::int_zeros([1].into(), &device, DType::I32.into());
    // `Fusion` panics on `zeros` in f64, but not on `full`.
    let zeros = |shape: &[usize]| B::float_full(shape.into(), 0.0.into(), &device, dtype.into());
    if length == 0 {
        // One factor that is not used, so that a table or a transition still gets a zero gradient.
        match &mut spec.factors {
            Factors::Table { indices, .. } | Factors::Markov { symbols: Some(indices), .. } => {
                *indices = zero()
            }
            Factors::Markov { weights, .. } => *weights = zeros(&[1, size]),
            factors => *factors = Factors::Stack(zeros(&[1, size, size])),
        }
        // An unchecked length that is out of range stays so.
        let truth = get_device_settings::<B>(&device).bool_dtype;
        let lengths = spec.lengths.take().map_or_else(zero, |lengths| {
            let is_nonzero = B::int_not_equal_elem(lengths.clone(), 0.into(), truth);
            B::int_mask_fill(lengths, is_nonzero, 2.into())
        });
        (spec.lengths, spec.mask, spec.options.length) = (Some(lengths), None, 1);
        return spec;
    }
    spec.factors = match spec.factors {
        Factors::Table { table, indices } if indices.shape().last() != Some(&length) => {
            let shape = [&indices.shape()[..indices.rank() - 1], &[length]].concat();
            Factors::Table { table, indices: B::int_expand(indices, shape.into()) }
        }
        Factors::Markov { transition, weights, symbols: None }
            if weights.shape()[weights.rank() - 2] != length =>
        {
            let symbols = spec.options.continuing.then(|| B::int_expand(zero(), [length].into()));
            match symbols {
                Some(_) => Factors::Markov { transition, weights, symbols },
                None => Factors::Stack(diagonals::<B>(weights)),
            }
        }
        factors => factors,
    };
    spec
}

/// The `[..b, 1, d, d]` diagonal matrices of `[..b, 1, d]` weights.
fn diagonals<B: ChainBackend>(weights: FloatTensor<B>) -> FloatTensor<B> {
    let (own, size) = (weights.shape().to_vec(), weights.shape()[weights.rank() - 1]);
    let shape = |rows| [&own[..own.len() - 1], &[rows, size]].concat().into();
    let identity = identity::<f32>(size).collect();
    let identity = TensorData::new(identity, [size, size]).convert_dtype(weights.dtype());
    let identity = B::float_from_data(identity, &B::float_device(&weights));
    B::float_mul(B::float_expand(identity, shape(size)), B::float_reshape(weights, shape(1)))
}
