//! The launch shape of the kernels for log space and max-plus.

use std::fmt;

use super::strips::StripShape;
use crate::device::FLAT_UNITS;
use crate::kernels::common::{PLANE, REGISTERS, TILE_UNITS};
use crate::spec::{Error, Limits, Problem, Semiring, SourceKind};

/// The shared memory past which a cube takes no more panels of logarithms.
const LOG_CUBE_BYTES: usize = 24 << 10;
/// An estimate of the registers that a unit of such a panel takes in f32.
const LOG_REGISTERS: usize = 96;
/// A vector has [slices](super::slices) past this size, if its batch has at most so many chains for each multiprocessor.
/// A larger batch keeps the device busy by itself, and a step that is not a real product gains nothing by slices.
const UNSLICED_SIZE: usize = 64;
const SLICED_CHAINS: usize = 2;
/// The most slices.
const MOST_SLICES: usize = 16;
/// The most units of them all: for a real product of up to [`LIGHT_SIZE`], whose step is mostly barriers, and for any other step.
const SLICED_UNITS: [usize; 2] = [512, 1024];
const LIGHT_SIZE: usize = 256;

/// How a cube spreads panels of rows over its units. A panel is `groups` tiles high, and a tile is
/// one vec4 of `tile` rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LogShape {
    pub semiring: Semiring,
    /// The size of a factor.
    pub size: usize,
    /// The rows in a state.
    pub rows: usize,
    pub tile: usize,
    pub groups: usize,
    /// The units of a panel. Those with no tile help to read its factors.
    pub panel_units: usize,
    /// The panels in a cube.
    pub jobs: usize,
    /// Whether each panel has its whole factor in shared memory.
    pub staged: bool,
    /// The [slices](super::slices) that share a vector's step, each a group of units. With 1 there are none.
    pub slices: usize,
    /// Whether the slices read a transition's [exponentials](super::exponentials) from a copy.
    pub exponentiates: bool,
    /// The [strips](super::strips) that take the panels' place in a pass over whole Markov chains.
    pub strips: Option<StripShape>,
}

impl LogShape {
    /// The tallest panels that the device has room for, staged if any can be.
    pub(crate) fn choose(problem: &Problem, rows: usize, limits: &Limits) -> Result<Self, Error> {
        let (semiring, size, bytes) = (problem.semiring, problem.size, problem.scalar.bytes());
        let vec4s = size.div_ceil(4);
        let most_groups = (limits.units.min(TILE_UNITS) / vec4s).clamp(1, vec4s);
        let shape = |staged: bool, tile: usize, most: usize| {
            let (tile, bands) = (tile.min(rows), rows.div_ceil(tile));
            let groups = bands.div_ceil(bands.div_ceil(most));
            let panel_units = vec4s * if staged && rows == 1 { most_groups } else { groups };
            let (jobs, slices, exponentiates) = (1, 1, false);
            Self {
                semiring,
                size,
                rows,
                tile,
                groups,
                panel_units,
                jobs,
                staged,
                slices,
                exponentiates,
                strips: None,
            }
        };
        let tall = |staged| (1..=most_groups).rev().map(move |most| shape(staged, 4, most));
        let least = shape(false, 1, 1);
        let mut shapes = tall(true).chain(tall(false)).chain([shape(false, 2, 1), least]);
        let fits = |shape: &Self| {
            shape.shared_bytes(bytes) <= limits.shared_bytes && shape.units() <= limits.units
        };
        let panel = shapes.find(fits).ok_or(Error::TooLarge {
            what: "row of logarithms that one cube holds",
            bytes: least.shared_bytes(bytes) as u128,
            limit: limits.shared_bytes.min(limits.units * 14 * bytes) as u64,
        })?;
        if let Some(sliced) = panel.sliced(problem, limits).find(fits) {
            return Ok(sliced);
        }
        let cubes = (2..=FLAT_UNITS / panel.panel_units).rev().map(|jobs| Self { jobs, ..panel });
        let mut small = cubes.filter(|shape| shape.shared_bytes(bytes) <= LOG_CUBE_BYTES);
        let full =
            |shape: &Self| shape.units() - shape.jobs * shape.panel_units < shape.panel_units;
        Ok(small.find(|shape| fits(shape) && full(shape)).unwrap_or(panel))
    }

    /// Adds strips, if they suit the problem or are `forced`. In log space they need the copy of the exponentials.
    pub(crate) fn with_strips(self, problem: &Problem, limits: &Limits, forced: bool) -> Self {
        let exponentiates = self.semiring == Semiring::Log;
        let may = self.rows == 1 && (!exponentiates || self.copy_fits(problem, limits));
        match StripShape::choose(problem, limits, forced).filter(|_| may) {
            None => self,
            strips => Self { strips, exponentiates, ..self },
        }
    }

