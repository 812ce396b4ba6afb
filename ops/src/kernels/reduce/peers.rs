//! Finds which units of a cube hold the same key, with no plane operations.
//!
//! A key is cut into digits, and each value of each digit has a set of units in shared memory. A unit joins the sets of its
//! own digits, and its *peers* are those that are in all of them. The order in which units join changes nothing.

use crate::kernels::common::prelude::*;

/// The units of a cube that finds peers. A set of them is a vec4 of bits.
pub const ROUND: usize = 128;
/// The shared memory that [`Peers`] takes.
pub const PEER_BYTES: usize = 2 * 16 * ROUND;

/// How keys are cut: into `count` digits of `width` bits, which have at most [`ROUND`] values in all.
#[derive(CubeLaunch, CubeType)]
pub struct Digits {
    pub count: u32,
    pub width: u32,
}

/// The digits of keys that are below `end`.
pub fn digits_below<R: Runtime>(end: usize) -> DigitsLaunch<R> {
    let bits = (end.max(2) - 1).ilog2() + 1;
    let count = bits.div_ceil(if bits <= 20 { 5 } else { 4 });
    DigitsLaunch::new(count, bits.div_ceil(count))
}

#[cube]
impl Digits {
    /// The number of the set for one `digit` of a `key`.
    fn set(&self, key: u32, digit: u32) -> usize {
        ((digit << self.width) + ((key >> (digit * self.width)) & ((1u32 << self.width) - 1)))
            as usize
    }
}

/// The sets of a cube.
#[derive(CubeType)]
pub struct Peers {
    /// The first word of each set, then the second of each, and so on. They are empty between searches.
    joined: SharedMemory<Atomic<u32>>,
    /// A copy of them, since reads of one atomic take turns on CUDA.
    sets: SharedMemory<Vec4<u32>>,
}

#[cube]
impl Peers {
    /// Every unit of the cube must call this.
    pub fn new() -> Peers {
        let joined = SharedMemory::<Atomic<u32>>::new(comptime!(4 * ROUND));
        #[unroll]
        for word in 0..4usize {
            joined[word * ROUND + UNIT_POS as usize].swap(0u32);
        }
        // Publishes the empty sets.
        sync_cube();
        Peers { joined, sets: SharedMemory::<Vec4<u32>>::new(ROUND) }
    }

    /// The count of a unit's peers before it, and the next after it or else [`ROUND`]. Every unit of the cube must ask.
    /// One that is not `present` is no unit's peer, and its answer means nothing.
    pub fn find(&mut self, digits: &Digits, key: u32, present: bool) -> (usize, usize) {
        let (unit, own_word) = (UNIT_POS as usize, UNIT_POS as usize / 32);
        let bit = 1u32 << (UNIT_POS % 32);
        if present {
            for digit in 0..digits.count {
                self.joined[own_word * ROUND + digits.set(key, digit)].fetch_or(bit);
            }
        }
        // Publishes the members, and ends the last search's reads of the copy.
        sync_cube();
        if UNIT_POS < digits.count << digits.width {
            let mut set = Vec4::<u32>::new(0u32);
            #[unroll]
            for word in 0..4usize {
                set[word] = self.joined[word * ROUND + unit].swap(0u32);
            }
            self.sets[unit] = set;
        }
        // Publishes the copy.
        sync_cube();
        let mut peers = self.sets[digits.set(key, 0u32)];
        for digit in 1..digits.count {
            peers &= self.sets[digits.set(key, digit)];
        }
        let mut rank = 0u32;
        let mut next = ROUND.runtime();
        #[unroll]
        for word in 0..4usize {
            let own = select(own_word == word, bit, 0u32);
            let before = select(own_word < word, 0u32, own - 1);
            let after = peers[word] & !(before | own);
            rank += (peers[word] & before).count_ones();
            let first = word * 32 + after.trailing_zeros() as usize;
            next = select(after != 0, min(next, first), next);
        }
        (rank as usize, next)
    }
}
