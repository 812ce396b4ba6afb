//! What an HMM or a CRF asks of a chain: the total over all paths, the marginals and the best path.

use burn::tensor::{Int, Tensor, TensorMetadata, get_device_settings};
use burn_chain_ops::{Outputs, Yield, exponent};

use super::arguments::{self, Vectors};
use super::results::submit;
use super::{Chain, Log, MaxPlus};
use crate::op::{ChainBackend, read_exponents};
use crate::types::Result;
use crate::types::tensor::{float, read_floats};

/// The best path through each chain, from [`Chain::best_path`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BestPath<B: ChainBackend, const V: usize> {
    /// `[..b, 1]`. Its gradient is 1 at each entry on the path.
    pub score: Tensor<B, V>,
    /// `[..b, 1]`: the state before any factor.
    pub first: Tensor<B, V, Int>,
    /// `[..b, n]`: the state after each factor. Past a chain's length it repeats.
    pub path: Tensor<B, V, Int>,
}

impl<B: ChainBackend> Chain<B, Log> {
    /// The logarithm of the summed weights of all paths, of shape `[..b, 1]`: a log-likelihood, or
    /// a CRF's log partition function. `start` and `end`, of shape `[..b, d]`, are the log weights
    /// of the states before the first factor and after the last.
    ///
    /// A chain with no possible path gives −∞, and gradients of zero.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let transition = Tensor::<Flex, 2>::from_data([[0.9, 0.1], [0.1, 0.9]], &device).log();
    /// let emissions = Tensor::<Flex, 2>::from_data([[0.8, 0.4], [0.5, 0.5]], &device).log();
    /// let start = Tensor::<Flex, 1>::from_data([0.5, 0.5], &device).log();
    /// let end = Tensor::<Flex, 1>::zeros([2], &device);
    ///
    /// let total = Chain::markov(transition, emissions).log_space().total(start, end)?;
    /// assert!((total.into_scalar() - 0.3f32.ln()).abs() < 1e-6);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn total<const V: usize>(
        self,
        start: Tensor<B, V>,
        end: Tensor<B, V>,
    ) -> Result<Tensor<B, V>> {
        Ok(float(self.run(Vectors::from(start).to(end), Yield::Last, V)?.values))
    }

    /// Each chain's [`total`](Self::total), in the order of the batch, and not rounded to the
    /// factors' type: an f32 near a million is only good to 0.03. Waits for the device.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let factors = Tensor::<Flex, 3>::from_data([[[1e8]], [[0.25]]], &device);
    /// let zero = Tensor::<Flex, 1>::zeros([1], &device);
    ///
    /// assert_eq!(Chain::new(factors).log_space().total_f64(zero.clone(), zero)?, [100_000_000.25]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn total_f64<const V: usize>(
        self,
        start: Tensor<B, V>,
        end: Tensor<B, V>,
    ) -> Result<Vec<f64>> {
        let Outputs { values, exponents, .. } =
            self.run(Vectors::from(start).to(end), Yield::Scaled, V)?;
        let rests = float::<B, V>(values);
        if rests.dims().contains(&0) {
            return Ok(Vec::new());
        }
        let offsets = read_exponents::<B>(exponents.expect("it was scaled"))?;
        let offsets = offsets.as_chunks().0.iter().map(|&pair| exponent::join(pair).unwrap_or(0));
        let rests = read_floats::<B>(rests.into_primitive().tensor())?;
        Ok(rests.iter::<f64>().zip(offsets).map(|(rest, offset)| rest + offset as f64).collect())
    }

    /// The probability of each state given the factors so far, of shape `[..b, n, d]`, from the log weights
    /// `start`. Its error does not grow with the total, as that of the softmax of
    /// [`states`](Self::states) does. It repeats past a chain's length, and is zero where no path is possible.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let stay = Tensor::<Flex, 2>::eye(2, &device).log();
    /// let emissions = Tensor::<Flex, 2>::from_data([[1., 1.], [3., 1.]], &device).log();
    ///
    /// let chain = Chain::markov(stay, emissions).log_space();
    /// let beliefs: Tensor<Flex, 2> = chain.filtered(Tensor::<Flex, 1>::zeros([2], &device))?;
    /// let expected = Tensor::from_data([[0.5, 0.5], [0.75, 0.25]], &device);
    /// assert!((beliefs - expected).abs().max().into_scalar() < 1e-6);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn filtered<const V: usize, const D: usize>(
        self,
        start: Tensor<B, V>,
    ) -> Result<Tensor<B, D>> {
        let dtype = self.factors.matrices().dtype();
        let beliefs = float::<B, D>(self.run(Vectors::from(start), Yield::Filtered, D)?.values);
        // Several of burn's ops panic on an empty tensor.
        Ok(match beliefs.dims().contains(&0) {
            true => Tensor::empty(beliefs.dims(), (&beliefs.device(), dtype)),
            false => beliefs.cast(dtype),
        })
    }

    /// The probability of each state after each factor, of shape `[..b, n, d]`, among the paths that
    /// [`total`](Self::total) sums. It is zero past a chain's length, and where no path is possible.
    ///
    /// It needs no autodiff backend, and is not differentiable.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let stay = Tensor::<Flex, 2>::eye(2, &device).log();
    /// let emissions = Tensor::<Flex, 2>::from_data([[1., 1.], [3., 1.]], &device).log();
    /// let free = Tensor::<Flex, 1>::zeros([2], &device);
    ///
    /// let chain = Chain::markov(stay, emissions).log_space();
    /// let marginals: Tensor<Flex, 2> = chain.marginals(free.clone(), free)?;
    /// assert!((marginals.slice([0..1, 0..1]).into_scalar() - 0.75).abs() < 1e-6);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn marginals<const V: usize, const D: usize>(
        self,
        start: Tensor<B, V>,
        end: Tensor<B, V>,
    ) -> Result<Tensor<B, D>> {
        Ok(float(self.run(Vectors::from(start).to(end), Yield::Marginals, D)?.values))
    }
}

