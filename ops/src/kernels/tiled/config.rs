//! The launch shape of the tiled fold, and its constants. Every shape without slices gives the same bits.

use std::fmt;

use crate::kernels::common::PLANE;

/// The multiply-adds that a tile's inner loop is unrolled to. More is no faster on an H100.
const UNROLLED_WORK: usize = 800;

/// The tiled fold's constants. From d = 64 it runs at 72 to 88% of an H100's arithmetic limit.
/// `benches/sweep.txt` has the trials.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TiledParams {
    /// The largest size that it takes.
    pub largest_size: usize,
    /// The shortest run of a cube of more than one plane.
    pub shortest_run: usize,
    /// The size from which a product's few partial products go to the tree, since only thin panels of them fill the device.
    pub tree_size: usize,
    /// The size from which a scan may carry a few matrix states in thin panels.
    pub thin_size: usize,
}

impl Default for TiledParams {
    fn default() -> Self {
        Self { largest_size: 1024, shortest_run: 4, tree_size: 768, thin_size: 300 }
    }
}

/// A K-tile of `rows` rows by `width` vec4s of a factor, which `units` units carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct KTileShape {
    pub rows: usize,
    pub width: usize,
    pub units: usize,
}

impl KTileShape {
    /// Its left half.
    pub fn half(&self) -> Self {
        Self { width: self.width / 2, ..*self }
    }

    /// The vec4s that each unit carries.
    pub fn per_unit(&self) -> usize {
        match self.units / self.width {
            0 => (self.rows * self.width).div_ceil(self.units),
            lines => self.rows.div_ceil(lines),
        }
    }
}

/// How a cube spreads its part of a product, the cube tile, over its units: a grid of `row_groups`
/// by `column_groups` tiles, each `rows` rows by `vec4s` groups of four columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the fields are described above")]
pub struct TiledShape {
    pub rows: usize,
    pub vec4s: usize,
    pub row_groups: usize,
    pub column_groups: usize,
    /// The rows of a tile that are neighbours, and so are read together: up to sixteen bytes.
    pub vector_width: usize,
    /// The rows of a factor that are in shared memory at once.
    pub k_tile: usize,
    /// The rows of a K-tile that are unrolled together. It divides the K-tile.
    pub unroll: usize,
    /// The K-tiles that shared memory has room for. With 1, a K-tile may be twice as deep, but
    /// takes a second barrier.
    pub buffers: usize,
    /// Whether K-tiles pass through shared memory. If not, there is one row group.
    pub staged: bool,
    /// The slices that share the step of a vector or of a thin panel. With 1 there are none.
    pub slices: usize,
    /// The units in the cube: one for each tile and for each row, in whole planes.
    pub units: usize,
}

impl TiledShape {
    /// A staged shape with the fewest units that serve it.
    pub fn new(tile: [usize; 2], groups: [usize; 2], k_tile: usize) -> Self {
        let ([rows, vec4s], [row_groups, column_groups]) = (tile, groups);
        let units = (row_groups * column_groups.max(rows)).next_multiple_of(PLANE);
        let short = |unroll: &usize| {
            k_tile.is_multiple_of(*unroll)
                && (*unroll <= 8 || unroll * rows * vec4s * 4 <= UNROLLED_WORK)
        };
        let unroll = (1..=k_tile).rev().find(short).unwrap_or(1);
        Self {
            rows,
            vec4s,
            row_groups,
            column_groups,
            vector_width: 1 << rows.trailing_zeros().min(2),
            k_tile,
            unroll,
            buffers: 2,
            staged: true,
            slices: 1,
            units,
        }
    }

    /// Narrows the shape's vectors to suit values of so many bytes.
    #[must_use]
    pub fn for_bytes(self, bytes: usize) -> Self {
        Self { vector_width: self.vector_width.min(16 / bytes), ..self }
    }

    /// The rows in the cube tile.
    pub fn height(&self) -> usize {
        self.rows * self.row_groups
    }

    /// The vec4s across the cube tile.
    pub fn width(&self) -> usize {
        self.vec4s * self.column_groups
    }

    /// How far a tile's row `i` is from its first.
    pub fn row_offset(&self, i: usize) -> usize {
        i / self.vector_width * self.vector_width * self.row_groups + i % self.vector_width
    }

    /// How far a tile's vec4 `j` is from its first.
    pub fn vec4_offset(&self, j: usize) -> usize {
        j * self.column_groups
    }

    pub(crate) fn k_tile_shape(&self) -> KTileShape {
        KTileShape { rows: self.k_tile, width: self.width(), units: self.units }
    }

    /// The cube tiles that cover a matrix.
    pub fn cube_tiles(&self, size: usize) -> usize {
        size.div_ceil(self.height()) * size.div_ceil(4 * self.width())
    }

    /// The vec4s of shared memory that the fold stages K-tiles in.
    pub fn staged_vec4s(&self, size: usize) -> usize {
        let stages = if self.staged { size.div_ceil(self.k_tile).min(self.buffers) } else { 0 };
        stages * self.k_tile * self.width()
    }

    /// The units in a slice.
    pub fn slice_units(&self) -> usize {
        self.width().min(self.units / self.slices)
    }

    /// The vec4s of shared memory for the slices' parts. Each has an odd number, so that neighbouring slices share no bank.
    pub fn parts(&self) -> usize {
        if self.slices > 1 { self.slices * ((self.rows * self.width()) | 1) } else { 0 }
    }

    /// The exponents in shared memory: one for each row of a staged factor, or for each tile of a vector in slices.
    pub fn scales(&self, size: usize) -> usize {
        if self.staged {
            size
        } else if self.slices > 1 {
            self.width()
        } else {
            0
        }
    }

    /// The larger of the cube tile's height and width, in scalars.
    pub fn longer_edge(&self) -> usize {
        self.height().max(4 * self.width())
    }

    /// The shared memory of the fold, with room to align each array.
    pub fn fold_bytes(&self, size: usize, bytes: usize) -> usize {
        let floats = (4 * self.width() + self.column_groups) * self.height()
            + 4 * (self.staged_vec4s(size) + self.parts());
        floats * bytes + 16 * self.height() + 8 * self.scales(size) + 128
    }

    /// The shared memory that contracting within the fold adds.
    pub fn contraction_bytes(&self, bytes: usize) -> usize {
        self.height() * (self.longer_edge() + 4 * self.width()) * bytes + 64
    }

    /// The shared memory of the tree's product.
    pub fn gemm_bytes(&self, bytes: usize) -> usize {
        2 * self.k_tile * (self.height() + 4 * self.width()) * bytes
    }
}

impl fmt::Display for TiledShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, vec4s, row_groups, column_groups, k_tile, unroll, .. } = self;
        write!(formatter, "{rows}x{vec4s}x{row_groups}x{column_groups}x{k_tile}x{unroll}")?;
        if self.buffers == 1 {
            write!(formatter, "x1")?;
        }
        if self.slices > 1 { write!(formatter, " in {} slices", self.slices) } else { Ok(()) }
    }
}
