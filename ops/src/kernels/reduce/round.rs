//! Adds small terms to the rows of a table that their keys name, in a fixed order and with no sort.
//!
//! A cube has a table of its own, and takes neighbouring terms a *round* at a time, one to a unit, so its reads are
//! coalesced. The terms of a round that have one key are summed in order, and their sum is added to the table once.

use super::peers::{Digits, PEER_BYTES, Peers, ROUND};
use crate::kernels::common::prelude::*;

/// The shared memory of a round whose terms have `width` values.
pub fn round_bytes(width: usize, scalar: Scalar) -> usize {
    PEER_BYTES + ROUND * (8 + (width | 1) * scalar.bytes())
}

/// The turns in which a cube takes all the values of a round, some whole terms at a time.
pub fn turns(width: usize) -> usize {
    ROUND.div_ceil(ROUND / width)
}

/// Where the sums go in a buffer: those of key k have so many `columns`, from `first + k × pitch` on.
#[derive(CubeType)]
pub struct TableRows {
    pub first: usize,
    pub pitch: usize,
    pub columns: usize,
}

/// The terms of a round, in shared memory.
#[derive(CubeType)]
pub struct Round<F: Float> {
    peers: Peers,
    /// The terms are an odd distance apart, so that neighbours are in different banks.
    values: SharedMemory<F>,
    /// The key of each term that is the first with that key, and [`BAD`] for the others.
    heads: SharedMemory<u32>,
    /// The next term with each one's key.
    links: SharedMemory<u32>,
    #[cube(comptime)]
    width: usize,
}

#[cube]
impl<F: Float> Round<F> {
    /// Every unit of the cube must call this.
    pub fn new(#[comptime] width: usize) -> Round<F> {
        Round::<F> {
            peers: Peers::new(),
            values: SharedMemory::<F>::new(comptime!(ROUND * (width | 1))),
            heads: SharedMemory::<u32>::new(ROUND),
            links: SharedMemory::<u32>::new(ROUND),
            width,
        }
    }

    /// The term and the column of a unit's value in one of the [`turns`], and whether it has one. The column is the same in
    /// every turn, which spares the registers of as many addresses.
    pub fn place(&self, #[comptime] turn: usize) -> (usize, usize, bool) {
        let (unit, width) = (UNIT_POS as usize, comptime!(self.width));
        let term = unit / width + comptime!(ROUND / width * turn);
        (term, unit % width, unit < comptime!(ROUND / width * width) && term < ROUND)
    }

    pub fn set(&mut self, term: usize, column: usize, value: F) {
        self.values[term * comptime!(self.width | 1) + column] = value;
    }

    /// Adds the terms that are `present` to a `table`. Every unit of the cube must call this, with its own term's `key`.
    pub fn add_to(
        &mut self,
        table: &mut Array<F>,
        rows: &TableRows,
        digits: &Digits,
        key: u32,
        present: bool,
    ) {
        let width = comptime!(self.width);
        let (rank, next) = self.peers.find(digits, key, present);
        self.heads[UNIT_POS as usize] = select(present && rank == 0, key, BAD);
        self.links[UNIT_POS as usize] = next as u32;
        // Publishes the lists.
        sync_cube();
        // All the reads come before any write, so that they overlap.
        let turns = comptime!(turns(width));
        let mut heads = Array::<u32>::new(turns);
        let mut old = Array::<F>::new(turns);
        #[unroll]
        for turn in 0..turns {
            let (term, column, inside) = self.place(turn);
            heads[turn] = BAD;
            if inside && column < rows.columns {
                heads[turn] = self.heads[term];
            }
            old[turn] = F::new(0.0);
            if heads[turn] != BAD {
                old[turn] = table[rows.first + heads[turn] as usize * rows.pitch + column];
            }
        }
        #[unroll]
        for turn in 0..turns {
            let (term, column, _) = self.place(turn);
            if heads[turn] != BAD {
                let mut sum = self.values[term * comptime!(width | 1) + column];
                let mut peer = self.links[term] as usize;
                while peer < ROUND {
                    sum += self.values[peer * comptime!(width | 1) + column];
                    peer = self.links[peer] as usize;
                }
                table[rows.first + heads[turn] as usize * rows.pitch + column] = old[turn] + sum;
            }
        }
        // Frees the terms, and publishes the table to the next round.
        sync_cube();
        sync_storage();
    }
}
