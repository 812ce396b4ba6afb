//! The backward pass in log space and max-plus.
//!
//! A forward sweep leaves levels: the steps, then their runs' products as steps, and so on up to a
//! single run. The flow takes the same levels from the top, each giving the one below the gradient at
//! the end of every run.

use std::ops::Range;

use cubecl::prelude::*;

use super::Engine;
use super::blocks::Blocks;
use super::contraction::Trace;
use super::kernels::{Adjoints, Ends, Leaves};
use super::scan::{Level, Walk};
use crate::kernels::slots::RELATIVE;
use crate::{Fold, Segment, Semiring};

/// What the flow should leave of the factors' gradient.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    Nothing,
    /// A trace that it can be summed from.
    Terms,
    /// The gradient of a stack, by position, if the plan contracts. It holds the states until then.
    Gradient(&'a Blocks),
}

/// The flow through one group of chains.
pub(super) struct Flow<'a, R: Runtime> {
    pub engine: &'a Engine<R>,
    pub forward: &'a Walk<'a, R>,
    /// The walk whose biases are the gradients of the states that were yielded.
    pub backward: Option<&'a Walk<'a, R>>,
    pub group: &'a Range<usize>,
    pub wanted: Wanted<'a>,
}

impl<R: Runtime> Flow<'_, R> {
    /// Starts from the gradient that `seed` gives for the last state, shows `each` the trace of each
    /// segment that has one, and returns the gradient by the first state.
    pub fn run(&self, seed: impl Fn(&Blocks) -> Blocks, mut each: impl FnMut(Trace)) -> Blocks {
        let (forward, count) = (self.forward, self.group.len());
        let mut checkpoints = forward.checkpoints(self.group);
        let mut adjoint = None;
        for segment in forward.plan.segments().rev() {
            let start = checkpoints.pop().expect("each segment has a checkpoint");
            let (states, end) = (self.room_for_states(segment), forward.scratch(count, 1));
            let levels = forward.levels(self.group, segment, Ends::writing(&start, &states, &end));
            let (tail, head) = (adjoint.unwrap_or_else(|| seed(&end)), forward.scratch(count, 1));
            self.segment(segment, levels, [&tail, &head]).into_iter().for_each(&mut each);
            adjoint = Some(head);
        }
        adjoint.expect("a chain has a segment")
    }

    fn room_for_states(&self, segment: Segment) -> Blocks {
        let Wanted::Gradient(cells) = self.wanted else {
            return self.forward.scratch(self.group.len(), segment.steps);
        };
        let visits = self.forward.chains.visits(segment);
        let cells = cells.chains_from(self.group.start).walk(visits.first, visits.direction);
        Blocks { content: RELATIVE, ..cells }
    }

    fn segment(
        &self,
        segment: Segment,
        mut levels: Vec<Level>,
        [tail, head]: [&Blocks; 2],
    ) -> Option<Trace> {
        let (chains, count, steps) = (&self.forward.chains, self.group.len(), segment.steps);
        let biases = self.backward.and_then(|walk| walk.addends(self.group, segment));
        let ends =
            Adjoints { tails: Some(tail), biases: biases.as_ref(), steps: None, heads: Some(head) };
        if let Wanted::Gradient(_) = self.wanted {
            self.descend(&levels, ends, Leaves::Gradient(chains.transposed));
            return None;
        }

        let (states, adjoints) = (levels[0].states.clone(), self.forward.scratch(count, steps));
        let summed = matches!(self.wanted, Wanted::Terms);
        let ends = Adjoints { steps: Some(&adjoints), ..ends };
        let shares = if chains.semiring == Semiring::MaxPlus {
            self.point(&mut levels);
            self.descend(&levels, ends, Leaves::Nothing);
            levels[0].states.clone()
        } else {
            let shares = summed.then(|| self.forward.scratch(count, steps));
            self.descend(&levels, ends, shares.as_ref().map_or(Leaves::Nothing, Leaves::Levels));
            shares
        };
        let factors = levels.swap_remove(0).factors;
        let codes = factors.codes.clone();
        Some(Trace {
            segment,
            states,
            adjoints,
            codes,
            shares: shares.map(|levels| (factors, levels)),
        })
    }

    /// Puts pointers in the place of each level's states.
    fn point(&self, levels: &mut [Level]) {
        let mut below: Option<&Level> = None;
        for level in levels {
            let pointers = self.forward.scratch(level.pass.chains, level.pass.steps);
            match below {
                None => self.engine.point(level.pass, &level.factors, states(level), &pointers),
                Some(below) => self.engine.compose(below.pass, states(below), &pointers),
            }
            level.states = Some(pointers);
            below = Some(level);
        }
    }

    /// Flows through the first of `levels`, whose `ends` have one tail and one head for each chain.
    fn descend(&self, levels: &[Level], ends: Adjoints, leaves: Leaves) {
        let (level, above) = levels.split_first().expect("a sweep has a level");
        let Some(next) = above.first() else { return self.launch(level, ends, leaves) };
        let for_each_run = || self.forward.scratch(next.pass.chains, next.pass.steps);
        // What a run's own biases add to the gradient by its first state is a bias of the level above.
        let offsets = ends.biases.map(|biases| {
            let offsets = for_each_run();
            let alone =
                Adjoints { biases: Some(biases), heads: Some(&offsets), ..Default::default() };
            self.launch(level, alone, Leaves::Nothing);
            offsets
        });
        let tails = for_each_run();
        let upper = Adjoints { biases: offsets.as_ref(), steps: Some(&tails), ..ends };
        self.descend(above, upper, Leaves::Nothing);
        self.launch(level, Adjoints { tails: Some(&tails), heads: None, ..ends }, leaves);
    }

    fn launch(&self, level: &Level, adjoints: Adjoints, leaves: Leaves) {
        let (engine, steps) = (self.engine, (&level.factors, states(level)));
        match level.fold {
            Fold::Log(shape) if shape.semiring == Semiring::MaxPlus => {
                engine.pointer_flow((shape, level.pass), steps.1, adjoints);
            }
            Fold::Log(shape) => engine.log_flow((shape, level.pass), steps, adjoints, leaves),
            Fold::Trellis(shape) => {
                engine.trellis_flow((shape, level.pass), steps, adjoints, leaves)
            }
            _ => unreachable!("only logarithms flow"),
        }
    }
}

fn states(level: &Level) -> &Blocks {
    level.states.as_ref().expect("the sweep wrote its states")
}
