//! Walks a plan: groups, then segments, then passes.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::kernels::Pass;
use super::operand::{Operand, Target};
use super::words::Words;
use super::{Chains, Engine};
use crate::plan::Segment;
use crate::{Error, Family, Plan, Problem, Scalar};

/// The form of a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// True values, in the factors' type.
    Plain,
    /// Rows in `[0.5, 1)`, in the type that they were computed in, and their exponents.
    ByRow,
}

/// One dense matrix for each chain.
#[derive(Debug, Clone)]
pub struct Product {
    /// `[chains, d, d]`.
    pub values: Handle,
    /// The type of the values.
    pub scalar: Scalar,
    /// `[chains, d, 2]` in [`crate::exponent`]'s form, unless the values are plain.
    pub exponents: Option<Handle>,
}

impl<R: Runtime> Engine<R> {
    /// Starts the product of each chain. A chain with an index out of range gives NaN.
    pub fn product(&self, chains: &Chains, scale: Scale) -> Result<Product, Error> {
        self.product_with(chains, scale, &mut None)
    }

    /// Like [`product`](Self::product), into buffers that the caller has.
    ///
    /// # Panics
    ///
    /// If they are too small.
    pub fn product_into(&self, chains: &Chains, product: &Product) -> Result<(), Error> {
        let problem = chains.problem();
        let plan = Plan::new(&problem, &self.limits, &self.tuning)?;
        let rows = (problem.chains * problem.size) as u64;
        assert!(
            product.values.size_in_used() >= rows * (problem.size * product.scalar.bytes()) as u64
        );
        assert!(product.exponents.iter().all(|exponents| exponents.size_in_used() >= rows * 8));
        self.checked(|| self.run(chains, &problem, &plan, product, &mut None))
    }

    /// `words` is the table of words that an earlier call built from the same table, if any.
    pub(super) fn product_with(
        &self,
        chains: &Chains,
        scale: Scale,
        words: &mut Option<Words>,
    ) -> Result<Product, Error> {
        let problem = chains.problem();
        let plan = Plan::new(&problem, &self.limits, &self.tuning)?;
        let scalar = if scale == Scale::Plain { chains.factors.elem } else { problem.scalar };
        self.checked(|| {
            let product = self.allocate(problem.chains, problem.size, scalar, scale);
            self.run(chains, &problem, &plan, &product, words).map(|()| product)
        })
    }

    pub(super) fn allocate(
        &self,
        count: usize,
        size: usize,
        scalar: Scalar,
        scale: Scale,
    ) -> Product {
        let values = self.client.empty(count * size * size * scalar.bytes());
        let exponents = (scale == Scale::ByRow).then(|| self.client.empty(count * size * 8));
        Product { values, scalar, exponents }
    }

    pub(super) fn run(
        &self,
        chains: &Chains,
        problem: &Problem,
        plan: &Plan,
        product: &Product,
        words: &mut Option<Words>,
    ) -> Result<(), Error> {
        if plan.word > 1 && words.as_ref().is_none_or(|words| words.length != plan.word) {
            // The old table goes before the new one comes, to stay within the budget.
            *words = None;
            *words = Some(self.build_words(chains, plan.word)?);
        }
        let result = product.clone().into_target(problem.size, 1);
        for first in (0..problem.chains).step_by(plan.group) {
            let count = plan.group.min(problem.chains - first);
            let group = Group { engine: self, problem, plan, chains: count };
            let factors = |segment| self.operand(chains, words.as_ref(), first, count, segment);
            group.multiply(factors, &result.skip(first));
        }
        Ok(())
    }

    /// The factors of one segment of `count` chains.
    fn operand(
        &self,
        chains: &Chains,
        words: Option<&Words>,
        first_chain: usize,
        count: usize,
        segment: Segment,
    ) -> Operand {
        let (values, exponents) = match words.filter(|_| segment.word > 1) {
            Some(words) => (words.values.clone(), Some(words.exponents.clone())),
            None => (chains.factors.clone(), None),
        };
        let codes = chains.indices.as_ref().map(|indices| {
            let batch = indices.batch_axes(1, &chains.batch);
            self.spell(
                indices,
                &batch,
                first_chain..first_chain + count,
                segment,
                chains.factors.axis(3).0,
            )
        });
        let first_step = if codes.is_some() { 0 } else { segment.start };
        let batch = values.batch_axes(3, &chains.batch);
        Operand { values, exponents, codes, batch, first_chain, first_step }
    }
}

impl Product {
    fn into_target(self, size: usize, slots: usize) -> Target {
        let Self { values, scalar, exponents } = self;
        Target { values, exponents, scalar, size, first: 0, slots }
    }
}

/// The chains that are taken at once.
struct Group<'a, R: Runtime> {
    engine: &'a Engine<R>,
    problem: &'a Problem,
    plan: &'a Plan,
    chains: usize,
}

impl<R: Runtime> Group<'_, R> {
    /// Room for `slots` partial products of each chain.
    fn scratch(&self, slots: usize) -> Target {
        let Problem { size, scalar, .. } = *self.problem;
        self.engine
            .allocate(self.chains * slots, size, scalar, Scale::ByRow)
            .into_target(size, slots)
    }

    /// Multiplies the segments in order. The product so far waits in the first slot of a pair, and
    /// the next segment's joins it in the second.
    fn multiply(&self, factors: impl Fn(Segment) -> Operand, result: &Target) {
        let mut segments = self.plan.segments().peekable();
        let mut so_far: Option<Target> = None;
        while let Some(segment) = segments.next() {
            let next = if segments.peek().is_some() { self.scratch(2) } else { result.clone() };
            match so_far {
                None => self.reduce(factors(segment), segment.steps, true, &next),
                Some(pair) => {
                    self.reduce(factors(segment), segment.steps, true, &pair.skip(1));
                    self.reduce(pair.into_operand(self.chains), 2, false, &next);
                }
            }
            so_far = Some(next);
        }
    }

    /// Multiplies `steps` factors of each chain into one, a pass at a time.
    fn reduce(&self, factors: Operand, steps: usize, first_pass: bool, result: &Target) {
        let run = self.plan.run_length(self.chains, steps, first_pass);
        let pass = Pass { chains: self.chains, steps, run, scalar: self.problem.scalar };
        let runs = steps.div_ceil(run);
        // The tree's products are not normalised, so it ends with a pass over one factor.
        let last = if matches!(self.plan.family, Family::Tree(_)) { steps == 1 } else { runs == 1 };
        let target = if last { result.clone() } else { self.scratch(runs) };
        match self.plan.family {
            Family::Unit { first, later } => self.engine.unit_fold(
                &factors,
                &target,
                pass,
                if first_pass { first } else { later },
            ),
            Family::Cube { first, later } => self.engine.cube_fold(
                &factors,
                &target,
                pass,
                if first_pass { first } else { later },
            ),
            Family::Tree(shape) => self.engine.tree_level(&factors, &target, pass, shape),
        }
        drop(factors);
        if !last {
            self.reduce(target.into_operand(self.chains), runs, false, result);
        }
    }
}
