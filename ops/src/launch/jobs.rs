//! Chooses how to run a job.

use cubecl::prelude::*;

use super::blocks::Blocks;
use super::kernels::{Ends, Pass, States};
use super::scan::Walk;
use super::words::Dictionary;
use super::{Engine, Job, Product, Yield};
use crate::{Error, Plan, ScanPlan};

impl<R: Runtime> Engine<R> {
    /// Starts a job. A chain with an index or a length out of range gives NaN.
    pub fn run(&self, job: &Job) -> Result<Product, Error> {
        self.run_with(job, &mut Dictionary::default())
    }

    /// Like [`run`](Self::run), into buffers that the caller has.
    ///
    /// # Panics
    ///
    /// If they are too small.
    pub fn run_into(&self, job: &Job, product: &Product) -> Result<(), Error> {
        let rows = self.result_rows(job)? as u64;
        assert!(
            product.values.size_in_used()
                >= rows * (job.chains.size() * product.scalar.bytes()) as u64
        );
        assert!(product.exponents.iter().all(|exponents| exponents.size_in_used() >= rows * 8));
        self.checked(|| self.launch(job, product, &mut Dictionary::default()))
    }

    pub(super) fn run_with(
        &self,
        job: &Job,
        dictionary: &mut Dictionary,
    ) -> Result<Product, Error> {
        let (rows, scaled, given) =
            (self.result_rows(job)?, job.result == Yield::Scaled, job.chains.factors.elem);
        self.checked(|| {
            let product = self.allocate(
                rows,
                job.chains.size(),
                if scaled { given.accumulator() } else { given },
                scaled,
            );
            self.launch(job, &product, dictionary).map(|()| product)
        })
    }

    /// The rows in a job's result, if it fits the device.
    fn result_rows(&self, job: &Job) -> Result<usize, Error> {
        let problem = job.chains.problem();
        let rows = problem.chains as u128 * job.states() as u128 * job.rows() as u128;
        let plain = (problem.size * job.chains.factors.elem.bytes()) as u128;
        let row = if job.result == Yield::Scaled { problem.row_bytes() } else { plain };
        self.limits.hold("result", rows.saturating_mul(row))?;
        Ok(rows as usize)
    }

    fn launch(
        &self,
        job: &Job,
        product: &Product,
        dictionary: &mut Dictionary,
    ) -> Result<(), Error> {
        let (chains, problem) = (&job.chains, job.chains.problem());
        let mut multiply = |product: &Product| {
            let plan = Plan::new(&problem, &self.limits, &self.tuning)?;
            self.multiply(chains, &problem, &plan, product, dictionary)
        };
        if job.start.is_none() && job.result != Yield::Every {
            return multiply(product);
        }

        let plan =
            ScanPlan::new(&problem, job.rows(), job.bias.is_some(), &self.limits, &self.tuning)?;
        let walk = Walk::forward(self, job, &plan);
        let result = Blocks::new(product.clone(), job.states(), [plan.rows, problem.size]);
        if job.result == Yield::Every {
            walk.whole(
                Some(States { blocks: result, cadence: chains.cadence(), contraction: None }),
                None,
            );
        } else if plan.parallel && job.bias.is_none() && plan.group == problem.chains {
            // With few chains the product comes first, which has words and the tree to call on.
            let matrices = self.scratch(problem.chains, 1, [problem.size; 2], problem.scalar);
            multiply(&matrices.buffers)?;
            let pass = Pass { chains: problem.chains, steps: 1, run: 1, scalar: problem.scalar };
            let start = walk.start(&(0..problem.chains));
            self.fold(
                plan.carry[1],
                pass,
                &matrices.into_operand(problem.chains),
                Ends::carrying(&start, None, &result),
            );
        } else {
            walk.whole(None, Some(&result));
        }
        Ok(())
    }
}