impl<B: ChainBackend> Chain<B, MaxPlus> {
    /// The path with the highest score, as Viterbi's algorithm finds it. `start` and `end`, of shape
    /// `[..b, d]`, score the states before the first factor and after the last.
    ///
    /// Ties go to the lowest state, decided from the end. So a chain with no possible path gives −∞
    /// and state 0 throughout.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let factors = [[[3., 0.], [0., 1.]], [[0., -5.], [-5., 5.]]];
    /// let chain = Chain::new(Tensor::<Flex, 3>::from_data(factors, &device)).max_plus();
    /// let free = Tensor::<Flex, 1>::zeros([2], &device);
    ///
    /// let best = chain.best_path(free.clone(), free)?;
    /// assert_eq!(best.score.into_scalar(), 6.);
    /// assert_eq!(best.path.into_data().iter::<i64>().collect::<Vec<_>>(), [1, 1]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn best_path<const V: usize>(
        self,
        start: Tensor<B, V>,
        end: Tensor<B, V>,
    ) -> Result<BestPath<B, V>> {
        let spec = arguments::check(self, Vectors::from(start).to(end), Yield::Path, Some(V))?;
        let length = spec.options.length;
        let Outputs { values, path, .. } = submit::<B>(spec)?;
        let states = Tensor::<B, V, Int>::from_primitive(path.expect("a path has states"));
        let device = states.device();
        let dtype = get_device_settings::<B>(&device).int_dtype;
        let part = |from: usize, len: usize| {
            let mut shape = states.dims();
            shape[V - 1] = len;
            // Several of burn's ops panic on an empty tensor.
            match shape.contains(&0) {
                true => Tensor::empty(shape, (&device, dtype.into())),
                false => states.clone().narrow(V - 1, from, len).cast(dtype),
            }
        };
        Ok(BestPath { score: float(values), first: part(0, 1), path: part(1, length) })
    }
}
