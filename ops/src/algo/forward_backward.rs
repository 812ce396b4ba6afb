//! The forward-backward algorithm, and in max-plus Viterbi's.
//!
//! The forward pass is a scan: α'ⱼ = ln Σᵢ exp(αᵢ + Mᵢⱼ). The backward pass carries the gradient g
//! by each state: gᵢ = Σⱼ g'ⱼ·exp(αᵢ + Mᵢⱼ − α'ⱼ). Those softmax weights add up to 1, so g needs no
//! scale; from a total it is the posterior exp(α + β − total). In max-plus all the weight goes to
//! the largest term, which a back-pointer names.
//!
//! The backward pass needs the forward states. So it takes the segments from the last, and scans
//! each again from a checkpoint. Where that scan is parallel in time it leaves levels: the steps,
//! their runs' products as steps, and so on. The backward pass takes them from the top, and each
//! gives the one below the gradient at the end of every run.
//!
//! A scan whose runs started from a guess has no products. The gradient forgets its start as the states do, so its
//! runs start from a guess too. Back-pointers are composed without products, and need none.

use std::iter::successors;

use cubecl::prelude::*;

use super::common::{Fold, Segment, SegmentAdjoints};
use super::scan::{GuessScan, Level, Scan, ScanMethod, ScanPlan};
use crate::device::{RELATIVE, States};
use crate::kernels::common::{Carry, Emit, Input, Pass};
use crate::kernels::extended::{self, ExtendedShape, Tapes};
use crate::kernels::hmm::{self, HmmShape};
use crate::kernels::joins::{self, RowKind};
use crate::kernels::log::{self, Adjoints, LogShape};
use crate::spec::{Error, Semiring};

/// The kernel of the backward pass, which follows from that of the scan.
#[derive(Clone, Copy)]
enum BackwardKernel {
    Hmm(HmmShape),
    Log(LogShape),
    Viterbi(LogShape),
}

impl BackwardKernel {
    fn of(scan: &ScanPlan) -> Self {
        match (scan.method, scan.fold(), scan.problem.semiring) {
            (ScanMethod::Hmm(shape), ..) => Self::Hmm(shape),
            (_, Some(Fold::Log(shape)), Semiring::MaxPlus) => Self::Viterbi(shape),
            (_, Some(Fold::Log(shape)), _) => Self::Log(shape),
            _ => panic!("forward-backward takes a scan of logarithms"),
        }
    }
}

/// A bound on the scratch of both passes, if each step keeps `kept` states' worth. Each run of a
/// level has up to three states more than in the scan, which is under twice what it has there.
pub fn scratch_bytes(scan: &ScanPlan, kept: usize) -> u128 {
    3 * scan.scratch_bytes(false) + scan.kept_bytes(kept)
}

/// What the backward pass leaves for the factors' gradient.
#[derive(Clone, Copy)]
pub enum Leave<'a> {
    Nothing,
    /// The terms that it can be summed from.
    Terms,
    /// A stack's gradient itself, by position, whose slots hold the forward states until then.
    Gradient(&'a States),
}

/// The state in which a segment starts, or a piece of one.
struct Checkpoint {
    segment: Segment,
    start: States,
    /// Whether runs from a guess are to be tried, since they have not failed here.
    may_guess: bool,
}

/// Both passes over one group of chains.
pub struct ForwardBackward<'a, R: Runtime> {
    pub forward: &'a Scan<'a, R>,
    /// The scan whose biases are the gradients by the states that were returned.
    pub adjoint: Option<&'a Scan<'a, R>>,
    pub leave: Leave<'a>,
}