    /// The ways to give this panel slices, from the most to the fewest. There are none unless
    /// slices suit the problem.
    fn sliced(self, problem: &Problem, limits: &Limits) -> impl Iterator<Item = Self> {
        let suits = self.rows == 1
            && self.size > UNSLICED_SIZE
            && problem.chains <= SLICED_CHAINS * limits.processors();
        let units =
            SLICED_UNITS[usize::from(self.size > LIGHT_SIZE || self.semiring == Semiring::MaxPlus)];
        let most = if suits { MOST_SLICES.min(units / self.vec4s()) } else { 0 };
        let exponentiates = (problem.source == SourceKind::Markov && problem.shared)
            && (self.semiring == Semiring::Log && !self.staged)
            && self.copy_fits(problem, limits);
        let shape = move |slices| Self {
            slices,
            panel_units: slices * self.vec4s(),
            exponentiates,
            ..self
        };
        (2..=most).rev().map(shape)
    }

    fn copy_len(&self) -> usize {
        2 * (4 * self.vec4s()).pow(2)
    }

    fn copy_fits(&self, problem: &Problem, limits: &Limits) -> bool {
        self.copy_len() * problem.scalar.bytes() <= limits.pooled_bytes() as usize
    }

    /// The values in the copy of a transition's exponentials, if it has one.
    pub(crate) fn exponentials(&self) -> usize {
        if self.exponentiates { self.copy_len() } else { 0 }
    }

    /// The scratch of a fold over so many chains of at most so many steps. A backward pass takes up to three times as much.
    pub(crate) fn scratch_bytes(&self, [chains, steps]: [usize; 2], bytes: usize) -> usize {
        let board =
            |strips: StripShape| strips.board_bytes(chains, steps.min(strips.longest(chains)));
        self.exponentials() * bytes + self.strips.map_or(0, board)
    }

    /// The vec4s of shared memory for the slices' parts.
    pub fn parts(&self) -> usize {
        if self.slices > 1 { self.panel_units } else { 0 }
    }

    /// The vec4s in a row.
    pub fn vec4s(&self) -> usize {
        self.size.div_ceil(4)
    }

    /// The rows in a panel.
    pub fn height(&self) -> usize {
        self.tile * self.groups
    }

    /// The panels that cover a state.
    pub fn panels(&self) -> usize {
        self.rows.div_ceil(self.height())
    }

    /// The units in the cube, in whole planes.
    pub fn units(&self) -> usize {
        (self.jobs * self.panel_units).next_multiple_of(PLANE)
    }

    /// Whether a panel has a unit for each 4×4 piece of its factor, which can then wait in registers.
    pub fn prefetches(&self) -> bool {
        self.staged && self.panel_units >= self.vec4s().pow(2)
    }

    /// The vec4s of shared memory for `rows` rows. It is odd, to spread panels over the banks.
    fn pitch(&self, rows: usize) -> usize {
        (rows * self.vec4s() + (rows - 1) / 4) | 1
    }

    /// The vec4s of shared memory for one copy of a panel.
    pub fn state_pitch(&self) -> usize {
        self.pitch(self.height())
    }

    /// The vec4s of shared memory for a panel's factor.
    pub fn stage_pitch(&self) -> usize {
        if self.staged { self.pitch(4 * self.vec4s()) } else { 1 }
    }

    /// The peaks of a panel: one for each vec4.
    pub fn peaks(&self) -> usize {
        self.height() * self.vec4s()
    }

    /// The shared memory of the backward pass, which takes the most, with room for alignment.
    pub fn shared_bytes(&self, bytes: usize) -> usize {
        let floats =
            4 * (3 * self.state_pitch() + self.stage_pitch() + self.parts()) + 2 * self.peaks();
        self.jobs * (floats * bytes + 4) + 256
    }

    /// Whether one panel is a whole matrix, so the backward pass can sum a factor's gradient.
    pub(crate) fn contracts(&self) -> bool {
        let whole = self.rows == self.size && self.panels() == 1 && self.tile == self.size.min(4);
        whole && self.semiring == Semiring::Log
    }

    /// An estimate of the occupancy: the panels that one multiprocessor runs at once.
    pub(crate) fn resident(&self, bytes: usize, limits: &Limits) -> usize {
        let registers = (LOG_REGISTERS * bytes / 4).min(256) * self.units();
        let shared = limits.shared_bytes.max(96 << 10) / self.shared_bytes(bytes);
        self.jobs * (REGISTERS / registers).min(shared).clamp(1, 32)
    }

    /// The most loop iterations that a unit makes in one step, forwards or backwards.
    pub(crate) fn loops_per_step(&self) -> usize {
        let staging = if self.staged { self.vec4s().pow(2).div_ceil(self.panel_units) } else { 0 };
        7 * self.size + staging + 16
    }
}

impl fmt::Display for LogShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "log {}x{}x{}", self.tile, self.groups, self.jobs)?;
        if !self.staged {
            write!(formatter, " unstaged")?;
        }
        match self.strips {
            Some(strips) => write!(formatter, " in strips of {} teams", strips.teams),
            None if self.slices > 1 => write!(formatter, " in {} slices", self.slices),
            None => Ok(()),
        }
    }
}
