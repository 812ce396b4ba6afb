//! What one launch of a fold covers, and the states that go into it and come out.

use super::prelude::*;

/// One pass over `chains` chains of `steps` steps, in runs of `run` steps, computed in `scalar`.
#[derive(Debug, Clone, Copy)]
pub struct Pass {
    pub chains: usize,
    pub steps: usize,
    pub run: usize,
    pub scalar: Scalar,
}

impl Pass {
    /// The runs in each chain.
    pub fn runs(&self) -> usize {
        self.steps.div_ceil(self.run)
    }

    /// The chains, and the slots of each, of states that have one for each run.
    pub fn by_run(&self) -> [usize; 2] {
        [self.chains, self.runs()]
    }

    /// The chains, and the slots of each, of states that have one for each step.
    pub fn by_step(&self) -> [usize; 2] {
        [self.chains, self.steps]
    }
}

/// When a fold takes the states that it emits. Kernels compute with the numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(clippy::enum_variant_names, reason = "`Before` alone would not say before what")]
pub enum Moment {
    BeforeStep = 0,
    AfterStep = 1,
    AfterSecondStep = 2,
}

/// The states that a fold writes on its way.
#[derive(Debug, Clone)]
pub struct Emit {
    pub states: States,
    pub moment: Moment,
}

impl Emit {
    pub fn before_steps(states: States) -> Self {
        Self { states, moment: Moment::BeforeStep }
    }

    pub fn after_factors(states: States, steps_per_factor: usize) -> Self {
        let moment = [Moment::AfterStep, Moment::AfterSecondStep][steps_per_factor - 1];
        Self { states, moment }
    }

    /// The states that are left to write after so many `steps`.
    pub fn after(&self, steps: usize) -> Self {
        let slots = if self.moment == Moment::AfterSecondStep { steps / 2 } else { steps };
        Self { states: self.states.skipping(slots), ..*self }
    }
}

/// The states that every fold takes and gives.
#[derive(Debug, Clone, Copy)]
pub struct Carry<'a> {
    /// The state that each run starts in. Without it, a run starts as its first factor.
    pub carry_in: Option<&'a States>,
    pub emit: Option<&'a Emit>,
    /// The state that each run ends in. A fold that emits states writes only each chain's last.
    pub carry_out: &'a States,
    /// Whether the runs are cut from the end, so that any short one is the first. Only the tiled fold can take those.
    pub mirrored: bool,
}

impl<'a> Carry<'a> {
    /// Asks for the product of each run.
    pub fn products(carry_out: &'a States) -> Self {
        Self { carry_in: None, emit: None, carry_out, mirrored: false }
    }

    pub fn new(carry_in: &'a States, emit: Option<&'a Emit>, carry_out: &'a States) -> Self {
        Self { carry_in: Some(carry_in), emit, carry_out, mirrored: false }
    }

    pub fn emitted(&self) -> Option<&'a States> {
        self.emit.map(|emit| &emit.states)
    }

    /// When states are emitted, if any are.
    pub fn moment(&self) -> Option<Moment> {
        self.emit.map(|emit| emit.moment)
    }

    /// The slots that a pass touches: of the carry-in, the emitted states and the carry-out.
    pub fn reach(&self, pass: Pass) -> [[usize; 2]; 3] {
        let emitted = pass.steps >> usize::from(self.moment() == Some(Moment::AfterSecondStep));
        let out = if self.emit.is_some() { 1 } else { pass.runs() };
        [pass.runs(), emitted, out].map(|slots| [pass.chains, slots])
    }

    /// The types of the carry-out and of the emitted states.
    pub fn scalars(&self, pass: Pass) -> [Scalar; 2] {
        let emitted = self.emitted().map_or(pass.scalar, |states| states.buffer.scalar);
        [self.carry_out.buffer.scalar, emitted]
    }

    /// The buffers that are written, each with the size of its items.
    pub fn items(&self) -> impl Iterator<Item = (&'a Handle, usize)> + use<'a> {
        self.emitted().into_iter().chain([self.carry_out]).map(States::items)
    }
}
