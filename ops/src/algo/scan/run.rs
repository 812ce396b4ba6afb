//! Runs a scan's plan: groups, then segments, each by the plan's method.

use std::cell::Cell;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Level, ScanMethod, ScanPlan};
use crate::algo::common::{Group, Segment, segments};
use crate::device::{EXTENDED, IDENTITY, States};
use crate::kernels::common::{BiasRows, Carry, Emit, Input, Operand, Scales};
use crate::kernels::joins::RowKind;
use crate::kernels::{block, convert, extended, hmm, log, probe, spread, staged};
use crate::spec::{Error, Semiring};

/// What a scan carries.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    States,
    /// Adjoints, which are real in any semiring. The gradient by a scaled result comes with that result's
    /// exponents.
    Adjoints(Option<&'a Scales>),
}

/// A scan of some chains.
pub struct Scan<'a, R: Runtime> {
    pub group: Group<'a, R>,
    pub plan: &'a ScanPlan,
    pub role: Role<'a>,
}

/// The states that a group of chains starts in.
pub fn first_states<R: Runtime>(group: &Group<R>, role: Role) -> States {
    let (&Group { gpu, chains, len, .. }, scalar) = (group, group.chains.problem().scalar);
    load_start(group, role, |rows| {
        States::scratch(gpu, [len, 1], [rows, chains.options.size], scalar)
    })
}

/// Writes those states, if they are not the identity, to the `room` for one of so many rows.
fn load_start<R: Runtime>(group: &Group<R>, role: Role, room: impl Fn(usize) -> States) -> States {
    let &Group { gpu, chains, len, .. } = group;
    let Some(start) = &chains.start else {
        return States::constant(gpu, IDENTITY, [chains.rows(), chains.options.size]);
    };
    let (states, start) = (room(start.axis(2).0), group.window(start, chains.position(0)));
    let (own, marks) = (chains.start_scales(), &group.own_marks());
    let (is_real, scales) = match role {
        Role::States => (chains.options.semiring == Semiring::Real, own),
        Role::Adjoints(scales) => (true, scales.map(|all| all.starting(chains.position(0)))),
    };
    let scales = scales.as_ref();
    match (states.content, is_real) {
        (EXTENDED, _) => extended::load(gpu, (marks, len), (&start, is_real), scales, &states),
        (_, true) => convert::load_start(gpu, (marks, len), &start, scales, &states),
        (_, false) => log::initialise(gpu, &start, len, &states),
    }
    states
}

/// Marks the chains whose first steps hold the `states` that they start in, if a `segment` has those steps. Fused
/// multiply-adds do not round a row's entries alike, so they could lose a row that the plain loop keeps.
pub fn probe_start<R: Runtime>(
    input: &Input<R>,
    segment: Segment,
    states: &States,
    biases: Option<&BiasRows>,
) {
    if segment.start == 0 && input.factors.size() > 1 {
        probe::heads(input, probe::Start { states, biases });
    }
}

impl<'a, R: Runtime> Scan<'a, R> {
    /// The scan of the chains' own states.
    pub fn forward(group: Group<'a, R>, plan: &'a ScanPlan) -> Self {
        Self { group, plan, role: Role::States }
    }

    /// Room for `slots` states of each chain.
    pub fn scratch(&self, slots: usize) -> States {
        let (Group { gpu, len, .. }, ScanPlan { problem, rows, .. }) = (&self.group, self.plan);
        let (slots, state) = ([*len, slots], [*rows, problem.size]);
        match self.plan.method {
            ScanMethod::Extended(method) => States::extended(gpu, slots, state, method.shape.wide),
            _ => States::scratch(gpu, slots, state, problem.scalar),
        }
    }

    pub fn start(&self) -> States {
        load_start(&self.group, self.role, |_| self.scratch(1))
    }

    /// Carries any number of chains to their ends, a group at a time. It writes the states of `emit` by
    /// position, or else the `last`.
    pub fn whole(&self, emit: Option<&Emit>, last: Option<&States>) -> Result<(), Error> {
        self.walk(emit, last, |scan, segment, carry| scan.segment(segment, carry).map(Some))?;
        Ok(())
    }

    /// Writes the states of `emit` as [`whole`](Self::whole) does. If the chains are taken all at once, it takes and gives
    /// products as [`mirroring`](Self::mirroring) does.
    pub fn whole_mirroring(
        &self,
        emit: &Emit,
        opposite: Option<Operand>,
    ) -> Result<Option<Operand>, Error> {
        let kept = Cell::new(opposite);
        self.walk(Some(emit), None, |scan, segment, carry| {
            let (factors, products) = scan.mirroring(segment, carry, kept.take())?;
            kept.set(products.filter(|_| self.plan.segment_count() == 1));
            Ok(Some(factors))
        })?;
        Ok(kept.take())
    }

