//! Jobs with an end: totals, marginals and best paths.

use std::ops::Range;

use cubecl::prelude::*;

use super::blocks::Blocks;
use super::flow::{Flow, Wanted};
use super::kernels::{Close, Pass, Path};
use super::operand::Window;
use super::scan::Walk;
use super::{Engine, Job, Product, Yield};
use crate::{Error, ScanPlan};

impl Job {
    /// The product of a group's last states with their ends, with nowhere to go yet.
    pub(super) fn closing<'a>(&self, group: &Range<usize>) -> Close<'a> {
        let end = self.end.as_ref().expect("the job has an end");
        Close {
            chains: group.len(),
            semiring: self.chains.semiring,
            end: Window::new(end, 3, &self.chains.batch, group.start, (0, 1)),
            upstream: None,
            totals: None,
            seeds: None,
        }
    }
}

impl<R: Runtime> Engine<R> {
    pub(super) fn infer(&self, job: &Job, product: &Product) -> Result<(), Error> {
        if matches!(job.result, Yield::Marginals | Yield::Path) {
            return self.decode(job, product);
        }
        let chains = job.chains.problem().chains;
        let open = Job { end: None, result: Yield::Scaled, ..job.clone() };
        let last = self.allocate_result(&open)?;
        self.launch(&open, &last, &mut Default::default())?;
        let totals = Some(Blocks::new(product.clone(), 1, [1, 1]));
        let last = Blocks::new(last, 1, [1, job.chains.size()]);
        self.close(&last, Close { totals, ..job.closing(&(0..chains)) });
        Ok(())
    }

    /// Reads the marginals or the best path from a flow of 1 from each total.
    fn decode(&self, job: &Job, product: &Product) -> Result<(), Error> {
        let (chains, problem) = (&job.chains, job.chains.problem());
        let plan = ScanPlan::new(&problem, 1, true, &self.limits, &self.tuning)?;
        let forward = &Walk::forward(self, job, &plan);
        let values = Product { exponents: None, ..product.clone() };
        let values = Blocks::new(values, job.states(), [1, job.width()]);
        for first in (0..problem.chains).step_by(plan.group) {
            let group = &(first..problem.chains.min(first + plan.group));
            let visits =
                |steps, run| Pass { chains: group.len(), steps, run, scalar: problem.scalar };
            let path = |slot: usize, direction| {
                let (states, pitch) = (product.exponents.as_ref()?, 1 + chains.length);
                Some(Path { states, first: first * pitch + slot, pitch, direction })
            };
            let seed = |last: &Blocks| {
                let seeds = forward.scratch(group.len(), 1);
                let totals = (job.result == Yield::Path).then(|| values.chains_from(first));
                self.close(last, Close { totals, seeds: Some(&seeds), ..job.closing(group) });
                seeds
            };
            let flow =
                Flow { engine: self, forward, backward: None, group, wanted: Wanted::Nothing };
            let head = flow.run(seed, |trace| {
                let at = chains.visits(trace.segment);
                let pass = visits(trace.segment.steps, chains.cadence());
                match path(1 + at.first, at.direction) {
                    Some(path) => self.trace(pass, &trace.adjoints, path),
                    None => {
                        let out = values.chains_from(first).walk(at.first, at.direction);
                        self.marginals(pass, &trace.adjoints, trace.codes.as_ref(), &out);
                    }
                }
            });
            if let Some(path) = path(0, 1) {
                self.trace(visits(1, 1), &head, path);
            }
        }
        Ok(())
    }
}
