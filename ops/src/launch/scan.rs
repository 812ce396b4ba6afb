//! Walks a scan's plan: carries rows through chains, forwards for states and backwards for adjoints.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::blocks::Blocks;
use super::kernels::{Biases, Ends, Load, Pass, States};
use super::operand::{Operand, Window};
use super::{Chains, Engine, Job, View};
use crate::kernels::slots::{IDENTITY, ZERO};
use crate::{Fold, Scalar, ScanPlan, Segment, Semiring};

/// The gradient of a job's result.
pub(super) struct Upstream {
    /// `[..b, n or 1, rows, d]`.
    pub values: View<Scalar>,
    /// A scaled result's exponents, and their stride in rows along each batch axis.
    pub exponents: Option<(Handle, Vec<usize>)>,
}

/// One pass of a sweep that wrote or could have written the state before each of its steps.
pub(super) struct Level {
    pub fold: Fold,
    pub pass: Pass,
    pub factors: Operand,
    pub states: Option<Blocks>,
}

pub(super) struct Walk<'a, R: Runtime> {
    engine: &'a Engine<R>,
    pub plan: &'a ScanPlan,
    pub chains: Chains,
    start: Option<&'a View<Scalar>>,
    bias: Option<&'a View<Scalar>>,
    /// Set if this is an adjoint's walk.
    upstream: Option<&'a Upstream>,
}

impl<'a, R: Runtime> Walk<'a, R> {
    pub fn forward(engine: &'a Engine<R>, job: &'a Job, plan: &'a ScanPlan) -> Self {
        let (start, bias) = (job.start.as_ref(), job.bias.as_ref());
        Self { engine, plan, chains: job.chains.clone(), start, bias, upstream: None }
    }

    /// The adjoint starts as the gradient of the last state. After each transposed factor, it takes
    /// in the gradient of the state before that factor, if that was yielded.
    pub fn backward(
        engine: &'a Engine<R>,
        job: &Job,
        plan: &'a ScanPlan,
        upstream: &'a Upstream,
    ) -> Self {
        let (chains, start) = (job.chains.clone().adjoint().reversed(), Some(&upstream.values));
        Self {
            engine,
            plan,
            chains,
            start,
            bias: start.filter(|_| job.states() > 1),
            upstream: Some(upstream),
        }
    }

    fn scalar(&self) -> Scalar {
        self.chains.factors.elem.accumulator()
    }

    /// Room for `slots` states of each of `chains`.
    pub fn scratch(&self, chains: usize, slots: usize) -> Blocks {
        self.engine.scratch(chains, slots, [self.plan.rows, self.chains.size()], self.scalar())
    }

    /// The rows of `view`, from the `visit`th visit on.
    fn window(&self, view: &View<Scalar>, group: &Range<usize>, visit: usize) -> Window<Scalar> {
        let position = self.chains.position(visit.min(self.chains.length - 1));
        Window::new(
            view,
            3,
            &self.chains.batch,
            group.start,
            (position, if self.chains.reversed { -1 } else { 1 }),
        )
    }

    /// The states that a group of chains starts in.
    pub fn start(&self, group: &Range<usize>) -> Blocks {
        let Some(start) = self.start else {
            let shape = [self.plan.rows, self.chains.size()];
            return self.engine.constant(IDENTITY, shape, self.scalar());
        };
        let blocks = self.scratch(group.len(), 1);
        if self.chains.semiring != Semiring::Real && self.upstream.is_none() {
            self.engine.open(&self.window(start, group, 0), group.len(), &blocks);
            return blocks;
        }
        let scales = self.upstream.and_then(|upstream| upstream.exponents.as_ref());
        let scales = scales.map(|(handle, strides)| {
            (handle, self.chains.batch.iter().copied().zip(strides.iter().copied()).rev().collect())
        });
        let load =
            Load { chains: group.len(), steps: 1, filled: 1, cadence: 1, scales, codes: None };
        self.engine.load_rows(&self.window(start, group, 0), load, &blocks);
        blocks
    }

    /// The states that a group of chains starts each segment in.
    pub fn checkpoints(&self, group: &Range<usize>) -> Vec<Blocks> {
        let mut checkpoints = vec![self.start(group)];
        let mut segments = self.plan.segments();
        segments.next_back();
        for segment in segments {
            let end = self.scratch(group.len(), 1);
            let from = &checkpoints[checkpoints.len() - 1];
            self.segment(group, segment, Ends::carrying(from, None, &end));
            checkpoints.push(end);
        }
        checkpoints
    }

    /// An adjoint's biases in a segment of the forward walk, by forward step.
    pub fn addends(&self, group: &Range<usize>, segment: Segment) -> Option<Blocks> {
        let biases = self.biases(group, self.plan.mirror(segment))?;
        Some(self.load(biases, group.len(), segment.steps, None).walk(segment.steps - 1, -1))
    }

