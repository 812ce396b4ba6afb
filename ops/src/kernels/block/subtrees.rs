//! The [`cancellation`] scores of the joins under each node of a cube's pairwise tree.
//!
//! Unlike a level's sum, these are not outvoted by the rest of the run. Each row of a node keeps two. One is the
//! highest sum along a path down from the node, since the losses of such joins multiply. The other is the highest sum
//! of a subtree at the node, which shows a short stretch that keeps cancelling.

use crate::kernels::common::cancellation::score;
use crate::kernels::common::prelude::*;

/// A cell has a path's sum in so many low bits, and a subtree's above them.
const PATH_BITS: i32 = 16;
/// A subtree's sum is kept only up to this, which is past any limit.
const MOST: i32 = 1 << 14;

/// A cell for each row of each leaf. A node takes the cells of its first leaf.
#[derive(CubeType)]
pub struct Subtrees {
    cells: SharedMemory<i32>,
}

#[cube]
impl Subtrees {
    pub fn new(#[comptime] count: usize) -> Subtrees {
        Subtrees { cells: SharedMemory::<i32>::new(count) }
    }

    /// Clears a leaf's cell.
    pub fn start(&mut self, at: usize) {
        self.cells[at] = 0i32;
    }

    /// Takes in the `loss` of a row in the join of an `earlier` node and a `later` one. Returns whether a sum
    /// passes its limit.
    pub fn join(&mut self, earlier: usize, later: usize, loss: i32, alarm: &Alarm) -> bool {
        let (left, right, own) = (self.cells[earlier], self.cells[later], score(loss));
        let low = comptime!((1i32 << PATH_BITS) - 1);
        let path = max(max(left & low, right & low) + own, 0i32);
        let subtree = clamp((left >> PATH_BITS) + (right >> PATH_BITS) + own, 0i32, MOST);
        self.cells[earlier] = (subtree << PATH_BITS) | path;
        path > alarm.limit || subtree > alarm.subtree_limit
    }
}