    /// Carries the chains to their `last` states by runs from a guess, unless some do not meet. Returns whether
    /// they all did.
    pub fn whole_by_guesses(&self, last: &States) -> Result<bool, Error> {
        self.walk(None, Some(last), Self::guess)
    }

    /// Takes each segment of each group in turn, until one is not taken. Returns whether all were.
    fn walk(
        &self,
        emit: Option<&Emit>,
        last: Option<&States>,
        take: impl Fn(&Self, Segment, Carry) -> Result<Option<Operand>, Error>,
    ) -> Result<bool, Error> {
        for scan in self.group.split(self.plan.group).map(|group| Self { group, ..*self }) {
            let mut state = scan.start();
            let mut segments = self.plan.segments().peekable();
            while let Some(segment) = segments.next() {
                let emit =
                    emit.map(|all| Emit { states: scan.group.slots(&all.states, segment), ..*all });
                let next = match last.filter(|_| segments.peek().is_none()) {
                    Some(last) => last.chains_from(scan.group.first),
                    None => scan.scratch(1),
                };
                if take(&scan, segment, Carry::new(&state, emit.as_ref(), &next))?.is_none() {
                    return Ok(false);
                }
                state = next;
            }
        }
        Ok(true)
    }

    /// Carries any number of chains to the `last` states that [`again`](Self::again) would find.
    pub fn replay(&self, last: &States) -> Result<(), Error> {
        for scan in self.group.split(self.plan.group).map(|group| Self { group, ..*self }) {
            let from = scan.checkpoints()?.pop().expect("the start is a checkpoint");
            let segment = self.plan.segments().next_back().expect("a chain has a segment");
            let emit = Emit::before_steps(scan.scratch(segment.steps));
            scan.segment(
                segment,
                Carry::new(&from, Some(&emit), &last.chains_from(scan.group.first)),
            )?;
        }
        Ok(())
    }

    /// The states that the chains start each segment in.
    pub fn checkpoints(&self) -> Result<Vec<States>, Error> {
        let mut checkpoints = vec![self.start()];
        let mut segments = self.plan.segments();
        segments.next_back();
        for segment in segments {
            let (from, to) = (&checkpoints[checkpoints.len() - 1], self.scratch(1));
            self.segment(segment, Carry::new(from, None, &to))?;
            checkpoints.push(to);
        }
        Ok(checkpoints)
    }

    /// Scans a segment again from its checkpoint. Returns the state before each step, the factors, and any products for
    /// [`mirroring`](Self::mirroring).
    pub fn again(
        &self,
        segment: Segment,
        from: &States,
    ) -> Result<(States, Operand, Option<Operand>), Error> {
        let (emit, end) = (Emit::before_steps(self.scratch(segment.steps)), self.scratch(1));
        let (factors, products) =
            self.mirroring(segment, Carry::new(from, Some(&emit), &end), None)?;
        Ok((emit.states, factors, products))
    }