    /// What is added after each step of a segment, as the caller has it.
    fn biases(&self, group: &Range<usize>, segment: Segment) -> Option<Biases> {
        let cadence = self.chains.cadence();
        let visit = segment.start / cadence + usize::from(self.upstream.is_some());
        Some(Biases {
            rows: self.window(self.bias?, group, visit),
            cadence,
            filled: segment.steps.min((self.chains.length - visit) * cadence),
            // A state past a chain's length repeats, so it has a gradient though it has no bias.
            ragged: self.upstream.is_none(),
        })
    }

    /// The same, as scaled rows.
    fn load(&self, biases: Biases, chains: usize, steps: usize, codes: Option<&Handle>) -> Blocks {
        let Biases { rows, cadence, filled, ragged } = biases;
        let (blocks, codes) = (self.scratch(chains, steps), codes.filter(|_| ragged));
        let load = Load { chains, steps, filled, cadence, scales: None, codes };
        self.engine.load_rows(&rows, load, &blocks);
        blocks
    }

    /// Carries every chain to its end, writing `states` by position, or else the last to `ends`.
    pub fn whole(&self, states: Option<States>, ends: Option<&Blocks>) {
        let count: usize = self.chains.batch.iter().product();
        for first in (0..count).step_by(self.plan.group) {
            let group = first..count.min(first + self.plan.group);
            let mut state = self.start(&group);
            let mut segments = self.plan.segments().peekable();
            while let Some(segment) = segments.next() {
                let visits = self.chains.visits(segment);
                let states = states.as_ref().map(|states| States {
                    blocks: states.blocks.chains_from(first).walk(visits.first, visits.direction),
                    ..*states
                });
                let end = match ends.filter(|_| segments.peek().is_none()) {
                    Some(ends) => ends.chains_from(first),
                    None => self.scratch(group.len(), 1),
                };
                self.segment(
                    &group,
                    segment,
                    Ends { states, ..Ends::carrying(&state, None, &end) },
                );
                state = end;
            }
        }
    }

    /// Carries a group through a segment, between `ends`, which have no biases. Returns the segment's
    /// codes.
    pub fn segment(&self, group: &Range<usize>, segment: Segment, ends: Ends) -> Option<Handle> {
        let factors = self.engine.operand(&self.chains, None, group, segment);
        let (chains, steps, biases) = (group.len(), segment.steps, self.biases(group, segment));
        if let Some(shape) = self.plan.team {
            let pass = Pass { chains, steps, run: steps, scalar: self.scalar() };
            self.engine.team_scan(shape, pass, &factors, biases.as_ref(), ends);
        } else {
            let biases =
                biases.map(|biases| self.load(biases, chains, steps, factors.codes.as_ref()));
            self.sweep(chains, steps, true, &factors, Ends { biases: biases.as_ref(), ..ends });
        }
        factors.codes
    }

    /// Like [`segment`](Self::segment), for a walk with no team and no biases. Returns its levels.
    pub fn levels(&self, group: &Range<usize>, segment: Segment, ends: Ends) -> Vec<Level> {
        let factors = self.engine.operand(&self.chains, None, group, segment);
        self.sweep(group.len(), segment.steps, true, &factors, ends)
    }

    /// One run if the plan allows; otherwise a sweep over the runs' own products and offsets finds
    /// the state that each run starts in. Returns the levels, from this one up.
    fn sweep(
        &self,
        chains: usize,
        steps: usize,
        first_pass: bool,
        factors: &Operand,
        ends: Ends,
    ) -> Vec<Level> {
        let (engine, level) = (self.engine, usize::from(!first_pass));
        let run = self.plan.run_length(chains, steps, first_pass);
        let pass = Pass { chains, steps, run, scalar: self.scalar() };
        let (runs, size, carry) = (steps.div_ceil(run), self.chains.size(), self.plan.carry[level]);
        let writer = self.plan.writers[level];
        let states = ends.states.as_ref().map(|states| states.blocks.clone());
        let fold = if states.is_some() { writer } else { carry };
        let mut levels = vec![Level { fold, pass, factors: factors.clone(), states }];
        if runs == 1 {
            engine.fold(fold, pass, factors, ends);
            return levels;
        }

        let partials = engine.scratch(chains, runs, [size; 2], pass.scalar);
        let rows = if first_pass { self.chains.problem().folded_rows() } else { size };
        engine.fold_runs((self.plan.partials[level], rows), pass, factors, &partials);
        let offsets = ends.biases.map(|biases| {
            let (zero, offsets) = (
                engine.constant(ZERO, [self.plan.rows, size], pass.scalar),
                self.scratch(chains, runs),
            );
            engine.fold(carry, pass, factors, Ends::carrying(&zero, Some(biases), &offsets));
            offsets
        });
        let heads = ends.states.as_ref().map(|_| self.scratch(chains, runs));
        let states = heads.clone().map(States::before);
        levels.extend(self.sweep(
            chains,
            runs,
            false,
            &partials.into_operand(chains),
            Ends { biases: offsets.as_ref(), states, ..ends },
        ));
        if let Some(heads) = &heads {
            engine.fold(writer, pass, factors, Ends { heads: Some(heads), ..ends });
        }
        levels
    }
}
