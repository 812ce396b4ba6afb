//! Runs a product's plan: groups, then segments, then passes.

use cubecl::prelude::*;

use super::kernel::Kernel;
use super::{ProductPlan, WordCache, autotune, words};
use crate::algo::common::{Chains, Segment, groups};
use crate::device::{Gpu, RowBuffer, States};
use crate::kernels::common::operand::Operand;
use crate::spec::Error;

impl ProductPlan {
    /// Multiplies each chain out into `out`.
    pub(crate) fn run<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        chains: &Chains,
        cache: &mut WordCache,
        out: &RowBuffer,
    ) -> Result<(), Error> {
        let table = self.words.as_ref().map(|plan| cache.get(gpu, chains, plan)).transpose()?;
        let factors = |group: &_, segment| words::operand(gpu, chains, table, group, segment);
        let first = autotune::first_kernel(gpu, self, chains, factors)?;
        let out = States::new(out.clone(), 1, [self.problem.size; 2]);
        for group in groups(0..self.problem.chains, self.group) {
            let reduction = Reduction { gpu, plan: self, first, chains: group.len() };
            reduction.segments(|segment| factors(&group, segment), &out.chains_from(group.start));
        }
        Ok(())
    }
}

/// The product of one group of chains.
struct Reduction<'a, R: Runtime> {
    gpu: &'a Gpu<R>,
    plan: &'a ProductPlan,
    /// The kernels for the factors, which autotuning may have changed.
    first: Kernel,
    chains: usize,
}

impl<R: Runtime> Reduction<'_, R> {
    /// Room for `slots` partial products of each chain.
    fn scratch(&self, slots: usize) -> States {
        let problem = &self.plan.problem;
        States::scratch(self.gpu, [self.chains, slots], [problem.size; 2], problem.scalar)
    }

    /// Multiplies the segments in order. The product so far waits in the first slot of a pair, and
    /// the next segment's joins it in the second.
    fn segments(&self, factors: impl Fn(Segment) -> Operand, out: &States) {
        let mut segments = self.plan.segments().peekable();
        let mut so_far: Option<States> = None;
        while let Some(segment) = segments.next() {
            let next = if segments.peek().is_some() { self.scratch(2) } else { out.clone() };
            match so_far {
                None => self.passes(factors(segment), segment.steps, true, &next),
                Some(pair) => {
                    self.passes(factors(segment), segment.steps, true, &pair.slots_from(1, 1));
                    self.passes(Operand::of_products(pair, self.chains), 2, false, &next);
                }
            }
            so_far = Some(next);
        }
    }

    /// Multiplies `steps` factors of each chain into one, a pass at a time.
    fn passes(&self, factors: Operand, steps: usize, first_pass: bool, out: &States) {
        let (problem, pass) =
            (&self.plan.problem, self.plan.runs.pass(self.chains, steps, first_pass));
        let (kernel, rows) = match first_pass {
            true => (self.first, problem.folded_rows()),
            false => (self.plan.kernels[1], problem.size),
        };
        // The tree's products are not normalised, so it ends with a pass over one factor.
        let last = if matches!(kernel, Kernel::Tree(_)) { steps == 1 } else { pass.runs() == 1 };
        let products = if last { out.clone() } else { self.scratch(pass.runs()) };
        kernel.run(self.gpu, pass, &factors, rows, &products);
        drop(factors);
        if !last {
            self.passes(Operand::of_products(products, self.chains), pass.runs(), false, out);
        }
    }
}