    /// The pass over a segment's `factors`.
    pub fn input(&self, segment: Segment, factors: &'a Operand) -> Input<'a, R> {
        Input { gpu: self.group.gpu, pass: self.plan.pass(self.group.len, segment.steps), factors }
    }

    /// Takes the chains through a segment, and returns its factors.
    pub fn segment(&self, segment: Segment, carry: Carry) -> Result<Operand, Error> {
        Ok(self.mirroring(segment, carry, None)?.0)
    }

    /// Takes the chains through a segment, with any `opposite` products that a scan of it from the other end gave. Returns its
    /// factors, and any partial products that would serve such a scan.
    pub fn mirroring(
        &self,
        segment: Segment,
        carry: Carry,
        opposite: Option<Operand>,
    ) -> Result<(Operand, Option<Operand>), Error> {
        if let Some(factors) = self.guess(segment, carry)? {
            return Ok((factors, None));
        }
        let first = carry.carry_in.expect("a scan has a first state");
        let (last, start) =
            self.pieces(segment, first, carry.emit).last().expect("a segment has a piece");
        let emit = carry.emit.map(|all| all.after(last.start - segment.start));
        let carry = Carry::new(&start, emit.as_ref(), carry.carry_out);
        let (factors, levels) = self.take_piece(last, carry, opposite);
        if last != segment {
            return Ok((self.group.operand(segment), None));
        }
        let level = levels.into_iter().next().filter(|_| self.plan.mirrors());
        Ok((factors, level.map(|level| level.factors)))
    }

    /// Each piece of a segment, with the state in which it starts. Finding that takes the chains through the piece before it
    /// by the plan's method, so the last piece is left to the caller.
    pub fn pieces(
        &self,
        segment: Segment,
        first: &States,
        emit: Option<&Emit>,
    ) -> impl Iterator<Item = (Segment, States)> {
        let mut before = None::<(Segment, States)>;
        segments(segment.start, segment.steps, 1, self.plan.piece).map(move |piece| {
            let carry_through = |(earlier, start): (Segment, States)| {
                let (emit, end) =
                    (emit.map(|all| all.after(earlier.start - segment.start)), self.scratch(1));
                self.by_method(earlier, Carry::new(&start, emit.as_ref(), &end));
                end
            };
            let start = before.take().map_or_else(|| first.clone(), carry_through);
            before.insert((piece, start)).clone()
        })
    }

    /// Takes the chains through a segment by runs from a guess, and returns its factors. It gives
    /// `None` if the plan has no such runs, or they do not meet.
    pub fn guess(&self, segment: Segment, carry: Carry) -> Result<Option<Operand>, Error> {
        let Some(guess) = &self.plan.guess else { return Ok(None) };
        let factors = self.group.operand(segment);
        let load = |biases| self.load(&biases, segment.steps, factors.codes.as_ref());
        let (biases, whole) = (self.biases(segment).map(load), self.input(segment, &factors));
        let kind = match self.plan.problem.semiring {
            Semiring::Real if biases.is_some() => RowKind::Affine,
            Semiring::Real => RowKind::Real,
            Semiring::Log | Semiring::MaxPlus => RowKind::Logs,
        };
        let input = Input { pass: guess.pass(whole.pass), ..whole };
        Ok(guess.run(&input, kind, carry, biases.as_ref())?.then_some(factors))
    }

    /// Takes the chains through one piece of a segment by the plan's method. It returns the piece's factors,
    /// and the levels of partial products above them if states were emitted.
    pub fn by_method(&self, segment: Segment, carry: Carry) -> (Operand, Vec<Level>) {
        self.take_piece(segment, carry, None)
    }

    fn take_piece(
        &self,
        segment: Segment,
        carry: Carry,
        opposite: Option<Operand>,
    ) -> (Operand, Vec<Level>) {
        let (factors, biases, mut levels) =
            (self.group.operand(segment), self.biases(segment), vec![]);
        let (input, codes) = (self.input(segment, &factors), factors.codes.as_ref());
        let loaded = || biases.as_ref().map(|biases| self.load(biases, segment.steps, codes));
        match &self.plan.method {
            ScanMethod::Serial(method) => method.run(&input, carry, loaded().as_ref()),
            ScanMethod::ReduceThenScan(method) => {
                levels = method.run(0, &input, carry, loaded().as_ref(), opposite)
            }
            ScanMethod::Spread(shape) => spread::scan(&input, *shape, carry, loaded().as_ref()),
            ScanMethod::Block(shape) => block::scan(&input, *shape, carry, biases.as_ref()),
            ScanMethod::Staged(shape) => staged::scan(&input, *shape, carry, biases.as_ref()),
            ScanMethod::Hmm(shape) if biases.is_none() => hmm::forward(&input, *shape, carry),
            ScanMethod::Hmm(_) => panic!("a scan of logarithms takes no biases"),
            ScanMethod::Extended(method) => method.run(&input, carry, biases.as_ref()),
        }
        if let Some(first) = carry.carry_in.filter(|_| self.plan.rounds_unevenly()) {
            probe_start(&input, segment, first, biases.as_ref());
        }
        if self.plan.joins() {
            // Adjoints go through the same pairs as the states, which have been probed already.
            if matches!(self.role, Role::States) {
                probe::pairs(&input);
            }
            let length = match self.plan.method {
                ScanMethod::Block(shape) => shape.depth,
                _ => input.pass.run,
            };
            let first = carry.carry_in.filter(|_| segment.start == 0);
            probe::search(
                &input,
                length,
                first.map(|states| probe::Start { states, biases: biases.as_ref() }),
            );
        }
        (factors, levels)
    }

    /// What is added after each step of a segment. After each factor an adjoint takes in the
    /// gradient by the state before that factor, which is one position further on.
    pub fn biases(&self, segment: Segment) -> Option<BiasRows> {
        let (chains, adjoint) = (self.group.chains, matches!(self.role, Role::Adjoints(_)));
        let (length, steps_per_factor) = (chains.options.length, chains.steps_per_factor());
        let before = segment.start / steps_per_factor + usize::from(adjoint);
        let from = chains.position(before.min(length - 1));
        Some(BiasRows {
            rows: self.group.window(chains.bias.as_ref()?, from),
            scales: match self.role {
                Role::States => None,
                Role::Adjoints(scales) => scales.map(|all| all.starting(from)),
            },
            steps_per_factor,
            filled: segment.steps.min((length - before) * steps_per_factor),
            // A state past a chain's length repeats, so it has a gradient though it has no bias.
            ragged: !adjoint,
        })
    }

    /// Copies biases into a scaled state for each of `steps`.
    pub fn load(&self, biases: &BiasRows, steps: usize, codes: Option<&Handle>) -> States {
        let states = self.scratch(steps);
        let (&Group { gpu, len, .. }, marks) = (&self.group, self.group.own_marks());
        convert::load_biases(gpu, &marks, biases, [len, steps], codes, &states);
        states
    }
}
