//! The backward pass. It keeps nothing from the forward one: it finds the state at the start of each
//! segment, then takes the segments from the last, carrying the states forwards and their adjoints
//! backwards through each, and contracts the two.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::blocks::Blocks;
use super::chains::Visits;
use super::contraction::{Sharing, Trace};
use super::kernels::{Ends, Gradients, States, Store};
use super::operand::Window;
use super::scan::{Upstream, Walk};
use super::{Engine, Job, Product, View, Yield};
use crate::{Error, Problem, Scalar, ScanPlan, Segment};

/// Something for the factors, the weights, the start and the bias, in that order.
type Floats<T> = [T; 4];

impl<R: Runtime> Engine<R> {
    /// Starts on the gradients of a job's factors, weights, start and bias, those that are `wanted`.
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
        assert_eq!(values.shape, [batch, &[job.states(), job.rows(), problem.size][..]].concat());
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
            result: job.result,
        };

        let arguments = [
            Some(&job.chains.factors),
            job.chains.weights.as_ref(),
            job.start.as_ref(),
            job.bias.as_ref(),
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
            let factors =
                arguments[0].map(|view| room(&view.shape)).transpose()?.map(|view| view.handle);
            let own = |at: usize| {
                arguments[at]
                    .map(|view| room(&[batch, &view.shape[batch.len()..]].concat()))
                    .transpose()
            };
            let rows = [own(1)?, own(2)?, own(3)?];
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
            Ok([factors, next(), next(), next()])
        })
    }

    fn differentiate(
        &self,
        job: &Job,
        upstream: &Upstream,
        factors: Option<&Handle>,
        rows: &[Option<View<Scalar>>; 3],
    ) -> Result<(), Error> {
        let problem = job.chains.problem();
        let plan = |keeps| ScanPlan::new(&problem, job.rows(), keeps, &self.limits, &self.tuning);
        let sharing = Sharing::of(&job.chains);
        if let Some(gradient) =
            factors.filter(|_| job.start.is_none() && !sharing.table && sharing.members == 1)
        {
            let plan = plan(job.states() > 1)?;
            if plan.contracts {
                self.in_place(job, upstream, &plan, gradient);
                return Ok(());
            }
        }

        let plan = plan(true)?;
        let walks = [Walk::forward(self, job, &plan), Walk::backward(self, job, &plan, upstream)];
        if let Some(gradient) = factors.filter(|_| sharing.table) {
            self.clear(gradient, problem.scalar);
        }
        for group in sharing.groups(problem.chains, plan.group) {
            let backward =
                Backward { engine: self, problem: &problem, walks: &walks, factors, rows, group };
            backward.run(&plan);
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

/// The backward pass of one group of chains.
struct Backward<'a, R: Runtime> {
    engine: &'a Engine<R>,
    problem: &'a Problem,
    walks: &'a [Walk<'a, R>; 2],
    factors: Option<&'a Handle>,
    /// The gradients of the weights, the start and the bias.
    rows: &'a [Option<View<Scalar>>; 3],
    group: Range<usize>,
}

impl<R: Runtime> Backward<'_, R> {
    fn run(&self, plan: &ScanPlan) {
        let ([forward, backward], [weights, start, _]) = (self.walks, self.rows);
        let (group, count) = (&self.group, self.group.len());
        let mut checkpoints = Vec::new();
        if self.factors.is_some() || weights.is_some() {
            checkpoints.push(forward.start(group));
            for segment in plan
                .segments()
                .filter(|segment| segment.start + segment.steps < self.problem.length)
            {
                let end = forward.scratch(count, 1);
                let from = &checkpoints[checkpoints.len() - 1];
                forward.segment(group, segment, Ends::carrying(from, None, &end));
                checkpoints.push(end);
            }
        }

        let mut adjoint = backward.start(group);
        for segment in plan.segments().rev() {
            let steps = segment.steps;
            let (states, codes) = match checkpoints.pop() {
                Some(checkpoint) => {
                    let (states, end) = (forward.scratch(count, steps), forward.scratch(count, 1));
                    let ends = Ends::writing(&checkpoint, &states, &end);
                    let codes = forward.segment(group, segment, ends);
                    (Some(states), codes)
                }
                None => (None, self.engine.operand(&forward.chains, None, group, segment).codes),
            };
            let mirrored =
                Segment { start: self.problem.length - segment.start - steps, ..segment };
            let end = backward.scratch(count, 1);
            if let Some(gradients) = self.fused(plan, mirrored, states.as_ref()) {
                let ends =
                    Ends { gradients: Some(&gradients), ..Ends::carrying(&adjoint, None, &end) };
                backward.segment(group, mirrored, ends);
            } else {
                let adjoints = backward.scratch(count, steps);
                backward.segment(group, mirrored, Ends::writing(&adjoint, &adjoints, &end));
                self.contract(&Trace {
                    segment,
                    states,
                    adjoints: adjoints.walk(steps - 1, -1),
                    codes,
                });
            }
            adjoint = end;
        }
        if let Some(start) = start {
            let store =
                Store { chains: count, steps: 1, cadence: 1, phase: 0, states: None, codes: None };
            self.engine.store_rows(
                &adjoint,
                store,
                &Window::new(start, 3, &forward.chains.batch, group.start, (0, 1)),
            );
        }
    }

    /// The gradients that the adjoint's team writes itself in its `segment`, if it can.
    fn fused(
        &self,
        plan: &ScanPlan,
        segment: Segment,
        states: Option<&Blocks>,
    ) -> Option<Gradients> {
        let ([forward, backward], [_, _, bias]) = (self.walks, self.rows);
        let (chains, sharing) = (&backward.chains, Sharing::of(&forward.chains));
        if plan.team.is_none() || sharing.table || sharing.members > 1 {
            return None;
        }
        let Visits { first, direction, .. } = chains.visits(segment);
        let Problem { size, length, scalar, .. } = *self.problem;
        let cells = Product { values: self.factors?.clone(), scalar, exponents: None };
        let window =
            |bias| Window::new(bias, 3, &chains.batch, self.group.start, (first, direction));
        Some(Gradients {
            forward: states?.walk(segment.steps - 1, -1),
            factors: Blocks::new(cells, length, [size; 2])
                .chains_from(self.group.start)
                .walk(first, direction),
            biases: bias.as_ref().map(window),
            transposed: forward.chains.transposed,
        })
    }

    fn contract(&self, trace: &Trace) {
        let (chains, [weights, _, bias]) = (&self.walks[0].chains, self.rows);
        if let Some(gradient) = self.factors {
            self.engine.add_gradient(chains, &self.group, trace, gradient);
        }
        let (cadence, visits) = (chains.cadence(), chains.visits(trace.segment));
        let parts =
            [(weights, chains.diagonal_step(), trace.states.as_ref()), (bias, cadence - 1, None)];
        for (out, phase, states) in parts {
            let Some(out) = out else { continue };
            let out = Window::new(
                out,
                3,
                &chains.batch,
                self.group.start,
                (visits.first, visits.direction),
            );
            let (chains, steps, codes) =
                (self.group.len(), trace.segment.steps, trace.codes.as_ref());
            self.engine.store_rows(
                &trace.adjoints,
                Store { chains, steps, cadence, phase, states, codes },
                &out,
            );
        }
    }
}
