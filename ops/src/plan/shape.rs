//! The launch shapes of each kernel family, and which one suits a size.

use super::Family;
use crate::tuning::{PLANE, READ_COST, REGISTERS, TILE_UNITS};
use crate::{Limits, Tuning};

/// How the unit fold spreads a running product over units.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct UnitShape {
    /// The side of a factor.
    pub size: usize,
    /// The rows that one unit holds.
    pub rows: usize,
    /// The factors that a unit reads at once.
    pub depth: usize,
}

impl UnitShape {
    /// The units that share a run.
    pub fn strips(&self) -> usize {
        self.size.div_ceil(self.rows)
    }

    fn choose(size: usize, bytes: usize) -> Self {
        let rows = match (size, bytes) {
            (..=4, _) => size,
            (_, 4) => size.div_ceil(2),
            _ => 2,
        };
        Self { size, rows, depth: 128usize.div_ceil(size * size * bytes).min(8) }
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
    /// The rows of a factor that are in shared memory at once.
    pub slab: usize,
    /// The units in the cube: one for each tile and for each row, in whole planes.
    pub units: usize,
}

impl CubeShape {
    /// A shape with the fewest units that serve it.
    pub fn new(tile: [usize; 2], groups: [usize; 2], slab: usize) -> Self {
        let ([rows, quads], [row_groups, column_groups]) = (tile, groups);
        let units = (row_groups * column_groups.max(rows)).next_multiple_of(PLANE);
        Self { rows, quads, row_groups, column_groups, slab, units }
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
        i / 4 * 4 * self.row_groups + i % 4
    }

    /// How far a tile's quad `j` is from its first.
    pub fn quad_offset(&self, j: usize) -> usize {
        j * self.column_groups
    }

    /// The quads of a slab that each unit carries.
    pub fn share(&self) -> usize {
        (self.slab * self.width()).div_ceil(self.units)
    }

    /// The blocks that cover a matrix.
    pub fn blocks(&self, size: usize) -> usize {
        size.div_ceil(self.height()) * size.div_ceil(4 * self.width())
    }

    /// The shared memory of the cube fold, with room to align each array.
    pub fn fold_bytes(&self, size: usize, bytes: usize) -> usize {
        let stages = size.div_ceil(self.slab).min(2);
        let strip = 4 * self.width() * self.height();
        let floats =
            strip + stages * self.slab * 4 * self.width() + self.column_groups * self.height();
        floats * bytes + 4 * self.height() + 8 * size + 96
    }

    /// The shared memory of the tree's product.
    pub fn block_bytes(&self, bytes: usize) -> usize {
        2 * self.slab * (self.height() + 4 * self.width()) * bytes
    }

    /// The most loop iterations in one step of the cube fold: three tries, each with a pass over the
    /// slabs and a keeper's two over its row, and two more passes to absorb exponents.
    pub(super) fn loops_per_step(&self, size: usize) -> usize {
        3 * (size.div_ceil(self.slab) + 2) + 8 * (size.div_ceil(4) + 1)
    }

    /// An estimate of the cubes that one multiprocessor runs at once.
    pub(super) fn resident(&self, size: usize, bytes: usize, limits: &Limits) -> usize {
        // As CUDA 13 allocates them; cubecl has no way to ask for fewer.
        let sums = self.rows * self.quads * bytes;
        let registers = (sums * 13 / 4 + 20).next_multiple_of(8).min(256);
        // A device that caps a cube's shared memory at less may still have this much in all.
        let shared = limits.shared_bytes.max(192 << 10);
        (REGISTERS / (registers * self.units))
            .min(shared / self.fold_bytes(size, bytes))
            .clamp(1, 32)
    }

    /// The instructions that one plane issues for one step of the cube fold, roughly.
    fn plane_cost(&self, size: usize, bytes: usize) -> usize {
        let slabs = size.div_ceil(self.slab);
        let sums = self.rows * self.quads * bytes;
        let reads = (self.rows.div_ceil(4) + self.quads) * bytes / 4;
        let multiplying = slabs * self.slab * (sums + reads).max(reads * READ_COST);
        multiplying + slabs * (24 + 8 * self.share()) + 3 * sums + 120
    }
}

/// Every shape of the cube fold with these tiles that fits the device.
fn fold_shapes(size: usize, bytes: usize, limits: &Limits, tiles: &[[usize; 2]]) -> Vec<CubeShape> {
    let mut shapes = Vec::new();
    for &[rows, quads] in tiles {
        let column_groups = size.div_ceil(4 * quads);
        let mut heights: Vec<_> = (1..=size).map(|strips| size.div_ceil(strips * rows)).collect();
        heights.dedup();
        for row_groups in heights {
            for slab in 1..=size.min(32) {
                let shape = CubeShape::new([rows, quads], [row_groups, column_groups], slab);
                // The last slab may overhang the factor, but not the strip.
                if size.next_multiple_of(slab) <= 4 * shape.width()
                    && shape.share() * bytes <= 16
                    && shape.units <= limits.units.min(TILE_UNITS)
                    && shape.fold_bytes(size, bytes) <= limits.shared_bytes
                {
                    shapes.push(shape);
                }
            }
        }
    }
    shapes
}

/// The shape with the most throughput, for the factors, and one with small tiles, whose steps end
/// sooner, for the few partial products.
fn cube_family(size: usize, bytes: usize, limits: &Limits) -> Option<(CubeShape, CubeShape)> {
    let cheapest = |tiles: &[[usize; 2]]| {
        fold_shapes(size, bytes, limits, tiles).into_iter().min_by_key(|shape| {
            size.div_ceil(shape.height()) * shape.units / PLANE * shape.plane_cost(size, bytes)
        })
    };
    let tiles: &[_] = match bytes {
        4 => &[[8, 2], [2, 1], [4, 1], [4, 2], [4, 3], [4, 4], [4, 5]],
        _ => &[[4, 1], [4, 2], [4, 3]],
    };
    Some((cheapest(tiles)?, cheapest(&[[2, 1], [4, 1]])?))
}

/// The block of the tree's product that wastes least on this size.
fn tree_shape(size: usize, bytes: usize, limits: &Limits) -> CubeShape {
    let small = CubeShape::new([4, 2], [16, 8], 8);
    let large = [16, 8].map(|slab| CubeShape::new([8, 2], [16, 16], slab));
    let fits = |shape: &CubeShape| {
        bytes == 4 && shape.units <= limits.units && shape.block_bytes(bytes) <= limits.shared_bytes
    };
    let cost = |shape: &CubeShape| shape.blocks(size) * shape.units * shape.plane_cost(size, bytes);
    large.into_iter().filter(fits).chain([small]).min_by_key(cost).unwrap_or(small)
}

pub(super) fn family(size: usize, bytes: usize, limits: &Limits, tuning: &Tuning) -> Family {
    if size <= tuning.unit_size {
        let first = tuning.unit_shape.unwrap_or(UnitShape::choose(size, bytes));
        return Family::Unit { first, later: UnitShape { depth: first.depth.min(2), ..first } };
    }
    match (size <= tuning.cube_size).then(|| cube_family(size, bytes, limits)).flatten() {
        Some((first, later)) => Family::Cube { first: tuning.cube_shape.unwrap_or(first), later },
        None => Family::Tree(tuning.cube_shape.unwrap_or_else(|| tree_shape(size, bytes, limits))),
    }
}
