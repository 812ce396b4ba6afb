//! The launch shape of the fold on tensor cores.

use std::fmt;

use super::shape::SlabShape;
use crate::tuning::{PLANE, REGISTERS};
use crate::{Limits, Problem, Scalar, Tuning};

/// A cube has `planes` planes of sixteen rows each. It makes `blocks` passes over them in a step,
/// each for `tiles` tiles of eight columns. Every shape for a size gives the same bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the fields are described above")]
pub struct TensorShape {
    /// The side of a factor.
    pub size: usize,
    pub planes: usize,
    pub blocks: usize,
    pub tiles: usize,
    /// The bands of sixteen rows of a factor that are in shared memory at once.
    pub depth: usize,
}

impl TensorShape {
    /// The shape with at most so many planes and tiles that wastes least.
    pub fn new(size: usize, planes: usize, tiles: usize, depth: usize) -> Self {
        let even = |total: usize, most: usize| total.div_ceil(total.div_ceil(most));
        let (bands, tiles) = (size.div_ceil(16), even(size.div_ceil(8), tiles));
        let blocks = size.div_ceil(8 * tiles);
        // A step's first two slabs of rows are read ahead, from blocks that the step before has finished.
        let depth = if blocks > 1 { depth.min(tiles * (blocks - 1) / 4).max(1) } else { depth };
        Self { size, planes: even(bands, planes), blocks, tiles, depth: even(bands, depth) }
    }

    /// The shape for a problem, if tensor cores may take it and would be faster.
    pub(super) fn choose(problem: &Problem, limits: &Limits, tuning: &Tuning) -> Option<Self> {
        let size = problem.size;
        let least = tuning.tensor_sizes[usize::from(problem.table.is_some())];
        if !(problem.fast && limits.tensor_cores && problem.scalar == Scalar::F32 && size >= least)
        {
            return None;
        }
        let deepest = if size <= 128 { 4 } else { 2 };
        let shapes = (1..=deepest).rev().map(|depth| Self::new(size, 8, 16, depth));
        let mut shapes = tuning.tensor_shape.into_iter().chain(shapes);
        shapes.find(|shape| shape.shared_bytes() <= limits.shared_bytes)
    }

    /// The units in a cube.
    pub fn units(&self) -> usize {
        self.planes * PLANE
    }

    /// The cubes that share a run.
    pub fn strips(&self) -> usize {
        self.size.div_ceil(16 * self.planes)
    }

    /// The tiles across a row.
    pub fn all_tiles(&self) -> usize {
        self.blocks * self.tiles
    }

    /// The quads of scratch that a cube keeps its rows in.
    pub fn scratch_quads(&self) -> usize {
        self.blocks.min(2) * self.all_tiles() * self.units()
    }

    /// The tiles of its rows that a plane has in registers.
    pub(crate) fn held_tiles(&self) -> usize {
        if self.blocks > 1 { 4 * self.depth } else { self.tiles }
    }

    /// Whether the last block's `tile` reaches past the matrix.
    pub(crate) fn overhangs(&self, tile: usize) -> bool {
        8 * (self.all_tiles() - self.tiles + tile + 1) > self.size
    }

    pub(crate) fn slab(&self) -> SlabShape {
        SlabShape { rows: 16 * self.depth, width: 2 * self.tiles, units: self.units() }
    }

    /// The slabs down a factor.
    pub(crate) fn slabs(&self) -> usize {
        self.size.div_ceil(16 * self.depth).next_multiple_of(self.blocks.min(2))
    }

    /// The slabs whose rows are in registers at once, and which are unrolled together.
    pub(crate) fn turns(&self) -> usize {
        if self.blocks > 1 { 2 } else { self.slabs() }
    }

    /// The slabs in a factor.
    pub(crate) fn stages(&self) -> usize {
        self.slabs() * self.blocks
    }

    /// The size of a factor that has been split in advance.
    pub fn image_bytes(&self) -> usize {
        8 * self.stages() * self.stage_quads()
    }

    /// The quads of f16 from one staged row to the next: its two parts, and padding that puts eight
    /// rows on different banks.
    pub(crate) fn pitch(&self) -> usize {
        4 * self.tiles + 2
    }

    pub(crate) fn stage_quads(&self) -> usize {
        16 * self.depth * self.pitch()
    }

    /// The shared memory of a cube.
    pub fn shared_bytes(&self) -> usize {
        2 * 8 * self.stage_quads()
    }

    /// The runs that fill the device.
    pub(super) fn filling(&self, limits: &Limits, tuning: &Tuning) -> usize {
        let registers =
            (8 * self.tiles + 4 * (self.held_tiles() + self.slab().share()) + 64).min(256);
        let fit =
            (REGISTERS / (registers * self.units())).min(limits.shared_bytes / self.shared_bytes());
        let resident = tuning.resident_cubes.unwrap_or(fit.max(1));
        (limits.processors.unwrap_or(tuning.processors) * resident / self.strips()).max(1)
    }
}

impl fmt::Display for TensorShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "tensor {}x{}x{}", self.planes, self.tiles, self.depth)
    }
}
