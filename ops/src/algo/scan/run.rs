//! Runs a scan's plan: groups, then segments, each by the plan's method.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Level, Method, ScanPlan};
use crate::algo::common::{Chains, Segment, groups};
use crate::device::{Axes, Gpu, IDENTITY, States};
use crate::kernels::common::operand::{BiasRows, Operand};
use crate::kernels::common::pass::{Carry, Emit, Pass};
use crate::kernels::{block, convert, hmm, log};
use crate::spec::Semiring;

/// What a scan carries.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    States,
    /// Adjoints, which are real in any semiring. The gradient by a scaled result's mantissas comes with
    /// that result's exponents, and the axes that find each chain's.
    Adjoints(Option<(&'a Handle, &'a Axes)>),
}

/// The steps of one segment of a group.
pub struct Steps {
    pub pass: Pass,
    pub factors: Operand,
    pub biases: Option<BiasRows>,
}

/// A scan of some chains on a device.
pub struct Scan<'a, R: Runtime> {
    pub gpu: &'a Gpu<R>,
    pub plan: &'a ScanPlan,
    pub chains: &'a Chains,
    pub role: Role<'a>,
}

/// The states that a group of chains starts in.
pub fn first_states<R: Runtime>(
    gpu: &Gpu<R>,
    chains: &Chains,
    role: Role,
    group: &Range<usize>,
) -> States {
    let Some(start) = &chains.start else {
        return States::constant(gpu, IDENTITY, [chains.rows(), chains.options.size]);
    };
    let (shape, scalar) = ([start.axis(2).0, chains.options.size], start.elem.accumulator());
    let states = States::scratch(gpu, [group.len(), 1], shape, scalar);
    let start = chains.window(start, group, chains.position(0));
    match (role, chains.options.semiring) {
        (Role::Adjoints(scales), _) => {
            convert::load_start(gpu, &start, group.len(), scales, &states)
        }
        (Role::States, Semiring::Real) => {
            convert::load_start(gpu, &start, group.len(), None, &states)
        }
        (Role::States, _) => log::initialise(gpu, &start, group.len(), &states),
    }
    states
}

impl<'a, R: Runtime> Scan<'a, R> {
    /// The scan of the chains' own states.
    pub fn forward(gpu: &'a Gpu<R>, plan: &'a ScanPlan, chains: &'a Chains) -> Self {
        Self { gpu, plan, chains, role: Role::States }
    }

    /// Room for `slots` states of each of `chains`.
    pub fn scratch(&self, chains: usize, slots: usize) -> States {
        let ScanPlan { problem, rows, .. } = self.plan;
        States::scratch(self.gpu, [chains, slots], [*rows, problem.size], problem.scalar)
    }

    pub fn start(&self, group: &Range<usize>) -> States {
        first_states(self.gpu, self.chains, self.role, group)
    }

    /// Carries every chain to its end. It writes the states of `emit` by position, or else the `last`.
    pub fn whole(&self, emit: Option<&Emit>, last: Option<&States>) {
        for group in groups(0..self.plan.problem.chains, self.plan.group) {
            let mut state = self.start(&group);
            let mut segments = self.plan.segments().peekable();
            while let Some(segment) = segments.next() {
                let at = self.chains.place(segment);
                let emit = emit.map(|Emit { states, moment }| Emit {
                    states: states.chains_from(group.start).slots_from(at.first, at.direction),
                    moment: *moment,
                });
                let next = match last.filter(|_| segments.peek().is_none()) {
                    Some(last) => last.chains_from(group.start),
                    None => self.scratch(group.len(), 1),
                };
                self.segment(
                    &self.steps(&group, segment),
                    Carry::new(&state, emit.as_ref(), &next),
                );
                state = next;
            }
        }
    }

    /// The states that a group of chains starts each segment in.
    pub fn checkpoints(&self, group: &Range<usize>) -> Vec<States> {
        let mut checkpoints = vec![self.start(group)];
        let mut segments = self.plan.segments();
        segments.next_back();
        for segment in segments {
            let (from, to) = (&checkpoints[checkpoints.len() - 1], self.scratch(group.len(), 1));
            self.segment(&self.steps(group, segment), Carry::new(from, None, &to));
            checkpoints.push(to);
        }
        checkpoints
    }

    pub fn steps(&self, group: &Range<usize>, segment: Segment) -> Steps {
        let factors = self.chains.operand(self.gpu, group, segment);
        Steps {
            pass: self.plan.pass(group.len(), segment.steps),
            factors,
            biases: self.biases(group, segment),
        }
    }

    /// Takes a group through a segment. Returns the levels of partial products that emitted states.
    pub fn segment(&self, Steps { pass, factors, biases }: &Steps, carry: Carry) -> Vec<Level> {
        let (gpu, pass, biases) = (self.gpu, *pass, biases.as_ref());
        let loaded =
            || biases.map(|biases| self.load(biases, pass.by_step(), factors.codes.as_ref()));
        match &self.plan.method {
            Method::Serial(method) => method.run(gpu, pass, factors, carry, loaded().as_ref()),
            Method::ReduceThenScan(method) => {
                return method.run(gpu, (0, pass), factors, carry, loaded().as_ref());
            }
            Method::Block(shape) => block::scan(gpu, *shape, pass, factors, carry, biases),
            Method::Hmm(shape) => {
                assert!(biases.is_none(), "a scan of logarithms takes no biases");
                hmm::forward(gpu, *shape, pass, factors, carry);
            }
        }
        Vec::new()
    }

    /// What is added after each step of a segment. After each factor an adjoint takes in the gradient by
    /// the state before that factor, which is one position further on.
    pub fn biases(&self, group: &Range<usize>, segment: Segment) -> Option<BiasRows> {
        let (chains, adjoint) = (self.chains, matches!(self.role, Role::Adjoints(_)));
        let (length, steps_per_factor) = (chains.options.length, chains.steps_per_factor());
        let before = segment.start / steps_per_factor + usize::from(adjoint);
        Some(BiasRows {
            rows: chains.window(
                chains.bias.as_ref()?,
                group,
                chains.position(before.min(length - 1)),
            ),
            steps_per_factor,
            filled: segment.steps.min((length - before) * steps_per_factor),
            // A state past a chain's length repeats, so it has a gradient though it has no bias.
            ragged: !adjoint,
        })
    }

    /// Copies biases into a scaled state for each step.
    pub fn load(
        &self,
        biases: &BiasRows,
        [chains, steps]: [usize; 2],
        codes: Option<&Handle>,
    ) -> States {
        let states = self.scratch(chains, steps);
        convert::load_biases(self.gpu, biases, [chains, steps], codes, &states);
        states
    }
}
