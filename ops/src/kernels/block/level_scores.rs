//! The [`cancellation`] scores of the joins in a cube's pairwise tree, summed level by level.
//!
//! A filter cancels only once its partial products are long enough, and a stable one with biases
//! only until they have decayed. So it is stretches of levels that are judged. The powers of a nearly
//! defective matrix cancel only near the top of a tree, where one run has few joins, so the top levels are
//! also added up over the runs.

use crate::kernels::common::cancellation::{BENIGN, BIT, score};
use crate::kernels::common::prelude::*;

/// The levels at the top of a tree whose scores are added up over the runs.
pub const TOP_LEVELS: usize = 3;

/// Each level has `width` cells, one for each row or column that is watched. They hold what the
/// scores add to those of benign joins, so that such a join, which is the usual kind, writes nothing.
#[derive(CubeType)]
pub struct LevelScores {
    cells: SharedMemory<Atomic<i32>>,
    #[cube(comptime)]
    levels: usize,
    #[cube(comptime)]
    width: usize,
}

#[cube]
impl LevelScores {
    /// For a tree of `chunks` leaves, in a cube of at least `width` units. A barrier must come
    /// before the first score. `BlockShape::scores_bytes` adds up its memory.
    pub fn new(#[comptime] chunks: usize, #[comptime] width: usize) -> LevelScores {
        let levels = comptime!(chunks.ilog2() as usize);
        let cells = SharedMemory::<Atomic<i32>>::new(comptime!(levels * width));
        if (UNIT_POS as usize) < width {
            #[unroll]
            for level in 0..levels {
                cells[level * width + UNIT_POS as usize].swap(0i32);
            }
        }
        LevelScores { cells, levels, width }
    }

    /// Takes in the loss of row or column `at` in a join of two nodes of `2^level` leaves.
    pub fn add(&mut self, level: usize, at: usize, loss: i32) {
        let extra = score(loss) - BENIGN;
        if extra != 0 {
            self.cells[level * comptime!(self.width) + at].fetch_add(extra);
        }
    }

    /// The sum of row `at`'s scores in the [`TOP_LEVELS`] of a tree of so many `leaves`.
    pub fn top(&self, at: usize, leaves: usize) -> i32 {
        let mut sum = 0i32;
        #[unroll]
        for level in 0..comptime!(self.levels) {
            let extra = self.cells[comptime!(level * self.width) + at].load();
            let is_top = leaves <= comptime!(1usize << (level + TOP_LEVELS));
            sum += select(is_top, extra + joins(leaves, level) * BENIGN, 0i32);
        }
        sum
    }

    /// Whether some stretch of the levels of a tree of `leaves` leaves passes the alarm's limit with
    /// an `allowance`. Cell `at` has had `votes` scores from each join, and is cleared.
    pub fn take(
        &mut self,
        at: usize,
        leaves: usize,
        votes: i32,
        allowance: i32,
        alarm: &Alarm,
    ) -> bool {
        let levels = comptime!(self.levels);
        let mut stretch = 0i32;
        let mut highest = 0i32;
        #[unroll]
        for level in 0..levels {
            let extra = self.cells[comptime!(level * self.width) + at].swap(0i32);
            stretch = max(stretch + extra + joins(leaves, level) * votes * BENIGN, 0i32);
            highest = max(highest, stretch);
        }
        // The limit allows for a stretch to start at any join, and here about four can start.
        highest > (alarm.limit + allowance - comptime!((levels as i32 - 2) * BIT)) * votes
    }
}

/// The joins at one level of a tree.
#[cube]
fn joins(leaves: usize, #[comptime] level: usize) -> i32 {
    i32::cast_from((leaves + comptime!((1usize << level) - 1)) >> comptime!(level + 1))
}
