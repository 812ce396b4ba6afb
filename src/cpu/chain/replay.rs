//! A chain's states in reverse order, by checkpointing.
//!
//! A first pass keeps the state before each block of about `√n` steps. The states inside a block are
//! computed again when they are needed, so two forward passes cost `O(√n)` states of memory.

use super::state::{Stack, State};
use super::walk::Walk;

/// A block has `√n` steps, or more while their states have no more entries than this.
const BLOCK_ENTRIES: usize = 1 << 16;

pub struct Replay<S: State> {
    pub state: S,
    block: usize,
    /// The first step of the block that is on the tape.
    first: usize,
    checkpoints: Stack<S>,
    /// The state before each of the block's stages that is yet to be undone.
    tape: Stack<S>,
}

impl<S: State> Replay<S> {
    /// Takes every step, which leaves the last state.
    pub fn new(walk: &mut Walk<S::Entry>) -> Self {
        let mut state: S = walk.initial();
        let block = walk.steps.isqrt().max(BLOCK_ENTRIES / state.entries()).max(1);
        let first = walk.steps.saturating_sub(1) / block * block;
        let mut checkpoints = Stack::new();
        for step in (0..first).step_by(block) {
            state.save(&mut checkpoints);
            walk.traverse(&mut state, step..step + block);
        }
        let mut replay = Self { state, block, first, checkpoints, tape: Stack::new() };
        replay.record(walk);
        replay
    }

    /// Goes back to the state before the stage that made this one.
    pub fn undo(&mut self, walk: &mut Walk<S::Entry>) {
        if self.tape.values.is_empty() {
            self.first -= self.block;
            self.state.restore(&mut self.checkpoints);
            self.record(walk);
        }
        self.state.restore(&mut self.tape);
    }

    fn record(&mut self, walk: &mut Walk<S::Entry>) {
        for step in self.first..walk.steps.min(self.first + self.block) {
            walk.advance(&mut self.state, step, |state| state.save(&mut self.tape));
        }
    }
}
