//! The backward pass of one group of chains.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::blocks::Blocks;
use super::chains::Visits;
use super::contraction::{Sharing, Trace};
use super::flow::{Flow, Wanted};
use super::kernels::{Close, Ends, Gradients, Store};
use super::operand::Window;
use super::scan::Walk;
use super::{Engine, Job, Product, View};
use crate::{Problem, Scalar, ScanPlan, Segment, Semiring};

pub(super) struct Backward<'a, R: Runtime> {
    pub engine: &'a Engine<R>,
    pub job: &'a Job,
    pub upstream: &'a View<Scalar>,
    pub walks: &'a [Walk<'a, R>; 2],
    pub factors: Option<&'a Handle>,
    /// The gradients of the weights, the start, the bias and the end.
    pub rows: &'a [Option<View<Scalar>>; 4],
    pub group: Range<usize>,
}

impl<R: Runtime> Backward<'_, R> {
    pub fn run(&self, plan: &ScanPlan) {
        let real = self.job.chains.semiring == Semiring::Real;
        let adjoint = if real { self.fold_back(plan) } else { self.flow_back(plan) };
        self.store(&adjoint, &self.rows[1]);
    }

    /// Writes one row of each chain to a gradient, if that is wanted.
    fn store(&self, rows: &Blocks, gradient: &Option<View<Scalar>>) {
        let (Some(gradient), chains) = (gradient, self.group.len()) else { return };
        let store = Store { chains, steps: 1, cadence: 1, phase: 0, states: None, codes: None };
        self.engine.store_rows(rows, store, &self.window(gradient, (0, 1)));
    }

    fn window(&self, view: &View<Scalar>, walk: (usize, isize)) -> Window<Scalar> {
        Window::new(view, 3, &self.job.chains.batch, self.group.start, walk)
    }

    /// The gradient of the factors, by position, if each step has a factor of its own.
    fn cells(&self) -> Option<Blocks> {
        let Problem { size, length, scalar, .. } = self.job.chains.problem();
        let Sharing { table: false, members: 1 } = Sharing::of(&self.job.chains) else {
            return None;
        };
        let cells = Product { values: self.factors?.clone(), scalar, exponents: None };
        Some(Blocks::new(cells, length, [size; 2]))
    }

    /// Returns the gradient by the first state of logarithms.
    fn flow_back(&self, plan: &ScanPlan) -> Blocks {
        let ([forward, backward], group) = (self.walks, &self.group);
        let cells = self.cells().filter(|_| plan.contracts);
        let unfused = if self.factors.is_some() { Wanted::Terms } else { Wanted::Nothing };
        let wanted = cells.as_ref().map_or(unfused, Wanted::Gradient);
        let seed = |last: &Blocks| {
            if self.job.end.is_none() {
                return backward.start(group);
            }
            let seeds = forward.scratch(group.len(), 1);
            let upstream = Some(self.window(self.upstream, (0, 1)));
            self.engine
                .close(last, Close { upstream, seeds: Some(&seeds), ..self.job.closing(group) });
            self.store(&seeds, &self.rows[3]);
            seeds
        };
        let flow = Flow { engine: self.engine, forward, backward: Some(backward), group, wanted };
        flow.run(seed, |trace| self.contract(&trace))
    }

    /// Returns the gradient by the first real state.
    fn fold_back(&self, plan: &ScanPlan) -> Blocks {
        let ([forward, backward], [weights, ..]) = (self.walks, self.rows);
        let (group, count) = (&self.group, self.group.len());
        let needs_states = self.factors.is_some() || weights.is_some();
        let mut checkpoints = if needs_states { forward.checkpoints(group) } else { Vec::new() };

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
            let (mirrored, end) = (plan.mirror(segment), backward.scratch(count, 1));
            if let Some(gradients) = self.fused(plan, mirrored, states.as_ref()) {
                let ends =
                    Ends { gradients: Some(&gradients), ..Ends::carrying(&adjoint, None, &end) };
                backward.segment(group, mirrored, ends);
            } else {
                let adjoints = backward.scratch(count, steps);
                backward.segment(group, mirrored, Ends::writing(&adjoint, &adjoints, &end));
                let adjoints = adjoints.walk(steps - 1, -1);
                self.contract(&Trace { segment, states, adjoints, codes, shares: None });
            }
            adjoint = end;
        }
        adjoint
    }

    /// The gradients that the adjoint's team writes itself in its `segment`, if it can.
    fn fused(
        &self,
        plan: &ScanPlan,
        segment: Segment,
        states: Option<&Blocks>,
    ) -> Option<Gradients> {
        let ([forward, backward], [_, _, bias, _]) = (self.walks, self.rows);
        let cells = self.cells().filter(|_| plan.team.is_some())?;
        let Visits { first, direction, .. } = backward.chains.visits(segment);
        Some(Gradients {
            forward: states?.walk(segment.steps - 1, -1),
            factors: cells.chains_from(self.group.start).walk(first, direction),
            biases: bias.as_ref().map(|bias| self.window(bias, (first, direction))),
            transposed: forward.chains.transposed,
        })
    }

    fn contract(&self, trace: &Trace) {
        let (chains, [weights, _, bias, _]) = (&self.walks[0].chains, self.rows);
        if let Some(gradient) = self.factors {
            self.engine.add_gradient(chains, &self.group, trace, gradient);
        }
        let (cadence, visits) = (chains.cadence(), chains.visits(trace.segment));
        // A logarithm of a weight is added, so its gradient takes nothing from the state.
        let scales = trace.states.as_ref().filter(|_| chains.semiring == Semiring::Real);
        let parts = [(weights, chains.diagonal_step(), scales), (bias, cadence - 1, None)];
        for (out, phase, states) in parts {
            let Some(out) = out else { continue };
            let out = self.window(out, (visits.first, visits.direction));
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
