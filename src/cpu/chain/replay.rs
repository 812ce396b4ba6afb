//! A chain's states in reverse order, by checkpointing.
//!
//! A first pass keeps the state before each block of about `√n` steps. The states inside a block are
//! computed again when they are needed, so two forward passes cost `O(√n)` states of memory.

use std::ops::Range;

use super::state::{Sink, Stack, State};
use super::walk::Walk;

/// A block has `√n` steps, or more while their states have no more entries than this.
const BLOCK_ENTRIES: usize = 1 << 16;

pub struct Replay<S: State> {
    pub state: S,
    block: usize,
    /// The steps of the block that is on the tape.
    taped: Range<usize>,
    checkpoints: Stack<S>,
    /// The state before each of the block's stages that is yet to be undone.
    tape: Stack<S>,
}

impl<S: State> Replay<S> {
    /// Takes every step, which leaves the last state.
    pub fn new(walk: &mut Walk<S::Entry>) -> Self {
        let mut replay = Self::idle(walk.initial());
        replay.take(walk, 0..walk.steps);
        replay
    }

    /// A replay that has taken no step.
    pub fn idle(state: S) -> Self {
        Self { state, block: 0, taped: 0..0, checkpoints: Stack::new(), tape: Stack::new() }
    }

    /// Takes the state through some steps. All earlier ones must have been undone.
    pub fn take(&mut self, walk: &mut Walk<S::Entry>, steps: Range<usize>) {
        let block = steps.len().isqrt().max(BLOCK_ENTRIES / self.state.entries()).max(1);
        let first = steps.start + steps.len().saturating_sub(1) / block * block;
        for step in (steps.start..first).step_by(block) {
            self.state.save(&mut self.checkpoints);
            walk.traverse(&mut self.state, step..step + block);
        }
        (self.block, self.taped) = (block, first..steps.end);
        self.record(walk);
    }

    /// Goes back to the state before the stage that made this one.
    pub fn undo(&mut self, walk: &mut Walk<S::Entry>) {
        self.tape(walk);
        self.state.restore(&mut self.tape);
    }

    /// The states before the last stages that are yet to be undone, of which there must be one. To
    /// pop a state undoes its stage, but leaves [`state`](Self::state) out of date.
    pub fn tape(&mut self, walk: &mut Walk<S::Entry>) -> &mut Stack<S> {
        // A mask may leave out every step of a block.
        while self.tape.values.is_empty() {
            self.taped = self.taped.start - self.block..self.taped.start;
            self.state.restore(&mut self.checkpoints);
            self.record(walk);
        }
        &mut self.tape
    }

    fn record(&mut self, walk: &mut Walk<S::Entry>) {
        let mut steps = self.taped.clone();
        while let Some(step) =
            steps.nth(self.state.unrolled(walk, steps.clone(), Sink::Tape(&mut self.tape)))
        {
            walk.advance(&mut self.state, step, |state| state.save(&mut self.tape));
        }
    }
}
