//! How each result would be computed.

use burn::tensor::Tensor;
use burn_chain_ops::Yield;

use super::arguments::{self, Vectors};
use super::power::is_power;
use super::results::regular;
use super::{Algebra, Chain, Real};
use crate::op::ChainBackend;
use crate::types::{ChainPlan, Method, Result};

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
        let spec = arguments::check(self.clone().unchecked(), Vectors::NONE, Yield::Last, None)?;
        match is_power::<B>(&spec, self.checked) {
            true => Ok(ChainPlan(Method::Squaring)),
            false => self.block_plan(),
        }
    }

    /// The plan of a product that is taken step by step, as a stream's blocks are.
    pub(crate) fn block_plan(&self) -> Result<ChainPlan> {
        self.plan(Vectors::NONE, Yield::Last)
    }

    /// The plan of [`prefixes`](Self::prefixes) and of [`suffixes`](Self::suffixes).
    pub fn prefixes_plan(&self) -> Result<ChainPlan> {
        self.plan(Vectors::NONE, Yield::Every)
    }

    /// The plan of [`apply`](Self::apply) and of its scaled form.
    pub fn apply_plan<const V: usize>(&self, start: &Tensor<B, V>) -> Result<ChainPlan> {
        self.plan(Vectors::from(start.clone()), Yield::Last)
    }

    /// The plan of [`states`](Self::states).
    pub fn states_plan<const V: usize>(&self, start: &Tensor<B, V>) -> Result<ChainPlan> {
        self.plan(Vectors::from(start.clone()), Yield::Every)
    }

    fn plan(&self, vectors: Vectors<B>, result: Yield) -> Result<ChainPlan> {
        let spec = arguments::check(self.clone().unchecked(), vectors, result, None)?;
        if spec.shapes().values.contains(&0) {
            return Ok(ChainPlan(Method::Nothing));
        }
        B::chain_plan(regular::<B>(spec))
    }
}

impl<B: ChainBackend> Chain<B, Real> {
    /// The plan of [`affine_states`](Self::affine_states).
    pub fn affine_states_plan<const V: usize, const D: usize>(
        &self,
        start: &Tensor<B, V>,
        bias: &Tensor<B, D>,
    ) -> Result<ChainPlan> {
        self.plan(Vectors::from(start.clone()).adding(bias.clone()), Yield::Every)
    }
}