impl<R: Runtime> ForwardBackward<'_, R> {
    /// Starts from the gradient that `seed` gives for the last state, and returns that by the
    /// first. Unless it leaves the gradient itself, it shows `each` what it found in each segment.
    pub fn run(
        &self,
        seed: impl Fn(&States) -> States,
        mut each: impl FnMut(SegmentAdjoints),
    ) -> Result<States, Error> {
        let (mut checkpoints, mut adjoint) = (self.checkpoints()?, None::<States>);
        while let Some(Checkpoint { segment, start, may_guess }) = checkpoints.pop() {
            let carry_in = |end: &States| adjoint.clone().unwrap_or_else(|| seed(end));
            let carry_out = self.forward.scratch(1);
            let found = if may_guess {
                self.by_guesses(segment, &start, carry_in, &carry_out)?
            } else {
                self.by_method(segment, &start, carry_in, &carry_out)
            };
            if may_guess && found.is_none() {
                checkpoints.extend(self.cut(segment, &start));
                continue;
            }
            found.into_iter().for_each(&mut each);
            adjoint = Some(carry_out);
        }
        Ok(adjoint.expect("a chain has a segment"))
    }

    /// A checkpoint for each segment, or where runs from a guess do not meet, for each of its pieces.
    fn checkpoints(&self) -> Result<Vec<Checkpoint>, Error> {
        let (forward, mut checkpoints) = (self.forward, Vec::new());
        let (mut segments, mut start) = (forward.plan.segments(), forward.start());
        let last = segments.next_back().expect("a chain has a segment");
        for segment in segments {
            let end = forward.scratch(1);
            if forward.guess(segment, Carry::new(&start, None, &end))?.is_some() {
                checkpoints.push(Checkpoint { segment, start, may_guess: true });
            } else {
                checkpoints.extend(self.cut(segment, &start));
                let last = &checkpoints[checkpoints.len() - 1];
                forward.by_method(last.segment, Carry::new(&last.start, None, &end));
            }
            start = end;
        }
        checkpoints.push(Checkpoint {
            segment: last,
            start,
            may_guess: forward.plan.guess.is_some(),
        });
        Ok(checkpoints)
    }

    /// A checkpoint for each piece of a segment, by the scan's own method.
    fn cut(&self, segment: Segment, first: &States) -> impl Iterator<Item = Checkpoint> {
        let pieces = self.forward.pieces(segment, first, None);
        pieces.map(|(segment, start)| Checkpoint { segment, start, may_guess: false })
    }

    /// Takes both passes through a segment as [`by_method`](Self::by_method) does, unless their runs do not meet.
    fn by_guesses(
        &self,
        segment: Segment,
        start: &States,
        carry_in: impl Fn(&States) -> States,
        carry_out: &States,
    ) -> Result<Option<SegmentAdjoints>, Error> {
        let forward = self.forward;
        let (emit, end) = (Emit::before_steps(forward.scratch(segment.steps)), forward.scratch(1));
        let factors = forward.guess(segment, Carry::new(start, Some(&emit), &end))?;
        let Some((guess, factors)) = forward.plan.guess.zip(factors) else { return Ok(None) };
        let pass = guess.pass(forward.plan.pass(forward.group.len, segment.steps));
        let level = Level { pass, factors, states: emit.states };
        self.after_guesses(segment, guess, level, [&carry_in(&end), carry_out])
    }

    /// Takes both passes through a piece of a segment, from its first state. `carry_in` gives the gradient by its last.
    fn by_method(
        &self,
        segment: Segment,
        start: &States,
        carry_in: impl Fn(&States) -> States,
        carry_out: &States,
    ) -> Option<SegmentAdjoints> {
        let forward = self.forward;
        let emit = Emit::before_steps(match self.leave {
            Leave::Gradient(stack) => {
                States { content: RELATIVE, ..forward.group.slots(stack, segment) }
            }
            _ => forward.scratch(segment.steps),
        });
        let (end, pass) = (forward.scratch(1), forward.plan.pass(forward.group.len, segment.steps));
        let carry = Carry::new(start, Some(&emit), &end);
        let (factors, mut levels) = forward.by_method(segment, carry);
        levels.insert(0, Level { pass, factors, states: emit.states });
        let carries = [&carry_in(&end), carry_out];
        match forward.plan.method {
            ScanMethod::Extended(scan) => {
                Some(self.repair(segment, scan.shape, levels.swap_remove(0), carries))
            }
            _ => self.backward(segment, levels, carries),
        }
    }

    /// Goes back through a segment whose runs started from a guess, unless the gradient's runs do not meet.
    fn after_guesses(
        &self,
        segment: Segment,
        guess: GuessScan,
        level: Level,
        [carry_in, carry_out]: [&States; 2],
    ) -> Result<Option<SegmentAdjoints>, Error> {
        let BackwardKernel::Log(shape) = BackwardKernel::of(self.forward.plan) else {
            let above = |below: &Level| {
                let pass = guess.pass(Pass { steps: below.pass.runs(), ..below.pass });
                (pass.steps > 1).then(|| Level { pass, ..below.clone() })
            };
            let levels = successors(Some(level), above).collect();
            return Ok(self.backward(segment, levels, [carry_in, carry_out]));
        };
        let round = |starts: &States, ends: &States| {
            let (carry_in, carry_out) = (Some(starts), Some(ends));
            self.carry(shape, &level, Adjoints { carry_in, carry_out, ..Default::default() });
        };
        let (group, kind) = (&self.forward.group, RowKind::Gradients);
        let Some([starts, ends]) = guess.settle(&self.input(&level), kind, carry_in, round)? else {
            return Ok(None);
        };
        let found = self.backward(segment, vec![level], [&starts, &ends]);
        joins::copy(group.gpu, kind, [&ends, carry_out], group.len);
        Ok(found)
    }

    fn input<'b>(&'b self, level: &'b Level) -> Input<'b, R> {
        Input { gpu: self.forward.group.gpu, pass: level.pass, factors: &level.factors }
    }

    /// Goes back through a segment of the chains that are marked, in order.
    fn repair(
        &self,
        segment: Segment,
        shape: ExtendedShape,
        level: Level,
        carries: [&States; 2],
    ) -> SegmentAdjoints {
        let biases = self.adjoint.and_then(|scan| scan.biases(scan.plan.mirror(segment)));
        let adjoints = self.forward.scratch(segment.steps);
        let ratios =
            matches!(self.leave, Leave::Terms).then(|| self.forward.scratch(segment.steps));
        let tapes = Tapes { states: &level.states, adjoints: &adjoints, ratios: ratios.as_ref() };
        extended::backward(&self.input(&level), shape, carries, biases.as_ref(), tapes);
        let Level { factors, states, .. } = level;
        let (codes, softmax) = (factors.codes.clone(), ratios.map(|ratios| (factors, ratios)));
        SegmentAdjoints { segment, states: Some(states), adjoints, codes, softmax }
    }

    fn backward(
        &self,
        segment: Segment,
        mut levels: Vec<Level>,
        [carry_in, carry_out]: [&States; 2],
    ) -> Option<SegmentAdjoints> {
        let (steps, kernel) = (segment.steps, BackwardKernel::of(self.forward.plan));
        let biases = self.adjoint.and_then(|scan| {
            let rows = scan.biases(scan.plan.mirror(segment))?;
            Some(scan.load(&rows, steps, None).slots_from(steps - 1, -1))
        });
        let ends = Adjoints {
            carry_in: Some(carry_in),
            biases: biases.as_ref(),
            steps: None,
            carry_out: Some(carry_out),
        };
        if let (Leave::Gradient(_), BackwardKernel::Log(shape)) = (self.leave, kernel) {
            let contraction = (shape, self.forward.group.chains.options.transposed);
            self.descend(shape, &levels, ends, &|level, ends| {
                log::backward_in_place(&self.input(level), contraction, &level.states, ends);
            });
            return None;
        }

        let (states, adjoints) = (levels[0].states.clone(), self.forward.scratch(steps));
        let ends = Adjoints { steps: Some(&adjoints), ..ends };
        let summed =
            matches!(self.leave, Leave::Terms) && !matches!(kernel, BackwardKernel::Viterbi(_));
        let mut entries = summed.then(|| self.forward.scratch(steps));
        match kernel {
            BackwardKernel::Hmm(shape) => {
                hmm::backward(&self.input(&levels[0]), shape, &states, ends, entries.as_ref())
            }
            BackwardKernel::Log(shape) => self.descend(shape, &levels, ends, &|level, ends| {
                log::backward(&self.input(level), shape, &level.states, ends, entries.as_ref());
            }),
            BackwardKernel::Viterbi(shape) => {
                self.find_pointers(&mut levels);
                self.descend(shape, &levels, ends, &|level, ends| self.carry(shape, level, ends));
                entries = Some(levels[0].states.clone());
            }
        }
        let factors = levels.swap_remove(0).factors;
        let (codes, softmax) = (factors.codes.clone(), entries.map(|entries| (factors, entries)));
        Some(SegmentAdjoints { segment, states: Some(states), adjoints, codes, softmax })
    }

    /// Puts back-pointers in the place of each level's states. Those of a run are composed from its
    /// steps'.
    fn find_pointers(&self, levels: &mut [Level]) {
        let (gpu, mut below) = (self.forward.group.gpu, None::<&Level>);
        for level in levels {
            let pointers = self.forward.scratch(level.pass.steps);
            match below {
                None => log::back_pointers(&self.input(level), &level.states, &pointers),
                Some(below) => log::compose_pointers(gpu, below.pass, &below.states, &pointers),
            }
            level.states = pointers;
            below = Some(level);
        }
    }

    /// Goes back through the first of `levels` with `last`, once those above have given each of its
    /// runs a carry-in. `ends` has one carry-in and one carry-out for each chain.
    fn descend(
        &self,
        shape: LogShape,
        levels: &[Level],
        ends: Adjoints,
        last: &dyn Fn(&Level, Adjoints),
    ) {
        let (level, above) = levels.split_first().expect("a scan has a level");
        let Some(next) = above.first() else { return last(level, ends) };
        let for_each_run = || self.forward.scratch(next.pass.steps);
        // The pass is linear in its biases. So what a run's biases alone add to the gradient by its
        // first state can stand as that run's one bias in the level above.
        let intercepts = ends.biases.map(|biases| {
            let intercepts = for_each_run();
            self.carry(
                shape,
                level,
                Adjoints {
                    biases: Some(biases),
                    carry_out: Some(&intercepts),
                    ..Default::default()
                },
            );
            intercepts
        });
        let run_ends = for_each_run();
        let upper = Adjoints { biases: intercepts.as_ref(), steps: Some(&run_ends), ..ends };
        self.descend(shape, above, upper, &|level, ends| self.carry(shape, level, ends));
        last(level, Adjoints { carry_in: Some(&run_ends), carry_out: None, ..ends });
    }

    /// Carries the gradient through a level, and leaves nothing for its factors.
    fn carry(&self, shape: LogShape, level: &Level, ends: Adjoints) {
        let is_of_total = self.forward.group.chains.end.is_some() && ends.biases.is_none();
        match shape.semiring {
            // Slices would take three barriers for each step.
            Semiring::MaxPlus if is_of_total && shape.slices > 1 => {
                log::follow_pointers(&self.input(level), &level.states, ends)
            }
            Semiring::MaxPlus => {
                log::viterbi_backward(&self.input(level), shape, &level.states, ends)
            }
            _ => log::backward(&self.input(level), shape, &level.states, ends, None),
        }
    }
}
