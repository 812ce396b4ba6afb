//! Chooses how to run a job.

use cubecl::prelude::*;

use super::blocks::Blocks;
use super::kernels::{Ends, Pass, States};
use super::scan::Walk;
use super::words::Dictionary;
use super::{Engine, Job, Product, Yield};
use crate::plan::Route;
use crate::{Error, Outline, Plan, Problem, ScanPlan};

impl<R: Runtime> Engine<R> {
    /// Starts a job. A chain with an index or a length out of range gives NaN.
    pub fn run(&self, job: &Job) -> Result<Product, Error> {
        self.run_with(job, &mut Dictionary::default())
    }

    /// Like [`run`](Self::run), into buffers that the caller has.
    ///
    /// # Panics
    ///
    /// If they are too small, or the job has an end.
    pub fn run_into(&self, job: &Job, product: &Product) -> Result<(), Error> {
        let rows = self.result_rows(job)? as u64;
        assert!(job.end.is_none());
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
        self.checked(|| {
            let product = self.allocate_result(job)?;
            self.launch(job, &product, dictionary).map(|()| product)
        })
    }

    pub(super) fn allocate_result(&self, job: &Job) -> Result<Product, Error> {
        let (rows, given) = (self.result_rows(job)?, job.chains.factors.elem);
        let scaled = job.result == Yield::Scaled;
        let scalar = if scaled { given.accumulator() } else { given };
        let mut product = self.allocate(rows, job.width(), scalar, scaled);
        if job.result == Yield::Path {
            let bytes = 4 * rows as u128 * (1 + job.chains.length as u128);
            self.limits.hold("path", bytes)?;
            product.exponents = Some(self.client.empty(bytes as usize));
        }
        Ok(product)
    }

    /// The rows in a job's result, if it fits the device.
    fn result_rows(&self, job: &Job) -> Result<usize, Error> {
        let problem = job.chains.problem();
        let rows = problem.chains as u128 * job.states() as u128 * job.rows() as u128;
        let plain = (job.width() * job.chains.factors.elem.bytes()) as u128;
        let row = if job.result == Yield::Scaled { problem.row_bytes() } else { plain };
        self.limits.hold("result", rows.saturating_mul(row))?;
        Ok(rows as usize)
    }

    /// How a job would be computed. Launches nothing.
    pub fn outline(&self, job: &Job) -> Result<Outline, Error> {
        let (problem, biased) = (job.chains.problem(), job.bias.is_some());
        Outline::new(&self.route(job, &problem)?, &problem, biased, &self.limits, &self.tuning)
    }

    fn route(&self, job: &Job, problem: &Problem) -> Result<Route, Error> {
        let product = || Plan::new(problem, &self.limits, &self.tuning);
        let (every, biased) =
            (!matches!(job.result, Yield::Last | Yield::Scaled), job.bias.is_some());
        if job.start.is_none() && !every && job.rows() == problem.size {
            return Ok(Route::Product(product()?));
        }
        let scan = ScanPlan::new(problem, job.rows(), biased, &self.limits, &self.tuning)?;
        // With few chains the product comes first, which has words and the tree to call on.
        // So it does for the upper half of a complex product, if there is room for the whole.
        let whole = problem.matrix_bytes().saturating_mul(problem.chains as u128);
        let halved = job.start.is_none() && whole <= self.limits.buffer_bytes.into();
        if !every && !biased && (halved || (scan.parallel && scan.group == problem.chains)) {
            return Ok(Route::ProductFirst(product()?, scan));
        }
        Ok(Route::Scan(scan))
    }

    pub(super) fn launch(
        &self,
        job: &Job,
        product: &Product,
        dictionary: &mut Dictionary,
    ) -> Result<(), Error> {
        if job.end.is_some() {
            return self.infer(job, product);
        }
        let (chains, problem) = (&job.chains, job.chains.problem());
        let result = || Blocks::new(product.clone(), job.states(), [job.rows(), problem.size]);
        match self.route(job, &problem)? {
            Route::Product(plan) => self.multiply(chains, &problem, &plan, product, dictionary)?,
            Route::ProductFirst(plan, scan) => {
                let matrices = self.scratch(problem.chains, 1, [problem.size; 2], problem.scalar);
                self.multiply(chains, &problem, &plan, &matrices.buffers, dictionary)?;
                let pass =
                    Pass { chains: problem.chains, steps: 1, run: 1, scalar: problem.scalar };
                let start = Walk::forward(self, job, &scan).start(&(0..problem.chains));
                self.fold(
                    scan.carry[1],
                    pass,
                    &matrices.into_operand(problem.chains),
                    Ends::carrying(&start, None, &result()),
                );
            }
            Route::Scan(plan) if job.result == Yield::Every => {
                let states =
                    States { blocks: result(), cadence: chains.cadence(), contraction: None };
                Walk::forward(self, job, &plan).whole(Some(states), None);
            }
            Route::Scan(plan) => Walk::forward(self, job, &plan).whole(None, Some(&result())),
        }
        Ok(())
    }
}
