//! Sorts the terms of each table by their codes: a radix sort, from the lowest digit, in which terms with one code keep their order.
//!
//! A list is cut into tiles, with a cube for each. One launch counts each tile's terms by their digit. The next finds from
//! all those counts where its tile's terms start, and deals them out a round at a time.

use super::peers::{Digits, Peers, ROUND};
use super::sums::is_wanted;
use crate::kernels::common::prelude::*;

/// One pass over `lists` lists of `len` terms, each in so many `tiles`.
#[derive(CubeLaunch, CubeType)]
pub struct SortPass {
    pub lists: usize,
    pub len: usize,
    pub tiles: usize,
    pub tile_len: usize,
    /// The codes from this one on name no matrix, and count as equal.
    pub entries: u32,
    /// The digit's lowest bit, and its values, which are a power of two and at most [`ROUND`].
    pub shift: u32,
    pub bins: u32,
}

#[cube]
impl SortPass {
    fn digit(&self, code: u32) -> u32 {
        (min(code, self.entries) >> self.shift) & (self.bins - 1)
    }

    /// Where this cube's list starts, and the start and the end of its tile within that.
    fn tile(&self) -> (usize, usize, usize) {
        let first = CUBE_POS % self.tiles * self.tile_len;
        (CUBE_POS / self.tiles * self.len, first, min(first + self.tile_len, self.len))
    }
}

/// Writes `[lists, tiles, bins]` counts.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn count_terms(
    marks: &Optional<Marked>,
    codes: &Array<u32>,
    counts: &mut Array<u32>,
    pass: &SortPass,
) {
    if CUBE_POS >= pass.lists * pass.tiles || !is_wanted(marks) {
        terminate!();
    }
    let (base, first, end) = pass.tile();
    let (unit, cells) = (UNIT_POS as usize, SharedMemory::<Atomic<u32>>::new(ROUND));
    cells[unit].store(0u32);
    // Publishes the zeros.
    sync_cube();
    for place in range_stepped(first + unit, end, ROUND) {
        cells[pass.digit(codes[base + place]) as usize].fetch_add(1u32);
    }
    // Publishes the counts.
    sync_cube();
    if UNIT_POS < pass.bins {
        counts[CUBE_POS * pass.bins as usize + unit] = cells[unit].load();
    }
}

/// Moves each code, with its term's number, to its place by the pass's digit. The first pass reads no `order`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn deal_terms(
    marks: &Optional<Marked>,
    codes: &Array<u32>,
    order: &Array<u32>,
    counts: &Array<u32>,
    new_codes: &mut Array<u32>,
    new_order: &mut Array<u32>,
    pass: &SortPass,
    digits: &Digits,
) {
    if CUBE_POS >= pass.lists * pass.tiles || !is_wanted(marks) {
        terminate!();
    }
    let (base, first, end) = pass.tile();
    let (unit, own_tile) = (UNIT_POS as usize, CUBE_POS % pass.tiles);
    let mut total = 0u32;
    let mut start = 0u32;
    if UNIT_POS < pass.bins {
        for tile in 0..pass.tiles {
            let count = counts[(CUBE_POS - own_tile + tile) * pass.bins as usize + unit];
            total += count;
            start += select(tile < own_tile, count, 0u32);
        }
    }
    let mut totals = SharedMemory::<u32>::new(ROUND);
    totals[unit] = total;
    // Publishes the totals.
    sync_cube();
    for bin in 0..min(unit, pass.bins as usize) {
        start += totals[bin];
    }
    // The next free place for each digit.
    let mut free = SharedMemory::<u32>::new(ROUND);
    free[unit] = start;

    let (mut peers, last) = (Peers::new(), base + pass.len - 1);
    let mut next_code = codes[min(base + first + unit, last)];
    let mut next_term = order[min(base + first + unit, last)];
    for round in range_stepped(first, end, ROUND) {
        let (code, present) = (next_code, round + unit < end);
        let term = select(pass.shift == 0, (round + unit) as u32, next_term);
        let digit = pass.digit(code);
        // The next round's reads overlap this round's work.
        let ahead = min(base + round + ROUND + unit, last);
        let (later_code, later_term) = (codes[ahead], order[ahead]);
        let (rank, next) = peers.find(digits, digit, present);
        let place = free[digit as usize] as usize + rank;
        // Ends the reads of the free places.
        sync_cube();
        if present {
            new_codes[base + place] = code;
            new_order[base + place] = term;
            if next == ROUND {
                free[digit as usize] = place as u32 + 1;
            }
        }
        next_code = later_code;
        next_term = later_term;
    }
}
