//! Runs a product's plan: groups, then segments, then passes.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use cubecl::prelude::*;

use super::reducer::Reducer;
use super::words::{self, WordCache, Words};
use super::{ProductPlan, autotune};
use crate::algo::common::Group;
use crate::device::{NoRoom, RowBuffer, States};
use crate::kernels::common::{Input, Operand};
use crate::kernels::probe;
use crate::spec::{Error, Semiring};

impl ProductPlan {
    /// Multiplies each chain out into `out`. Words only save time, so if the device has no memory for
    /// them, or for the scratch beside them, it starts again without.
    pub(crate) fn run<R: Runtime>(
        &self,
        batch: &Group<R>,
        cache: &mut WordCache,
        out: &RowBuffer,
    ) -> Result<(), Error> {
        if let Some(plan) = &self.if_flat
            && cache.is_flat(batch)?
        {
            return plan.run(batch, cache, out);
        }
        let Some(wordless) = &self.wordless else { return self.multiply(batch, cache, out) };
        if cache.has_room() {
            match catch_unwind(AssertUnwindSafe(|| self.multiply(batch, cache, out))) {
                Ok(outcome) => return outcome,
                Err(panic) if panic.is::<NoRoom>() => cache.give_up(batch.gpu),
                Err(panic) => resume_unwind(panic),
            }
            log::warn!("there is no memory for words, so this is taken again as a {wordless}");
        }
        wordless.multiply(batch, cache, out)
    }

    fn multiply<R: Runtime>(
        &self,
        batch: &Group<R>,
        cache: &mut WordCache,
        out: &RowBuffer,
    ) -> Result<(), Error> {
        let table = self.words.as_ref().map(|plan| cache.get(batch, self, plan)).transpose()?;
        let (first, size) = (autotune::first_reducer(batch, self, table)?, self.problem.size);
        for group in batch.split(self.group) {
            let out = States::new(out.clone(), 1, [size; 2]).chains_from(group.first);
            Reduction { group, plan: self, first }.segments(table, &out);
        }
        Ok(())
    }
}

/// The product of one group of chains.
struct Reduction<'a, R: Runtime> {
    group: Group<'a, R>,
    plan: &'a ProductPlan,
    /// The kernels for the factors, which autotuning may have changed.
    first: Reducer,
}

impl<R: Runtime> Reduction<'_, R> {
    /// Room for `slots` partial products of each chain.
    fn scratch(&self, slots: usize) -> States {
        let problem = &self.plan.problem;
        States::scratch(self.group.gpu, [self.group.len, slots], [problem.size; 2], problem.scalar)
    }

    fn operand(&self, products: States) -> Operand {
        let marks = self.group.own_marks().joining(self.plan.problem.steps);
        Operand::of_products(products, self.group.len, &marks)
    }

    /// Multiplies the segments in order. The product so far waits in the first slot of a pair, and
    /// the next segment's joins it in the second.
    fn segments(&self, table: Option<&Words>, out: &States) {
        let factors = |segment| words::operand(&self.group, table, segment);
        let mut segments = self.plan.segments().peekable();
        let mut so_far: Option<States> = None;
        while let Some(segment) = segments.next() {
            let next = if segments.peek().is_some() { self.scratch(2) } else { out.clone() };
            match so_far {
                None => self.passes(factors(segment), segment.steps, true, &next),
                Some(pair) => {
                    self.passes(factors(segment), segment.steps, true, &pair.slots_from(1, 1));
                    self.passes(self.operand(pair), 2, false, &next);
                }
            }
            so_far = Some(next);
        }
    }

    /// Multiplies `steps` factors of each chain into one, a pass at a time.
    fn passes(&self, factors: Operand, steps: usize, first_pass: bool, out: &States) {
        let (problem, pass) =
            (&self.plan.problem, self.plan.runs.pass(self.group.len, steps, first_pass));
        let (kernel, rows) = match first_pass {
            true => (self.first, problem.folded_rows()),
            false => (self.plan.reducers[1], problem.size),
        };
        // The tree's products are not normalised, so it ends with a pass over one factor.
        let last = if matches!(kernel, Reducer::Tree(_)) { steps == 1 } else { pass.runs() == 1 };
        let products = if last { out.clone() } else { self.scratch(pass.runs()) };
        let input = Input { gpu: self.group.gpu, pass, factors: &factors };
        // One fold of a whole chain is the plain loop itself.
        let joined = !last || steps < problem.steps || matches!(kernel, Reducer::Block(_));
        let probed = first_pass && joined && problem.semiring == Semiring::Real;
        kernel.run(&input, rows, &products);
        // Partial products are freed before the next pass allocates its own.
        let factors = probed.then_some(factors);
        if !last {
            self.passes(self.operand(products), pass.runs(), false, out);
        }
        if let Some(factors) = &factors {
            let input = Input { gpu: self.group.gpu, pass, factors };
            probe::pairs(&input);
            probe::search(&input, kernel.fold_length(pass), None);
        }
    }
}
