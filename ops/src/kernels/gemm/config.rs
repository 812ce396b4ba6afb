//! How the launches of one product of matrices of any shapes divide its work. The constants here
//! come from the kernels' geometry, and not from measurement.

use super::layout::{Axis, Pairing, Reading};
use super::run::RUN;
use crate::device::{FLAT_UNITS, View};
use crate::kernels::tiled::TiledShape;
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
/// The units of a GEMM that fill one multiprocessor.
const RESIDENT_UNITS: usize = 512;
/// The rows, and the columns, of the smaller of a GEMM's two cube tiles.
const SMALL_TILE: usize = 64;
/// The most units that take a row through a run.
const RUN_UNITS: usize = 1024;
/// The most entries of a factor in a run. One cube reads so many in about the time of a launch.
const RUN_AREA: usize = 1 << 17;
/// The most rows of a run for each multiprocessor. More would wait their turn for longer than a launch takes.
const RUN_ROWS: usize = 4;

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
    /// That of the tiled kernel, unless the result is too narrow for it.
    pub shape: Option<TiledShape>,
    pub parts: usize,
    /// The most terms in a part.
    pub depth: usize,
}

impl Parts {
    pub fn new(pairing: &Pairing, scalar: Scalar, limits: &Limits) -> Self {
        let [rows, terms, columns] = pairing.sizes;
        if rows.min(columns) <= SMALL_TILE / 8 || rows.max(columns) <= SMALL_TILE / 4 {
            // The narrower of the result's sizes is at most half of this depth, so the parts take less
            // room than an operand.
            return Self { shape: None, parts: terms.div_ceil(UNIT_ITEMS), depth: UNIT_ITEMS };
        }
        let cubes = |side: usize| {
            Axis::count(&pairing.items) * rows.div_ceil(side) * columns.div_ceil(side)
        };
        // Large tiles are about a third quicker, if they fill the device and leave registers for two cubes.
        let is_large = scalar.bytes() == 4
            && cubes(2 * SMALL_TILE) * terms.div_ceil(CUBE_TERMS) >= limits.processors()
            && 3 * cubes(2 * SMALL_TILE) <= cubes(SMALL_TILE);
        let [large, small] = [2, 1].map(|vec4s| {
            [16, 8].map(|deep| TiledShape::new([4 * vec4s, 2], [16, 8 * vec4s], deep))
        });
        let fits = |shape: &TiledShape| {
            // Each term of the left-hand K-tiles has a vec4 of padding.
            let padding = 2 * shape.k_tile * 4 * scalar.bytes();
            shape.units <= limits.units
                && shape.gemm_bytes(scalar.bytes()) + padding <= limits.shared_bytes
        };
        let shape =
            large.into_iter().filter(|_| is_large).chain(small).find(fits).unwrap_or(small[1]);
        let room = limits.processors() * RESIDENT_UNITS / shape.units;
        let depth = terms.div_ceil((room / cubes(shape.height())).max(1)).max(CUBE_TERMS);
        let depth = depth.min(limits.launch_loops() / 2).next_multiple_of(shape.k_tile);
        Self { shape: Some(shape), parts: terms.div_ceil(depth), depth }
    }
}

/// The cubes that take rows through a run of small factors, and the runs that suit them.
#[derive(Debug, Clone, Copy)]
pub struct RunShape {
    pub units: usize,
    /// The most rows of all the items together, the longest side of a factor, and the most terms in one product.
    rows: usize,
    side: usize,
    terms: usize,
}

impl RunShape {
    pub fn new(scalar: Scalar, limits: &Limits) -> Self {
        // Each unit has three values and two exponents in shared memory.
        let room = limits.shared_bytes / (3 * scalar.bytes() + 16);
        let units = 1 << RUN_UNITS.min(limits.units).min(room).ilog2();
        // A step counts as a few terms however small it is, so this errs low.
        let terms = limits.launch_steps(Step::real([1; 3], scalar).extended()) / RUN;
        Self {
            units,
            rows: RUN_ROWS * limits.processors(),
            side: units.min(limits.launch_loops() / RUN / 4),
            terms,
        }
    }

    /// Whether a run of so many `rows` in each item of a `batch` may go through a `factor`.
    pub fn takes(&self, batch: &[usize], rows: usize, factor: &View<Scalar>) -> bool {
        let (rows, [(columns, _), (terms, _)]) =
            (batch.iter().product::<usize>() * rows, [1, 2].map(|n| factor.axis(n)));
        (rows <= self.rows && terms.max(columns) <= self.side)
            && terms * columns <= RUN_AREA.min(self.terms / rows)
            && factor.batch_axes(2, batch).0.len() == 1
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
