//! A model of what a shape of the tiled fold costs, and the shapes that were measured to beat it.

use super::TiledShape;
use crate::kernels::common::REGISTERS;
use crate::spec::Limits;

/// The multiply-adds that a multiprocessor issues in the time that one read of shared memory takes.
const READ_COST: usize = 10;

impl TiledShape {
    /// An estimate of the occupancy: the cubes that one multiprocessor runs at once.
    pub(crate) fn resident(&self, size: usize, bytes: usize, limits: &Limits) -> usize {
        let measured = [size, size / 2].map(|rows| measured_shape([rows, size], bytes, limits));
        if let Some((_, cubes)) = measured.into_iter().flatten().find(|(shape, _)| shape == self) {
            return cubes;
        }
        // As CUDA 13 allocates them; cubecl has no way to ask for fewer.
        let sums = self.rows * self.vec4s * bytes;
        let lines = if self.slices > 1 { 2 * self.k_tile * bytes } else { 0 };
        let wanted = (sums * 13 / 4 + lines + 20).next_multiple_of(8);
        let registers = wanted.min(256).min(REGISTERS / self.units);
        // A device that allows a cube little shared memory has enough for about two such cubes.
        let shared = limits.shared_bytes.max(96 << 10);
        let by_shared = shared / self.fold_bytes(size, bytes);
        (REGISTERS / (registers * self.units)).min(by_shared).clamp(1, 32)
    }

    /// The instructions that one plane issues for one step of the fold, roughly.
    pub(crate) fn plane_cost(&self, size: usize, bytes: usize) -> usize {
        let k_tiles = size.div_ceil(self.k_tile);
        let sums = self.rows * self.vec4s * bytes;
        let reads = (self.rows.div_ceil(4) + self.vec4s) * bytes / 4;
        let multiplying = k_tiles * self.k_tile * (sums + reads).max(reads * READ_COST);
        let staging = 48 / self.buffers + 8 * self.k_tile_shape().per_unit();
        multiplying + k_tiles * (staging + 16 * (self.k_tile / self.unroll)) + 3 * sums + 120
    }

    /// The most loop iterations that a unit makes in one step.
    pub(crate) fn loops_per_step(&self, size: usize) -> usize {
        // Three tries and a contraction pass over the K-tiles. For each try, and to align
        // exponents, a row owner passes over its row and every unit over its part of the panel.
        let per_unit = 4 * self.rows * self.vec4s / self.vector_width;
        // Slices have no loop within a K-tile, and each takes only some of the K-tiles.
        let per_k_tile = if self.slices > 1 { 1 } else { self.k_tile / self.unroll + 2 };
        let multiplying = size.div_ceil(self.k_tile) * per_k_tile;
        4 * (multiplying + size.div_ceil(4) + per_unit + 4)
    }

    /// Whether a fold of whole matrices can turn states into gradients as it goes.
    pub(crate) fn contracts(&self, size: usize, bytes: usize, limits: &Limits) -> bool {
        let shared = self.fold_bytes(size, bytes) + self.contraction_bytes(bytes);
        let one_panel = self.staged && self.height() >= size.next_multiple_of(self.k_tile);
        one_panel && shared <= limits.shared_bytes
    }
}

/// A shape that beats the model's choice on an H100, and how many of its cubes fill a
/// multiprocessor. CUDA offers that card's whole shared memory, and Vulkan 48 KiB of it.
pub fn measured_shape(
    [rows, size]: [usize; 2],
    bytes: usize,
    limits: &Limits,
) -> Option<(TiledShape, usize)> {
    let roomy = limits.shared_bytes > 64 << 10;
    let (tile, groups, [k_tile, unroll, buffers], cubes) = match (size, bytes, roomy) {
        // The upper half of a complex factor of size 16.
        (32, 4, true) if rows == 16 => ([4, 1], [4, 8], [32, 32, 2], 28),
        _ if rows != size => return None,
        // CUDA's compiler gives this one so few registers that a third cube fits.
        (100, 4, true) => ([4, 5], [25, 5], [10, 10, 2], 3),
        // A second buffer would leave too little cache for the reads that are in flight.
        (997..=1008, 4, true) => ([8, 4], [4, 63], [8, 8, 1], 1),
        (32, 4, false) => ([4, 2], [8, 4], [32, 32, 2], 10),
        (64, 4, false) => ([4, 4], [16, 4], [16, 8, 1], 4),
        (100, 4, false) => ([4, 5], [25, 5], [5, 5, 2], 2),
        (128, 4, false) => ([8, 2], [8, 16], [16, 8, 1], 2),
        _ => return None,
    };
    Some((TiledShape { unroll, buffers, ..TiledShape::new(tile, groups, k_tile) }, cubes))
}
