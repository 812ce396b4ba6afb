//! The losses of whole columns in the joins at the top of a cube's tree.
//!
//! One entry may cancel because it passes through zero, so its loss is excused if it was larger before. That
//! also excuses a block that falls behind a growing column. A whole column needs no excuse.

use super::level_scores::TOP_LEVELS;
use crate::kernels::common::cancellation::{NOTHING, loss, score};
use crate::kernels::common::prelude::*;

/// The top joins are numbered as in a heap, from 1 to below this.
const NODES: usize = 1 << TOP_LEVELS;

/// For each column of each top join, the levels of its largest term and of its largest result.
#[derive(CubeType)]
pub struct TopColumns {
    cells: SharedMemory<Atomic<i32>>,
    #[cube(comptime)]
    size: usize,
}

impl TopColumns {
    pub fn bytes(size: usize) -> usize {
        4 * 2 * NODES * size
    }
}

#[cube]
impl TopColumns {
    /// For a cube of at least `2 × size` units. A barrier must come before the first entry.
    pub fn new(#[comptime] size: usize) -> TopColumns {
        let cells = SharedMemory::<Atomic<i32>>::new(comptime!(2 * NODES * size));
        if (UNIT_POS as usize) < 2 * size {
            for node in 0..NODES {
                cells[2 * node * size + UNIT_POS as usize].swap(NOTHING);
            }
        }
        TopColumns { cells, size }
    }

    /// Takes in one row's entry of a `column`, if its join is at the top.
    pub fn add(&mut self, node: usize, column: usize, term: i32, result: i32) {
        if node < NODES {
            let at = 2 * (node * comptime!(self.size) + column);
            self.cells[at].fetch_max(term);
            self.cells[at + 1].fetch_max(result);
        }
    }

    /// The sum of a column's scores.
    pub fn sum<F: Float>(&self, column: usize) -> i32 {
        let mut sum = 0i32;
        for node in 1..NODES {
            let at = 2 * (node * comptime!(self.size) + column);
            sum += score(loss::<F>(self.cells[at].load(), self.cells[at + 1].load()));
        }
        sum
    }
}
