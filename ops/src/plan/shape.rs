//! The launch shapes of each kernel family, and what they cost.

use std::fmt;

use crate::tuning::{PLANE, READ_COST, REGISTERS, STRETCH, measured_shape};
use crate::{Limits, LogShape, TrellisShape, Tuning};

/// A shape of the fold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    /// Units hold the rows, in their registers.
    Unit(UnitShape),
    /// Likewise, but a cube's units cut one run between them, and then join their products.
    Team(UnitShape),
    /// Cubes hold them, in shared memory.
    Cube(CubeShape),
    /// The units of a strip hold them, as logarithms.
    Log(LogShape),
    /// Each unit holds one logarithm of a single row, and its column of a transition.
    Trellis(TrellisShape),
}

impl Fold {
    /// The runs of `rows` rows that fill the device.
    pub(super) fn filling(
        &self,
        size: usize,
        rows: usize,
        bytes: usize,
        limits: &Limits,
        tuning: &Tuning,
    ) -> usize {
        let (resident, height) = match self {
            Self::Unit(shape) => (tuning.resident_units, shape.rows),
            Self::Team(shape) => ((tuning.resident_units / shape.team).max(1), shape.rows),
            Self::Cube(shape) => (
                tuning.resident_cubes.unwrap_or_else(|| shape.resident(size, bytes, limits)),
                shape.height(),
            ),
            Self::Log(shape) => (
                tuning.resident_cubes.unwrap_or_else(|| shape.resident(bytes, limits)),
                shape.height(),
            ),
            Self::Trellis(_) => unreachable!("a trellis never cuts a chain"),
        };
        (limits.processors.unwrap_or(tuning.processors) * resident / rows.div_ceil(height)).max(1)
    }

    /// The most loop iterations that a unit makes in one step.
    pub(super) fn loops_per_step(&self, size: usize) -> usize {
        let shape = match self {
            Self::Cube(shape) => shape,
            Self::Log(shape) => return shape.loops_per_step(),
            Self::Trellis(shape) => return shape.loops_per_step(),
            Self::Unit(_) | Self::Team(_) => return 4,
        };
        // Three tries and a contraction pass over the slabs. For each try, and to absorb exponents, a
        // keeper passes over its row and every unit over its share of the strip.
        let share = 4 * shape.rows * shape.quads / shape.bundle;
        4 * (size.div_ceil(shape.slab) * (shape.slab / shape.stretch + 2)
            + size.div_ceil(4)
            + share
            + 4)
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit(shape) => write!(formatter, "unit {}x{}", shape.rows, shape.depth),
            Self::Team(shape) => {
                write!(formatter, "team {}x{}x{}", shape.rows, shape.depth, shape.team)
            }
            Self::Cube(shape) => write!(formatter, "cube {shape}"),
            Self::Log(shape) => write!(formatter, "log {shape}"),
            Self::Trellis(shape) => write!(formatter, "trellis {}x{}", shape.crews, shape.lanes()),
        }
    }
}

/// How the unit fold spreads a running product over units.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct UnitShape {
    /// The side of a factor.
    pub size: usize,
    /// The rows that one unit holds.
    pub rows: usize,
    /// The factors that a unit reads at once.
    pub depth: usize,
    /// The units that compute the same rows, so as to write that many neighbouring states in one
    /// instruction, one each. It divides the depth, and is 1 unless states are written.
    pub copies: usize,
    /// The members that cut a run between them: a power of two, and 1 if there is no team. Unlike
    /// the rest of a shape, it decides the bracketing.
    pub team: usize,
}

impl UnitShape {
    /// The units that share a matrix.
    pub fn strips(&self) -> usize {
        self.size.div_ceil(self.rows)
    }

    /// The shape of a unit that holds a single row.
    pub(crate) fn one_row(&self) -> Self {
        Self { rows: 1, ..*self }
    }

    /// The shared memory of a shelf of `rows` rows, with room to align it.
    fn shelf_bytes(&self, rows: usize, bytes: usize) -> usize {
        rows * (self.size.next_multiple_of(4) * bytes + 8) + 64
    }

    /// The shared memory of a team's product.
    pub fn team_bytes(&self, bytes: usize) -> usize {
        self.shelf_bytes(self.team * (self.size | 1), bytes)
    }

    /// The shared memory of a team's scan.
    pub fn scan_bytes(&self, bytes: usize) -> usize {
        self.shelf_bytes(self.depth * (self.team + 2), bytes)
            + self.shelf_bytes(self.team * (2 * self.size + 3), bytes)
    }
}

/// A slab of `rows` rows by `width` quads of a factor, which `units` units carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SlabShape {
    pub rows: usize,
    pub width: usize,
    pub units: usize,
}

impl SlabShape {
    /// Its left half.
    pub fn half(&self) -> Self {
        Self { width: self.width / 2, ..*self }
    }

    /// The quads that each unit carries.
    pub fn share(&self) -> usize {
        match self.units / self.width {
            0 => (self.rows * self.width).div_ceil(self.units),
            lines => self.rows.div_ceil(lines),
        }
    }
}

