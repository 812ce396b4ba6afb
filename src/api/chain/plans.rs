//! How each result would be computed.

use burn::tensor::Tensor;

use super::arguments::{self, Vectors};
use super::results::regular;
use super::{Algebra, Chain, Real};
use crate::error::Result;
use crate::plan::Method;
use crate::request::Yield;
use crate::{ChainBackend, ChainPlan};

impl<B: ChainBackend, A: Algebra> Chain<B, A> {
    /// The plan of [`product`](Self::product) and of its scaled form.
    ///
    /// A plan multiplies no factors and reads nothing back, so it checks every argument but the
    /// values of indices and lengths. It depends on the arguments' strides, so under `Fusion` the
    /// ops that are queued to make them are started.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let chain = Chain::new(Tensor::<Flex, 3>::ones([1000, 4, 4], &Default::default()));
    /// println!("{}", chain.product_plan()?);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn product_plan(&self) -> Result<ChainPlan> {
        self.plan(Vectors::NONE, Yield::Last)
    }

    /// The plan of [`prefixes`](Self::prefixes) and of [`suffixes`](Self::suffixes).
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let chain = Chain::new(Tensor::<Flex, 3>::ones([1000, 4, 4], &device));
    /// println!("{}", chain.prefixes_plan()?);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn prefixes_plan(&self) -> Result<ChainPlan> {
        self.plan(Vectors::NONE, Yield::Every)
    }

    /// The plan of [`apply`](Self::apply) and of its scaled form.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let chain = Chain::new(Tensor::<Flex, 3>::ones([1000, 4, 4], &device));
    /// println!("{}", chain.apply_plan(&Tensor::<Flex, 1>::ones([4], &device))?);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn apply_plan<const V: usize>(&self, start: &Tensor<B, V>) -> Result<ChainPlan> {
        self.plan(Vectors::from(start.clone()), Yield::Last)
    }

    /// The plan of [`states`](Self::states).
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let chain = Chain::new(Tensor::<Flex, 3>::ones([1000, 4, 4], &device));
    /// println!("{}", chain.states_plan(&Tensor::<Flex, 1>::ones([4], &device))?);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn states_plan<const V: usize>(&self, start: &Tensor<B, V>) -> Result<ChainPlan> {
        self.plan(Vectors::from(start.clone()), Yield::Every)
    }

    fn plan(&self, vectors: Vectors<B>, result: Yield) -> Result<ChainPlan> {
        let request = arguments::check(self.clone().unchecked(), vectors, result, None)?;
        if request.shapes().0.contains(&0) {
            return Ok(ChainPlan(Method::Nothing));
        }
        B::chain_plan(regular(request))
    }
}

impl<B: ChainBackend> Chain<B, Real> {
    /// The plan of [`affine_states`](Self::affine_states).
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let chain = Chain::new(Tensor::<Flex, 3>::ones([1000, 4, 4], &device));
    /// let start = Tensor::<Flex, 1>::zeros([4], &device);
    /// let bias = Tensor::<Flex, 2>::ones([1000, 4], &device);
    /// println!("{}", chain.affine_states_plan(&start, &bias)?);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn affine_states_plan<const V: usize, const D: usize>(
        &self,
        start: &Tensor<B, V>,
        bias: &Tensor<B, D>,
    ) -> Result<ChainPlan> {
        self.plan(Vectors::from(start.clone()).adding(bias.clone()), Yield::Every)
    }
}
