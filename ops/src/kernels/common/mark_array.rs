//! Marks a chain for repair, and keeps the evidence that may lead to a mark.

use super::prelude::*;
use crate::device::marks::{ANY, LISTED, OWN, SUSPECT};

/// A kernel's view of [`Marks`].
#[derive(CubeLaunch, CubeType)]
pub struct MarkArray {
    pub cells: Array<Atomic<u32>>,
    pub first: usize,
    pub pitch: usize,
    /// The first cell of the list of rows, if there is one.
    pub list: usize,
}

#[cube]
impl MarkArray {
    /// The cell of a chain's reasons. Its tallies follow, and then its places.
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

    /// Adds to a chain's [`places`](super::places), if it has a cell for them. No order of the calls changes
    /// the outcome.
    pub fn add_places(&mut self, chain: usize, places: u32) {
        if places != 0 && self.pitch > 1 {
            let cell = self.own(chain + 1) - 1;
            if self.cells[cell].load() & places != places {
                self.cells[cell].fetch_or(places);
            }
        }
    }

    /// The places that earlier launches gave a chain.
    pub fn places(&self, chain: usize) -> u32 {
        select(self.pitch > 1, self.cells[self.own(chain + 1) - 1].load(), 0u32)
    }

    /// Whether earlier launches made a chain a [`SUSPECT`].
    pub fn is_suspect(&self, chain: usize) -> bool {
        self.cells[self.own(chain)].load() & SUSPECT != 0
    }

    /// The whole bits that a suspect's worst join lost, and how many lesser losses no join had. A random chain
    /// has large losses only among many smaller ones, so it leaves few such gaps.
    pub fn worst_loss(&self, chain: usize) -> (i32, i32) {
        let losses = (self.cells[self.own(chain)].load() & SUSPECT) >> 3;
        let span = 32 - i32::cast_from(losses.leading_zeros());
        (select(span > 0, span + 1, 0i32), span - i32::cast_from(losses.count_ones()))
    }

    /// Lists a `row` of a chain's fold from step `start`. Rows past the list's end are only counted, so
    /// no order of the calls changes whether it overflows, or if not, which rows it has.
    pub fn enlist(&mut self, chain: usize, start: usize, row: usize) {
        if self.cells[self.list].load() as usize <= LISTED {
            let place = self.cells[self.list].fetch_add(1u32) as usize;
            if place < LISTED {
                let cell = self.list + 2 + 3 * place;
                self.cells[cell].swap(chain as u32);
                self.cells[cell + 1].swap(start as u32);
                self.cells[cell + 2].swap(row as u32);
            }
        }
    }

    /// Makes the list overflow, so that every fold is measured.
    pub fn enlist_all(&mut self) {
        self.cells[self.list].fetch_or(comptime!(2 * LISTED as u32));
    }

    /// The count of the rows that earlier launches listed. Every unit of so many `cubes` must ask, and the
    /// last cube to do so clears it for the next launch.
    pub fn take_listed(&mut self, cubes: usize) -> usize {
        let count = self.cells[self.list].load();
        if count != 0 {
            // Ends this cube's reads of the count.
            sync_cube();
            if UNIT_POS == 0 {
                let readers = self.cells[self.list + 1].fetch_add(1u32) + 1;
                if readers as usize == cubes {
                    self.cells[self.list].swap(0u32);
                    self.cells[self.list + 1].swap(0u32);
                }
            }
        }
        count as usize
    }

    /// The chain, the start and the row at a `place` in the list.
    pub fn listed(&self, place: usize) -> (usize, usize, usize) {
        let cell = self.list + 2 + 3 * place;
        let (chain, start) = (self.cells[cell].load(), self.cells[cell + 1].load());
        (chain as usize, start as usize, self.cells[cell + 2].load() as usize)
    }
}

/// The tallies that a chain needs if its partial products, of `size` rows, are joined: two for each
/// row, and one for each column of each group of rows and of the whole. They are zero between launches.
pub fn tallies(size: usize) -> usize {
    size * (size + 3)
}

/// The cells of such a chain: its reasons, its tallies and its places.
pub fn joined_pitch(size: usize) -> usize {
    tallies(size) + 2
}
