//! How the launches of one product of matrices of any shapes divide its work. The constants here
//! come from the kernels' geometry, and not from measurement.

use super::layout::{Axis, Pairing, Reading};
use super::multiply::{BLOCK, SLAB};
use crate::device::FLAT_UNITS;
use crate::spec::Limits;

/// The units that keep a large device's memory busy.
const BUSY_UNITS: usize = 1 << 16;
/// The neighbouring `f32`s that memory moves as one.
const SECTOR: usize = 8;
/// The fewest entries or terms that are worth a unit of their own.
const SHARE: usize = 32;
/// The most entries that a unit copies, which keeps it within any device's loops.
const LONGEST_SHARE: usize = 1024;
/// The fewest terms that are worth a block of their own.
const BLOCK_TERMS: usize = 256;
/// The blocks that fill one multiprocessor.
const RESIDENT_BLOCKS: usize = 4;

/// How the rows of a copy are cut up. It has no effect on the result's bits.
#[derive(Debug, Clone, Copy)]
pub struct Pieces {
    pub pieces: usize,
    pub piece_len: usize,
    pub lanes: usize,
}

impl Pieces {
    pub fn new(reading: &Reading, rows: usize) -> Self {
        let columns = Axis::count(&reading.columns);
        // Where a row's entries lie far apart, a cube takes many rows, which then share sectors.
        let apart = reading.columns.last().is_some_and(|axis| axis.strides[0] >= SECTOR);
        let most = if apart { SECTOR } else { (columns / SECTOR).clamp(SECTOR, FLAT_UNITS) };
        let lanes = columns.min(most).next_power_of_two();
        // Each piece reads the scales of all the others, so a row has few.
        let wanted = (BUSY_UNITS / (rows * lanes)).clamp(1, lanes * SHARE);
        let piece_len = columns.div_ceil(wanted).clamp(lanes * SHARE, lanes * LONGEST_SHARE);
        Self { pieces: columns.div_ceil(piece_len), piece_len, lanes }
    }
}

/// Which kernel multiplies, and how the terms of each sum are dealt out.
#[derive(Debug, Clone, Copy)]
pub struct Parts {
    pub tiled: bool,
    pub parts: usize,
    /// The most terms in a part.
    pub depth: usize,
}

impl Parts {
    pub fn new(pairing: &Pairing, limits: &Limits) -> Self {
        let [rows, terms, columns] = pairing.sizes;
        let tiled = rows.min(columns) > BLOCK / 8 && rows.max(columns) > BLOCK / 4;
        let depth = if tiled {
            let blocks =
                Axis::count(&pairing.items) * rows.div_ceil(BLOCK) * columns.div_ceil(BLOCK);
            let room = limits.processors() * RESIDENT_BLOCKS;
            let depth = terms.div_ceil((room / blocks).max(1)).max(BLOCK_TERMS);
            depth.min(limits.loops / 2).next_multiple_of(SLAB)
        } else {
            // The narrow side is at most half of this, so the parts take less room than an operand.
            SHARE
        };
        Self { tiled, parts: terms.div_ceil(depth), depth }
    }
}
