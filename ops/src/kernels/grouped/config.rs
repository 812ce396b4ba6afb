//! The launch shape of a grouped step, and its cost.

use std::fmt;

use crate::kernels::common::{PLANE, REGISTERS, TILE_UNITS};
use crate::spec::Limits;

/// The most entries in a table. The sort keeps a counter for each in shared memory.
pub const MOST_SYMBOLS: usize = 2047;
/// The most lanes in a tile. Taller tiles leave more of each symbol's last one empty.
const MOST_HEIGHT: usize = 128;
/// The bytes of sums that a unit keeps in registers.
const SUM_BYTES: usize = 320;
/// The bytes of the next K-tile that it keeps there.
const FETCH_BYTES: usize = 256;
/// The size of a K-tile: where other cubes work while one waits for its next, and where none does.
const STAGE_BYTES: [usize; 2] = [8 << 10, 48 << 10];
/// The shared memory that leaves room for three cubes on one of an H100's multiprocessors.
const CUBE_BYTES: usize = 72 << 10;
/// The registers that a unit needs besides its sums.
const OTHER_REGISTERS: usize = 84;
/// With fewer cubes than this on a multiprocessor, it idles while they gather and scatter their lanes.
///
/// On an H200, a step of 100×100 factors from a table of 100 took so many microseconds:
///
/// | Shape | Cubes that fit | 65,536 lanes | 262,144 lanes |
/// |---|--:|--:|--:|
/// | 4x5x24x5 | 3 | 54 | 204 |
/// | 2x5x32x5 | 3 | 58 | 199 |
/// | 4x5x32x5 | 2 | 80 | 244 |
/// | 8x2x12x5 | 2 | 64 | 261 |
/// | 8x2x16x5 | 1 | 73 | 272 |
const RESIDENT_CUBES: usize = 3;
/// The multiply-adds that take as long as reading a vec4 from shared memory, and from the cache.
const READ_COSTS: [usize; 2] = [4, 64];
/// A step is spread from this size on, if tiles of at most so many lanes would give each multiprocessor one. On an
/// H100 a cube that took all the columns of a matrix of size 1024 took 73 microseconds, however few its lanes.
const SPREAD_SIZE: usize = 512;
const SPREAD_TALLEST: usize = 3;
/// The lanes in a tile of a spread step, and the vec4s in a strip.
const SPREAD_TILE: [usize; 2] = [16, 8];
/// The lanes of which one of its units sums a vec4, and the units that share each sum.
const SPREAD_SUMS: [usize; 2] = [4, 8];

/// How a cube multiplies a tile of lanes by a matrix. All shapes with as many parts give the same bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct GroupedShape {
    pub(crate) size: usize,
    /// The lanes of which a unit sums a part.
    pub(crate) rows: usize,
    /// The vec4s in that part.
    pub(crate) vec4s: usize,
    /// The units that share a tile's lanes out among them.
    pub(crate) row_groups: usize,
    /// A K-tile has four times this many rows of the matrix.
    pub(crate) depth: usize,
    /// The vec4s of the matrix's rows that one cube takes. Unless the step is spread, that is all of them.
    pub(crate) strip: usize,
    /// The units that share the terms of one sum.
    pub(crate) parts: usize,
}

impl GroupedShape {
    /// For factors of a `size`: each unit sums `rows` lanes by `vec4s` vec4s, a tile has `row_groups`
    /// times that many lanes, and `4 × depth` rows of the matrix are in shared memory at once.
    ///
    /// # Panics
    ///
    /// If a tile has more lanes than its cube has units.
    pub fn new(size: usize, [rows, vec4s]: [usize; 2], row_groups: usize, depth: usize) -> Self {
        let strip = size.div_ceil(4);
        let shape =
            Self { size, rows, vec4s, row_groups, depth: depth.min(strip), strip, parts: 1 };
        assert!(shape.height() <= shape.units(), "each lane of a tile needs a unit of its own");
        shape
    }

    /// Spreads a step over strips of columns, with a cube for every `strip` of so many vec4s.
    ///
    /// # Panics
    ///
    /// As [`new`](Self::new) does.
    pub fn spread(self, strip: usize) -> Self {
        let shape = Self { strip: strip.min(self.width()), ..self };
        assert!(shape.height() <= shape.units(), "each lane of a tile needs a unit of its own");
        shape
    }

    /// Shares the terms of each sum among so many units.
    pub fn in_parts(self, parts: usize) -> Self {
        Self { parts, ..self }
    }

