//! Sorts the lanes by their symbols, for many steps at once: a counting sort in each cube.
//!
//! A step's *order* lists the lanes, and each symbol's share of it starts a new tile. A tile's *header*
//! has its symbol and its count of lanes, which is 0 in the tiles that are left over.

use super::MOST_SYMBOLS;
use super::lanes::{RUN, RunGrid, Tag};
use crate::kernels::common::prelude::*;
use crate::kernels::indices::Integers;

/// A header has the count in so many low bits, and the symbol above them.
pub const COUNT_BITS: u32 = 16;

/// What one launch sorts.
#[derive(CubeLaunch, CubeType)]
pub struct Sorting {
    pub lanes: usize,
    /// The first step, counted from the start of each lane's lead.
    pub first: usize,
    pub steps: usize,
    /// The last of them is the table's spare matrix.
    pub symbols: usize,
    /// The tiles of each step, and the lanes that fill one.
    pub tiles: usize,
    pub height: usize,
    /// The steps of a Markov chain that take its transition.
    pub first_transition: usize,
    pub end_of_transitions: usize,
}

/// The symbol of a lane's step. It is past the last symbol if the lane's chain has ended.
#[cube]
fn symbol<I: Int>(
    indices: &Optional<Integers<I>>,
    grid: &RunGrid,
    sorting: &Sorting,
    tag: Tag,
) -> usize {
    let run = usize::cast_from(tag[RUN]);
    let position = run % grid.runs * grid.length + sorting.first + CUBE_POS;
    let transition = position >= sorting.first_transition && position < sorting.end_of_transitions;
    let mut own = usize::cast_from(!transition);
    #[comptime]
    if let Optional::Some(indices) = indices {
        let (index, inside) = indices.get(run / grid.runs, min(position, grid.steps - 1));
        own = select(inside, index, indices.end) as usize;
    }
    select(position < grid.steps, own, sorting.symbols)
}

/// Writes the order and the headers of one step to a cube. A lane whose chain has ended is left out.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn sort_lanes<I: Int>(
    indices: &Optional<Integers<I>>,
    tags: &Array<Tag>,
    order: &mut Array<u32>,
    headers: &mut Array<u32>,
    grid: &RunGrid,
    sorting: &Sorting,
    #[define(I)] _type: StorageType,
) {
    if CUBE_POS >= sorting.steps {
        terminate!();
    }
    let (unit, units) = (UNIT_POS as usize, CUBE_DIM as usize);
    let first_tile = CUBE_POS * sorting.tiles;
    // Each symbol's count of lanes, and later its next free place.
    let cells = SharedMemory::<Atomic<u32>>::new(comptime!(MOST_SYMBOLS + 1));
    for at in range_stepped(unit, sorting.symbols, units) {
        cells[at].store(0u32);
    }
    // Publishes the zeros.
    sync_cube();
    for lane in range_stepped(unit, sorting.lanes, units) {
        let own = symbol::<I>(indices, grid, sorting, tags[lane]);
        if own < sorting.symbols {
            cells[own].fetch_add(1u32);
        }
    }
    // Publishes the counts.
    sync_cube();
    if unit == 0 {
        let mut tile = 0usize;
        for own in 0..sorting.symbols {
            let count = cells[own].swap((tile * sorting.height) as u32) as usize;
            for placed in range_stepped(0usize, count, sorting.height) {
                let held = min(count - placed, sorting.height) as u32;
                headers[first_tile + tile] = ((own as u32) << COUNT_BITS) + held;
                tile += 1;
            }
        }
        for spare in tile..sorting.tiles {
            headers[first_tile + spare] = 0u32;
        }
    }
    // Publishes the places.
    sync_cube();
    for lane in range_stepped(unit, sorting.lanes, units) {
        let own = symbol::<I>(indices, grid, sorting, tags[lane]);
        if own < sorting.symbols {
            let place = cells[own].fetch_add(1u32) as usize;
            order[first_tile * sorting.height + place] = lane as u32;
        }
    }
}
