//! Marks a chain for repair, and asks whether it is marked.

use super::prelude::*;
use crate::device::marks::{ALL, ANY, OWN, SUSPECT};

/// A kernel's view of [`Marks`].
#[derive(CubeLaunch, CubeType)]
pub struct MarkArray {
    pub cells: Array<Atomic<u32>>,
    pub first: usize,
    pub pitch: usize,
    /// Nonzero if all the chains count as marked when any is.
    pub together: u32,
}

#[cube]
impl MarkArray {
    /// The cell of a chain's reasons. Its tallies follow.
    pub fn own(&self, chain: usize) -> usize {
        OWN + (self.first + chain) * self.pitch
    }

    /// Marks a chain for some `reasons`, if there are any. No order of the calls changes the outcome.
    pub fn raise(&mut self, chain: usize, reasons: u32) {
        if reasons != 0 {
            let own = self.own(chain);
            // Many units may have the same news, and a load is far quicker than their writes.
            if self.cells[own].load() & reasons != reasons {
                self.cells[own].fetch_or(reasons);
                self.cells[ANY].fetch_or(reasons & comptime!(!SUSPECT));
            }
        }
    }

    /// The reasons for which earlier launches marked a chain.
    pub fn reasons(&self, chain: usize) -> u32 {
        let own = select(self.together == 0, self.own(chain), ANY);
        (self.cells[own].load() | self.cells[ALL].load()) & comptime!(!SUSPECT)
    }

    /// Whether they made it a [`SUSPECT`].
    pub fn is_suspect(&self, chain: usize) -> bool {
        self.cells[self.own(chain)].load() & SUSPECT != 0
    }

    /// Whether they marked it at all.
    pub fn is_raised(&self, chain: usize) -> bool {
        self.reasons(chain) != 0
    }
}

/// The tallies that a chain needs if its partial products, of `size` rows, are joined: one for each
/// row, and one for each column of each group of rows. They are zero between launches.
pub fn tallies(size: usize) -> usize {
    (size + 1).pow(2)
}