    /// The cheapest shape that fits the device, if any does. Tiles of `tallest` lanes would give each
    /// multiprocessor one, and scalars take so many `bytes`.
    pub(crate) fn choose(
        [size, tallest]: [usize; 2],
        bytes: usize,
        limits: &Limits,
    ) -> Option<Self> {
        let (width, alone) = (size.div_ceil(4), tallest < MOST_HEIGHT);
        if size >= SPREAD_SIZE && tallest <= SPREAD_TALLEST {
            let ([height, strip], [rows, parts]) = (SPREAD_TILE, SPREAD_SUMS);
            let depth = FETCH_BYTES * height / (16 * bytes);
            let shape = |halvings: usize| {
                let groups = (height >> halvings) / rows;
                Self::new(size, [rows, 1], groups, depth >> halvings).spread(strip).in_parts(parts)
            };
            let spread = (0..3).map(shape).find(|shape| {
                shape.shared_bytes(bytes) <= limits.shared_bytes && shape.units() <= limits.units
            });
            if spread.is_some() {
                return spread;
            }
        }
        let room = if alone { limits.shared_bytes } else { CUBE_BYTES.min(limits.shared_bytes) };
        let stage = STAGE_BYTES[usize::from(alone)].min(room / 2);
        let depth = (stage / (16 * width * bytes)).clamp(1, width);
        let tiles = [1, 2, 4, 8].into_iter().flat_map(|rows| (1..=5).map(move |at| [rows, at]));
        let shapes = tiles.filter(|[rows, vec4s]| 4 * rows * vec4s * bytes <= SUM_BYTES).flat_map(
            |[rows, vec4s]| {
                [1, 2, 4, 8, 16, 24, 32, 64].map(|row_groups| {
                    let shape =
                        Self { size, rows, vec4s, row_groups, depth, strip: width, parts: 1 };
                    let held = FETCH_BYTES * shape.units() / (16 * width * bytes);
                    Self { depth: depth.min(held).max(1), ..shape }
                })
            },
        );
        let fits = |shape: &Self| {
            shape.height() <= tallest.min(MOST_HEIGHT).next_power_of_two().min(shape.units())
                && shape.units() <= TILE_UNITS.min(limits.units)
                && shape.shared_bytes(bytes) <= room
        };
        shapes.filter(fits).min_by_key(|shape| shape.cost(alone, bytes))
    }

    /// The time of four terms of each of one lane's sums, in multiply-adds. A cube that is `alone` on
    /// its multiprocessor takes as long with few units as with many.
    fn cost(&self, alone: bool, bytes: usize) -> usize {
        let (sums, reads) = (16 * self.rows * self.vec4s, self.rows + 4 * self.vec4s);
        let units = if alone { TILE_UNITS } else { self.units() };
        let cube = units * (sums + READ_COSTS[0] * reads) + READ_COSTS[1] * 4 * self.width();
        let idles = !alone && RESIDENT_CUBES * self.registers(bytes) > REGISTERS;
        (cube + if idles { cube / 4 } else { 0 }) / self.height()
    }

    /// An estimate of a cube's registers.
    fn registers(&self, bytes: usize) -> usize {
        self.units() * (self.rows * self.vec4s * bytes + OTHER_REGISTERS)
    }

    /// An estimate of the cubes that one multiprocessor runs at once.
    pub(crate) fn resident(&self, bytes: usize) -> usize {
        (REGISTERS / self.registers(bytes))
            .min(RESIDENT_CUBES * CUBE_BYTES / self.shared_bytes(bytes))
            .max(1)
    }

    /// The vec4s in a row.
    pub(crate) fn width(&self) -> usize {
        self.size.div_ceil(4)
    }

    /// The cubes that share a tile's sums.
    pub(crate) fn strips(&self) -> usize {
        self.width().div_ceil(self.strip)
    }

    pub(crate) fn is_spread(&self) -> bool {
        self.strips() > 1
    }

    /// The vec4s from one lane to the next in shared memory. It is odd, so that neighbouring lanes
    /// lie in different banks.
    pub(crate) fn pitch(&self) -> usize {
        self.width() | 1
    }

    /// The lanes in a tile.
    pub(crate) fn height(&self) -> usize {
        self.rows * self.row_groups
    }

    pub(crate) fn column_groups(&self) -> usize {
        self.strip.div_ceil(self.vec4s)
    }

    /// The units that take one part of each sum.
    pub(crate) fn part_units(&self) -> usize {
        self.row_groups * self.column_groups()
    }

    /// The units in a cube, in whole planes.
    pub(crate) fn units(&self) -> usize {
        (self.parts * self.part_units()).next_multiple_of(PLANE)
    }

    /// The vec4s in a K-tile.
    pub(crate) fn staged(&self) -> usize {
        4 * self.depth * self.strip
    }

    /// A K-tile, and room for the units whose last vec4s lie past the end of its last row. At the end it holds the sums' parts.
    pub(crate) fn stage_len(&self) -> usize {
        let parts = (self.parts - 1) * self.part_units() * self.rows * self.vec4s;
        (self.staged() + self.vec4s).max(parts)
    }

    /// The shared memory of a cube: the tile, a K-tile, and each lane's number, tag and scale.
    pub(crate) fn shared_bytes(&self, bytes: usize) -> usize {
        let vec4s = self.height() * self.pitch() + self.stage_len();
        4 * bytes * vec4s + self.height().next_multiple_of(4) * (20 + bytes)
    }

    /// The most loop iterations that a unit makes in a step.
    pub(crate) fn loops(&self) -> usize {
        5 * self.width()
    }

    /// The most tiles that so many lanes fill, when they are sorted among so many symbols.
    pub(crate) fn tiles(&self, lanes: usize, symbols: usize) -> usize {
        (lanes / self.height() + symbols).min(lanes)
    }
}

impl fmt::Display for GroupedShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, vec4s, row_groups, depth, .. } = self;
        write!(formatter, "grouped {rows}x{vec4s}x{row_groups}x{depth}")?;
        if self.parts > 1 {
            write!(formatter, "x{}", self.parts)?;
        }
        if self.is_spread() { write!(formatter, " in {} strips", self.strips()) } else { Ok(()) }
    }
}
