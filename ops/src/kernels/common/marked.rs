//! Asks whether a chain is marked, in a launch that leaves the marks as they are.
//!
//! On CUDA, cubecl reads an atomic by adding zero to it, and such reads of one cell take turns. On an H100 that
//! made a repair of 8,400 cubes take 50 µs to find that it had nothing to do. These reads are plain ones.

use super::prelude::*;
use crate::device::marks::{ALL, ANY, OWN, SUSPECT};

/// A kernel's view of the [`Marks`] that earlier launches left.
#[derive(CubeLaunch, CubeType)]
pub struct Marked {
    pub cells: Array<u32>,
    pub first: usize,
    pub pitch: usize,
    /// Nonzero if all the chains count as marked when any is.
    pub together: u32,
}

#[cube]
impl Marked {
    /// The reasons for which a chain is marked.
    pub fn reasons(&self, chain: usize) -> u32 {
        let own = select(self.together == 0, OWN + (self.first + chain) * self.pitch, ANY);
        (self.cells[own] | self.cells[ALL]) & comptime!(!SUSPECT)
    }

    /// Whether it is marked at all.
    pub fn is_raised(&self, chain: usize) -> bool {
        self.reasons(chain) != 0
    }
}