/// How a cube spreads a block of a product over its units: a grid of `row_groups` by
/// `column_groups` tiles, each `rows` rows by `quads` groups of four columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the fields are described above")]
pub struct CubeShape {
    pub rows: usize,
    pub quads: usize,
    pub row_groups: usize,
    pub column_groups: usize,
    /// The rows of a tile that are neighbours, and so are read together: up to sixteen bytes.
    pub bundle: usize,
    /// The rows of a factor that are in shared memory at once.
    pub slab: usize,
    /// The rows of a slab that are unrolled together. It divides the slab.
    pub stretch: usize,
    /// The slabs that shared memory has room for. With 1, a slab may be twice as deep, but takes a
    /// second barrier.
    pub buffers: usize,
    /// Whether slabs pass through shared memory. If not, there is one row group.
    pub staged: bool,
    /// The units in the cube: one for each tile and for each row, in whole planes.
    pub units: usize,
}

impl CubeShape {
    /// A staged shape with the fewest units that serve it.
    pub fn new(tile: [usize; 2], groups: [usize; 2], slab: usize) -> Self {
        let ([rows, quads], [row_groups, column_groups]) = (tile, groups);
        let units = (row_groups * column_groups.max(rows)).next_multiple_of(PLANE);
        let short = |stretch: &usize| {
            slab.is_multiple_of(*stretch)
                && (*stretch <= 8 || stretch * rows * quads * 4 <= STRETCH)
        };
        let stretch = (1..=slab).rev().find(short).unwrap_or(1);
        Self {
            rows,
            quads,
            row_groups,
            column_groups,
            bundle: 1 << rows.trailing_zeros().min(2),
            slab,
            stretch,
            buffers: 2,
            staged: true,
            units,
        }
    }

    /// The same shape for values of so many bytes.
    #[must_use]
    pub fn for_bytes(self, bytes: usize) -> Self {
        Self { bundle: self.bundle.min(16 / bytes), ..self }
    }

    /// The rows in the block.
    pub fn height(&self) -> usize {
        self.rows * self.row_groups
    }

    /// The quads across the block.
    pub fn width(&self) -> usize {
        self.quads * self.column_groups
    }

    /// How far a tile's row `i` is from its first.
    pub fn row_offset(&self, i: usize) -> usize {
        i / self.bundle * self.bundle * self.row_groups + i % self.bundle
    }

    /// How far a tile's quad `j` is from its first.
    pub fn quad_offset(&self, j: usize) -> usize {
        j * self.column_groups
    }

    /// The quads of a slab that each unit carries.
    pub fn share(&self) -> usize {
        self.slab_shape().share()
    }

    pub(crate) fn slab_shape(&self) -> SlabShape {
        SlabShape { rows: self.slab, width: self.width(), units: self.units }
    }

    /// The blocks that cover a matrix.
    pub fn blocks(&self, size: usize) -> usize {
        size.div_ceil(self.height()) * size.div_ceil(4 * self.width())
    }

    /// The quads of shared memory that the cube fold stages slabs in.
    pub fn staged_quads(&self, size: usize) -> usize {
        if self.staged {
            size.div_ceil(self.slab).min(self.buffers) * self.slab * self.width()
        } else {
            0
        }
    }

    /// The longer side of the block, in scalars.
    pub fn square_side(&self) -> usize {
        self.height().max(4 * self.width())
    }

    /// The shared memory of the cube fold, with room to align each array.
    pub fn fold_bytes(&self, size: usize, bytes: usize) -> usize {
        let floats =
            (4 * self.width() + self.column_groups) * self.height() + 4 * self.staged_quads(size);
        floats * bytes + 16 * self.height() + if self.staged { 8 * size } else { 0 } + 128
    }

    /// The shared memory that contracting within the fold adds.
    pub fn contraction_bytes(&self, bytes: usize) -> usize {
        self.height() * (self.square_side() + 4 * self.width()) * bytes + 64
    }

    /// The shared memory of the tree's product.
    pub fn block_bytes(&self, bytes: usize) -> usize {
        2 * self.slab * (self.height() + 4 * self.width()) * bytes
    }

    /// An estimate of the cubes that one multiprocessor runs at once.
    pub(super) fn resident(&self, size: usize, bytes: usize, limits: &Limits) -> usize {
        let measured = [size, size / 2].map(|rows| measured_shape([rows, size], bytes, limits));
        if let Some((_, cubes)) = measured.into_iter().flatten().find(|(shape, _)| shape == self) {
            return cubes;
        }
        // As CUDA 13 allocates them; cubecl has no way to ask for fewer.
        let sums = self.rows * self.quads * bytes;
        let registers =
            (sums * 13 / 4 + 20).next_multiple_of(8).min(256).min(REGISTERS / self.units);
        // A device that allows a cube little shared memory has enough for about two such cubes.
        let shared = limits.shared_bytes.max(96 << 10);
        (REGISTERS / (registers * self.units))
            .min(shared / self.fold_bytes(size, bytes))
            .clamp(1, 32)
    }

    /// The instructions that one plane issues for one step of the cube fold, roughly.
    pub(super) fn plane_cost(&self, size: usize, bytes: usize) -> usize {
        let slabs = size.div_ceil(self.slab);
        let sums = self.rows * self.quads * bytes;
        let reads = (self.rows.div_ceil(4) + self.quads) * bytes / 4;
        let multiplying = slabs * self.slab * (sums + reads).max(reads * READ_COST);
        multiplying
            + slabs * (48 / self.buffers + 8 * self.share() + 16 * (self.slab / self.stretch))
            + 3 * sums
            + 120
    }
}

impl fmt::Display for CubeShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, quads, row_groups, column_groups, slab, stretch, .. } = self;
        write!(formatter, "{rows}x{quads}x{row_groups}x{column_groups}x{slab}x{stretch}")?;
        if self.buffers == 1 { write!(formatter, "x1") } else { Ok(()) }
    }
}
