//! Walks a product's plan: groups, then segments, then passes.

use cubecl::prelude::*;

use super::blocks::Blocks;
use super::kernels::{Ends, Pass};
use super::operand::Operand;
use super::words::Dictionary;
use super::{Chains, Engine, Product};
use crate::{Error, Family, Plan, Problem, Segment};

impl<R: Runtime> Engine<R> {
    /// Multiplies each chain out into `product`, computing in the problem's type.
    pub(super) fn multiply(
        &self,
        chains: &Chains,
        problem: &Problem,
        plan: &Plan,
        product: &Product,
        dictionary: &mut Dictionary,
    ) -> Result<(), Error> {
        let words = self.words(chains, plan.word, dictionary)?;
        let plan = &self.autotuned(chains, problem, plan, words)?;
        let result = Blocks::new(product.clone(), 1, [problem.size; 2]);
        for first in (0..problem.chains).step_by(plan.group) {
            let range = first..problem.chains.min(first + plan.group);
            let group = Group { engine: self, problem, plan, chains: range.len() };
            group.multiply(
                |segment| self.operand(chains, words, &range, segment),
                &result.chains_from(first),
            );
        }
        Ok(())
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
    fn scratch(&self, slots: usize) -> Blocks {
        self.engine.scratch(self.chains, slots, [self.problem.size; 2], self.problem.scalar)
    }

    /// Multiplies the segments in order. The product so far waits in the first slot of a pair, and
    /// the next segment's joins it in the second.
    fn multiply(&self, factors: impl Fn(Segment) -> Operand, result: &Blocks) {
        let mut segments = self.plan.segments().peekable();
        let mut so_far: Option<Blocks> = None;
        while let Some(segment) = segments.next() {
            let next = if segments.peek().is_some() { self.scratch(2) } else { result.clone() };
            match so_far {
                None => self.reduce(factors(segment), segment.steps, true, &next),
                Some(pair) => {
                    self.reduce(factors(segment), segment.steps, true, &pair.walk(1, 1));
                    self.reduce(pair.into_operand(self.chains), 2, false, &next);
                }
            }
            so_far = Some(next);
        }
    }

    /// Multiplies `steps` factors of each chain into one, a pass at a time.
    fn reduce(&self, factors: Operand, steps: usize, first_pass: bool, result: &Blocks) {
        let run = self.plan.runs.length(self.chains, steps, first_pass);
        let pass = Pass { chains: self.chains, steps, run, scalar: self.problem.scalar };
        let runs = steps.div_ceil(run);
        // The tree's products are not normalised, so it ends with a pass over one factor.
        let last = if matches!(self.plan.family, Family::Tree(_)) { steps == 1 } else { runs == 1 };
        let target = if last { result.clone() } else { self.scratch(runs) };
        match self.plan.family {
            Family::Tensor(shape, careful) if first_pass => {
                self.engine.tensor_pass(shape, careful, pass, &factors, &target);
            }
            Family::Fold([fold, _]) if first_pass => {
                self.engine.fold_runs((fold, self.problem.folded_rows()), pass, &factors, &target);
            }
            Family::Tensor(_, fold) | Family::Fold([_, fold]) => {
                self.engine.fold(fold, pass, &factors, Ends::only(&target));
            }
            Family::Tree(shape) => self.engine.tree_level(shape, pass, &factors, &target),
        }
        drop(factors);
        if !last {
            self.reduce(target.into_operand(self.chains), runs, false, result);
        }
    }
}
