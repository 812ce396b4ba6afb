//! Brings the stages of a table that was split in advance into a ring of slots in shared memory, by asynchronous copies.
//!
//! Each slot has a barrier. A unit that begins stage `s` asks for stage `s + lead` and arrives at that one's barrier, which
//! opens once the copy has landed and every unit has arrived. So a unit that has waited for stage `s` knows that all have
//! finished stage `s − lead − 1`, and with `2·lead + 1` slots, that stage's slot is the one to fill. Nothing else holds the
//! planes together, so they drift apart, and one's arithmetic runs beside another's products.

use cubecl::prelude::barrier::Barrier;
use half::f16;

use super::MmaShape;
use super::measure::FactorScale;
use crate::kernels::common::prelude::*;

/// Eight f16s of a staged row. An asynchronous copy needs their alignment.
pub type Octet = Vector<f16, Const<8>>;

#[derive(CubeType)]
pub struct Ring {
    pub slots: SharedMemory<Octet>,
    barriers: Sequence<Shared<Barrier>>,
    /// The slot of the next stage to be multiplied, and the parity of that use of it.
    slot: usize,
    parity: u32,
    /// The next stage to ask for, and its step.
    stage: usize,
    step: usize,
    /// The table's entry at that step, and at the next.
    entry: usize,
    next_entry: usize,
    /// Whether an index so far was out of range.
    pub bad: bool,
    chain: usize,
    last: usize,
    #[cube(comptime)]
    shape: MmaShape,
}

#[cube]
impl Ring {
    /// For a chain's steps from the first to the last of a `span`. Unless it is `used`, it takes no room.
    pub fn new(
        chain: usize,
        span: (usize, usize),
        #[comptime] shape: MmaShape,
        #[comptime] used: bool,
    ) -> Ring {
        let (first, last) = span;
        let count = comptime!(if used { shape.slots() } else { 0 });
        let len = comptime!((count * shape.stage_vec4s() / 2).max(1));
        let mut barriers = Sequence::<Shared<Barrier>>::new();
        #[unroll]
        for _ in 0..count {
            barriers.push(Barrier::shared(CUBE_DIM, UNIT_POS == 0));
        }
        let mut ring = Ring {
            slots: SharedMemory::<Octet>::new_aligned(len, 128usize),
            barriers,
            slot: 0usize,
            parity: 0u32,
            stage: 0usize,
            step: 0usize,
            entry: 0usize,
            next_entry: 0usize,
            bad: false,
            chain,
            last,
            shape,
        };
        ring.step = first;
        ring
    }

    /// Asks for the first stages.
    pub fn begin<S: Float, N: Size>(
        &mut self,
        split: &Array<Octet>,
        source: &Source<S, N>,
        runs: &RunLayout,
    ) {
        self.entry = self.entry_at::<S, N>(self.step, source, runs);
        self.next_entry = self.entry_at::<S, N>(self.step + 1, source, runs);
        #[unroll]
        for slot in 0..comptime!(self.shape.lead) {
            self.ask(split, slot);
            self.move_on::<S, N>(source, runs);
        }
    }

    /// Waits for the next stage, and gives the vec4 at which it starts. The whole cube must call it.
    pub fn take<S: Float, N: Size>(
        &mut self,
        split: &Array<Octet>,
        source: &Source<S, N>,
        runs: &RunLayout,
    ) -> usize {
        let (count, lead) = (comptime!(self.shape.slots()), comptime!(self.shape.lead));
        // cubecl has no array of barriers.
        #[unroll]
        for slot in 0..count {
            if self.slot == slot {
                self.barriers.index(slot).wait_parity(self.parity);
                self.ask(split, comptime!((slot + lead) % count));
            }
        }
        self.move_on::<S, N>(source, runs);
        let at = self.slot * comptime!(self.shape.stage_vec4s());
        let wraps = self.slot + 1 == count;
        self.parity ^= u32::cast_from(wraps);
        self.slot = select(wraps, 0usize, self.slot + 1);
        at
    }

    /// The scale of the factor whose stage starts `at` a vec4.
    pub fn scale(&self, at: usize) -> FactorScale {
        let octet = self.slots[near((at + comptime!(self.shape.scale_vec4())) / 2)];
        let words = Vec4::<i32>::reinterpret(octet);
        let mut scale = FactorScale::new(words[0]);
        scale[1] = words[1];
        scale
    }

    fn entry_at<S: Float, N: Size>(
        &mut self,
        step: usize,
        source: &Source<S, N>,
        runs: &RunLayout,
    ) -> usize {
        let factor = source.locate(runs, self.chain, 0usize, min(step, self.last));
        self.bad = self.bad || factor.bad();
        factor.entry()
    }

    /// Starts to copy the next stage to a `slot`: only the rows that the factor has, and none past the last step.
    fn ask(&mut self, split: &Array<Octet>, #[comptime] slot: usize) {
        let shape = comptime!(self.shape);
        let len = comptime!(shape.stage_vec4s() / 2);
        let filled = filled_octets(self.stage, shape);
        let barrier = self.barriers.index(slot);
        if self.step <= self.last && filled > 0 {
            let from = (self.entry * comptime!(shape.stages()) + self.stage) * len;
            let mut to = self.slots.slice_mut(comptime!(slot * len), comptime!((slot + 1) * len));
            barrier.memcpy_async_cooperative(&split.slice(from, from + filled), &mut to);
        }
        barrier.arrive();
    }

    fn move_on<S: Float, N: Size>(&mut self, source: &Source<S, N>, runs: &RunLayout) {
        self.stage += 1;
        if self.stage == comptime!(self.shape.stages()) {
            self.stage = 0usize;
            self.step += 1;
            self.entry = self.next_entry;
            self.next_entry = self.entry_at::<S, N>(self.step + 1, source, runs);
        }
    }
}

/// The octets of a factor's `stage` that lie in its rows.
#[cube]
pub fn filled_octets(stage: usize, #[comptime] shape: MmaShape) -> usize {
    let height = comptime!(16 * shape.depth);
    let first_row = min(stage % comptime!(shape.k_tiles()) * height, shape.size);
    min(shape.size - first_row, height) * comptime!(shape.pitch() / 2)
}
