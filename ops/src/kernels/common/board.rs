//! The *board*: words in device memory, on which each step posts its product for the next.
//!
//! The board starts as zeros, each word is posted once, and no posted word is zero. So each word shows for itself
//! whether it has come, and no fence is needed between them.
//!
//! No wait can last for ever. Tasks are numbered in the order of their steps, and a cube takes its number from a
//! counter once it is running. It waits only for tasks with lower numbers, whose cubes are therefore running or done.
//! And every task posts all its words, whatever values it finds.

use super::prelude::*;

/// The waits for memory that one step counts as, in a launch's budget of loops.
pub const LOOPS_PER_STEP: usize = 4;
/// A word is posted as its difference from these bits. As a float they are NaN, and no exponent's half has them.
const ABSENT: u32 = 0x7fff_ffff;
/// The words in a line of the cache.
const LINE: usize = 32;

/// The words of a slot: the entries of so many `vec4s`, and a line for the exponent.
pub fn slot_words(vec4s: usize) -> usize {
    4 * vec4s + LINE
}

/// It has a slot for the state before each step of each chain, by step and then by chain. The first step's states
/// are the carry-in, so slot 0 is free to hold the counter.
#[derive(CubeLaunch, CubeType)]
pub struct Board {
    pub words: Array<Atomic<u32>>,
    /// The vec4s in a slot.
    #[cube(comptime)]
    pub vec4s: usize,
    /// Whether one launch takes many steps. If not, each word was posted by an earlier launch.
    #[cube(comptime)]
    pub waits: bool,
}

#[cube]
impl Board {
    /// This cube's number in its launch. The whole cube must call it.
    pub fn ticket(&mut self) -> usize {
        let mut ticket = CUBE_POS;
        if comptime!(self.waits) {
            let mut taken = SharedMemory::<u32>::new(1usize);
            if UNIT_POS == 0 {
                taken[0] = self.words[0].fetch_add(1u32);
            }
            // Publishes the ticket.
            sync_cube();
            ticket = taken[0] as usize;
        }
        ticket
    }

    /// Where a `lane` of a `vec4` is. Each lane has a stretch of its own, so that neighbouring units read neighbouring
    /// words. The exponent follows as if it were a fifth.
    fn at(&self, slot: usize, vec4: usize, lane: usize) -> usize {
        slot * comptime!(slot_words(self.vec4s)) + lane * comptime!(self.vec4s) + vec4
    }

    /// The NaN that would read as absent becomes another NaN.
    fn post(&mut self, at: usize, bits: u32) {
        self.words[at].swap(max(bits ^ ABSENT, 1u32));
    }

    pub fn post_entry<F: Float>(&mut self, slot: usize, column: usize, value: F) {
        let at = self.at(slot, column / 4, column % 4);
        self.post(at, u32::reinterpret(value));
    }

    pub fn post_vec4<F: Float>(&mut self, slot: usize, vec4: usize, value: Vec4<F>) {
        #[unroll]
        for lane in 0..4usize {
            self.post_entry::<F>(slot, 4 * vec4 + lane, value[lane]);
        }
    }

    pub fn post_exponent(&mut self, slot: usize, exponent: Exponent) {
        #[unroll]
        for half in 0..2usize {
            let at = self.at(slot, half, 4usize);
            self.post(at, u32::reinterpret(exponent[half]));
        }
    }

    /// Waits for `count` words that are `stride` apart, and gives the bits that were posted.
    fn take(&self, at: usize, #[comptime] stride: usize, #[comptime] count: usize) -> Array<u32> {
        let mut bits = Array::<u32>::new(count);
        let mut missing = true;
        while missing {
            missing = false;
            #[unroll]
            for n in 0..count {
                bits[n] = self.words[at + n * stride].load() ^ ABSENT;
            }
            if comptime!(self.waits) {
                #[unroll]
                for n in 0..count {
                    missing = missing || bits[n] == ABSENT;
                }
            }
        }
        bits
    }

    /// Waits for four entries of a slot.
    pub fn vec4<F: Float>(&self, slot: usize, vec4: usize) -> Vec4<F> {
        let bits = self.take(self.at(slot, vec4, 0usize), comptime!(self.vec4s), 4usize);
        let mut value = Vec4::<F>::empty();
        #[unroll]
        for lane in 0..4usize {
            value[lane] = F::reinterpret(bits[lane]);
        }
        value
    }

    /// Waits for a slot's exponent.
    pub fn exponent(&self, slot: usize) -> Exponent {
        let bits = self.take(self.at(slot, 0usize, 4usize), 1usize, 2usize);
        let mut exponent = Exponent::empty();
        #[unroll]
        for half in 0..2usize {
            exponent[half] = i32::reinterpret(bits[half]);
        }
        exponent
    }
}
