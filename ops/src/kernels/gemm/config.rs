//! How the launches of one product of matrices of any shapes divide its work. The constants here
//! come from the kernels' geometry, and not from measurement.

use super::layout::{Axis, Pairing, Reading};
use super::multiply::{CUBE_TILE, K_TILE};
use crate::device::FLAT_UNITS;
use crate::spec::{Limits, Scalar, Step};

/// The units that keep a large device's memory busy.
const BUSY_UNITS: usize = 1 << 16;
/// The neighbouring `f32`s that memory moves as one.
const SECTOR: usize = 8;
/// The fewest entries or terms that are worth a unit of their own.
const UNIT_ITEMS: usize = 32;
/// The fewest terms of a careful product that are worth a unit of their own. Each takes far longer
/// than a plain term.
const CAREFUL_TERMS: usize = 8;
/// The most entries that a unit copies, which keeps it within any device's loops.
const MOST_UNIT_ITEMS: usize = 1024;
/// The fewest terms that are worth a cube of their own.
const CUBE_TERMS: usize = 256;
/// The cubes that fill one multiprocessor.
const RESIDENT_CUBES: usize = 4;

/// How the rows of a copy are cut up. It has no effect on the result's bits.
#[derive(Debug, Clone, Copy)]
pub struct Pieces {
    pub pieces: usize,
    pub piece_len: usize,
    /// The neighbouring units that share a piece.
    pub units: usize,
}

impl Pieces {
    pub fn new(reading: &Reading, rows: usize) -> Self {
        let columns = Axis::count(&reading.columns);
        // Where a row's entries lie far apart, a cube takes many rows, which then share sectors.
        let apart = reading.columns.last().is_some_and(|axis| axis.strides[0] >= SECTOR);
        let most = if apart { SECTOR } else { (columns / SECTOR).clamp(SECTOR, FLAT_UNITS) };
        let units = columns.min(most).next_power_of_two();
        // Each piece reads the scales of all the others, so a row has few.
        let wanted = (BUSY_UNITS / (rows * units)).clamp(1, units * UNIT_ITEMS);
        let piece_len = columns.div_ceil(wanted).clamp(units * UNIT_ITEMS, units * MOST_UNIT_ITEMS);
        Self { pieces: columns.div_ceil(piece_len), piece_len, units }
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
        let tiled = rows.min(columns) > CUBE_TILE / 8 && rows.max(columns) > CUBE_TILE / 4;
        let depth = if tiled {
            let cubes = Axis::count(&pairing.items)
                * rows.div_ceil(CUBE_TILE)
                * columns.div_ceil(CUBE_TILE);
            let room = limits.processors() * RESIDENT_CUBES;
            let depth = terms.div_ceil((room / cubes).max(1)).max(CUBE_TERMS);
            depth.min(limits.launch_loops() / 2).next_multiple_of(K_TILE)
        } else {
            // The narrower of the result's sizes is at most half of this, so the parts take less
            // room than an operand.
            UNIT_ITEMS
        };
        Self { tiled, parts: terms.div_ceil(depth), depth }
    }
}

/// How a careful product deals out the terms of each entry.
#[derive(Debug, Clone, Copy)]
pub struct Stretches {
    /// The neighbouring units that share an entry.
    pub units: usize,
    /// The most terms of an entry that one launch adds.
    pub terms: usize,
    /// One term of every entry.
    pub step: Step,
}

impl Stretches {
    pub fn new(pairing: &Pairing, scalar: Scalar, limits: &Limits) -> Self {
        let (entries, terms) = (pairing.shape.iter().product::<usize>(), pairing.sizes[1]);
        let units = (BUSY_UNITS / entries).min(terms / CAREFUL_TERMS).clamp(1, FLAT_UNITS);
        let units = units.next_power_of_two();
        let step = Step::real([1, 1, entries], scalar).extended();
        let turns = (limits.launch_loops() / 2).clamp(1, terms);
        let most = turns.saturating_mul(units).min(limits.launch_steps(step)).max(1);
        Self { units, terms: most, step }
    }
}
