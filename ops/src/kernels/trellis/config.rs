//! The launch shape that gives each row of a small Markov chain a unit.

use std::fmt;

use crate::kernels::common::{PLANE, Pass};
use crate::spec::{Limits, Problem, Semiring, count};

/// The longest row. A unit keeps a few of them in registers.
const ROW_BYTES: usize = 128;
/// The largest size at which a unit has registers for a whole matrix.
const UNROLLED_SIZE: usize = 8;
/// The most units in a cube.
const UNITS: usize = 128;
/// The most positions of each run in a tile, and the most bytes of all its values.
const DEEPEST: usize = 16;
const TILE_BYTES: usize = 16 << 10;

/// The trellis kernels' constants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TrellisParams {
    /// The fewest positions, of all the chains together, that keep enough units busy.
    pub fewest_positions: usize,
    /// The largest size at which a unit for each chain beats the HMM kernels' cube.
    pub unrivalled_size: usize,
    /// The runs that fill one multiprocessor.
    pub resident: usize,
    /// The fewest positions in a run of a chain that is cut.
    pub shortest_run: usize,
    /// The partial products in a run of each level above the positions.
    pub level_run: usize,
}

impl Default for TrellisParams {
    fn default() -> Self {
        Self {
            fewest_positions: 1 << 16,
            unrivalled_size: 12,
            resident: 512,
            shortest_run: 32,
            level_run: 8,
        }
    }
}

/// A cube takes a few runs, with a unit for each of their rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TrellisShape {
    pub semiring: Semiring,
    /// The states.
    pub size: usize,
    /// The rows of a run: 1, or all those of its product.
    pub rows: usize,
    /// The runs in a cube.
    pub runs: usize,
    /// The positions of each run in a tile.
    pub depth: usize,
}

impl TrellisShape {
    /// The largest cube, and then the deepest tile, that the device has room for.
    pub(crate) fn choose(problem: &Problem, rows: usize, limits: &Limits) -> Option<Self> {
        let (semiring, size, bytes) = (problem.semiring, problem.size, problem.scalar.bytes());
        let tiles = |units: usize| {
            let shape = move |power| Self {
                semiring,
                size,
                rows,
                runs: units / rows,
                depth: 2usize.pow(power),
            };
            (0..=DEEPEST.ilog2()).rev().map(shape)
        };
        if size * bytes > ROW_BYTES {
            return None;
        }
        [UNITS, PLANE].into_iter().flat_map(tiles).find(|shape| {
            shape.runs * shape.depth * size * bytes <= TILE_BYTES
                && (rows > 1 || shape.lanes(size) <= shape.units())
                && shape.shared_bytes(bytes) <= limits.shared_bytes
                && shape.units() <= limits.units
        })
    }

    /// The vec4s in a row.
    pub fn vec4s(&self) -> usize {
        self.size.div_ceil(4)
    }

    /// The units in the cube, in whole planes.
    pub fn units(&self) -> usize {
        (self.runs * self.rows).next_multiple_of(PLANE)
    }

    /// Whether a step sums exponentials. With one state, the only term is the sum.
    pub fn sums(&self) -> bool {
        self.semiring == Semiring::Log && self.size > 1
    }

    /// Whether even the exact sums are written out term by term. Only then can a unit sum the transition's gradient.
    pub fn unrolls(&self) -> bool {
        self.size <= UNROLLED_SIZE
    }

    /// A run's room in a tile that has `width` values for each position. It is odd, to spread runs over the banks.
    pub fn pitch(&self, width: usize) -> usize {
        (self.depth * width) | 1
    }

    /// The units that move a run's part of such a tile, with one value each.
    pub fn lanes(&self, width: usize) -> usize {
        (self.depth * width).next_power_of_two()
    }

    /// The turns in which a cube moves all of it.
    pub fn turns(&self, width: usize) -> usize {
        self.runs.div_ceil(self.units() / self.lanes(width))
    }

    /// The bits of a back-pointer.
    pub fn pointer_bits(&self) -> usize {
        if self.size <= 16 { 4 } else { 8 }
    }

    /// The `u32`s that hold a position's back-pointers.
    pub fn pointer_words(&self) -> usize {
        (self.size * self.pointer_bits()).div_ceil(32)
    }

    /// The memory of the back-pointers of a pass, in which every run has as many as the longest.
    pub(crate) fn pointer_bytes(&self, pass: Pass) -> u128 {
        count(&[pass.chains, pass.runs(), pass.run, self.pointer_words(), 4])
    }

    /// The shared memory of the transition, the tile and the runs' bounds, with room for alignment.
    fn shared_bytes(&self, bytes: usize) -> usize {
        let floats = 4 * self.vec4s() * (2 * self.size + 2) + self.runs * self.pitch(self.size);
        floats * bytes + 4 * self.runs * (self.pitch(1) + 4) + 256
    }

    /// The most loop iterations that a unit makes at one position, forwards or backwards.
    pub(crate) fn loops_per_step(&self) -> usize {
        7 * self.size + 8
    }
}

impl fmt::Display for TrellisShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "trellis {}x{}", self.runs, self.depth)
    }
}
