//! The launch shape of the kernels for log space and max-plus.

use std::fmt;

use crate::tuning::{FLAT_UNITS, LOG_CUBE_BYTES, LOG_REGISTERS, PLANE, REGISTERS, TILE_UNITS};
use crate::{Error, Limits, Problem, Semiring};

/// How a cube spreads strips of rows over its units. A strip is `groups` tiles high, and a tile is
/// one quad of `tile` rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the fields are described above")]
pub struct LogShape {
    pub semiring: Semiring,
    /// The side of a factor.
    pub size: usize,
    /// The rows in a state.
    pub rows: usize,
    pub tile: usize,
    pub groups: usize,
    /// The units of a strip. Those with no tile help to read its factors.
    pub lanes: usize,
    /// The strips in a cube.
    pub jobs: usize,
    /// Whether each strip has its whole factor in shared memory.
    pub staged: bool,
}

impl LogShape {
    /// The tallest strips that the device has room for, staged if any can be.
    pub(super) fn choose(problem: &Problem, rows: usize, limits: &Limits) -> Result<Self, Error> {
        let (semiring, size, bytes) = (problem.semiring, problem.size, problem.scalar.bytes());
        let quads = size.div_ceil(4);
        let most_groups = (limits.units.min(TILE_UNITS) / quads).clamp(1, quads);
        let shape = |staged: bool, tile: usize, most: usize| {
            let (tile, bands) = (tile.min(rows), rows.div_ceil(tile));
            let groups = bands.div_ceil(bands.div_ceil(most));
            let lanes = quads * if staged && rows == 1 { most_groups } else { groups };
            Self { semiring, size, rows, tile, groups, lanes, jobs: 1, staged }
        };
        let tall = |staged| (1..=most_groups).rev().map(move |most| shape(staged, 4, most));
        let least = shape(false, 1, 1);
        let mut shapes = tall(true).chain(tall(false)).chain([shape(false, 2, 1), least]);
        let fits = |shape: &Self| {
            shape.shared_bytes(bytes) <= limits.shared_bytes && shape.units() <= limits.units
        };
        let strip = shapes.find(fits).ok_or(Error::TooLarge {
            what: "row of logarithms that one cube holds",
            bytes: least.shared_bytes(bytes) as u128,
            limit: limits.shared_bytes.min(limits.units * 14 * bytes) as u64,
        })?;
        let cubes = (2..=FLAT_UNITS / strip.lanes).rev().map(|jobs| Self { jobs, ..strip });
        let mut small = cubes.filter(|shape| shape.shared_bytes(bytes) <= LOG_CUBE_BYTES);
        let full = |shape: &Self| shape.units() - shape.jobs * shape.lanes < shape.lanes;
        Ok(small.find(|shape| fits(shape) && full(shape)).unwrap_or(strip))
    }

    /// The quads in a row.
    pub fn quads(&self) -> usize {
        self.size.div_ceil(4)
    }

    /// The rows in a strip.
    pub fn height(&self) -> usize {
        self.tile * self.groups
    }

    /// The strips that cover a state.
    pub fn strips(&self) -> usize {
        self.rows.div_ceil(self.height())
    }

    /// The units in the cube, in whole planes.
    pub fn units(&self) -> usize {
        (self.jobs * self.lanes).next_multiple_of(PLANE)
    }

    /// Whether a strip has a unit for each 4×4 piece of its factor, which can then wait in registers.
    pub fn reads_ahead(&self) -> bool {
        self.staged && self.lanes >= self.quads().pow(2)
    }

    /// The quads of shared memory for `rows` rows. It is odd, to spread strips over the banks.
    fn pitch(&self, rows: usize) -> usize {
        (rows * self.quads() + (rows - 1) / 4) | 1
    }

    /// The quads of shared memory for one copy of a strip.
    pub fn state_pitch(&self) -> usize {
        self.pitch(self.height())
    }

    /// Likewise, for its factor.
    pub fn stage_pitch(&self) -> usize {
        if self.staged { self.pitch(4 * self.quads()) } else { 1 }
    }

    /// The peaks of a strip: one for each quad.
    pub fn peaks(&self) -> usize {
        self.height() * self.quads()
    }

    /// The shared memory of the flow, which takes more than the fold, with room to align each array.
    pub fn shared_bytes(&self, bytes: usize) -> usize {
        let floats = 4 * (3 * self.state_pitch() + self.stage_pitch()) + 2 * self.peaks();
        self.jobs * (floats * bytes + 4) + 256
    }

    /// Whether one strip is a whole matrix, so that the flow can sum a factor's gradient itself.
    pub(super) fn contracts(&self) -> bool {
        let whole = self.rows == self.size && self.strips() == 1 && self.tile == self.size.min(4);
        whole && self.semiring == Semiring::Log
    }

    /// An estimate of the strips that one multiprocessor runs at once.
    pub(super) fn resident(&self, bytes: usize, limits: &Limits) -> usize {
        let registers = (LOG_REGISTERS * bytes / 4).min(256) * self.units();
        let shared = limits.shared_bytes.max(96 << 10) / self.shared_bytes(bytes);
        self.jobs * (REGISTERS / registers).min(shared).clamp(1, 32)
    }

    /// The most loop iterations that a unit makes in one step of the fold or the flow.
    pub(super) fn loops_per_step(&self) -> usize {
        let staging = if self.staged { self.quads().pow(2).div_ceil(self.lanes) } else { 0 };
        7 * self.size + staging + 16
    }
}

impl fmt::Display for LogShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}x{}", self.tile, self.groups, self.jobs)?;
        if self.staged { Ok(()) } else { write!(formatter, " unstaged") }
    }
}
