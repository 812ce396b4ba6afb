//! A start's last state by way of the whole product: y = start·(M1·…·Mn).
//!
//! Where a scan would be parallel in time it would find that product anyway, and the product's own
//! algorithm has words, tensor cores and the tree to call on. The upper half of a complex product comes this
//! way too, with the upper half of the identity as its start.

use std::fmt;

use cubecl::prelude::*;

use super::common::{Chains, Fold, Tuning};
use super::product::{ProductPlan, WordCache};
use super::scan::{Role, first_states};
use crate::device::{Gpu, States};
use crate::kernels::common::operand::Operand;
use crate::kernels::common::pass::{Carry, Pass};
use crate::spec::{Error, Limits, Problem};

/// The product, and then one step that carries the start through it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApplyPlan {
    product: ProductPlan,
    fold: Fold,
    rows: usize,
}

impl ApplyPlan {
    pub(crate) fn new(
        problem: &Problem,
        rows: usize,
        limits: &Limits,
        tuning: &Tuning,
    ) -> Result<Self, Error> {
        let [_, fold] = Fold::carrying(problem, rows, limits, tuning)?;
        Ok(Self { product: ProductPlan::new(problem, limits, tuning)?, fold, rows })
    }

    pub(crate) fn scratch_bytes(&self) -> u128 {
        let problem = &self.product.problem;
        problem.chains as u128 * problem.scaled_bytes(problem.size + self.rows)
            + self.product.scratch_bytes()
    }

    pub(crate) fn run<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        chains: &Chains,
        cache: &mut WordCache,
        out: &States,
    ) -> Result<(), Error> {
        let Problem { size, chains: count, scalar, .. } = self.product.problem;
        let products = States::scratch(gpu, [count, 1], [size; 2], scalar);
        self.product.run(gpu, chains, cache, &products.buffer)?;
        let start = first_states(gpu, chains, Role::States, &(0..count));
        let (pass, products) = (
            Pass { chains: count, steps: 1, run: 1, scalar },
            Operand::of_products(products, count),
        );
        self.fold.run(gpu, pass, &products, Carry::new(&start, None, out), None);
        Ok(())
    }
}

impl fmt::Display for ApplyPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "start times the {}", self.product)
    }
}
