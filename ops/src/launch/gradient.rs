//! The backward pass. It keeps nothing from the forward one: it finds the state at the start of each
//! segment, then takes the segments from the last, carrying the states forwards and their adjoints
//! backwards through each, and contracts the two.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::backward::Backward;
use super::blocks::Blocks;
use super::contraction::Sharing;
use super::kernels::States;
use super::scan::{Upstream, Walk};
use super::{Engine, Job, Product, View, Yield};
use crate::{Error, Problem, Scalar, ScanPlan, Semiring};

/// Something for the factors, the weights, the start, the bias, the end and the factors' imaginary
/// parts, in that order.
type Floats<T> = [T; 6];

impl<R: Runtime> Engine<R> {
    /// Starts on the gradients of a job's float arguments, those that are `wanted`.
    /// `upstream` has the result's shape, and `exponents` are a scaled result's own. Each gradient is
    /// dense, in its argument's shape and in the type that the job computes in.
    ///
    /// # Panics
    ///
    /// If `upstream` or `exponents` do not suit the job.
    pub fn gradients(
        &self,
        job: &Job,
        upstream: View<Scalar>,
        exponents: Option<Handle>,
        wanted: Floats<bool>,
    ) -> Result<Floats<Option<Handle>>, Error> {
        let (batch, problem) = (&job.chains.batch, job.chains.problem());
        let mut values = if job.start.is_some() { upstream.widened(1) } else { upstream };
        if job.result != Yield::Every {
            values = values.widened(2);
        }
        assert_eq!(values.shape, [batch, &[job.states(), job.rows(), job.width()][..]].concat());
        assert!(
            exponents
                .iter()
                .all(|pairs| pairs.size_in_used() >= (problem.chains * job.rows() * 8) as u64)
        );

        // Chains that share their factors become neighbours.
        let mut order: Vec<_> = (0..batch.len()).collect();
        order.sort_by_key(|&axis| job.chains.factors.shape[axis] == 1);
        let strides =
            order.iter().map(|&axis| batch[axis + 1..].iter().product::<usize>() * job.rows());
        let upstream = Upstream {
            values: values.reordered(&order),
            exponents: exponents.map(|pairs| (pairs, strides.collect())),
        };
        let reorder = |view: &Option<View<Scalar>>| view.clone().map(|view| view.reordered(&order));
        let sorted = Job {
            chains: job.chains.clone().reordered(&order),
            start: reorder(&job.start),
            bias: reorder(&job.bias),
            end: reorder(&job.end),
            result: job.result,
        };

        let arguments = [
            Some(&job.chains.factors),
            job.chains.weights.as_ref(),
            job.start.as_ref(),
            job.bias.as_ref(),
            job.end.as_ref(),
            job.chains.imaginary.as_ref(),
        ];
        let arguments: Floats<_> = std::array::from_fn(|at| arguments[at].filter(|_| wanted[at]));
        self.checked(|| {
            // Every chain has rows of its own, which are summed over the broadcast axes at the end.
            let room = |shape: &[usize]| {
                let len = shape.iter().fold(1u128, |len, &axis| len.saturating_mul(axis as u128));
                self.limits.hold("gradient", len.saturating_mul(problem.scalar.bytes() as u128))?;
                Ok::<_, Error>(View::dense(
                    self.allocate(len as usize, 1, problem.scalar, false).values,
                    shape,
                    problem.scalar,
                ))
            };
            // A complex factor has the gradient of its real matrix, until that is taken apart.
            let stored = &job.chains.factors.shape;
            let real = [&stored[..stored.len() - 2], &[problem.size; 2]].concat();
            let factors = arguments[0].or(arguments[5]).map(|_| room(&real)).transpose()?;
            let factors = factors.map(|view| view.handle);
            let own = |at: usize| {
                arguments[at]
                    .map(|view| room(&[batch, &view.shape[batch.len()..]].concat()))
                    .transpose()
            };
            let rows = [own(1)?, own(2)?, own(3)?, own(4)?];
            self.differentiate(
                &sorted,
                &upstream,
                factors.as_ref(),
                &rows.each_ref().map(reorder),
            )?;

            let mut summed = rows
                .into_iter()
                .zip(&arguments[1..])
                .map(|(rows, argument)| Some(self.sum_to(rows?, &(*argument)?.shape)));
            let mut next = || summed.next().flatten();
            let [re, im] = match factors {
                Some(whole) if job.chains.imaginary.is_some() => {
                    let parts = self.take_apart(&whole, &job.chains);
                    [0, 1].map(|part| arguments[5 * part].map(|_| parts[part].clone()))
                }
                factors => [factors, None],
            };
            Ok([re, next(), next(), next(), next(), im])
        })
    }

    fn differentiate(
        &self,
        job: &Job,
        upstream: &Upstream,
        factors: Option<&Handle>,
        rows: &[Option<View<Scalar>>; 4],
    ) -> Result<(), Error> {
        let problem = job.chains.problem();
        let plan = |keeps| ScanPlan::new(&problem, job.rows(), keeps, &self.limits, &self.tuning);
        let sharing = Sharing::of(&job.chains);
        // If the states wait in the gradient's place, only an adjoint's biases take a step's scratch.
        let lean = plan(job.states() > 1)?;
        let stack = job.start.is_none() && !sharing.table && sharing.members == 1;
        let plan = match factors.filter(|_| stack && lean.contracts) {
            Some(gradient) if problem.semiring == Semiring::Real => {
                self.in_place(job, upstream, &lean, gradient);
                return Ok(());
            }
            Some(_) => lean,
            None => plan(true)?,
        };
        let walks = [Walk::forward(self, job, &plan), Walk::backward(self, job, &plan, upstream)];
        if let Some(gradient) = factors.filter(|_| sharing.table) {
            self.clear(gradient, problem.scalar);
        }
        for group in sharing.groups(problem.chains, plan.group) {
            let (walks, upstream) = (&walks, &upstream.values);
            Backward { engine: self, job, upstream, walks, factors, rows, group }.run(&plan);
        }
        Ok(())
    }

    /// A stack's gradient has the shape of its matrix states, so those are written there, and the
    /// adjoint's fold replaces each as it passes.
    fn in_place(&self, job: &Job, upstream: &Upstream, plan: &ScanPlan, gradient: &Handle) {
        let Problem { chains, length, size, scalar, .. } = job.chains.problem();
        let exponents = Some(self.client.empty(chains * length * size * 8));
        let states = States::before(Blocks::new(
            Product { values: gradient.clone(), scalar, exponents },
            length,
            [size; 2],
        ));
        Walk::forward(self, job, plan).whole(Some(states.clone()), None);
        let contracting = States { contraction: Some(job.chains.transposed), ..states };
        Walk::backward(self, job, plan, upstream).whole(Some(contracting), None);
    }
}
