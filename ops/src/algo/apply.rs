//! A start's last state by way of the whole product: y = start·(M1·…·Mn).
//!
//! Where a scan would be parallel in time it would find that product anyway, and the product's own
//! algorithm has words, tensor cores and the tree to call on. The upper half of a complex product
//! comes this way too, with the upper half of the identity as its start.

use cubecl::prelude::*;

use super::common::{Context, Fold, Group, Segment};
use super::product::{ProductPlan, WordCache};
use super::scan::{Role, first_states};
use crate::device::States;
use crate::kernels::common::{Carry, Input, Operand, Pass};
use crate::kernels::probe::{self, HEAD_STEPS, Start};
use crate::spec::{Error, Problem, Semiring};

/// The product, and then one step that carries the start through it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApplyPlan {
    pub(crate) product: ProductPlan,
    fold: Fold,
    rows: usize,
    /// The most chains that take that step at once.
    group: usize,
}

impl ApplyPlan {
    pub(crate) fn new(context: Context, rows: usize) -> Result<Self, Error> {
        let [_, fold] = Fold::carrying(context, rows)?;
        let group = context.limits.launch_steps(context.problem.step(rows)).max(1);
        Ok(Self { product: ProductPlan::new(context)?, fold, rows, group })
    }

    pub(crate) fn scratch_bytes(&self) -> u128 {
        let problem = &self.product.problem;
        problem.chains as u128 * problem.scaled_bytes(problem.size + self.rows)
            + self
                .product
                .scratch_bytes()
                .max(problem.chains as u128 * problem.code_bytes(HEAD_STEPS))
    }

    pub(crate) fn run<R: Runtime>(
        &self,
        batch: &Group<R>,
        cache: &mut WordCache,
        out: &States,
    ) -> Result<(), Error> {
        let (gpu, Problem { size, chains, steps, scalar, semiring, .. }) =
            (batch.gpu, self.product.problem);
        let products = States::scratch(gpu, [chains, 1], [size; 2], scalar);
        self.product.run(batch, cache, &products.buffer)?;
        for group in batch.split(self.group) {
            let marks = group.own_marks().joining(steps);
            let mut factors = Operand::of_products(products.clone(), chains, &marks);
            factors.values.first_chain = group.first;
            let (start, out) = (first_states(&group, Role::States), out.chains_from(group.first));
            let pass = Pass { chains: group.len, steps: 1, run: 1, scalar };
            let input = Input { gpu, pass, factors: &factors };
            self.fold.run(&input, Carry::new(&start, None, &out), None);
            // That join shows only what this call loses, and a stream or a caller may go on from its result.
            if semiring == Semiring::Real && batch.chains.start.is_some() {
                let head = Segment { start: 0, steps: steps.min(HEAD_STEPS), word: 1 };
                let pass = Pass { steps: head.steps, run: head.steps, ..pass };
                let input = Input { gpu, pass, factors: &group.operand(head) };
                probe::heads(&input, Start { states: &start, biases: None });
            }
        }
        Ok(())
    }
}
